"""How an event or a withdrawal changes a note's state. The ledger calls these as it records a message."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from afternote.lifecycle import (
    DAY,
    FOREVER,
    UNDATED,
    Arrival,
    Document,
    Event,
    PublishLevel,
    Record,
    TextSummary,
    has_moved,
    patient_names,
)
from afternote.notes import Identity, NoteEvent, Outcome
from afternote.policy.plan import Retraction
from afternote.policy.restrictions import amended, restrictions, restrictions_only

_MOST_EVENTS = 32
_MOST_WITHDRAWALS = 4

REPEAT = "a repeat of an earlier message"
STALE = "a later version is already known"
WITHDRAWN = "the note has been withdrawn"
MOVED = "the note has moved to another patient, and its text must be sent again"
DISPUTED = "a version with an earlier date names another patient: check whose note it is, and resend or cancel it"
DISPUTED_AND_WITHDRAWN = (
    "a change with an earlier date names another patient, so the links are withdrawn: "
    "check whose note it is, and have its text sent again with a later date"
)
DISPUTES = (DISPUTED, DISPUTED_AND_WITHDRAWN)
EDIT_EXPIRED = "it signs an edit that has expired, so the links are withdrawn until the text is sent again"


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
        return _older_than_expired_text(Document(record, document.events), event, expired)

    if event.may_move and _has_forgotten_events(document):  # so it may be history that is sent again
        event = replace(event, may_move=False)
    earlier_copy = next((other for other in document.events if other.fingerprint == event.fingerprint), None)
    if earlier_copy:
        event = _sent_again(earlier_copy, event)
    after = _rebuilt(record, [*(other for other in document.events if other is not earlier_copy), event], expired)
    kept = next((other for other in after.events if other.fingerprint == event.fingerprint), None)
    text = after.text
    if kept is None or (event.is_signed_text and not text):
        return after, WITHDRAWN if record.withdrawn_until else STALE
    if text and not earlier_copy and _raises_dispute((*document.events, event), event, text, after):
        return after, DISPUTED_AND_WITHDRAWN if after.is_disputed(text) else DISPUTED
    if text and kept is not text and kept not in after.after(text):
        late = not earlier_copy and event.arrival > text.first_arrival
        return after, "" if late and after.desired_state != document.desired_state else STALE
    if text and after.desired_state == "cancelled":
        return after, MOVED
    if after.signs_expired_edit:
        return after, EDIT_EXPIRED
    return after, REPEAT if earlier_copy and not widened else ""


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
    if expired and arrival and expired.version > arrival[0] * 1000 + DAY * 365:
        expired = None  # release 0.1.0 stored its date in the future
    if expired and expired.version <= max(version, arrival[0] * 1000 if arrival else 0):
        version, expired = max(version, expired.version), None
    record = replace(record, **{retraction: max(version, getattr(record, retraction))})
    return _rebuilt(record, document.events, expired)


def with_patient(document: Document, patient: Identity | None, is_them: Callable[[Identity | None], bool]) -> Document:
    """The document with `patient` in place of each identity for which `is_them` is true."""
    events = [
        replace(each, note=replace(each.note, patient=patient)) if is_them(each.note.patient) else each
        for each in document.events
    ]
    return _rebuilt(document.record, events, None)


def _has_forgotten_events(document: Document) -> bool:
    summary = document.record.summary
    has_expired = summary is not None and (summary.follows_expired or not document.text)
    return has_expired or len(document.events) >= _MOST_EVENTS


def _raises_dispute(events: Sequence[Event], new: Event, text: Event, after: Document) -> bool:
    """Whether one of `events` is backdated and names another patient than the text. `new` must be one of the two."""
    backdated = {each.fingerprint for each in after.backdated(text)}
    if new.fingerprint != text.fingerprint:
        backdated &= {new.fingerprint}
    return any(
        each.fingerprint in backdated and each.names_another(patient_names(text.note.patient)) for each in events
    )


def _older_than_expired_text(document: Document, event: Event, expired: TextSummary) -> tuple[Document, str]:
    """The event's restrictions apply. If it names another patient it is most likely history, so a person decides."""
    reason = STALE
    if set(restrictions(event.note)) - set(expired.marks):
        others = [each for each in document.events if each.fingerprint != event.fingerprint]
        document, reason = _rebuilt(document.record, [*others, _superseded(event)], expired), ""
    return document, DISPUTED if event.names_another(expired.patient) else reason


def _sent_again(earlier_copy: Event, event: Event) -> Event:
    """The first analysis stands, so that sending a note again never changes its links."""
    first, last = min(earlier_copy.first_arrival, event.arrival), max(earlier_copy.arrival, event.arrival)
    original = event if event.arrival < earlier_copy.first_arrival else earlier_copy
    event = earlier_copy if earlier_copy.note.document else event
    event = replace(event, arrival=first, earlier_arrival=None, may_move=original.may_move)
    # Of two texts with one date or none, the one that is sent again has been restored.
    restored = first != last and (event.is_ordered_by_date or event.version == UNDATED)
    return replace(event, arrival=last, earlier_arrival=first) if restored else event


def _rebuilt(record: Record, events: Sequence[Event], expired: TextSummary | None) -> Document:
    before = record.summary
    if record.withdrawn_until:
        record, events = _apply_withdrawals(record, events)
    document = _bounded(Document(replace(record, summary=expired), _in_order(events)))
    summary, text = expired, document.text
    if text:
        earlier = document.events[: document.events.index(text) + 1]
        version = max((each.version for each in earlier if each.is_ordered_by_date), default=UNDATED)
        marks = restrictions(amended(text.note, document.amendments(text)))
        summary = TextSummary(version, text.fingerprint, patient_names(text.note.patient), marks)
        if expired or (before and before.follows_expired):
            summary = replace(summary, follows_expired=True)
    later = document.after(text)
    if summary and (drafts := [each for each in later if each.analysis]):
        summary = replace(summary, edited=_date_if_links_differ(drafts[-1], text))
    record = replace(record, summary=summary, caveat=_caveat(later, summary))
    if before and (summary is None or set(before.patient).isdisjoint(summary.patient)):
        record = replace(record, moved=bool(record.reach), patients=() if summary else record.patients, died=False)
    return Document(record, document.events)


def _date_if_links_differ(draft: Event, text: Event | None) -> int:
    if text and text.analysis and draft.analysis and text.analysis.links == draft.analysis.links:
        return 0
    return draft.version if draft.is_ordered_by_date else UNDATED


def _apply_withdrawals(record: Record, events: Sequence[Event]) -> tuple[Record, list[Event]]:
    """Drop the withdrawn events. The withdrawal's date rises to theirs, so that no copy brings the note back."""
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
    named = (event.named or patient_names(event.note.patient)) if event.may_move else ()
    return replace(event, note=restrictions_only(event.note), analysis=None, counted=b"", named=named)


def _caveat(later: Sequence[Event], summary: TextSummary | None) -> Event | None:
    """The later events merged into one unsigned event, or None if they neither move nor restrict the text."""
    notes = [event.note for event in later]
    if not notes or (summary and not has_moved(summary.patient, notes) and not any(map(restrictions, notes))):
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
