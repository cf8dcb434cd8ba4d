"""The changes that one event makes to documents: its own, the one that it replaces, and those named by an alias.

Recording makes one of these for each event. A change that the chart should show queues the document for delivery.
"""

from msgspec.structs import replace

from afternote.lifecycle import FOREVER, Arrival, Document, Event, PublishLevel, Record
from afternote.lifecycle.transitions import REPEAT, withdraw
from afternote.notes import REPORT_NUMBER, DocumentId, NoteEvent
from afternote.policy.plan import Retraction
from afternote.store import failures
from afternote.store.keys import document_key
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.forgotten import check_for_forgotten_links
from afternote.store.ledger.renames import SourceNames
from afternote.store.ledger.stored_events import version_of, withdrawal_fingerprint
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Lane
from afternote.store.removals import ask_check_of_note, ask_removal
from afternote.store.reviews.evidence import drop_evidence
from afternote.store.transaction import DAY
from afternote.store.visits.following import follow_change

_MOST_BEARERS = 16
_MOST_PARENTS = 16
_RESTORED = "changed after a restore: check the chart for links that Redis forgot"
_NAMESAKE = "another sender or namespace cancelled a note with this id"


class Changes:
    def __init__(
        self, ledger: Ledger, names: SourceNames, entry: InboxEntry, arrival: Arrival, event: NoteEvent
    ) -> None:
        self._ledger, self._names, self._entry, self._event = ledger, names, entry, event
        self.arrival = arrival

    def stored_as(self, document: DocumentId) -> DocumentId:
        return self._names.stored_as(document, self._event, source_given=bool(self._entry.message.source))

    def parents(self, document: Document) -> list[str]:
        """The keys of the notes to which the event's is an addendum, directly or through other addenda.

        A message that only signs an addendum does not say that it is one, but its draft did.
        """
        notes = (self._event, *(each.note for each in reversed(document.events)))
        parent = next((note.appends for note in notes if note.appends), None)
        found: list[str] = []
        while parent and len(found) < _MOST_PARENTS and (key := self._key_of_parent(parent)) not in found:
            found += self._ledger.record(key).alias_of or (key,)
            text = self._ledger.text(key)
            parent = text.note.appends if text else None
        return found

    def _key_of_parent(self, parent: DocumentId) -> str:
        """An MDM addendum may name, by its number, one of the patient's reports."""
        key = document_key(self.stored_as(parent))
        if self._ledger.record(key).document:
            return key
        report = document_key(self.stored_as(replace(parent, namespace=REPORT_NUMBER + parent.namespace)))
        text = self._ledger.text(report)
        return report if text and text.note.patient == self._event.patient else key

    def withdraw(self, target: DocumentId) -> str:
        """Withdraw the event's own note, and say why that changed nothing, if so."""
        retraction, before = self._event.retraction or "cancelled", self._document(target)
        after = withdraw(before, self._version(), retraction, self.arrival, withdrawal_fingerprint(self._event))
        self._store_withdrawal(target, before, after, retraction)
        if after is before:
            return REPEAT
        if before.record == Record() and self._event.sender and not self._event.report and self._is_live():
            self._ask_check_of_namesakes(target)
        return "signed text came later, and stands" if after.record.summary else ""

    def replace_parent(self, target: DocumentId) -> None:
        """Two documents' clocks cannot be compared, so no version of a parent outlives its replacement."""
        retraction, before = self._event.retraction or "replaced", self._document(target)
        self._store_withdrawal(target, before, withdraw(before, FOREVER, retraction), retraction)

    def add_alias(self, bearer: DocumentId, alias: DocumentId) -> None:
        key, alias_key = document_key(bearer), document_key(alias)
        record = self._ledger.record(alias_key)
        if key not in record.alias_of:
            self._ledger.store_record(alias_key, replace(record, alias_of=(*record.alias_of, key)[-_MOST_BEARERS:]))
        if record.retracted_at:
            before = self._document(bearer)
            after = withdraw(before, record.retracted_at, "cancelled" if record.cancelled else "replaced")
            self.store(bearer, before, after)

    def store(self, name: DocumentId, before: Document, after: Document, parents: list[str] | None = None) -> Document:
        key, record = document_key(name), after.record
        differs = record.reach > PublishLevel.COUNTERS and (before.record.failed or _chart_differs(before, after))
        check = check_for_forgotten_links(self._ledger, self._event, before, after)
        if check == "by hand" and self._is_live():
            ask_check_of_note(self._ledger.transaction, name, _RESTORED)
        if differs or (check == "search" and self._is_live()) or self._needs_shadow_look_up(before, after):
            record = replace(record, undelivered=self._entry.name, failed=False, missing_since=0)
            self._ledger.enqueue(key, record)
            if before.record.failed:
                failures.forget(self._ledger.transaction, key)
        if not record.patients and not record.summary:  # so that erasure finds a note that was withdrawn unseen
            record = self._ledger.index(key, record, self._event.patient)
        if after.events or record.undelivered or record.patients:
            record = replace(record, document=name)
        after = Document(record, after.events)
        if after != before:
            self._ledger.store(key, after)
        if before.events and not after.events:
            drop_evidence(self._ledger.transaction, key)
        if differs or (parents and record.reach > PublishLevel.COUNTERS):
            follow_change(self._ledger, key, before, parents or [])
        return after

    def _store_withdrawal(self, target: DocumentId, before: Document, after: Document, retraction: Retraction) -> None:
        version = self._version()
        record = replace(after.record, retracted_at=max(version, after.record.retracted_at))
        self.store(target, before, Document(record, after.events))
        # An identifier may pass from version to version, so a replacement withdraws only its bearers that are no newer.
        arrival = self.arrival if target == self._event.document else None
        for bearer in map(self._ledger.document_to_change, record.alias_of):
            if bearer.record.document and bearer.record.document != self._own_document():
                self.store(bearer.record.document, bearer, withdraw(bearer, version, retraction, arrival))

    def _own_document(self) -> DocumentId | None:
        return self._event.document and self.stored_as(self._event.document)

    def _version(self) -> int:
        """A withdrawal with no date, or one far in the future, counts from its arrival."""
        arrived = self.arrival[0] * 1000
        version = version_of(self._event.version) if self._event.version else arrived
        return arrived if version > arrived + DAY * 10**6 else version

    def _document(self, name: DocumentId) -> Document:
        return self._ledger.document_to_change(document_key(name))

    def _needs_shadow_look_up(self, before: Document, after: Document) -> bool:
        """A note in shadow has its patient looked up, so that wrong settings show before the source goes live."""
        settings, document = self._ledger.settings, self._event.document
        if not (settings.finds_patients_on_server and document and self._entry.lane is Lane.LIVE):
            return False
        return settings.source(document.source).mode == "shadow" and bool(after.text) and not before.text

    def _is_live(self) -> bool:
        source = self._event.document.source if self._event.document else ""
        return self._entry.lane is Lane.LIVE and self._ledger.settings.source(source).mode != "shadow"

    def _ask_check_of_namesakes(self, target: DocumentId) -> None:
        """Another application may cancel a note, or two may use one id. Only a person can tell which it is."""
        for name in self._names.namesakes(target, self._event):
            for resource in self._ledger.record(document_key(name)).written.records:
                if resource.pages:
                    ask_removal(self._ledger.transaction, f"{resource.reference} ({_NAMESAKE})", name)


def _chart_differs(before: Document, after: Document) -> bool:
    old, new = before.desired_state, after.desired_state
    if isinstance(new, Event):
        same = isinstance(old, Event) and (old.note, old.analysis) == (new.note, new.analysis)
        return not same or before.record.reach != after.record.reach
    return new is not None and new != old
