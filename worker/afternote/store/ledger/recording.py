"""Storing a batch of analysed messages, for the analysis stage.

The ledger, the counters, the history and the inbox change in one transaction.
"""

from msgspec import Struct
from msgspec.structs import replace

from afternote.lifecycle import Arrival, Document, Event, PublishLevel
from afternote.lifecycle.transitions import DISPUTES, advance
from afternote.links import Analysis
from afternote.notes import DocumentId, NoteEvent, Outcome
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.clock import redis_now
from afternote.store.frequencies.counters import AttributeNumbers
from afternote.store.history import HistoryEntry, append, patient_name_in_history
from afternote.store.keys import document_key
from afternote.store.ledger.changes import Changes
from afternote.store.ledger.documents import Ledger, identifiers
from afternote.store.ledger.renames import SourceNames
from afternote.store.ledger.stored_events import fingerprint, stored_analysis, stored_note, version_of
from afternote.store.queues.claims import InboxEntry, first_copies
from afternote.store.queues.inbox import Lane
from afternote.store.reviews.evidence import keep_evidence
from afternote.store.transaction import DAY, Transaction
from afternote.store.visits.following import follow_patient_event, follows_another, in_context, keys_to_fetch

_SHADOW_RESULTS = 50_000
_POSITIONS = 128  # of events in one entry, which are told apart by their order in it
_REACH = {"shadow": PublishLevel.COUNTERS, "review": PublishLevel.DRAFTS, "live": PublishLevel.CHART}


class AnalysedEntry(Struct, frozen=True):
    """An entry's events, each with the analysis of its text if it has one."""

    entry: InboxEntry
    events: list[tuple[NoteEvent, Analysis | None]]

    @property
    def withdraws(self) -> bool:
        return any(event.outcome is Outcome.RETRACTED and event.version for event, _ in self.events)


class Recording:
    def __init__(self, transaction: Transaction, settings: Settings, numbers: AttributeNumbers) -> None:
        self._transaction = transaction
        self._settings = settings
        self._numbers = numbers
        self._ledger = Ledger(transaction, settings)
        self._tally = self._ledger.tally
        self._names = SourceNames(self._ledger)
        self._sources: dict[str, int] = {}

    def record(self, readings: list[AnalysedEntry]) -> list[HistoryEntry]:
        events = [pair for reading in readings for pair in reading.events]
        self._numbers.learn(name for _, analysis in events if analysis for name in analysis.attributes)
        self._numbers.vouch(self._transaction)
        self._transaction.fetch([key for event, _ in events for key in keys_to_fetch(event)])
        texts = (event.document for event, analysis in events if analysis and event.document)
        self._transaction.fetch([keys.REVIEW_EVIDENCE + document_key(each) for each in texts])
        self._ledger.fetch(
            document_key(each)
            for event, _ in events
            for each in (event.document, event.appends, *event.retracts, *event.aliases)
            if each
        )
        # A copy of a cancellation must not pass for a second one, which would withdraw what was signed in between.
        first = first_copies(self._transaction.redis, [each.entry for each in readings if each.withdraws])
        lines = [line for each in readings for line in self._record(each, first.get(each.entry.name))]
        for source, moment in self._sources.items():
            self._transaction.run("ZADD", keys.SOURCES, "GT", moment, source)
        self._tally.store(self._transaction)
        return lines

    def _record(self, reading: AnalysedEntry, first_copy: Arrival | None) -> list[HistoryEntry]:
        entry, lines = reading.entry, []
        milliseconds, sequence = first_copy or entry.arrival
        for position, (event, analysis) in enumerate(reading.events):
            arrival = milliseconds, sequence * _POSITIONS + min(position, _POSITIONS - 1)
            changes = Changes(self._ledger, self._names, entry, arrival, event)
            # A death goes last, so that a cancelled discharge (A13) in the same message does not take it back.
            for happened in sorted(event.patient_events, key=lambda each: each.kind == "death"):
                follow_patient_event(self._ledger, happened)
            document = changes.stored_as(event.document) if event.document else None
            reason = self._apply(entry, changes, document, event, analysis) or event.reason
            lines.append(self._add_to_history(entry, document, event, reason))
        self._tally.add("messages")
        if rejected := next((line for line in lines if line.outcome == "failed"), None):
            failures.fail_message(self._transaction, entry, rejected)
            self._tally.add("failed")
        return lines

    def _add_to_history(
        self, entry: InboxEntry, document: DocumentId | None, event: NoteEvent, reason: str
    ) -> HistoryEntry:
        source = event.document.source if event.document else entry.message.source or ""
        if source and entry.lane is Lane.LIVE and not entry.replay_of:
            self._sources[source] = entry.arrival[0]
        self._tally.add(f"outcome:{event.outcome}")
        self._tally.read(event, source)
        failed = event.outcome is Outcome.REJECTED or reason in DISPUTES
        outcome = "failed" if failed else event.outcome.value
        known = document or DocumentId(source, "")
        line = HistoryEntry(entry.name, outcome, known.source, known.value, event.message_id, reason, known.namespace)
        # Erasure finds most lines by the patient's documents, and these by the patient.
        patients = [each.patient for each in event.patient_events]
        if event.outcome is not Outcome.PROCESSED or reason:
            patients += filter(None, (event.patient, event.ignored_patient))
        also = [patient_name_in_history(name) for patient in patients for name, _ in identifiers(patient)]
        append(self._transaction, self._settings, line, also=[entry.replay_of, *also])
        return line

    def _apply(
        self,
        entry: InboxEntry,
        changes: Changes,
        document: DocumentId | None,
        event: NoteEvent,
        analysis: Analysis | None,
    ) -> str:
        """Change the documents that an event concerns, and say why it had less effect than its outcome suggests."""
        for parent in event.retracts:
            if parent != event.document:
                changes.replace_parent(changes.stored_as(parent))
        if not document:
            return ""
        if event.outcome is Outcome.RETRACTED:
            return changes.withdraw(document)
        if event.outcome is Outcome.IGNORED and not self._ledger.record(document_key(document)).document:
            return ""
        for alias in event.aliases:
            changes.add_alias(document, changes.stored_as(alias))
        reason = self._advance(entry, changes, document, event, analysis)
        # An event whose text is not taken may still restrict or move the note, but its own reason matters more.
        return "" if event.outcome in (Outcome.REJECTED, Outcome.IGNORED) else reason

    def _advance(
        self, entry: InboxEntry, changes: Changes, document: DocumentId, sent: NoteEvent, analysis: Analysis | None
    ) -> str:
        assert sent.document
        key, mode = document_key(document), self._settings.source(sent.document.source).mode
        reach = _REACH[mode]
        if entry.lane is Lane.BACKFILL:
            reach = min(reach, PublishLevel.DRAFTS if entry.message.write else PublishLevel.COUNTERS)
        before = self._ledger.document_to_change(key)
        parents = [each for each in changes.parents(before) if each != key]
        note = in_context(
            self._ledger, before, sent, analysis, next(filter(None, map(self._ledger.text, parents)), None)
        )
        mark = fingerprint(replace(sent, document=document))
        stored = stored_note(note, for_hl7=bool(analysis) and self._settings.answers_sender)
        may_move = bool(sent.change) and entry.lane is Lane.LIVE  # a backfill is history, whenever it arrives
        event = Event(version_of(sent.version), changes.arrival, mark, stored, may_move=may_move)
        if analysis:
            corrects = bool(parents) or follows_another(self._ledger, key, note)
            kept = stored_analysis(note, analysis, shadow=mode == "shadow", corrects=corrects)
            event = replace(event, analysis=kept, counted=self._counted(entry, note, analysis))
            for need in () if before.record.document else analysis.unmet:
                self._tally.daily(f"unmet:{need}")
        after, reason = advance(before, event, reach)
        after = changes.store(document, before, after, parents)
        self._keep_evidence(entry, key, after, event, note, analysis)
        if reason or not event.signs or not after.text:
            return reason
        if mode == "shadow":
            self._transaction.run("ZADD", keys.SHADOW, int(redis_now(self._transaction.redis)), key)
            self._transaction.run("ZREMRANGEBYRANK", keys.SHADOW, 0, -_SHADOW_RESULTS - 1)
            return "the source is in shadow"
        if after.record.reach is PublishLevel.COUNTERS:
            return "backfilled: counted, and not written"
        return "it signs the text that came before" if note.status_only else ""

    def _counted(self, entry: InboxEntry, note: NoteEvent, analysis: Analysis) -> bytes:
        day = entry.arrival[0] // 1000 // DAY
        if entry.lane is Lane.BACKFILL and (dated := note.written or note.version):
            day = min(day, max(0, int(dated.timestamp()) // DAY))
        return self._numbers.counted(day, note.note_type, analysis.attributes)

    def _keep_evidence(
        self, entry: InboxEntry, key: str, document: Document, event: Event, note: NoteEvent, analysis: Analysis | None
    ) -> None:
        """Store evidence only if a delivery will take it: this event's, or that of a draft's later signature."""
        assert note.document
        text, mode = document.desired_state, self._settings.source(note.document.source).mode
        if analysis and not event.signs:
            is_kept = any(each.analysis and each.first_arrival == event.arrival for each in document.events)
            if is_kept and mode != "shadow" and entry.lane is Lane.LIVE:
                keep_evidence(self._transaction, self._settings, key, event, note, analysis, review=False)
        elif isinstance(text, Event) and document.record.undelivered == entry.name:
            own = analysis if text.fingerprint == event.fingerprint else None
            review = document.record.reach is not PublishLevel.CHART
            keep_evidence(self._transaction, self._settings, key, text, note, own, review=review)
