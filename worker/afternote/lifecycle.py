"""The state machine of one note. The ledger feeds it events, and delivery reads `Document.desired_state`.

The state depends only on each event's date and its arrival in the inbox, so the order in which workers get to events
does not matter, and neither does a message that is sent again. Values are stored by position: a new field goes last.
"""

from collections.abc import Callable, Sequence
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from afternote.delivery.journal import DeliveryState
from afternote.digests import digest
from afternote.links import Analysis
from afternote.notes import DocumentId, Identity, NoteEvent, Outcome
from afternote.policy.plan import Retraction
from afternote.policy.restrictions import amended, is_signature, restrictions, restrictions_only

Arrival = tuple[int, int]  # milliseconds by Redis's clock, and a sequence number

FOREVER = 2**62
UNDATED = 1
_DAY = 86_400_000_000  # dates are in microseconds
_CLOCK_SKEW = 300_000_000
_MOST_EVENTS = 32
_MOST_WITHDRAWALS = 4

REPEAT = "a repeat of an earlier message"
STALE = "a later version is already known"
WITHDRAWN = "the note has been withdrawn"
MOVED = "the note has moved to another patient, and its text must be sent again"
DISPUTED = "a version with an earlier date names another patient: check whose note it is, and resend or cancel it"


class PublishLevel(IntEnum):
    """How far a note's results may go."""

    COUNTERS = 0
    DRAFTS = 1
    CHART = 2


class Event(Struct, frozen=True, array_like=True, omit_defaults=True):
    """One message about the note, with its analysis in place of its text."""

    version: int  # the date that it gives itself
    arrival: Arrival
    fingerprint: str  # the same for a message that is sent again
    note: NoteEvent
    analysis: Analysis | None = None
    counted: bytes = b""  # what it adds to the counters
    earlier_arrival: Arrival | None = None  # of the first copy, if it was sent again

    @property
    def first_arrival(self) -> Arrival:
        return self.earlier_arrival or self.arrival

    @property
    def date(self) -> int:
        """UNDATED if not even a wrong time zone explains it."""
        return self.version if _DAY < self.version <= self.first_arrival[0] * 1000 + _DAY else UNDATED

    @property
    def is_ordered_by_date(self) -> bool:
        """If not, it follows whatever arrived before it. A date in the future would shut out every later edit."""
        return UNDATED < self.date <= self.first_arrival[0] * 1000 + _CLOCK_SKEW

    @property
    def is_signed_text(self) -> bool:
        return self.note.outcome is Outcome.PROCESSED

    @property
    def signs(self) -> bool:
        return self.is_signed_text or is_signature(self.note)


class TextSummary(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is still known of the text in force once its events have expired."""

    version: int
    fingerprint: str
    patient: tuple[str, ...]
    marks: tuple[str, ...] = ()  # its restrictions


class Record(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The few bytes that are kept for years."""

    document: DocumentId | None = None
    revision: int = 0  # rises with each change to the events
    reach: PublishLevel = PublishLevel.COUNTERS
    summary: TextSummary | None = None
    written: DeliveryState = DeliveryState()
    patients: tuple[str, ...] = ()  # the names under which erasure finds it
    pages: str = ""  # the patient in whose list of active pages it has a line
    cancelled: int = 0  # the latest date of a cancellation, or of anything that arrived before one
    replaced: int = 0
    undelivered: str = ""  # the entry whose change the chart does not show yet
    missing_since: int = 0  # when the server first did not know its patient
    failed: bool = False
    moved: bool = False  # what was written must go, even if nothing can take its place yet
    alias_of: tuple[str, ...] = ()  # the keys of documents that bear this one's name as an identifier
    retracted_at: int = 0  # the version of the latest event that withdrew this name
    caveat: Event | None = None  # stands in for expired events that restrict or move any older text which may yet come
    reviews: str = ""  # the patient in whose waiting links or decisions it has a part
    withdrawn_on: Arrival | None = None  # of the latest withdrawal
    withdrawals: tuple[str, ...] = ()  # the fingerprints of the last few
    visit: str = ""  # shared by the notes that make one set, if there are several
    related: tuple[str, ...] = ()  # the keys of the notes whose links a change to this one may alter
    addenda: tuple[str, ...] = ()
    carrier: str = ""  # the note under which its links were written, as part of the visit's set
    stands_in: bool = False  # for a discharge summary that never came
    folded: bool = False  # its counts are in a period's totals, and no longer follow it

    @property
    def withdrawn_until(self) -> int:
        return max(self.cancelled, self.replaced)

    @property
    def is_lasting(self) -> bool:
        """Whether it must outlive the note's events."""
        return bool(self.summary or self.withdrawn_until or self.written.copies or self.undelivered or self.alias_of)


class Document(Struct, frozen=True):
    """`events` are in order. Those before the latest signed text keep only their restrictions."""

    record: Record = Record()
    events: tuple[Event, ...] = ()

    @property
    def text(self) -> Event | None:
        """The text in force: the latest that came signed, or that a later signature covers."""
        text = draft = None
        for event in self.events:
            if event.is_signed_text:
                text, draft = event, None
            elif not event.note.status_only:
                draft = event if event.analysis else None
            elif event.signs and draft:
                text, draft = draft, None
        if text and self.record.withdrawn_until and not self.record.summary:  # only dated text brings a note back
            back = any(each.date > UNDATED and (each is text or each.is_signed_text) for each in self.events)
            return text if back else None
        return text

    @property
    def desired_state(self) -> Event | Retraction | None:
        """What the chart should show: a text's links, or a withdrawal. None leaves it as it is."""
        text, summary = self.text, self.record.summary
        later = self.amendments(text)
        if text:
            if _moved(patient_names(text.note.patient), later):
                return "cancelled"
            return replace(text, note=amended(text.note, later)) if later else text
        if summary is None:
            return "replaced" if self.record.replaced and not self.record.cancelled else "cancelled"
        # The links have expired, so they cannot be sorted into active and held again: only withdrawn.
        if _moved(summary.patient, later):
            return "cancelled"
        return "replaced" if any(set(restrictions(note)) - set(summary.marks) for note in later) else None

    def after(self, text: Event | None) -> Sequence[Event]:
        return self.events[self.events.index(text) + 1 :] if text else self.events

    def amendments(self, text: Event | None) -> list[NoteEvent]:
        """The messages that bear on the text. A restriction that arrived after it does, whatever its date says."""
        later = self.after(text)
        earlier = self.events[: len(self.events) - len(later)]
        late = (each.note for each in earlier if text and each.first_arrival > text.first_arrival)
        return [*(restrictions_only(note) for note in late if restrictions(note)), *(each.note for each in later)]


def advance(document: Document, event: Event, reach: PublishLevel) -> tuple[Document, str]:
    """The document after an event that is not a withdrawal, and why it changed nothing, if so."""
    record = document.record
    widened = event.signs and reach > record.reach
    if widened:
        record = replace(record, reach=reach)
    expired = None if document.text else record.summary
    if expired and event.fingerprint == expired.fingerprint and not widened and not record.failed:
        return document, REPEAT
    # Release 0.1.0 stored dates in the future as they came.
    if expired and event.is_ordered_by_date and event.version < expired.version < event.arrival[0] * 1000:
        return Document(record, document.events), STALE

    twin = next((other for other in document.events if other.fingerprint == event.fingerprint), None)
    if twin:
        event = _sent_again(twin, event)
    after = _rebuilt(record, [*(other for other in document.events if other is not twin), event], expired)
    kept = next((other for other in after.events if other.fingerprint == event.fingerprint), None)
    text = after.text
    if kept is None or (event.is_signed_text and not text):
        return after, WITHDRAWN if record.withdrawn_until else STALE
    if text and kept is not text and kept not in after.after(text):
        late = not twin and event.arrival > text.first_arrival
        if late and _moved(patient_names(text.note.patient), [event.note]):
            return after, DISPUTED
        return after, "" if late and after.desired_state != document.desired_state else STALE
    if text and after.desired_state == "cancelled":
        return after, MOVED
    return after, REPEAT if twin and not widened else ""


def withdraw(
    document: Document, version: int, retraction: Retraction, arrival: Arrival | None = None, fingerprint: str = ""
) -> Document:
    """The document without anything dated up to `version`, and without anything that arrived before `arrival`."""
    record = document.record
    if fingerprint in record.withdrawals:  # sent again, it must not undo a signature that came in between
        return document
    if arrival:
        seen = (*record.withdrawals, fingerprint)[-_MOST_WITHDRAWALS:] if fingerprint else record.withdrawals
        record = replace(record, withdrawn_on=max(arrival, record.withdrawn_on or arrival), withdrawals=seen)
    expired = None if document.text else record.summary
    if expired and arrival and expired.version > arrival[0] * 1000 + _DAY * 365:
        expired = None  # release 0.1.0 stored its date in the future
    if expired and expired.version <= max(version, arrival[0] * 1000 if arrival else 0):
        version, expired = max(version, expired.version), None
    record = replace(record, **{retraction: max(version, getattr(record, retraction))})
    return _rebuilt(record, document.events, expired)


def with_patient(document: Document, patient: Identity | None, is_them: Callable[[Identity | None], bool]) -> Document:
    """The document with one identity in the place of the patient's others."""
    events = [
        replace(each, note=replace(each.note, patient=patient)) if is_them(each.note.patient) else each
        for each in document.events
    ]
    return _rebuilt(document.record, events, None)


def patient_names(patient: Identity | None) -> tuple[str, ...]:
    """Digests that two ways of naming one patient have in common."""
    if patient is None:
        return ()
    number = patient.value and (patient.value, patient.system or patient.authority)
    return tuple(digest(name, size=6) for name in (patient.server_id or patient.reference, number) if name)


def _sent_again(twin: Event, event: Event) -> Event:
    """The first analysis stands, so that sending a note again never changes its links."""
    first, last = min(twin.first_arrival, event.arrival), max(twin.arrival, event.arrival)
    event = replace(twin if twin.note.document else event, arrival=first, earlier_arrival=None)
    # Of two texts with one date or none, the one that is sent again has been restored.
    restored = first != last and (event.is_ordered_by_date or event.version == UNDATED)
    return replace(event, arrival=last, earlier_arrival=first) if restored else event


def _rebuilt(record: Record, events: Sequence[Event], expired: TextSummary | None) -> Document:
    before = record.summary
    if record.withdrawn_until:
        record, events = _outlasting_withdrawals(record, events)
    document = _bounded(Document(replace(record, summary=expired), _in_order(events)))
    summary, text = expired, document.text
    if text:
        earlier = document.events[: document.events.index(text) + 1]
        version = max((each.version for each in earlier if each.is_ordered_by_date), default=UNDATED)
        marks = restrictions(amended(text.note, document.amendments(text)))
        summary = TextSummary(version, text.fingerprint, patient_names(text.note.patient), marks)
    record = replace(record, summary=summary, caveat=_caveat(document.after(text), summary))
    if before and (summary is None or set(before.patient).isdisjoint(summary.patient)):
        record = replace(record, moved=bool(record.reach), patients=() if summary else record.patients)
    return Document(record, document.events)


def _outlasting_withdrawals(record: Record, events: Sequence[Event]) -> tuple[Record, list[Event]]:
    """A withdrawal takes on the dates of all that it withdraws, so that no copy of those brings the note back."""
    arrival = record.withdrawn_on or (0, 0)
    until = max([record.withdrawn_until, *(each.date for each in events if each.first_arrival <= arrival)])
    if until > record.withdrawn_until:
        record = replace(record, cancelled=until) if record.cancelled else replace(record, replaced=until)
    later = (each for each in events if each.first_arrival > arrival and until < FOREVER)
    return record, [each for each in later if each.date > until or each.date == UNDATED]


def _in_order(events: Sequence[Event]) -> tuple[Event, ...]:
    if len(events) < 2:
        return tuple(events)
    dated = [each for each in events if each.is_ordered_by_date]

    def place(event: Event) -> tuple[int, int, Arrival]:
        if event.is_ordered_by_date:  # a status applies to a text of the same moment, whichever arrived first
            return event.version, event.note.status_only, event.arrival
        earlier = (each.version for each in dated if each.first_arrival < event.first_arrival)
        return max(earlier, default=0), 2, event.arrival

    ordered = sorted(events, key=place)
    start = max((at for at, each in enumerate(ordered) if each.is_signed_text and each.is_ordered_by_date), default=0)
    return (*(_superseded(each) if each.is_ordered_by_date else each for each in ordered[:start]), *ordered[start:])


def _superseded(event: Event) -> Event:
    return replace(event, note=restrictions_only(event.note), analysis=None, counted=b"")


def _caveat(later: Sequence[Event], summary: TextSummary | None) -> Event | None:
    """The events as one that signs nothing, unless they only agree with the text in force."""
    notes = [event.note for event in later]
    if not notes or (summary and not _moved(summary.patient, notes) and not any(map(restrictions, notes))):
        return None
    patient = next((note.patient for note in reversed(notes) if note.patient), None)
    blank = NoteEvent(outcome=Outcome.UNSIGNED, patient=patient, status_only=notes[-1].status_only)
    note = replace(amended(blank, notes), outcome=Outcome.UNSIGNED, signed=any(note.signed for note in notes))
    return Event(later[-1].version, later[-1].arrival, "", replace(note, signer=None))


def _bounded(document: Document) -> Document:
    """Drop the oldest event that makes no difference, when a sender reports every keystroke."""
    if len(document.events) <= _MOST_EVENTS:
        return document
    events, desired_state = document.events, document.desired_state
    shorter = (Document(document.record, events[:at] + events[at + 1 :]) for at in range(len(events) - 1))
    return next((candidate for candidate in shorter if candidate.desired_state == desired_state), document)


def _moved(names: tuple[str, ...], later: Sequence[NoteEvent]) -> bool:
    latest = next((note.patient for note in reversed(later) if note.patient), None)
    return latest is not None and set(names).isdisjoint(patient_names(latest))
