"""Changes that are worked out in Python and take effect in Redis all at once, or not at all.

The store commits them with lua/commit.lua, since a script may write to a full Redis where MULTI may not.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from afternote.errors import TransientError
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.scripts import Word, run_replicated, run_script

T = TypeVar("T")

DAY = 86_400


class TransactionConflict(Exception):
    """Another process changed a value that the transaction read."""


class Lost(TransientError):
    """The entry or lock that the transaction relied on is no longer ours."""

    def __init__(self) -> None:
        super().__init__("another process took over the work")


class _Write(Struct):
    """Only the last write of a key is packed and sent."""

    value: Any
    pack: Callable[[Any], bytes]
    days: int | None
    step: int


class Transaction:
    """Reads see this transaction's own writes. Each method from `require_field` on is a step of lua/commit.lua."""

    def __init__(self, redis: Redis, known: dict[str, bytes] | None = None) -> None:
        self.redis = redis
        self.values = dict(known or {})
        self.replicas = 0  # how many must have the change before `commit` returns
        self._guarded: set[str] = set()
        self._seen: set[tuple[Word, ...]] = set()
        self._guards: list[Word] = []
        self._steps: list[tuple[Word, ...]] = []
        self._writes: dict[str, _Write] = {}
        self._unpacked: dict[str, Any] = {}

    def fetch(self, names: Sequence[str]) -> None:
        """Read several values at one instant and in one round trip."""
        if missing := [name for name in names if name not in self.values]:
            with redis_errors():
                self.values.update(zip(missing, (value or b"" for value in self.redis.mget(missing)), strict=True))

    def peek(self, name: str) -> bytes:
        if write := self._writes.get(name):
            return write.pack(write.value)
        if name not in self.values:
            self.fetch([name])
        return self.values[name]

    def read(self, name: str) -> bytes:
        """Like `peek`, but the transaction takes effect only if the value is still the same."""
        value = self.peek(name)
        if name not in self._guarded:
            self._guarded.add(name)
            self._require("unchanged", name, value)
        return value

    def read_as(self, name: str, unpack: Callable[[bytes], T]) -> T:
        """Like `read`, for a value that is costly to unpack."""
        if name not in self._unpacked:
            self._unpacked[name] = unpack(self.read(name))
        value: T = self._unpacked[name]
        return value

    def write(self, name: str, value: bytes, days: int | None) -> None:
        """Keep `value` for `days`, or until further notice. An empty value deletes."""
        self.write_as(name, value, bytes, days)
        del self._unpacked[name]

    def write_as(self, name: str, value: T, pack: Callable[[T], bytes], days: int | None) -> None:
        """Like `write`, for a value that is costly to pack."""
        self.values.setdefault(name, b"")
        self._guarded.add(name)
        self._unpacked[name], self._writes[name] = value, _Write(value, pack, days, len(self._steps))
        self._steps.append(())

    def run(self, command: str, *arguments: Word) -> None:
        """Add a plain Redis command."""
        self._steps.append((len(arguments) + 1, command, *arguments))

    def run_once(self, command: str, *arguments: Word) -> None:
        if (command, *arguments) not in self._seen:
            self._seen.add((command, *arguments))
            self.run(command, *arguments)

    def require_field(self, key: str, field: str, value: Word) -> None:
        """Raise Lost on commit unless the hash's field has this value. An empty value stands for none."""
        self._require("field_is", key, field, value)

    def require_claim(self, stream: str, entry_id: str, lease: str) -> None:
        """Raise Lost on commit unless the lease still holds the inbox entry."""
        self._require("claimed", stream, entry_id, lease)

    def leave_group(self, stream: str, lease: str) -> None:
        """Delete the lease's consumer, if it holds no entry."""
        self.run("leave_group", stream, lease)

    def set_counted(self, bucket: int, document: str, counted: bytes) -> None:
        """Replace what a document adds to the document frequencies. Empty takes it out of them."""
        self.run("set_counted", bucket, document, counted)

    def sample_lines(self, document: str, sampled: bytes) -> None:
        """Put a document in its slot of the sample of lines. It leaves when it is taken out of the frequencies."""
        self.run("sample_lines", document, sampled)

    def drop_expired_count(self, bucket: int, document: bytes) -> None:
        """Forget what a document added, unless it has been counted again since it expired."""
        self.run("drop_expired_count", bucket, document)

    def add_counts(self, key: str, fields: Sequence[int], amounts: Sequence[int]) -> None:
        self.run("add_counts", key, msgspec.msgpack.encode((fields, amounts)))

    def schedule_delivery(self, document: str, delay: float = 0, *, backfill: bool = False) -> None:
        """Make a document due in `delay` seconds, by Redis's clock."""
        self.run(
            "schedule_delivery", keys.DELIVERY_BACKFILL if backfill else keys.DELIVERY, document, int(delay * 1000)
        )

    def schedule_retry(self, document: str, delay: float) -> None:
        """Like `schedule_delivery`, but behind every live note's first try."""
        self.run("schedule_delivery", keys.DELIVERY_RETRIES, document, int(delay * 1000))

    def stamp(self, key: str, seconds_ago: float) -> None:
        """Store a moment by Redis's clock, in milliseconds, unless a later one is there."""
        self.run("stamp", key, int(seconds_ago * 1000))

    def unlock_document(self, document: str) -> None:
        self.run("unlock_document", document)

    def hold_off(self, seconds: float) -> None:
        """Keep every worker away from the destination for at least this long."""
        self.run("hold_off", max(1, int(seconds * 1000)))

    def append_history(self, entry: bytes, keep_days: int, names: Iterable[tuple[str, str]]) -> None:
        """`names` are pairs of an index's key and a name to find the entry by."""
        self.run("append_history", entry, keep_days * DAY, *chain.from_iterable(names))

    def _require(self, *guard: Word) -> None:
        if guard not in self._seen:
            self._seen.add(guard)
            self._guards += (len(guard), *guard)

    def commit(self) -> None:
        if not self._steps:
            return
        for name, write in self._writes.items():
            packed = self.values[name] = write.pack(write.value)
            expiry = ("EX", write.days * DAY) if write.days else ()
            self._steps[write.step] = (3 + len(expiry), "SET", name, packed, *expiry) if packed else (2, "DEL", name)
        words = [*self._guards, *chain.from_iterable(self._steps)]
        if self.replicas:
            answer = run_replicated(self.redis, "commit", words, self.replicas)
        else:
            answer = run_script(self.redis, "commit", words)
        if answer == b"conflict":
            raise TransactionConflict
        if answer == b"lost":
            raise Lost


def transact(redis: Redis, change: Callable[[Transaction], T], known: dict[str, bytes] | None = None) -> T:
    """Run `change` and commit it, again and again until no other process gets in between.

    `known` carries values from one transaction to the next, which saves reading them. A stale one is a conflict.
    """
    known = {} if known is None else known
    while True:
        transaction = Transaction(redis, known)
        known.clear()
        result = change(transaction)
        try:
            transaction.commit()
        except TransactionConflict:
            continue
        known.update(transaction.values)
        return result


@contextmanager
def writing(redis: Redis) -> Iterator[Transaction]:
    """A transaction that reads nothing, and is committed at the end of the block."""
    transaction = Transaction(redis)
    yield transaction
    transaction.commit()


def write(redis: Redis, command: str, *arguments: Word) -> None:
    """Run one plain command, even on a full Redis."""
    with writing(redis) as transaction:
        transaction.run(command, *arguments)


def chunks(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    """Split long work into pieces, since Redis serves no other client while it runs a command."""
    return (items[start : start + size] for start in range(0, len(items), size))
