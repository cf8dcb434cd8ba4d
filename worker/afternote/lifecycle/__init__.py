"""The state of one note. `transitions` changes it, the ledger stores it, and delivery reads its `desired_state`.

The state depends only on each event's date and its arrival in the inbox, so the order in which workers get to events
does not matter, and neither does a message that is sent again. Values are stored by position: a new field goes last.
"""

from collections.abc import Sequence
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
DAY = 86_400_000_000  # dates are in microseconds
_CLOCK_SKEW = 300_000_000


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
    may_move: bool = False  # it is a new change to the note, so its patient counts whatever its date
    named: tuple[str, ...] = ()  # if so, its `patient_names`, once a later text has superseded it

    @property
    def first_arrival(self) -> Arrival:
        return self.earlier_arrival or self.arrival

    @property
    def date(self) -> int:
        """The event's own date, or UNDATED if it has none or one further ahead than a wrong time zone explains."""
        return self.version if DAY < self.version <= self.first_arrival[0] * 1000 + DAY else UNDATED

    @property
    def is_ordered_by_date(self) -> bool:
        """False for an undated or future event, which is ordered by arrival so that it blocks no later edit."""
        return UNDATED < self.date <= self.first_arrival[0] * 1000 + _CLOCK_SKEW

    @property
    def is_signed_text(self) -> bool:
        return self.note.outcome is Outcome.PROCESSED

    def names_another(self, names: tuple[str, ...]) -> bool:
        """Whether it names a patient who has none of these `patient_names`."""
        own = self.named or patient_names(self.note.patient)
        return bool(own) and set(own).isdisjoint(names)

    @property
    def signs(self) -> bool:
        return self.is_signed_text or is_signature(self.note)


class TextSummary(Struct, frozen=True, array_like=True, omit_defaults=True):
    """What is still known of the text in force once its events have expired."""

    version: int
    fingerprint: str
    patient: tuple[str, ...]
    marks: tuple[str, ...] = ()  # its restrictions
    edited: int = 0  # the date of a later draft that has other links
    follows_expired: bool = False  # the note had earlier events, which expired before this text came


class Record(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The part of a note's state that is kept for years, after its events have expired."""

    document: DocumentId | None = None
    revision: int = 0  # rises with each change to the events
    reach: PublishLevel = PublishLevel.COUNTERS
    summary: TextSummary | None = None
    written: DeliveryState = DeliveryState()
    patients: tuple[str, ...] = ()  # the `patient_key`s under which erasure finds it
    pages: str = ""  # the key of the patient's list of active pages that includes it
    cancelled: int = 0  # the latest date of a cancellation, or of anything that arrived before one
    replaced: int = 0
    undelivered: str = ""  # the entry whose change the chart does not show yet
    missing_since: int = 0  # when the server first did not know its patient
    failed: bool = False
    moved: bool = False  # withdrawn or given another patient: what was written must go, before any look-up
    alias_of: tuple[str, ...] = ()  # the keys of documents that bear this one's name as an identifier
    retracted_at: int = 0  # the version of the latest event that withdrew this name
    caveat: Event | None = None  # stands in for expired events that restrict or move any older text which may yet come
    reviews: str = ""  # the key of the patient's waiting links and decisions that refer to it
    withdrawn_on: Arrival | None = None  # of the latest withdrawal
    withdrawals: tuple[str, ...] = ()  # the fingerprints of the last few
    visit: str = ""  # shared by the notes that make one set, if there are several
    related: tuple[str, ...] = ()  # the keys of the notes whose links a change to this one may alter
    addenda: tuple[str, ...] = ()
    carrier: str = ""  # the note under which its links were written, as part of the visit's set
    stands_in: bool = False  # it takes the place of a discharge summary that never came
    folded: bool = False  # its counts are in a period's totals, and no longer follow it
    died: bool = False  # its patient died after it was recorded

    @property
    def withdrawn_until(self) -> int:
        return max(self.cancelled, self.replaced)

    @property
    def is_lasting(self) -> bool:
        """Whether it must outlive the note's events."""
        return bool(self.summary or self.withdrawn_until or self.written.records or self.undelivered or self.alias_of)


class Document(Struct, frozen=True):
    """A note's record and its ordered events. Those before the latest signed text keep only their restrictions."""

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
            if has_moved(patient_names(text.note.patient), later) or self.is_disputed(text):
                return "cancelled"
            return replace(text, note=amended(text.note, later)) if later else text
        if summary is None:
            return "replaced" if self.record.replaced and not self.record.cancelled else "cancelled"
        # The links have expired, so they cannot be sorted into active and held again: only withdrawn.
        if has_moved(summary.patient, later):
            return "cancelled"
        restricted = any(set(restrictions(note)) - set(summary.marks) for note in later)
        return "replaced" if restricted or self.signs_expired_edit else None

    @property
    def signs_expired_edit(self) -> bool:
        """Whether a signature has put in force a draft whose links are no longer known."""
        edited = self.record.summary.edited if self.record.summary and not self.text else 0
        signatures = (each for each in self.events if edited and each.signs)
        return any(each.version >= edited or not each.is_ordered_by_date for each in signatures)

    def after(self, text: Event | None) -> Sequence[Event]:
        return self.events[self.events.index(text) + 1 :] if text else self.events

    def amendments(self, text: Event | None) -> list[NoteEvent]:
        """The messages that bear on the text. A restriction that arrived after it does, whatever its date says."""
        late = [restrictions_only(each.note) for each in self.backdated(text) if restrictions(each.note)]
        return [*late, *(each.note for each in self.after(text))]

    def backdated(self, text: Event | None) -> Sequence[Event]:
        """The events that arrived after the text and are dated before it."""
        if text is None or self.events[0] is text:
            return ()
        return [each for each in self.events[: self.events.index(text)] if each.first_arrival > text.first_arrival]

    def is_disputed(self, text: Event) -> bool:
        """Whether a backdated change names another patient. It may be a real move, from a slower clock."""
        late = self.backdated(text)
        return any(each.may_move and each.names_another(patient_names(text.note.patient)) for each in late)


def patient_names(patient: Identity | None) -> tuple[str, ...]:
    """Digests that two ways of naming one patient have in common."""
    if patient is None:
        return ()
    number = patient.value and (patient.value, patient.system or patient.authority)
    return tuple(digest(name, size=6) for name in (patient.server_id or patient.reference, number) if name)


def has_moved(names: tuple[str, ...], later: Sequence[NoteEvent]) -> bool:
    """Whether the latest of the messages that name a patient names one with none of these `patient_names`."""
    latest = next((note.patient for note in reversed(later) if note.patient), None)
    return latest is not None and set(names).isdisjoint(patient_names(latest))
