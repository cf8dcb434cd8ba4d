"""The record of who saw and decided what. An entry is stored in the same transaction as its decision.

It names the patient by number, and holds no name or sentence. Entries are stored by position.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from afternote.notes import DocumentId, Identity
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.queues.claims import arrival_of
from afternote.store.transaction import Transaction, writing


class AuditEntry(Struct, frozen=True, array_like=True, omit_defaults=True):
    who: str
    action: str  # a `Verdict`, or saw, added, withdrew, undid or exported
    key: str = ""  # of the patient's reviews
    patient: Identity | None = None
    document: DocumentId | None = None
    title: str = ""
    url: str = ""
    held: tuple[str, ...] = ()  # the reasons
    rank: int = 0
    detail: str = ""  # why a link was withdrawn, or the URL that took a swapped one's place


_decoder = msgspec.msgpack.Decoder(AuditEntry)


def record(transaction: Transaction, entry: AuditEntry) -> None:
    transaction.run("XADD", keys.REVIEW_AUDIT, "*", "entry", msgspec.msgpack.encode(entry))


def read_audit(redis: Redis, since: float = 0) -> Iterator[tuple[datetime, AuditEntry]]:
    """Oldest first."""
    for entry_id, entry in _scan(redis, since):
        yield datetime.fromtimestamp(arrival_of(entry_id)[0] / 1000, UTC), entry


def erase_audit(redis: Redis, is_them: Callable[[Identity], bool], patients: set[str]) -> set[str]:
    """Delete a patient's entries, known by identifier or by key, and return the keys of their reviews."""
    theirs = {
        entry_id: entry.key
        for entry_id, entry in _scan(redis, 0)
        if entry.key in patients or (entry.patient and is_them(entry.patient))
    }
    with writing(redis) as transaction:
        for entry_id in theirs:
            transaction.run("XDEL", keys.REVIEW_AUDIT, entry_id)
    return patients | set(filter(None, theirs.values()))


def _scan(redis: Redis, since: float) -> Iterator[tuple[str, AuditEntry]]:
    start = str(max(0, int(since * 1000)))
    while True:
        with redis_errors():
            rows = redis.xrange(keys.REVIEW_AUDIT, start, "+", 5000)
        if not rows:
            return
        yield from ((entry_id.decode(), _decoder.decode(fields[b"entry"])) for entry_id, fields in rows)
        start = "(" + rows[-1][0].decode()
