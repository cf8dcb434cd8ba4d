"""Taking entries from the inbox. An entry stays there until the transaction that stores its result removes it.

The analysis stage claims entries under its lease, and those of a process that has died are taken over one by one.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Self

from msgspec import Struct

from afternote.store import keys
from afternote.store.connection import Redis, redis_errors, scan_stream
from afternote.store.lease import Lease
from afternote.store.queues.inbox import Lane, Message
from afternote.store.scripts import Word, run_script
from afternote.store.transaction import Transaction

# A backfill's batch is small, because a live note may have to wait for it.
_BATCH_SIZE = {Lane.LIVE: 64, Lane.BACKFILL: 24}
_MOST_HELD = {Lane.LIVE: 256, Lane.BACKFILL: 48}
_BATCH_BYTES = 4 * 2**20
LONGEST_RETRY_SECONDS = 20


class InboxEntry(Struct, frozen=True):
    lane: Lane
    id: str
    tries: int  # one more than the processes that died while they held it
    message: Message
    has_body: bool = True
    replay_of: str = ""  # the entry that first brought the message

    @classmethod
    def parse(cls, lane: Lane, entry_id: bytes, tries: int, fields: dict[bytes, bytes]) -> Self:
        source, replay_of = (fields.get(name, b"").decode(errors="replace") for name in (b"source", b"replay_of"))
        message = Message(fields.get(b"body", b""), source or None, b"write" in fields)
        return cls(lane, entry_id.decode(), tries, message, b"body" in fields, replay_of)

    @property
    def name(self) -> str:
        """The id by which logs, history and failures know it."""
        return keys.BACKFILL_ENTRY + self.id if self.lane is Lane.BACKFILL else self.id

    @property
    def arrival(self) -> tuple[int, int]:
        """A replayed message keeps its place among the versions of its note."""
        try:
            return arrival_of(self.replay_of or self.id)
        except ValueError:
            return arrival_of(self.id)


def arrival_of(entry_name: str) -> tuple[int, int]:
    milliseconds, sequence = entry_name.removeprefix(keys.BACKFILL_ENTRY).split("-")
    return int(milliseconds), int(sequence)


def first_copies(redis: Redis, entries: Sequence[InboxEntry]) -> dict[str, tuple[int, int]]:
    """By each entry's name, the arrival of the first copy of its message, which another worker may have in hand."""
    arrivals = {}
    for lane in {entry.lane for entry in entries}:
        some = sorted((entry for entry in entries if entry.lane is lane), key=lambda entry: arrival_of(entry.id))
        found = run_script(redis, "find_copies", [entry.id for entry in some], on=[lane.value])
        for entry, first in zip(some, found, strict=True):
            arrivals[entry.name] = min(entry.arrival, arrival_of(first.decode()))
    return arrivals


class Claims:
    """The entries that one lease holds."""

    def __init__(self, redis: Redis, lease: Lease) -> None:
        self._redis = redis
        self._lease = lease

    def next_batch(self, set_aside: Collection[tuple[Lane, str]], most_retries: int) -> list[InboxEntry] | None:
        """Whatever is waiting, or None while paused. Entries that are set aside stay ours, and are left out."""
        arguments: list[Word] = [self._lease.name, LONGEST_RETRY_SECONDS * 1000, _BATCH_BYTES]
        arguments += (self._lease.milliseconds, most_retries)
        for each, size in _BATCH_SIZE.items():
            aside = [entry_id for its_lane, entry_id in set_aside if its_lane is each]
            arguments += (each.value, min(size, _MOST_HELD[each] - len(aside)), " ".join(aside))
        lane, rows = run_script(self._redis, "claim_entries", arguments)
        if lane == b"paused":
            return None
        return [
            InboxEntry.parse(Lane(lane.decode()), entry_id, tries, dict(zip(fields[::2], fields[1::2], strict=True)))
            for entry_id, tries, fields in rows
        ]

    @redis_errors()
    def wait(self, seconds: float) -> None:
        """Return as soon as an entry arrives. It is then ours, and in the next batch."""
        lanes = {lane.value: ">" for lane in Lane}
        self._redis.xreadgroup(keys.GROUP, self._lease.name, lanes, count=1, block=int(seconds * 1000))

    def finish(self, transaction: Transaction, entry: InboxEntry) -> None:
        transaction.require_claim(entry.lane.value, entry.id, self._lease.name)
        transaction.run("XACK", entry.lane.value, keys.GROUP, entry.id)
        transaction.run("XDEL", entry.lane.value, entry.id)

    def hand_back(self, transaction: Transaction, lane: Lane, entry_id: str, delay: float = 0) -> None:
        """Leave an entry to be tried again after `delay` seconds, and reset its count of tries."""
        transaction.require_claim(lane.value, entry_id, self._lease.name)
        # An entry is due once it has been idle for the longest delay, so a shorter one is a head start.
        options = ("IDLE", int(max(LONGEST_RETRY_SECONDS - delay, 0) * 1000), "RETRYCOUNT", 0, "JUSTID")
        transaction.run("XCLAIM", lane.value, keys.GROUP, keys.WAITING, 0, entry_id, *options)

    @redis_errors()
    def close(self) -> None:
        transaction = Transaction(self._redis)
        for lane, most in _MOST_HELD.items():
            if self._redis.exists(lane.value) and self._redis.xinfo_groups(lane.value):
                held = self._redis.xpending_range(lane.value, keys.GROUP, "-", "+", 2 * most, self._lease.name)
                for entry in held:
                    self.hand_back(transaction, lane, entry["message_id"])
                transaction.leave_group(lane.value, self._lease.name)
        transaction.commit()


def waiting_entries(redis: Redis) -> Iterator[InboxEntry]:
    """All that is in the inboxes, claimed or not: live ones first, and oldest first."""
    for lane in Lane:
        for entry_id, fields in scan_stream(redis, lane.value):
            yield InboxEntry.parse(lane, entry_id, 0, fields)
