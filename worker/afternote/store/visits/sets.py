"""A note as delivery plans it: with its patient's death or merge, its addenda, its review and its visit's notes.

`DeliveryAttempt` calls this, and `policy.visits` decides which note gives which link.
"""

from msgspec import Struct
from msgspec.structs import replace

from afternote.lifecycle import Event, PublishLevel, Record
from afternote.links import Analysis
from afternote.notes import NoteEvent, Visit
from afternote.policy.plan import Subject
from afternote.policy.review import NOT_REVIEWED, Reviewed
from afternote.policy.visits import (
    Share,
    VisitNote,
    as_stand_in,
    corrected,
    has_class,
    is_stay,
    share_of,
    waits_for_discharge,
)
from afternote.store.ledger.documents import Ledger, identifiers
from afternote.store.ledger.repeats import pages_key
from afternote.store.reviews.following import NoteReviews
from afternote.store.visits.members import Visits
from afternote.store.visits.people import add_page_list, person_of, recent_notes


class NoteInVisit(Struct, frozen=True):
    note: NoteEvent
    analysis: Analysis
    share: Share = Share(())
    page_lists: tuple[str, ...] = ()  # of the patient's other records
    reviewed: Reviewed = NOT_REVIEWED


def as_recorded(text: Event, record: Record) -> Event:
    """The text with what its record says of the visit and the patient, which is known before any look-up."""
    if record.stands_in and text.analysis:
        note, analysis = as_stand_in(text.note, text.analysis)
        text = replace(text, note=note, analysis=analysis)
    return replace(text, note=_as_deceased(text.note)) if record.died else text


def note_in_visit(ledger: Ledger, key: str, text: Event, subject: Subject | None, reviews: NoteReviews) -> NoteInVisit:
    assert text.analysis
    note = text.note
    if not (subject and identifiers(note.patient)):
        return NoteInVisit(note, text.analysis)
    person = person_of(ledger, note.patient, subject.patient)
    if person.died:
        return NoteInVisit(_as_deceased(note), text.analysis)
    if subject.demographics and subject.demographics.deceased and ledger.record(key).undelivered:
        for other in recent_notes(ledger, person):  # each learns of the death from the server, as this one has
            if not ledger.record(other).undelivered:
                ledger.requeue(other)
    if note.encounter and not has_class(note.visit) and is_stay(subject.visit):
        Visits(ledger, person_of(ledger, note.patient).visits_key).learn_stay(note.encounter)
    add_page_list(ledger, person, pages_key(subject.patient))
    record = ledger.record(key)
    ledger.fetch(record.related)
    own = _visit_note(ledger, key, text, subject.visit)
    texts = {other: ledger.text(other) for other in record.related if _shares(ledger, other, record.visit)}
    others = [_visit_note(ledger, other, each, subject.visit) for other, each in texts.items() if each]
    alone = not others or record.stands_in or record.reach is not PublishLevel.CHART
    page_lists = (*person.page_lists, *map(pages_key, subject.priors))
    reviewed = reviews.reviewed(text, subject.patient, page_lists)
    share = (
        Share(own.analysis.links) if alone else share_of(own, others, ledger.settings, subject.demographics, reviewed)
    )
    analysis = reviewed.amend(replace(own.analysis, links=share.links), () if share.carrier else (key, *share.carries))
    return NoteInVisit(own.note, analysis, share, page_lists, reviewed)


def may_stand_in(ledger: Ledger, key: str, note: NoteEvent) -> bool:
    """Whether the note is among those that would take the place of its stay's summary, should none come."""
    if note.demographics.deceased or not (identifiers(note.patient) and waits_for_discharge(note, ledger.settings)):
        return False
    return Visits(ledger, person_of(ledger, note.patient).visits_key).awaits_summary(key)


def _as_deceased(note: NoteEvent) -> NoteEvent:
    return replace(note, demographics=replace(note.demographics, deceased=True))


def _shares(ledger: Ledger, key: str, visit: str) -> bool:
    """A failed note may be another patient's, and must not hold up the rest of the visit."""
    record = ledger.record(key)
    usable = record.reach is PublishLevel.CHART and not (record.failed or record.stands_in or record.died)
    return bool(visit) and record.visit == visit and usable


def _visit_note(ledger: Ledger, key: str, text: Event, visit: Visit | None) -> VisitNote:
    assert text.analysis
    note, record = text.note, ledger.record(key)
    if has_class(visit) and not (note.visit and note.visit.class_code):
        note = replace(note, visit=visit)
    addenda = (ledger.text(other) for other in record.addenda)
    analysis = corrected(text.analysis, [each.analysis for each in addenda if each and each.analysis])
    return VisitNote(key, note, analysis, text.first_arrival)
