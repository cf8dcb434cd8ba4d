"""The record of who saw and decided what. An entry is stored in the same transaction as its decision.

It names the patient by number, and holds no name or sentence. It is kept for years, so a page is stored as a digest,
which reading turns back into its title and URL.
"""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from afternote.links import Page
from afternote.notes import DocumentId, Identity
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.packing import kept_pages
from afternote.store.queues.claims import arrival_of
from afternote.store.tally import page_name
from afternote.store.transaction import Transaction, writing


class AuditEntry(Struct, frozen=True):
    at: datetime
    who: str
    action: str  # a `Verdict`, or saw, added, withdrew, undid, lifted hold or exported
    key: str  # of the patient's reviews
    patient: Identity | None
    document: DocumentId | None
    pages: tuple[Page, ...]  # in a swap, the old and then the new
    detail: str  # why a link was withdrawn, what was exported, or `SAMPLE`


class _Stored(Struct, frozen=True, array_like=True, omit_defaults=True):
    """By position, so a new field goes last."""

    who: str
    action: str
    key: str
    patient: tuple[str | None, str | None, str | None] | None  # its reference, number and issuer
    pages: tuple[str, ...] = ()
    document: tuple[str, str] | None = None
    detail: str = ""

    @property
    def identity(self) -> Identity | None:
        reference, value, issuer = self.patient or (None, None, None)
        return Identity(reference=reference, value=value, authority=issuer) if self.patient else None


SAMPLE = "sample"  # the link was held only because its note was picked at random

_decoder = msgspec.msgpack.Decoder(_Stored)


def record(
    transaction: Transaction,
    who: str,
    action: str,
    *urls: str,
    key: str = "",
    patient: Identity | None = None,
    document: DocumentId | None = None,
    detail: str = "",
) -> None:
    named = None
    if patient:
        reference = f"Patient/{patient.server_id}" if patient.server_id else patient.reference
        named = reference, patient.value, patient.system or patient.authority
    note = (document.source, document.value) if document else None
    entry = _Stored(who, str(action), key, named, tuple(map(page_name, urls)), note, detail)
    transaction.run("XADD", keys.REVIEW_AUDIT, "*", "entry", msgspec.msgpack.encode(entry))


def read_audit(redis: Redis, since: float = 0) -> Iterator[AuditEntry]:
    """Oldest first."""
    known = {page_name(page.url): page for page in kept_pages(redis)}
    for entry_id, each in _scan(redis, since):
        at = datetime.fromtimestamp(arrival_of(entry_id)[0] / 1000, UTC)
        pages = tuple(known.get(name, Page("", name)) for name in each.pages)
        document = DocumentId(*each.document) if each.document else None
        yield AuditEntry(at, each.who, each.action, each.key, each.identity, document, pages, each.detail)


def erase_audit(redis: Redis, is_them: Callable[[Identity], bool], patients: set[str]) -> set[str]:
    """Delete a patient's entries, known by identifier or by key, and return the keys of their reviews."""
    theirs = {
        entry_id: entry.key
        for entry_id, entry in _scan(redis, 0)
        if entry.key in patients or ((patient := entry.identity) and is_them(patient))
    }
    with writing(redis) as transaction:
        for entry_id in theirs:
            transaction.run("XDEL", keys.REVIEW_AUDIT, entry_id)
    return patients | set(filter(None, theirs.values()))


def _scan(redis: Redis, since: float) -> Iterator[tuple[str, _Stored]]:
    start = str(max(0, int(since * 1000)))
    while True:
        with redis_errors():
            rows = redis.xrange(keys.REVIEW_AUDIT, start, "+", 5000)
        if not rows:
            return
        yield from ((entry_id.decode(), _decoder.decode(fields[b"entry"])) for entry_id, fields in rows)
        start = "(" + rows[-1][0].decode()
