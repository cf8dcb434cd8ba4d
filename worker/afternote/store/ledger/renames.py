"""Finding a note that was stored under another name, so that its edits and cancellation reach it.

Its source may have been renamed, or one message may leave out the namespace that another gave in TXA-12.
Redis keeps each name under which each sender's notes have come. A note keeps the name that it first came under.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from afternote.lifecycle import Record, patient_names
from afternote.notes import ORDER_NUMBER, REPORT_NUMBER, DocumentId, NoteEvent, Outcome
from afternote.store import keys
from afternote.store.connection import redis_errors
from afternote.store.keys import document_key
from afternote.store.ledger.documents import Ledger, identifiers, patient_keys
from afternote.store.transaction import Transaction

_GIVEN, _DERIVED = "given", "derived"  # the source came with the message, or from its sender by the settings
_ANY_SENDER = "*"
_MOST_NAMESPACES = 64  # of one source, which might give each note its own


class _Use(Struct, frozen=True, order=True):
    source: str
    how: str
    sender: str


def remember_sources(transaction: Transaction, names: set[str]) -> None:
    """Add the names that are not known, since release 0.1.0 used them and kept no senders."""
    for name in names - {use.source for use in _uses(transaction)}:
        transaction.run("SADD", keys.SOURCE_NAMES, "\n".join((name.replace("\n", " "), _GIVEN, _ANY_SENDER)))


def remember_namespaces(transaction: Transaction, documents: Iterable[DocumentId]) -> None:
    """As notes are archived. They then leave their patient's index, so each namespace must be tried in turn."""
    found = defaultdict(set)
    for each in documents:
        if each.namespace and not each.namespace.startswith((REPORT_NUMBER, ORDER_NUMBER)):
            found[each.source].add(each.namespace)
    for source, namespaces in found.items():
        known = _namespaces(transaction, source)
        for namespace in sorted(namespaces - known)[: max(_MOST_NAMESPACES - len(known), 0)]:
            transaction.run("SADD", keys.NAMESPACES + source, namespace)


@redis_errors()
def _namespaces(transaction: Transaction, source: str) -> set[str]:
    return {member.decode() for member in transaction.redis.smembers(keys.NAMESPACES + source)}


@redis_errors()
def _uses(transaction: Transaction) -> set[_Use]:
    return {_Use(*member.decode().split("\n", 2)) for member in transaction.redis.smembers(keys.SOURCE_NAMES)}


class SourceNames:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._uses = _uses(ledger.transaction)

    def stored_as(self, document: DocumentId, event: NoteEvent, *, source_given: bool) -> DocumentId:
        """The id under which the ledger has `document`, which is the event's own or one that it refers to."""
        now = _Use(document.source.replace("\n", " "), _GIVEN if source_given else _DERIVED, event.sender.lower())
        if now not in self._uses:
            self._uses.add(now)
            self._ledger.transaction.run("SADD", keys.SOURCE_NAMES, "\n".join((now.source, now.how, now.sender)))
        named = self._under_earlier_source(document, event, now)
        is_new_note = document == event.document and event.text and event.outcome is not Outcome.RETRACTED
        if is_new_note or not event.sender or event.report or self._ledger.record(document_key(named)) != Record():
            return named
        return self._in_other_namespace(named, event) or named

    def _in_other_namespace(self, document: DocumentId, event: NoteEvent) -> DocumentId | None:
        """The patient's one note with this id, where either it or the message gives no namespace."""
        if document.namespace:
            bare = replace(document, namespace="")
            record = self._ledger.record(document_key(bare))
            return bare if record.summary and event.patient and _may_be_about(record, event) else None
        namespaces = _namespaces(self._ledger.transaction, document.source) if event.patient else ()
        archived = {document_key(name): name for name in (replace(document, namespace=each) for each in namespaces)}
        self._ledger.fetch(archived)
        found = {name for key, name in archived.items() if _may_be_about(self._ledger.record(key), event)}
        found |= {each for each in self.namesakes(document, event) if each.source == document.source}
        return found.pop() if len(found) == 1 else None

    def namesakes(self, document: DocumentId, event: NoteEvent) -> list[DocumentId]:
        """The patient's recent notes that have this id in any source or namespace. Reports are numbered apart."""
        theirs = {key for name, _ in identifiers(event.patient) for key, _ in self._ledger.indexed(name)}
        self._ledger.fetch(theirs)
        return [
            record.document
            for key in theirs
            if (record := self._ledger.record(key)).document
            and record.document.value == document.value
            and _may_be_about(record, event)
            and not any(each.note.report for each in self._ledger.document(key).events)
        ]

    def _under_earlier_source(self, document: DocumentId, event: NoteEvent, now: _Use) -> DocumentId:
        earlier = sorted(use for use in self._uses if use.source != now.source and self._may_be_renamed(use, now))
        if not earlier or self._ledger.record(document_key(document)) != Record():
            return document
        for use in earlier:
            former = replace(document, source=use.source)
            record = self._ledger.record(document_key(former))
            if record != Record() and (self._is_renamed(use, now) or _may_be_about(record, event)):
                return former
        return document

    def _is_renamed(self, use: _Use, now: _Use) -> bool:
        """Only a change of settings gives one sender's messages another name."""
        settings = self._ledger.settings
        if not now.sender:
            both = (use.source, now.source)
            return all(settings.source(name).is_fhir_server for name in both) or use.how == now.how == _DERIVED
        return now.how == _DERIVED and (use.source == now.sender or (use.how, use.sender) == (_DERIVED, now.sender))

    def _may_be_renamed(self, use: _Use, now: _Use) -> bool:
        if use.sender not in (now.sender, _ANY_SENDER):
            return False
        another_sender = "|" in use.source and use.source != now.sender
        in_use = use.source in map(str.lower, self._ledger.settings.sources)
        return self._is_renamed(use, now) or not (another_sender or in_use)


def _may_be_about(record: Record, event: NoteEvent) -> bool:
    """Two feeds may give one id to different notes, but hardly for the same patient."""
    if record.summary and event.patient:
        return not set(record.summary.patient).isdisjoint(patient_names(event.patient))
    if event.patient:
        return not set(record.patients).isdisjoint(patient_keys(event.patient))
    return True
