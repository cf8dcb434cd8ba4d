"""The few bytes that the ledger keeps of what was written for a note."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from typing import Literal
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.errors import AfternoteError, Unanswered
from afternote.fhir.errors import NotYet
from afternote.notes import Identity
from afternote.settings.delivery import Kind

TURNED_AWAY = 1  # as `Copy.sent`: the server said no, so there is nothing to wait for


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
    """One resource of ours. Stored by position, so a new field goes last."""

    key: str  # its identifier's value
    kind: Kind
    held: bool
    patient: Identity
    named: str  # a digest of the patient as the message had it
    digest: str  # of all that we meant it to say
    marks: tuple[str, ...]  # `resources.mark` of what we may have left there, newest last; any other is a clinician's
    id: str = ""
    labels: tuple[str, ...] = ()  # the security labels that our holds added
    sent: int = 0  # the time of a write that is not confirmed
    pages: tuple[int, ...] = ()  # `page_marks` of the links that we wrote
    confidential: bool = False  # as the note was when we wrote them
    hl7: Hl7Filing | None = None  # for a document sent as MDM, whose `key` is its TXA-12

    @property
    def reference(self) -> str:
        if self.hl7:
            return f"MDM/{self.key}"
        return f"{self.kind}/{self.id}" if self.id else f"{self.kind}?identifier={self.key}"


class DeliveryState(Struct, frozen=True, array_like=True, omit_defaults=True):
    digest: str = ""  # of the state last reached; empty while a write is in doubt
    copies: tuple[ResourceRecord, ...] = ()
    created: int = 0  # how many resources a server with no conditional writes was sent
    drafted: bool = False  # the state last reached had a draft


class DeliveryResult(Struct, frozen=True):
    written: DeliveryState
    by_hand: tuple[str, ...] = ()  # resources that a person must remove, as the server or a clinician's change stops us
    drafts: int = 0  # newly written
    changed: bool = False
    bundle: bytes = b""  # for the outbox, to which it is added in the transaction that records this result
    refusal: str = ""  # the cause with which the note fails, once the rest of this result is recorded


Save = Callable[[DeliveryState], None]


def digest(*parts: object, size: int = 6) -> str:
    return blake2b(msgspec.json.encode(parts, order="deterministic"), digest_size=size).hexdigest()


def page_marks(urls: Iterable[str]) -> tuple[int, ...]:
    return tuple(crc32(url.encode()) for url in urls)


class Journal:
    """Stores each intention before it is acted on, so that a write whose answer is lost can still be found."""

    def __init__(self, written: DeliveryState, save: Save, settle_seconds: float) -> None:
        self.copies = {copy.key: copy for copy in written.copies}
        self.created = written.created
        self._drafted = written.drafted
        self._save = save
        self._settle_seconds = settle_seconds

    def written(self, state: str, drafted: bool) -> DeliveryState:
        return DeliveryState(state, tuple(self.copies.values()), self.created, drafted)

    def record(self, copies: Iterable[ResourceRecord], sent: int = 0) -> None:
        self.copies |= {copy.key: replace(copy, sent=sent) for copy in copies}

    def save(self) -> None:
        self._save(self.written("", self._drafted))

    @contextmanager
    def writing(self, copies: list[ResourceRecord]) -> Iterator[None]:
        # An earlier write that may still land is not forgotten when this one is turned away.
        earlier = max((self.copies[copy.key].sent for copy in copies if copy.key in self.copies), default=0)
        self.record(copies, sent=int(time.time()) + 1)
        self.save()
        try:
            yield
        except Unanswered:
            raise
        except AfternoteError:
            self.record(copies, sent=earlier or TURNED_AWAY)
            self.save()
            raise

    def wait_out(self, copy: ResourceRecord) -> None:
        """Raise while an unanswered write, which the server does not show, could still land."""
        wait = copy.sent + self._settle_seconds - time.time()
        if wait > 0 and self._settle_seconds:
            raise NotYet("an unanswered write may still reach the FHIR server", min(wait, 5))

    def forget_unseen(self, copy: ResourceRecord) -> None:
        self.wait_out(copy)
        del self.copies[copy.key]
