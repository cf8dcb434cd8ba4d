"""Recounting the document frequencies from the ledger while notes keep arriving.

The recount goes into a new generation of counters. While it runs, a change to a bucket that it has already read is
made in both generations (lua/commit.lua), so the new one is exact at the moment that it is swapped in.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import msgspec
from msgspec import Struct

from afternote.errors import TransientError
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import expiry_now, redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.frequencies.counters import BUCKETS, CHUNK, Counted, TypeCounts
from afternote.store.frequencies.folded import drop_folded, folded_totals
from afternote.store.frequencies.lines import count_lines
from afternote.store.lease import Lease
from afternote.store.scripts import Word, run_script
from afternote.store.transaction import DAY, Lost, Transaction, chunks, writing

_counted = msgspec.msgpack.Decoder(Counted)
_EXPIRING = "-expiring"
_SAME_NIGHT = timedelta(days=2)  # a later start is from a clock that was wrong


class Refresh(Struct, frozen=True):
    started: datetime
    seconds: float
    snapshot: str
    documents: int
    attributes: int  # distinct
    expired: int
    drift_documents: int  # how far the running counters were from the ledger
    drift_attributes: int  # how many of their frequencies were wrong
    frequent_lines: int = 0
    patients_sampled: int = 0  # for those; 0 while there are too few


class AlreadyRunning(TransientError):
    def __init__(self) -> None:
        super().__init__("a refresh is already running")


@redis_errors()
def last_refresh(redis: Redis) -> Refresh | None:
    packed = redis.get(keys.LAST_REFRESH)
    return msgspec.msgpack.decode(packed, type=Refresh) if packed else None


@redis_errors()
def refresh(
    redis: Redis,
    settings: Settings,
    progress: Callable[[float], None] = lambda share: None,
    unless_since: datetime | None = None,
) -> Refresh:
    """Recount and publish. The old counts stay in use until the last step, so it is safe to interrupt."""
    with Lease(redis, settings.lease_seconds) as lease:
        recount = _Recount(redis, lease.name, int(expiry_now(redis)) // DAY - settings.frequency_days, progress)
        # Checked after `_Recount` has read the state, so a refresh that finishes later makes `_begin` fail.
        if (
            unless_since
            and (last := last_refresh(redis))
            and unless_since <= last.started <= unless_since + _SAME_NIGHT
        ):
            raise AlreadyRunning
        try:
            return recount.run()
        except Lost:
            raise TransientError("the refresh lost touch with Redis, so the old counts stay in use") from None


class _Recount:
    def __init__(self, redis: Redis, owner: str, cutoff: int, progress: Callable[[float], None]) -> None:
        self._redis, self._owner, self._progress = redis, owner, progress
        self._started = datetime.fromtimestamp(redis_now(redis), UTC)
        holder, running, old_cutoff, latest = redis.hmget(keys.COUNTING, "owner", "generation", "cutoff", "next")
        self._holder: bytes = holder or b""
        self._latest: bytes = latest or b""
        self._running, self._next = str(int(running or 0)), str(int(latest or 0) + 1)
        self._old_cutoff, self._cutoff = int(old_cutoff or 0), cutoff
        self._steps = 0
        # By generation and note type. Attribute 0 stands for the document itself.
        self._found: defaultdict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        self._types: set[str] = set()
        self._expired_periods: dict[int, int] = {}  # how many notes each has
        self._expired: list[tuple[int, bytes]] = []

    def run(self) -> Refresh:
        self._begin()
        self._read_folded()
        self._read_ledger()
        self._store_findings()
        report = self._swap(*self._compare())
        self._drop_old_generations()
        for chunk in chunks(self._expired, CHUNK // 4):
            with writing(self._redis) as transaction:
                for bucket, document in chunk:
                    transaction.drop_expired_count(bucket, document)
        self._progress(1)
        return report

    def _begin(self) -> None:
        if self._holder and self._redis.exists(keys.LEASE + self._holder.decode()):
            raise AlreadyRunning
        transaction = Transaction(self._redis)
        transaction.require_field(keys.COUNTING, "owner", self._holder)
        transaction.require_field(keys.COUNTING, "next", self._latest)
        state: dict[str, Word] = {"owner": self._owner, "next": self._next, "next_cutoff": self._cutoff}
        transaction.run(
            "HSET", keys.COUNTING, *(word for pair in state.items() for word in pair), "cursor", 0, "step", 0
        )
        transaction.run("SADD", keys.GENERATIONS, self._running, self._next)
        try:
            transaction.commit()
        except Lost:
            raise AlreadyRunning from None

    def _read_folded(self) -> None:
        for last_day, totals in folded_totals(self._redis):
            if expired := last_day < self._cutoff:
                self._expired_periods[last_day] = sum(counts[0] for counts in totals.values())
            for note_type, counts in totals.items() if last_day >= self._old_cutoff or not expired else ():
                self._found[self._next + _EXPIRING * expired, note_type].update(counts)

    def _read_ledger(self) -> None:
        cursor = 0
        while cursor < BUCKETS:
            buckets = run_script(self._redis, "read_buckets", (self._owner, cursor, BUCKETS, CHUNK))
            if buckets is None:
                raise Lost
            for bucket in buckets:
                for document, packed in zip(bucket[::2], bucket[1::2], strict=True):
                    self._count(cursor, document, _counted.decode(packed))
                cursor += 1
            self._progress(0.9 * cursor / BUCKETS)

    def _count(self, bucket: int, document: bytes, note: Counted) -> None:
        if note.day < self._cutoff:
            self._expired.append((bucket, document))
            if note.day < self._old_cutoff:
                return
        counts = self._found[self._next + _EXPIRING * (note.day < self._cutoff), note.note_type]
        counts[0] += 1
        counts.update(note.attributes)

    def _store_findings(self) -> None:
        for (generation, note_type), counts in self._found.items():
            with self._step() as step:
                step.run("HINCRBY", keys.COUNTS + generation, note_type, counts.pop(0))
            for chunk in chunks(list(counts), CHUNK):
                with self._step() as step:
                    step.add_counts(f"{keys.COUNTS}{generation}:{note_type}", chunk, [counts[each] for each in chunk])
        self._types = {note_type for _, note_type in self._found}
        self._found.clear()

    def _compare(self) -> tuple[dict[str, TypeCounts], int, int]:
        """The new counts, and how far the running ones are from them, apart from the notes that expire."""
        names = [keys.COUNTS + each for each in (self._running, self._next, self._next + _EXPIRING)]
        counts, drift_documents, drift_attributes = {}, 0, 0
        for note_type, documents, drift in self._side_by_side(names):
            drift_documents += abs(drift)
            rows = list(self._side_by_side([f"{name}:{note_type}" for name in names]))
            drift_attributes += sum(1 for _, _, drift in rows if drift)
            if documents:
                kept = sorted((int(attribute), frequency) for attribute, frequency, _ in rows if frequency)
                counts[note_type] = TypeCounts(documents, [row[0] for row in kept], [row[1] for row in kept])
        return dict(sorted(counts.items())), drift_documents, drift_attributes

    def _side_by_side(self, names: list[str]) -> Iterator[tuple[str, int, int]]:
        fields = list({field for name in names for field, _ in self._redis.hscan_iter(name, count=CHUNK)})
        for chunk in chunks(fields, CHUNK):
            columns = run_script(self._redis, "read_counts", chunk, on=names)
            for field, running, recounted, expiring in zip(chunk, *columns, strict=True):
                yield field.decode(), int(recounted or 0), int(running or 0) - int(recounted or 0) - int(expiring or 0)
            self._progress(0.95)

    def _swap(self, counts: dict[str, TypeCounts], drift_documents: int, drift_attributes: int) -> Refresh:
        lines = count_lines(self._redis, self._cutoff)
        packed, packed_lines = msgspec.msgpack.encode(counts), msgspec.msgpack.encode(lines)
        report = Refresh(
            started=self._started,
            seconds=redis_now(self._redis) - self._started.timestamp(),
            snapshot=f"{self._started:%Y-%m-%d}-{sha256(packed + packed_lines).hexdigest()[:8]}",
            documents=sum(each.documents for each in counts.values()),
            attributes=len({attribute for each in counts.values() for attribute in each.attributes}),
            expired=len(self._expired) + sum(self._expired_periods.values()),
            drift_documents=drift_documents,
            drift_attributes=drift_attributes,
            frequent_lines=len(lines.frequencies) if lines else 0,
            patients_sampled=lines.patients if lines else 0,
        )
        with self._step() as step:
            step.run("HSET", keys.COUNTING, "generation", self._next, "cutoff", self._cutoff)
            step.run("HDEL", keys.COUNTING, "owner")
            for last_day in self._expired_periods:
                drop_folded(step, last_day)
            if counts or lines:
                step.run("HSET", keys.SNAPSHOT, "name", report.snapshot, "counts", packed, "lines", packed_lines)
            else:
                step.run("DEL", keys.SNAPSHOT)
            step.run("SET", keys.LAST_REFRESH, msgspec.msgpack.encode(report))
        return report

    @contextmanager
    def _step(self) -> Iterator[Transaction]:
        """Numbered, so that a step which the driver sends twice stops the refresh and is not counted twice."""
        with writing(self._redis) as transaction:
            transaction.require_field(keys.COUNTING, "owner", self._owner)
            transaction.require_field(keys.COUNTING, "step", self._steps)
            self._steps += 1
            transaction.run("HSET", keys.COUNTING, "step", self._steps)
            yield transaction

    def _drop_old_generations(self) -> None:
        """Those swapped out or abandoned. A later one belongs to a refresh that began after this one's swap."""
        old = [each.decode() for each in self._redis.smembers(keys.GENERATIONS) if int(each) < int(self._next)]
        for name in (*old, *(generation + _EXPIRING for generation in (*old, self._next))):
            # A type whose documents net to none is not listed, though its frequencies may be there.
            types = self._types | {each.decode() for each in self._redis.hkeys(keys.COUNTS + name)}
            self._redis.unlink(keys.COUNTS + name, *(f"{keys.COUNTS}{name}:{note_type}" for note_type in types))
        if old:
            self._redis.srem(keys.GENERATIONS, *old)
