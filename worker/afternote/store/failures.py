"""Failed messages and deliveries. Each is kept with its cause until it is replayed, discarded or expires.

Recording and delivery add them, and operators replay them. A failed message is kept whole, with its patient data.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.delivery.journal import TURNED_AWAY
from afternote.digests import digest
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import expiry_now, redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.history import HistoryEntry, append
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.repeats import ActivePages
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Lane, Message
from afternote.store.removals import ask_removal
from afternote.store.transaction import DAY, Transaction, chunks, transact
from afternote.store.visits.following import queue_related

CRASHES = "the message crashes or hangs the process that reads it"

_AT_ONCE = 50


class Failure(Struct, frozen=True, omit_defaults=True):
    id: str
    stage: Literal["analysis", "delivery"]
    cause: str
    at: datetime
    entry: str
    source: str = ""
    message_id: str = ""
    document: str = ""


class Cause(Struct, frozen=True):
    cause: str
    count: int
    first: datetime
    last: datetime
    latest: tuple[Failure, ...]


class _Kept(Struct, frozen=True):
    message: Message
    first_entry: str


_failures = msgspec.msgpack.Decoder(Failure)


def fail_message(transaction: Transaction, entry: InboxEntry, line: HistoryEntry) -> None:
    # Named by its content, so that a sender who keeps resending a bad message makes one failure.
    name = digest(entry.message, size=12)
    fail(transaction, name, "analysis", line)
    kept = _Kept(entry.message, entry.replay_of or entry.name)
    transaction.run("HSET", keys.FAILED_BODIES, name, msgspec.msgpack.encode(kept))


def fail(transaction: Transaction, name: str, stage: Literal["analysis", "delivery"], line: HistoryEntry) -> None:
    now = datetime.fromtimestamp(redis_now(transaction.redis), UTC)
    failure = Failure(name, stage, line.reason, now, line.entry, line.source, line.message_id, line.document)
    transaction.run("HSET", keys.FAILURES, name, msgspec.msgpack.encode(failure))


def forget(transaction: Transaction, name: str) -> None:
    transaction.run("HDEL", keys.FAILURES, name)
    transaction.run("HDEL", keys.FAILED_BODIES, name)


@redis_errors()
def list_failures(redis: Redis, cause: str | None = None) -> list[Failure]:
    """Oldest first."""
    found = map(_failures.decode, dict(redis.hscan_iter(keys.FAILURES, count=1000)).values())
    return sorted((each for each in found if cause in (None, each.cause)), key=lambda failure: failure.at)


def by_cause(redis: Redis, examples: int = 10) -> list[Cause]:
    """Commonest first, each with its latest failures."""
    groups = defaultdict(list)
    for failure in list_failures(redis):
        groups[failure.cause].append(failure)
    causes = [
        Cause(cause, len(group), group[0].at, group[-1].at, tuple(group[::-1][:examples]))
        for cause, group in groups.items()
    ]
    return sorted(causes, key=lambda cause: -cause.count)


def replay(redis: Redis, settings: Settings, chosen: Sequence[Failure]) -> int:
    """Try failures again, and say how many were still there to try."""
    names = [failure.id for failure in chosen]
    return sum(transact(redis, partial(_replay, settings, chunk)) for chunk in chunks(names, _AT_ONCE))


def kept_messages(redis: Redis, chosen: Sequence[Failure]) -> Iterator[tuple[Failure, Message]]:
    """Each with its message as it was sent, so with patient data. A failed delivery has none, and is left out."""
    for chunk in chunks(chosen, _AT_ONCE):
        with redis_errors():
            bodies = redis.hmget(keys.FAILED_BODIES, [failure.id for failure in chunk])
        for failure, packed in zip(chunk, bodies, strict=True):
            if packed:
                yield failure, msgspec.msgpack.decode(packed, type=_Kept).message


def expire_failures(redis: Redis, settings: Settings) -> int:
    cutoff = expiry_now(redis) - settings.failure_days * DAY
    expired = [failure for failure in list_failures(redis) if failure.at.timestamp() < cutoff]
    give_up(redis, settings, expired, "nobody replayed it within failure_days")
    return len(expired)


def give_up(redis: Redis, settings: Settings, chosen: Sequence[Failure], reason: str) -> None:
    """Delete failures. What a failed delivery should have changed or withdrawn is left to a person."""
    for chunk in chunks(chosen, _AT_ONCE):
        transact(redis, partial(_give_up, settings, chunk, reason))


def _give_up(settings: Settings, chosen: Sequence[Failure], reason: str, transaction: Transaction) -> None:
    ledger = Ledger(transaction, settings)
    ledger.fetch(failure.id for failure in chosen)
    for failure in chosen:
        forget(transaction, failure.id)
        append(
            transaction,
            settings,
            HistoryEntry(failure.entry, "skipped", failure.source, failure.document, reason=reason),
        )
        record = ledger.record(failure.id)
        if record.failed and record.document:
            if record.pages:  # a person is asked to take them out of the chart
                ActivePages(transaction, record.pages, settings.repeat_days).clear(failure.id)
            for resource in record.written.records:
                if resource.id or resource.sent != TURNED_AWAY:
                    ask_removal(transaction, resource.reference, record.document)


@redis_errors()
def _replay(settings: Settings, names: Sequence[str], transaction: Transaction) -> int:
    redis, ledger = transaction.redis, Ledger(transaction, settings)
    rows = zip(redis.hmget(keys.FAILURES, names), redis.hmget(keys.FAILED_BODIES, names), strict=True)
    failures = [(_failures.decode(packed), body) for packed, body in rows if packed]
    ledger.fetch(failure.id for failure, body in failures if not body)
    for failure, body in failures:
        forget(transaction, failure.id)
        append(transaction, settings, HistoryEntry(failure.entry, "replayed", failure.source, failure.document))
        if body:
            kept = msgspec.msgpack.decode(body, type=_Kept)
            lane = Lane.BACKFILL if failure.entry.startswith(keys.BACKFILL_ENTRY) else Lane.LIVE
            fields = [word for field in kept.message.fields().items() for word in field]
            transaction.run("XADD", lane.value, "*", *fields, "replay_of", kept.first_entry)
        elif (record := ledger.record(failure.id)).document:
            ledger.store_record(failure.id, replace(record, failed=False, missing_since=0))
            transaction.run("PERSIST", keys.CONTENTS + failure.id)
            ledger.enqueue(failure.id, record)
            queue_related(ledger, failure.id)
    return len(failures)
