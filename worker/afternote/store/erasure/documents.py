"""Erasing a patient's documents, history, visits and merges.

`erase` calls this. Each document goes in one transaction, and only the dates of its withdrawal are left.
"""

from functools import partial

from msgspec.structs import replace

from afternote.lifecycle import Event, Record, patient_names
from afternote.notes import DocumentId
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.actions import erase_from_actions
from afternote.store.connection import Redis
from afternote.store.erasure.patient import ErasedPatient
from afternote.store.frequencies.counters import bucket_of
from afternote.store.history import lines_named, patient_name_in_history
from afternote.store.ledger.documents import Ledger, Name, change_ledger, identifiers, patient_key
from afternote.store.ledger.repeats import ActivePages
from afternote.store.removals import ERASED, ask_removal, erase_from_removals
from afternote.store.reviews.evidence import drop_evidence
from afternote.store.reviews.following import NoteReviews
from afternote.store.visits.people import person_key, person_named, visits_key


def erase_documents(redis: Redis, settings: Settings, them: ErasedPatient) -> tuple[int, int]:
    """Return how many documents were erased, and how many other traces."""
    documents = traces = 0
    them.look_again()
    for name, issuer in them.each_name():
        indexed = [(key, its) for key, its in them.indexed(name) if issuer in (None, its)]
        for key, its in indexed:
            documents += change_ledger(redis, settings, partial(_erase_document, them, key, (name, its)))
        for its in {its for _, its in indexed} | {issuer or ""}:
            traces += change_ledger(redis, settings, partial(_erase_traces, them, (name, its)))
    return documents, traces


def _erase_document(them: ErasedPatient, key: str, name: Name, ledger: Ledger) -> bool:
    transaction, document = ledger.transaction, ledger.document(key)
    record = document.record
    transaction.run("SREM", keys.PATIENT + patient_key(name[0]), f"{key} {name[1]}")
    if patient_key(name[0]) not in record.patients:
        return False
    if isinstance(text := document.desired_state, Event) and not record.moved:
        patients = (text.note.patient, *(resource.patient for resource in record.written.records))
        if any(map(them.is_called, patients)):  # and not only an earlier version of the note
            them.names.update(each for patient in patients for each in identifiers(patient))
    elif record.summary and text is None and not record.moved:  # its links have expired
        them.names.update(_names_in_expired(them, ledger, record))
    elif record.undelivered and record.document:
        # A withdrawal that is still on its way cannot be made once the record has gone.
        for resource in record.written.records:
            ask_removal(transaction, resource.reference, DocumentId(record.document.source, ERASED))
    if record.document:
        erase_from_removals(transaction, record.document)
        erase_from_actions(transaction, record.document)
        _erase_history(ledger, record.document)
    for index in record.patients:
        for member in transaction.redis.sscan_iter(keys.PATIENT + index, f"{key} *", 1000):
            transaction.run("SREM", keys.PATIENT + index, member)
    # What is left names nobody, and keeps a late copy of a withdrawn note from bringing it back.
    ledger.store_record(key, Record(cancelled=record.cancelled, replaced=record.replaced))
    transaction.run("DEL", keys.CONTENTS + key)
    drop_evidence(transaction, key)
    if record.moved:  # the pages and reviews that it still points to are another patient's
        ActivePages(transaction, record.pages, ledger.settings.repeat_days).clear(key)
        NoteReviews(ledger, key, record.reviews, record.written).leave(mistaken=True)
    else:
        transaction.run("DEL", keys.ACTIVE_PAGES + record.pages)
        them.reviews.add(record.reviews)
    transaction.set_counted(bucket_of(key), key, b"")
    for queue in (*keys.DELIVERY_QUEUES, keys.SHADOW):
        transaction.run("ZREM", queue, key)
    transaction.unlock_document(key)
    failures.forget(transaction, key)
    return True


def _erase_history(ledger: Ledger, document: DocumentId) -> None:
    """Another patient's note may have the same id in another namespace. The lines of a replay name none."""
    named = lines_named(ledger.transaction.redis, ledger.settings, document.value)
    lines = {line_id: line for line_id, line in named.items() if line.source == document.source}
    namesakes = {replace(document, namespace=line.namespace) for line in lines.values()} - {document}
    others = {each.namespace for each in namesakes if ledger.record(keys.document_key(each)).patients}
    own_entries = {line.entry for line in lines.values() if line.namespace == document.namespace != ""}
    for line_id, line in lines.items():
        if line.namespace not in others or line.entry in own_entries:
            ledger.transaction.run("XDEL", keys.HISTORY, line_id)


def _names_in_expired(them: ErasedPatient, ledger: Ledger, record: Record) -> set[Name]:
    """The patient's names in an expired record. Some are only digests, so their other notes are searched."""
    assert record.summary
    own = {each for resource in record.written.records for each in identifiers(resource.patient)}
    names = {each for each in own if patient_key(each[0]) in record.patients}
    for index in set(record.patients) - {patient_key(name) for name, _ in names | them.names}:
        patients = (each.patient for key, _ in them.under(index) for each in ledger.record(key).written.records)
        same = (each for each in patients if not set(patient_names(each)).isdisjoint(record.summary.patient))
        names.update(name for each in same for name in identifiers(each))
    return names


def _erase_traces(them: ErasedPatient, name: Name, ledger: Ledger) -> int:
    transaction = ledger.transaction
    them.names.update(person_named(ledger, [name]).names)
    stored = [key for key in (person_key(name), visits_key(name)) if transaction.peek(key)]
    for key in stored:
        transaction.write(key, b"", None)
    transaction.run("ZREM", keys.DISCHARGES, visits_key(name))
    lines = lines_named(transaction.redis, ledger.settings, patient_name_in_history(name[0]))
    for line_id in lines:
        transaction.run("XDEL", keys.HISTORY, line_id)
    return len(stored) + len(lines)
