"""What the ledger keeps of the writes for one note, and the journal by which a destination records each in advance.

Every destination's `write` is given this state and returns the next. Records are stored by position: a new field goes
last, with a default.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from operator import attrgetter
from typing import Literal
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import AfternoteError, Unanswered
from afternote.fhir.errors import NotYet
from afternote.notes import Identity
from afternote.settings.delivery import Kind

TURNED_AWAY = 1  # as `ResourceRecord.sent`: the server said no, so there is nothing to wait for


Hl7Event = Literal["T02", "T10", "T11"]


class Hl7Pending(Struct, frozen=True, array_like=True, omit_defaults=True):
    """An MDM message that is not yet acknowledged, with all that is needed to build it again."""

    event: Hl7Event
    time: int
    parent: str = ""  # the document that a T10 replaces
    handout: bytes = b""  # a packed `Handout`, without its logo
    rejected: int = 0  # when it first got an AR that gave no reason


class Hl7Filing(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What a T11 must repeat, however long after the note's text has expired."""

    sender: str  # of the note
    pid: str
    pv1: str
    written: int
    pending: Hl7Pending | None = None
    stranded: bool = False  # its T11 was refused, and it is not yet listed for removal by hand


class ResourceRecord(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What the ledger keeps of one FHIR resource or MDM document that we wrote."""

    key: str  # its identifier's value
    kind: Kind
    held: bool
    patient: Identity
    named: str  # a digest of the patient as the message had it
    digest: str  # of its planned content
    marks: tuple[str, ...]  # `marks.mark` of what we may have left there, newest last; any other is a clinician's
    id: str = ""
    labels: tuple[str, ...] = ()  # the security labels that our holds added
    sent: int = 0  # the time of a write that is not confirmed
    pages: tuple[int, ...] = ()  # `page_marks` of the links that we wrote
    confidential: bool = False  # as the note was when we wrote them
    hl7: Hl7Filing | None = None  # for a document sent as MDM, whose `key` is its TXA-12
    wording: str = ""  # a digest of the pages' reasons; release 0.1.0 wrote none

    def says(self, other: "ResourceRecord") -> bool:
        """Whether the resource shows what a planned one would."""
        if self.wording:
            return (self.digest, self.wording) == (other.digest, other.wording)
        if self.kind == other.kind == "DocumentReference":  # a new layout alone is no reason to file it again
            essentials = attrgetter("held", "patient", "labels", "pages", "confidential")
            return bool(self.digest) and essentials(self) == essentials(other)
        return self.digest == other.digest

    @property
    def reference(self) -> str:
        if self.hl7:
            return f"MDM/{self.key}"
        return f"{self.kind}/{self.id}" if self.id else f"{self.kind}?identifier={self.key}"


class DeliveryState(Struct, frozen=True, array_like=True, omit_defaults=True):
    digest: str = ""  # of the state last reached; empty while a write is in doubt
    records: tuple[ResourceRecord, ...] = ()
    created: int = 0  # how many resources a server with no conditional writes was sent
    drafted: bool = False  # the state last reached had a draft
    strays: tuple[ResourceRecord, ...] = ()  # sent by a worker that had lost its lock, and not yet looked for


class DeliveryResult(Struct, frozen=True):
    written: DeliveryState
    by_hand: tuple[str, ...] = ()  # resources that a person must remove, as the server or a clinician's change stops us
    drafts: int = 0  # newly written
    changed: bool = False
    bundles: tuple[bytes, ...] = ()  # added to the outbox in the transaction that records this result
    left: bool = False  # a clinician's version stands where ours would
    refusal: str = ""  # the cause with which the note fails, once the rest of this result is recorded


Save = Callable[[DeliveryState], None]


def with_strays(state: DeliveryState) -> DeliveryState:
    """The state with its strays among its records, so that the destination treats them as unconfirmed writes."""
    if not state.strays:
        return state
    records = {record.key: record for record in state.records}
    for stray in state.strays:
        if stray.key not in records or (stray.id and not records[stray.key].id):
            records[stray.key] = stray
    return replace(state, digest="", records=tuple(records.values()), strays=())


def with_more_strays(state: DeliveryState, saved: DeliveryState, unsaved: DeliveryState) -> DeliveryState:
    """The ledger's state, with what a worker that lost its lock had recorded, and what it has learnt since.

    The lock's new holder may have given up waiting for a write that this worker has only now sent.
    """
    learnt = {record.key: record for record in unsaved.records if record.id}
    # An HL7 message is no stray: the new holder sends it again before any other, and a late copy is a repeat.
    in_doubt = [record for record in saved.records if record.sent > TURNED_AWAY and not record.hl7]
    strays = [learnt.get(record.key) or replace(record, sent=int(time.time()) + 1) for record in in_doubt]
    return replace(state, digest="", strays=(*state.strays, *strays))


def digest(*parts: object, size: int = 6) -> str:
    return blake2b(msgspec.json.encode(parts, order="deterministic"), digest_size=size).hexdigest()


def page_marks(urls: Iterable[str]) -> tuple[int, ...]:
    return tuple(crc32(url.encode()) for url in urls)


class Journal:
    """Records each write before it is sent, so that a write whose answer is lost can still be found."""

    def __init__(self, written: DeliveryState, save: Save, settle_seconds: float) -> None:
        self.records = {record.key: record for record in written.records}
        self.created = written.created
        self._drafted = written.drafted
        self._save = save
        self._settle_seconds = settle_seconds

    def written(self, state: str, drafted: bool) -> DeliveryState:
        return DeliveryState(state, tuple(self.records.values()), self.created, drafted)

    def record(self, records: Iterable[ResourceRecord], sent: int = 0) -> None:
        self.records |= {record.key: replace(record, sent=sent) for record in records}

    def save(self) -> None:
        self._save(self.written("", self._drafted))

    @contextmanager
    def writing(self, records: list[ResourceRecord]) -> Iterator[None]:
        # An earlier write that may still land is not forgotten when this one is turned away.
        earlier = max((self.records[record.key].sent for record in records if record.key in self.records), default=0)
        self.record(records, sent=int(time.time()) + 1)
        self.save()
        try:
            yield
        except Unanswered:
            raise
        except AfternoteError:
            self.record(records, sent=earlier or TURNED_AWAY)
            self.save()
            raise

    def wait_out(self, record: ResourceRecord) -> None:
        """Raise while an unanswered write, which the server does not show, could still land."""
        wait = record.sent + self._settle_seconds - time.time()
        if wait > 0 and self._settle_seconds:
            raise NotYet("an unanswered write may still reach the FHIR server", min(wait, 5))

    def forget_unseen(self, record: ResourceRecord) -> None:
        self.wait_out(record)
        del self.records[record.key]
