"""The inbox, by which every message comes in.

Once `put` returns, the message may be acknowledged: it is on Redis's disk, and on `redis_replicas` replicas.
"""

import asyncio
import time
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

import redis
from msgspec import Struct

from afternote.errors import TransientError
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import CONFIRM_MILLISECONDS, FULL, LOADING, NO_DISK, NO_REPLICA, connect, redis_errors


class Lane(StrEnum):
    """An inbox stream."""

    LIVE = keys.INBOX
    BACKFILL = keys.BACKFILL


# Shares of maxmemory. Senders are refused early, and a backfill earliest, so that workers have room to finish.
_CEILING = {Lane.LIVE: 0.9, Lane.BACKFILL: 0.7}
_INSPECTION_SECONDS = 0.25
_MOST_LAG_SECONDS = 3  # a replica reports each second
_NO_WAITAOF = (
    "Redis before 7.2 cannot confirm a write to disk: set `appendfsync always` and allow CONFIG GET, "
    "or upgrade Redis, or set `redis_replicas = 1`"
)


class Message(Struct, frozen=True):
    body: bytes
    source: str | None = None
    write: bool = False  # in a backfill: write its links, as drafts

    def fields(self) -> dict[str, bytes | str]:
        optional = {"source": self.source, "write": "drafts" if self.write else None}
        return {"body": self.body} | {name: value for name, value in optional.items() if value}


class Inbox:
    """Thread-safe. With `volatile`, a Redis that has no append-only file is accepted."""

    def __init__(self, settings: Settings, lane: Lane = Lane.LIVE, *, volatile: bool = False) -> None:
        self._redis = connect(settings)
        self._lane = lane
        self._replicas = settings.replicas
        self._needs_disk = not (volatile or settings.allow_volatile_redis or self._replicas)
        self._inspected_until = 0.0
        self._await_sync = True

    def put(self, body: bytes, source: str | None = None) -> str:
        """Store one message and return its entry id, or raise TransientError: the sender must send it again."""
        return self.put_many([Message(body, source)])[0]

    @redis_errors()
    def put_many(self, messages: Sequence[Message]) -> list[str]:
        """Store messages with one write to disk. After an error some may be stored; repeats are harmless."""
        if time.monotonic() > self._inspected_until:
            self._inspect()
        pipeline = self._redis.pipeline(transaction=False)
        for message in messages:
            pipeline.xadd(self._lane.value, message.fields())
        # Each waits for this connection's own writes, and answers with how many places have them.
        awaited = []
        if self._await_sync:
            pipeline.execute_command("WAITAOF", 1, 0, CONFIRM_MILLISECONDS)
            awaited.append((1, "Redis did not write to its disk in time"))
        if self._replicas:
            pipeline.wait(self._replicas, CONFIRM_MILLISECONDS)
            awaited.append((self._replicas, NO_REPLICA))
        replies = pipeline.execute()
        for (least, cause), reply in zip(awaited, replies[len(messages) :], strict=True):
            if (reply[0] if isinstance(reply, list) else reply) < least:
                raise TransientError(cause)
        return [entry.decode() for entry in replies[: len(messages)]]

    @redis_errors()
    def length(self) -> int:
        return int(self._redis.xlen(self._lane.value))

    def close(self) -> None:
        self._redis.close()

    def _inspect(self) -> None:
        info = self._redis.info("server", "memory", "persistence", "replication")
        if info["loading"]:
            raise TransientError(LOADING)
        if info.get("maxmemory") and info["used_memory"] > _CEILING[self._lane] * info["maxmemory"]:
            raise TransientError(FULL)
        if self._replicas and info.get("connected_slaves", self._replicas) - _lagging(info) < self._replicas:
            raise TransientError(NO_REPLICA)
        if self._needs_disk and not info.get("aof_enabled"):
            raise TransientError(NO_DISK)
        has_waitaof = tuple(map(int, str(info["redis_version"]).split(".")[:2])) >= (7, 2)
        if self._needs_disk and not has_waitaof and not self._syncs_every_write():
            raise TransientError(_NO_WAITAOF)
        self._await_sync = bool(info.get("aof_enabled")) and has_waitaof
        self._inspected_until = time.monotonic() + _INSPECTION_SECONDS

    def _syncs_every_write(self) -> bool:
        try:
            return bool(self._redis.config_get("appendfsync")["appendfsync"] == "always")
        except redis.ResponseError:
            return False


class AsyncInbox:
    """For listeners. Messages that arrive during one write to disk, on any connection, share the next."""

    def __init__(self, settings: Settings) -> None:
        self._inbox = Inbox(settings)
        self._waiting: list[tuple[Message, asyncio.Future[str]]] = []
        self._writer: asyncio.Task[None] | None = None

    async def put(self, body: bytes, source: str | None = None) -> str:
        """Store one message and return its entry id, or raise TransientError: the sender must send it again."""
        stored: asyncio.Future[str] = asyncio.get_running_loop().create_future()
        self._waiting.append((Message(body, source), stored))
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write())
        return await stored

    async def close(self) -> None:
        if self._writer:
            await self._writer
        self._inbox.close()

    async def _write(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            try:
                entries = await asyncio.to_thread(self._inbox.put_many, [message for message, _ in group])
            except Exception as error:  # handed to every waiting sender, none of whom may hang
                for _, stored in group:
                    if not stored.done():
                        stored.set_exception(error)
            else:
                for (_, stored), entry in zip(group, entries, strict=True):
                    if not stored.done():
                        stored.set_result(entry)


def _lagging(info: dict[str, Any]) -> int:
    """How many replicas are connected but would confirm no write, as they are hung or still copying the data."""
    replicas = (info.get(f"slave{number}", {}) for number in range(info.get("connected_slaves", 0)))
    return sum(each.get("state", "online") != "online" or each.get("lag", 0) > _MOST_LAG_SECONDS for each in replicas)
