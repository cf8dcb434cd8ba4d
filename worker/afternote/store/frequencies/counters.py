"""The running document frequencies, and the snapshot of them that ranking reads.

Recording changes the counters in the transaction that stores a note, and analysis reads the snapshot.
"""

from base64 import urlsafe_b64decode
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate
from operator import sub

import msgspec
from msgspec import Struct

from afternote.salience.frequencies import ALL_NOTES, Counts, SiteSnapshot, Snapshot
from afternote.salience.lines import FrequentLines, LineCounts
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.scripts import run_script
from afternote.store.transaction import Transaction, chunks

BUCKETS = 4096
CHUNK = 2000  # fields a command, which keeps each to a few milliseconds


class Counted(Struct, frozen=True, array_like=True):
    """What one note adds to the counters."""

    day: int
    note_type: str
    gaps: list[int]  # between its attributes' numbers, in order; most take one byte, where a number takes three

    @property
    def attributes(self) -> Iterable[int]:
        return accumulate(self.gaps)


class TypeCounts(Struct, frozen=True, array_like=True):
    documents: int
    attributes: list[int]
    frequencies: list[int]


def bucket_of(document_key: str) -> int:
    return int.from_bytes(urlsafe_b64decode(document_key[:4])) % BUCKETS


class AttributeNumbers:
    """Attributes are stored as small numbers. This is one process's copy of the table."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._numbers: dict[str, int] = {}
        self._newest: tuple[int, str] | None = None

    def learn(self, attributes: Iterable[str]) -> None:
        for chunk in chunks(list(set(attributes).difference(self._numbers)), CHUNK):
            numbered = list(zip(run_script(self._redis, "number_attributes", chunk), chunk, strict=True))
            self._numbers.update((attribute, number) for number, attribute in numbered)
            self._newest = max([*numbered, self._newest] if self._newest else numbered)

    def counted(self, day: int, note_type: str, attributes: Sequence[str]) -> bytes:
        numbers = sorted(map(self._numbers.__getitem__, attributes))
        return msgspec.msgpack.encode(Counted(day, note_type, list(map(sub, numbers, [0, *numbers]))))

    def vouch(self, transaction: Transaction) -> None:
        """Make the transaction fail if Redis has been restored to a time before our copy was made."""
        if self._newest:
            transaction.require_field(keys.ATTRIBUTES, self._newest[1], self._newest[0])

    def forget(self) -> None:
        self._numbers, self._newest = {}, None


class PublishedSnapshot:
    """The latest snapshot, fetched again only when a refresh has replaced it."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._snapshot: Snapshot | None = None

    @redis_errors()
    def current(self) -> Snapshot | None:
        name = self._redis.hget(keys.SNAPSHOT, "name")
        if name is None:
            self._snapshot = None
        elif self._snapshot is None or self._snapshot.name != name.decode():
            name, packed, packed_lines = self._redis.hmget(keys.SNAPSHOT, "name", "counts", "lines")
            counts = _named(self._redis, msgspec.msgpack.decode(packed, type=dict[str, TypeCounts]))
            lines = msgspec.msgpack.decode(packed_lines, type=FrequentLines | None) if packed_lines else None
            self._snapshot = SiteSnapshot(name.decode(), counts, LineCounts(lines) if lines else None)
        return self._snapshot


@redis_errors()
def running_counts(redis: Redis) -> Snapshot:
    """The counters as they are now. Notes that arrive while they are read may be counted in part."""
    key = _running(redis)
    counts = {}
    for note_type, documents in redis.hgetall(key).items():
        found = dict(redis.hscan_iter(f"{key}:{note_type.decode()}", count=CHUNK))
        counts[note_type.decode()] = TypeCounts(int(documents), list(map(int, found)), list(map(int, found.values())))
    return Snapshot("running", _named(redis, counts))


@redis_errors()
def documents_counted(redis: Redis) -> int:
    return sum(map(int, redis.hvals(_running(redis))))


def _running(redis: Redis) -> str:
    return f"{keys.COUNTS}{int(redis.hget(keys.COUNTING, 'generation') or 0)}"


def _named(redis: Redis, counts: dict[str, TypeCounts]) -> dict[str, Counts]:
    names = {int(number): attribute.decode() for attribute, number in redis.hscan_iter(keys.ATTRIBUTES, count=CHUNK)}
    by_type, overall = {}, Counter[str]()
    for note_type, each in counts.items():
        frequency = dict(zip(map(names.__getitem__, each.attributes), each.frequencies, strict=True))
        by_type[note_type] = Counts(each.documents, frequency)
        overall.update(frequency)
    return by_type | {ALL_NOTES: Counts(sum(each.documents for each in counts.values()), dict(overall))}
