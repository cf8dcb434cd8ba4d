"""A note's life. Its state is a function of the set of its events, so order and repeats cannot matter.

Values here are stored by position: a new field goes last, with a default.
"""

from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from afternote.delivery.journal import DeliveryState
from afternote.digests import digest
from afternote.links import Analysis
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome
from afternote.policy.plan import Retraction

FOREVER = 2**62
_MOST_STEPS = 32

REPEAT = "a repeat of an earlier message"
STALE = "a later version is already known"
WITHDRAWN = "the note has been withdrawn"
MOVED = "the note has moved to another patient, and its text must be sent again"


class PublishLevel(IntEnum):
    """How far a note's results may go."""

    COUNTERS = 0
    DRAFTS = 1
    CHART = 2


class Event(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One event, with its analysis in place of its text."""

    version: int  # microseconds
    arrival: tuple[int, int]
    fingerprint: str  # the same for a message that is sent again
    note: NoteEvent
    analysis: Analysis | None = None
    counted: bytes = b""  # what it adds to the counters

    @property
    def order(self) -> tuple[int, bool, tuple[int, int]]:
        # A status applies to a text of the same moment, whichever arrived first.
        return self.version, self.note.status_only, self.arrival

    @property
    def is_signed_text(self) -> bool:
        return self.note.outcome is Outcome.PROCESSED

    @property
    def signs(self) -> bool:
        return self.is_signed_text or _is_signature(self.note)


class TextSummary(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is still known of the text in force once its steps have expired."""

    version: int
    fingerprint: str
    patient: tuple[str, ...]
    marks: tuple[str, ...] = ()


class Record(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The few bytes that are kept for years."""

    document: DocumentId | None = None
    revision: int = 0  # rises with each change to the steps
    reach: PublishLevel = PublishLevel.COUNTERS
    summary: TextSummary | None = None
    written: DeliveryState = DeliveryState()
    patients: tuple[str, ...] = ()  # the names under which erasure finds it
    pages: str = ""  # the patient in whose list of active pages it has a line
    cancelled: int = 0  # the version of the latest cancellation
    replaced: int = 0
    undelivered: str = ""  # the entry whose change the chart does not show yet
    missing_since: int = 0  # when the server first did not know its patient
    failed: bool = False
    moved: bool = False  # what was written must go, even if nothing can take its place yet
    alias_of: tuple[str, ...] = ()  # the keys of documents that bear this one's name as an identifier
    retracted_at: int = 0  # the version of the latest event that withdrew this name
    caveat: Event | None = None  # stands in for expired steps that restrict or move any older text which may yet come
    reviews: str = ""  # the patient in whose waiting links or decisions it has a part


class Document(Struct, frozen=True):
    """`steps` are in order, and start at the latest signed text."""

    record: Record = Record()
    steps: tuple[Event, ...] = ()

    @property
    def text(self) -> Event | None:
        """The text in force: the latest that came signed, or that a later signature covers."""
        text = draft = None
        for step in self.steps:
            if step.is_signed_text:
                text, draft = step, None
            elif not step.note.status_only:
                draft = step if step.analysis else None
            elif step.signs and draft:
                text, draft = draft, None
        return text

    @property
    def desired_state(self) -> Event | Retraction | None:
        """What the chart should show: a text's links, or a withdrawal. None leaves it as it is."""
        text, summary = self.text, self.record.summary
        if text:
            later = [step.note for step in self.steps if step.order > text.order]
            if _moved(patient_names(text.note.patient), later):
                return "cancelled"
            return replace(text, note=_amended(text.note, later))
        if summary is None:
            return "replaced" if self.record.replaced and not self.record.cancelled else "cancelled"
        # The links have expired, so they cannot be sorted into active and held again: only withdrawn.
        later = [step.note for step in self.steps]
        if _moved(summary.patient, later):
            return "cancelled"
        return "replaced" if any(set(_marks(note)) - set(summary.marks) for note in later) else None


def advance(document: Document, step: Event, reach: PublishLevel) -> tuple[Document, str]:
    """The document after an event that is not a withdrawal, and why it changed nothing, if so."""
    record, steps = document.record, document.steps
    widened = step.signs and reach > record.reach
    if widened:
        record = replace(record, reach=reach)
    if step.version <= max(record.cancelled, record.replaced):
        return Document(record, steps), WITHDRAWN
    expired = None if document.text else record.summary
    if expired and step.fingerprint == expired.fingerprint and not widened and not record.failed:
        return document, REPEAT
    if expired and step.version < expired.version:
        return Document(record, steps), STALE

    twin = next((other for other in steps if other.fingerprint == step.fingerprint), None)
    if twin:
        # The first analysis stands, so that sending a note again never changes its links.
        step = replace(twin, arrival=max(twin.arrival, step.arrival))
    ordered = sorted([*(other for other in steps if other is not twin), step], key=lambda step: step.order)
    start = max((index for index, other in enumerate(ordered) if other.is_signed_text), default=0)
    after = _summarised(_bounded(Document(record, tuple(ordered[start:]))), expired)
    if any(other is step for other in ordered[:start]):
        return after, STALE
    if after.text and after.desired_state == "cancelled":
        return after, MOVED
    return after, REPEAT if twin and not widened else ""


def withdraw(document: Document, version: int, retraction: Retraction) -> Document:
    """The document without anything up to `version`: on a tie, the withdrawal wins."""
    record = document.record
    record = replace(record, **{retraction: max(version, getattr(record, retraction))})
    expired = record.summary if record.summary and not document.text and record.summary.version > version else None
    return _summarised(Document(record, tuple(step for step in document.steps if step.version > version)), expired)


def patient_names(patient: Identity | None) -> tuple[str, ...]:
    """Digests that two ways of naming one patient have in common."""
    if patient is None:
        return ()
    number = patient.value and (patient.value, patient.system or patient.authority)
    return tuple(digest(name, size=6) for name in (patient.server_id or patient.reference, number) if name)


def _summarised(document: Document, expired: TextSummary | None) -> Document:
    summary, text = expired, document.text
    later = [step for step in document.steps if not text or step.order > text.order]
    if text:
        marks = _marks(_amended(text.note, [step.note for step in later]))
        summary = TextSummary(text.version, text.fingerprint, patient_names(text.note.patient), marks)
    record = replace(document.record, summary=summary, caveat=_caveat(later, summary))
    before = document.record.summary
    if before and (summary is None or set(before.patient).isdisjoint(summary.patient)):
        record = replace(record, moved=bool(record.reach), patients=() if summary else record.patients)
    return Document(record, document.steps)


def _caveat(later: list[Event], summary: TextSummary | None) -> Event | None:
    """The steps as one that signs nothing, unless they only agree with the text in force."""
    notes = [step.note for step in later]
    if not notes or (summary and not _moved(summary.patient, notes) and not any(map(_marks, notes))):
        return None
    patient = next((note.patient for note in reversed(notes) if note.patient), None)
    blank = NoteEvent(outcome=Outcome.UNSIGNED, patient=patient, status_only=notes[-1].status_only)
    note = replace(_amended(blank, notes), outcome=Outcome.UNSIGNED, signed=any(note.signed for note in notes))
    return Event(later[-1].version, later[-1].arrival, "", note)


def _bounded(document: Document) -> Document:
    """Drop the oldest step that makes no difference, when a sender reports every keystroke."""
    if len(document.steps) <= _MOST_STEPS:
        return document
    steps, desired_state = document.steps, document.desired_state
    shorter = (Document(document.record, steps[:index] + steps[index + 1 :]) for index in range(1, len(steps) - 1))
    return next((candidate for candidate in shorter if candidate.desired_state == desired_state), document)


def _is_signature(note: NoteEvent) -> bool:
    return note.status_only and note.signed and note.outcome is Outcome.NO_TEXT


def _moved(names: tuple[str, ...], later: list[NoteEvent]) -> bool:
    latest = next((note.patient for note in reversed(later) if note.patient), None)
    return latest is not None and set(names).isdisjoint(patient_names(latest))


def _amended(note: NoteEvent, later: list[NoteEvent]) -> NoteEvent:
    """The note with what later events say of it. Only a new signed text lifts a restriction."""
    if not later:
        return note
    notes = [note, *later]
    return replace(
        note,
        outcome=Outcome.PROCESSED,
        signed=note.signed or any(map(_is_signature, later)),
        unavailable=_is_unavailable(note, later),
        signer=next((each.signer for each in notes if each.signed and each.signer), note.signer),
        restricted=any(each.restricted for each in notes),
        psychotherapy=any(each.psychotherapy for each in notes),
        security_labels=tuple(dict.fromkeys(label for each in notes for label in each.security_labels)),
        demographics=replace(note.demographics, deceased=any(each.demographics.deceased for each in notes)),
    )


def _is_unavailable(note: NoteEvent, later: list[NoteEvent]) -> bool:
    """An unsigned edit is often unavailable, which says nothing of the signed text. Only a status lifts it."""
    unavailable = note.unavailable
    for each in later:
        if each.status_only and each.outcome in (Outcome.NO_TEXT, Outcome.UNSIGNED):
            unavailable = each.unavailable
        elif each.status_only or each.signed:
            unavailable |= each.unavailable
    return unavailable


def _marks(note: NoteEvent) -> tuple[str, ...]:
    flags = {
        "restricted": note.restricted,
        "unavailable": note.unavailable and (note.status_only or note.signed),
        "psychotherapy": note.psychotherapy,
    }
    return (*(name for name, is_set in flags.items() if is_set), *(label.code for label in note.security_labels))
