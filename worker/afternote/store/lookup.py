"""All that Redis knows of the notes that an id names: their history, and whether they wait, failed or need a person.

`operations.standing` calls this, to answer an operator's search. It changes nothing.
"""

from collections.abc import Iterator
from itertools import islice

from msgspec import Struct

from afternote.intake.ids import bears_id
from afternote.notes import DocumentId
from afternote.settings import Settings
from afternote.store import failures
from afternote.store.connection import Redis
from afternote.store.history import HistoryEntry, TimedEntry, trace
from afternote.store.keys import document_key
from afternote.store.ledger.documents import Ledger
from afternote.store.queues.claims import waiting_entries
from afternote.store.removals import list_removals
from afternote.store.reviews.patients import PatientReviews
from afternote.store.transaction import Transaction

MOST_NOTES = 20
MOST_SEARCHED = 20_000  # of the messages that wait, and of those that failed


class FoundNote(Struct, frozen=True):
    source: str
    document: str  # empty for a message that was refused or has not been read
    history: list[TimedEntry]
    unread: bool = False  # a message about it is in the inbox
    undelivered: bool = False  # the chart does not show its latest change yet
    failure: failures.Failure | None = None
    to_remove: bool = False  # a resource of its is on the remove-by-hand list
    to_review: int = 0  # its links that wait for a clinician now


def find_notes(redis: Redis, settings: Settings, name: str) -> list[FoundNote]:
    """`name` is a control id, a document id or an entry id. Two senders' notes with one id are kept apart."""
    if not (name := name.strip()):
        return []
    failed = failures.list_failures(redis)
    traced = trace(redis, settings, name)
    for entry in _refused_entries(redis, failed, name):
        traced += trace(redis, settings, entry)
    named = [each.line for each in traced if name in (each.line.document, each.line.message_id)]
    lines = named + [each.line for each in traced if not named or not each.line.document]
    # The lines of a replay or a discard have no namespace, so a note's last line that has one speaks for it.
    notes = {_note_of(line): line for line in sorted(lines, key=lambda line: bool(line.namespace))}
    histories = [(line, _history(redis, settings, line)) for line in islice(notes.values(), MOST_NOTES)]
    names = {name, *(line.document for line, _ in histories if line.document)}
    unread = _unread(redis, names)
    removals = {(each.source, each.document) for each in list_removals(redis)}
    ledger, found = Ledger(Transaction(redis), settings), []
    for line, history in histories:
        key = document_key(DocumentId(line.source, line.document, line.namespace))
        record = ledger.record(key)
        entries = {each.line.entry for each in history}
        failure = next((each for each in failed if each.entry in entries and each.document == line.document), None)
        waits, to_remove = (line.document or name) in unread, (line.source, line.document) in removals
        undelivered = bool(record.undelivered) and not record.failed
        to_review = _links_to_review(ledger, key, record.reviews)
        found.append(FoundNote(line.source, line.document, history, waits, undelivered, failure, to_remove, to_review))
    return found or [FoundNote("", "", [], unread=True)] * bool(unread)


def _links_to_review(ledger: Ledger, key: str, patient: str) -> int:
    """From the queue, since a decline or an expiry changes no chart and so leaves no history."""
    questions = PatientReviews(ledger.transaction, ledger.settings, patient).questions if patient else {}
    return sum(key in question.requests for question in questions.values())


def _note_of(line: HistoryEntry) -> tuple[str, str]:
    return (line.source, line.document) if line.document else ("", line.entry)


def _history(redis: Redis, settings: Settings, line: HistoryEntry) -> list[TimedEntry]:
    traced = trace(redis, settings, line.document or line.entry)
    return [each for each in traced if _note_of(each.line) == _note_of(line)]


def _refused_entries(redis: Redis, failed: list[failures.Failure], name: str) -> Iterator[str]:
    """A message that is refused whole has no document id in its history."""
    unnamed = [each for each in reversed(failed) if not each.document][:MOST_SEARCHED]
    for failure, message in failures.kept_messages(redis, unnamed):
        if bears_id(message.body, name):
            yield failure.entry


def _unread(redis: Redis, names: set[str]) -> set[str]:
    waiting = islice(waiting_entries(redis), MOST_SEARCHED)
    return {name for entry in waiting for name in names if name == entry.name or bears_id(entry.message.body, name)}
