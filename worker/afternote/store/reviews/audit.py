"""The record of who saw and decided what. An entry is stored in the same transaction as its decision.

It names the patient by number, and holds no name or sentence. It is kept for years, so a page is stored as a digest,
which reading turns back into its title and URL.
"""

from collections.abc import Callable, Iterator
from datetime import datetime

import msgspec
from msgspec import Struct

from afternote.links import Page
from afternote.notes import DocumentId, Identity
from afternote.store import keys
from afternote.store.connection import Redis
from afternote.store.history import moment_of
from afternote.store.ledger.packing import kept_pages
from afternote.store.reviews.audit_storage import delete, scan
from afternote.store.tally import page_name
from afternote.store.transaction import Transaction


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
    for entry_id, packed in scan(redis, since):
        each = _decoder.decode(packed)
        at = moment_of(entry_id)
        pages = tuple(known.get(name, Page("", name)) for name in each.pages)
        document = DocumentId(*each.document) if each.document else None
        yield AuditEntry(at, each.who, each.action, each.key, each.identity, document, pages, each.detail)


def erase_audit(redis: Redis, is_them: Callable[[Identity], bool], patients: set[str]) -> set[str]:
    """Delete a patient's entries, known by identifier or by key, and return the keys of their reviews."""

    def is_theirs(packed: bytes) -> bool:
        entry = _decoder.decode(packed)
        return entry.key in patients or bool((patient := entry.identity) and is_them(patient))

    return patients | {key for packed in delete(redis, is_theirs) if (key := _decoder.decode(packed).key)}
