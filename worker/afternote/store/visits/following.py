"""What a message means for the patient's other notes. Recording calls this, in the transaction that stores it."""

from msgspec.structs import replace

from afternote.lifecycle import Document, Event
from afternote.lifecycle.transitions import with_patient, withdraw
from afternote.links import Analysis
from afternote.notes import NoteEvent, PatientEvent, Visit
from afternote.policy.visits import as_addendum, goes_by_visit, has_class, is_stay
from afternote.store.ledger.documents import Ledger, identifiers, patient_key
from afternote.store.removals import ask_removal
from afternote.store.visits.members import Visits
from afternote.store.visits.people import (
    Person,
    person_key,
    person_of,
    recent_notes,
    record_alive,
    record_death,
    record_merge,
    take_back_death,
    visits_key,
)


def keys_to_fetch(note: NoteEvent) -> list[str]:
    names = identifiers(note.ignored_patient if note.ignored_patient and note.patient_events else note.patient)
    return [*map(person_key, names), *map(visits_key, names[-1:])]


def in_context(
    ledger: Ledger, document: Document, note: NoteEvent, analysis: Analysis | None, parent: Event | None
) -> NoteEvent:
    """The note with what the ledger knows of its visit, and under the patient's old number if only a merge differs."""
    if parent:
        note = as_addendum(note, parent.note)
    if not identifiers(note.patient):
        return note
    person = person_of(ledger, note.patient)
    if note.encounter and not is_stay(note.visit) and Visits(ledger, person.visits_key).is_in_stay(note):
        note = replace(note, visit=replace(note.visit or Visit(), patient_class="inpatient"))
    if len(person.names) == len(identifiers(note.patient)):
        return note
    known = document.text or next((each for each in document.events if each.note.patient), None)
    if known is None:
        theirs = not {patient_key(name) for name, _ in person.names}.isdisjoint(document.record.patients)
        return replace(note, patient=None) if document.record.summary and theirs and not analysis else note
    # Signed text with other links is written afresh, under the number that it gives.
    edited = analysis and note.signed and known.analysis and _urls(analysis) != _urls(known.analysis)
    return replace(note, patient=known.note.patient) if person.is_called(known.note.patient) and not edited else note


def follows_another(ledger: Ledger, key: str, note: NoteEvent) -> bool:
    """Whether the note's visit has an earlier one, whose links this one may overrule."""
    if not (note.encounter and identifiers(note.patient)) or (is_stay(note.visit) and not note.discharge_summary):
        return False
    return Visits(ledger, person_of(ledger, note.patient).visits_key).has_others(key, note.encounter)


def follow_change(ledger: Ledger, key: str, before: Document, parents: list[str]) -> None:
    """After a change to a note's links: keep its visit in step, and queue the notes that it affects."""
    old, text = before.desired_state, ledger.text(key)
    for parent in parents:
        _append_to(ledger, parent, key)
        if text and text != old and text.analysis and text.analysis.ruled_out:
            _ask_check_if_expired(ledger, ledger.record(parent).carrier or parent)
    new_list = _list_of(ledger, text)
    if (old_list := _list_of(ledger, old if isinstance(old, Event) else None)) and old_list != new_list:
        Visits(ledger, old_list).remove(key)
    if text and new_list:
        Visits(ledger, new_list).add(key, text)
    queue_related(ledger, key)
    if carrier := before.record.carrier:
        _withdraw_if_expired(ledger, carrier)


def queue_related(ledger: Ledger, key: str) -> None:
    """Queue the related notes and theirs in turn, since an addendum's parent may be part of another note's set."""
    ledger.fetch(related := ledger.record(key).related)
    further = dict.fromkeys(each for other in related for each in (other, *ledger.record(other).related))
    ledger.fetch(further)
    for other in further:
        if other != key and not ledger.record(other).failed:
            ledger.requeue(other)


def follow_patient_event(ledger: Ledger, event: PatientEvent) -> None:
    if not identifiers(event.patient):
        return
    if event.kind == "discharge_cancelled":  # which is also how a death that was entered in error is taken back
        take_back_death(ledger, event.patient)
    if event.kind == "death":
        record_death(ledger, event.patient, event.registered)
    elif event.kind == "alive":
        assert event.registered
        record_alive(ledger, event.patient, event.registered)
    elif event.kind == "merge":
        if event.prior and identifiers(event.prior):
            lists = [person_of(ledger, each).visits_key for each in (event.patient, event.prior)]
            person = record_merge(ledger, event.patient, event.prior)
            for each in lists:
                Visits(ledger, person.visits_key).take_over(each)
            _undo_false_moves(ledger, person)
    elif event.kind in ("admission", "admission_cancelled"):
        _follow_admission(ledger, event)
    elif is_stay(event.visit) or not has_class(event.visit):
        Visits(ledger, person_of(ledger, event.patient).visits_key).discharge(event)
        if is_stay(event.visit):
            ledger.add_to_index(identifiers(event.patient)[-1], days=ledger.settings.history_days)


def _follow_admission(ledger: Ledger, event: PatientEvent) -> None:
    """Record the stay, so that a note with no class, or an emergency note signed on the ward, awaits discharge."""
    if not event.encounter:
        return
    visits = Visits(ledger, person_of(ledger, event.patient).visits_key)
    if event.kind == "admission_cancelled":
        visits.cancel_stay(event.encounter)
    elif is_stay(event.visit):
        visits.learn_stay(event.encounter)
        ledger.add_to_index(identifiers(event.patient)[-1], days=ledger.settings.history_days)


def _list_of(ledger: Ledger, text: Event | None) -> str:
    if not (text and identifiers(text.note.patient) and goes_by_visit(text.note, ledger.settings)):
        return ""
    note = text.note
    listed = (note.encounter or note.discharge_summary or is_stay(note.visit)) and (
        note.discharge_summary or not note.report
    )
    return person_of(ledger, note.patient).visits_key if listed else ""


def _append_to(ledger: Ledger, parent: str, key: str) -> None:
    """The parent's record is made if need be, since the addendum may have come first."""
    if key not in (record := ledger.record(parent)).addenda:
        ledger.store_record(parent, replace(record, addenda=(*record.addenda, key)))
    if parent not in (record := ledger.record(key)).related:
        ledger.store_record(key, replace(record, related=(*record.related, parent)))


def _ask_check_if_expired(ledger: Ledger, key: str) -> None:
    """Once a note's links have expired, only a person can tell which of them an addendum denies."""
    document = ledger.document(key)
    if document.desired_state is None and (name := document.record.document):
        for resource in document.record.written.records:
            ask_removal(ledger.transaction, f"{resource.reference} (a late addendum may contradict it)", name)


def _withdraw_if_expired(ledger: Ledger, key: str) -> None:
    """A set whose links have expired cannot be made again without one note's part, so all of it goes."""
    document = ledger.document(key)
    if document.record.summary and not document.text:
        ledger.store(key, withdraw(document, document.record.summary.version, "replaced"))
        ledger.requeue(key)


def _undo_false_moves(ledger: Ledger, person: Person) -> None:
    """A signature under the surviving number may have come before the merge, and looked like a move."""
    for key in recent_notes(ledger, person):
        document = ledger.document_to_change(key)
        if (text := document.text) and document.desired_state == "cancelled" and person.is_called(text.note.patient):
            ledger.store(key, with_patient(document, text.note.patient, person.is_called))
            ledger.requeue(key)


def _urls(analysis: Analysis) -> set[str]:
    return {link.page.url for link in analysis.links}
