"""Storing a batch's results: the ledger, the counters, the history and the inbox change in one transaction."""

import time
from datetime import datetime

from msgspec import Struct
from msgspec.structs import fields, replace

from afternote.digests import digest
from afternote.lifecycle import FOREVER, STALE, Document, Event, PublishLevel, Record, advance, withdraw
from afternote.links import Analysis
from afternote.notes import DocumentId, NoteEvent, Outcome
from afternote.policy.plan import Retraction
from afternote.settings import Settings
from afternote.store import failures, keys
from afternote.store.frequencies.counters import AttributeNumbers
from afternote.store.history import HistoryEntry, append
from afternote.store.keys import document_key
from afternote.store.ledger.documents import Ledger
from afternote.store.queues.claims import InboxEntry
from afternote.store.queues.inbox import Lane
from afternote.store.reviews.evidence import drop_evidence, keep_evidence
from afternote.store.transaction import DAY, Transaction

_SHADOW_RESULTS = 50_000
_MOST_BEARERS = 16
_DEFAULTS = {field.name: field.default for field in fields(NoteEvent)}
_NOT_FINGERPRINTED = {name: _DEFAULTS[name] for name in list(_DEFAULTS)[list(_DEFAULTS).index("aliases") + 1 :]}
_NOT_STORED = {name: _DEFAULTS[name] for name in ("sender", "patient_name", "segments", "coded", "patient_events")}


class AnalysedEntry(Struct, frozen=True):
    """An entry's events, each with the analysis of its text if it has one."""

    entry: InboxEntry
    events: list[tuple[NoteEvent, Analysis | None]]


class Recording:
    def __init__(self, transaction: Transaction, settings: Settings, numbers: AttributeNumbers) -> None:
        self._transaction = transaction
        self._settings = settings
        self._numbers = numbers
        self._ledger = Ledger(transaction, settings)
        self._tally = self._ledger.tally
        self._before: dict[str, Document] = {}
        self._after: dict[str, Document] = {}
        self._sources: dict[str, int] = {}

    def record(self, readings: list[AnalysedEntry]) -> list[HistoryEntry]:
        events = [pair for reading in readings for pair in reading.events]
        self._numbers.learn(name for _, analysis in events if analysis for name in analysis.attributes)
        self._numbers.vouch(self._transaction)
        self._ledger.fetch(
            document_key(each)
            for event, _ in events
            for each in (event.document, *event.retracts, *event.aliases)
            if each
        )
        lines = [line for reading in readings for line in self._record(reading)]
        for key, document in self._after.items():
            if document != self._before[key]:
                self._ledger.store(key, document)
        for source, moment in self._sources.items():
            self._transaction.run("ZADD", keys.SOURCES, "GT", moment, source)
        self._tally.store(self._transaction)
        return lines

    def _record(self, reading: AnalysedEntry) -> list[HistoryEntry]:
        entry, lines = reading.entry, []
        for event, analysis in reading.events:
            reason = self._apply(entry, event, analysis) or event.reason
            source = event.document.source if event.document else entry.message.source or ""
            document, namespace = (event.document.value, event.document.namespace) if event.document else ("", "")
            outcome = "failed" if event.outcome is Outcome.REJECTED else event.outcome.value
            lines.append(HistoryEntry(entry.name, outcome, source, document, event.message_id, reason, namespace))
            append(self._transaction, self._settings, lines[-1], also=entry.replay_of)
            self._tally.add(f"outcome:{event.outcome}")
            if source and entry.lane is Lane.LIVE and not entry.replay_of:
                self._sources[source] = entry.arrival[0]
        self._tally.add("messages")
        if rejected := next((line for line in lines if line.outcome == "failed"), None):
            failures.fail_message(self._transaction, entry, rejected)
            self._tally.add("failed")
        return lines

    def _apply(self, entry: InboxEntry, event: NoteEvent, analysis: Analysis | None) -> str:
        """Change the documents that an event concerns, and say why it had less effect than its outcome suggests."""
        for parent in event.retracts:
            if parent != event.document:
                self._withdraw(entry, event, parent)
        if not event.document:
            return ""
        if event.outcome is Outcome.RETRACTED:
            return STALE if self._withdraw(entry, event, event.document).record.summary else ""
        if event.outcome is Outcome.IGNORED and not self._document(document_key(event.document)).record.document:
            return ""
        for alias in event.aliases:
            self._add_alias(entry, event.document, alias)
        step = self._step(entry, event, analysis)
        reason = self._advance(entry, event.document, step)
        self._keep_evidence(entry, event, step, analysis)
        # An event whose text is not taken may still restrict or move the note, but its own reason matters more.
        return "" if event.outcome in (Outcome.REJECTED, Outcome.IGNORED) else reason

    def _keep_evidence(self, entry: InboxEntry, event: NoteEvent, step: Event, analysis: Analysis | None) -> None:
        """Only if a delivery is to take it away: this event's, or that of the signature which a draft waits for."""
        assert event.document
        key = document_key(event.document)
        document = self._after[key]
        text, mode = document.desired_state, self._settings.source(event.document.source).mode
        if analysis and not step.signs:
            if step in document.steps and mode != "shadow" and entry.lane is Lane.LIVE:
                keep_evidence(self._transaction, self._settings, key, step, event, analysis, review=False)
        elif isinstance(text, Event) and document.record.undelivered == entry.name:
            own = analysis if text.fingerprint == step.fingerprint else None
            review = document.record.reach is not PublishLevel.CHART
            keep_evidence(self._transaction, self._settings, key, text, event, own, review=review)

    def _withdraw(self, entry: InboxEntry, event: NoteEvent, target: DocumentId) -> Document:
        key, is_own = document_key(target), target == event.document
        document, retraction = self._document(key), event.retraction or ("cancelled" if is_own else "replaced")
        known = [entry.arrival[0] * 1000, *(step.version for step in document.steps)]
        version = _microseconds(event.version) if event.version else max(known)
        # Two documents' clocks cannot be compared, so no version of a parent outlives its replacement.
        after = withdraw(document, version if is_own else FOREVER, retraction)
        record = replace(after.record, retracted_at=max(version, after.record.retracted_at))
        if is_own and not record.patients:
            record = self._ledger.index(key, record, event.patient)
        self._change(entry, target, Document(record, after.steps))
        if document.steps and not after.steps:
            drop_evidence(self._transaction, key)
        # An identifier may pass from version to version, so through an alias only what is no newer is withdrawn.
        for bearer in map(self._document, record.alias_of):
            if bearer.record.document and bearer.record.document != event.document:
                self._change(entry, bearer.record.document, withdraw(bearer, version, retraction))
        return after

    def _add_alias(self, entry: InboxEntry, bearer: DocumentId, alias: DocumentId) -> None:
        key, alias_key = document_key(bearer), document_key(alias)
        named = self._document(alias_key)
        record = named.record
        if key not in record.alias_of:
            self._after[alias_key] = Document(
                replace(record, alias_of=(*record.alias_of, key)[-_MOST_BEARERS:]), named.steps
            )
        if record.retracted_at:
            retraction: Retraction = "cancelled" if record.cancelled else "replaced"
            self._change(entry, bearer, withdraw(self._document(key), record.retracted_at, retraction))

    def _advance(self, entry: InboxEntry, document_id: DocumentId, step: Event) -> str:
        mode = self._settings.source(document_id.source).mode
        reach = {"shadow": PublishLevel.COUNTERS, "review": PublishLevel.DRAFTS, "live": PublishLevel.CHART}[mode]
        if entry.lane is Lane.BACKFILL:
            reach = min(reach, PublishLevel.DRAFTS if entry.message.write else PublishLevel.COUNTERS)
        after, reason = advance(self._document(document_key(document_id)), step, reach)
        self._change(entry, document_id, after)
        if reason or not step.signs or not after.text:
            return reason
        if mode == "shadow":
            self._transaction.run("ZADD", keys.SHADOW, int(time.time()), document_key(document_id))
            self._transaction.run("ZREMRANGEBYRANK", keys.SHADOW, 0, -_SHADOW_RESULTS - 1)
            return "the source is in shadow"
        if after.record.reach is PublishLevel.COUNTERS:
            return "backfilled: counted, and not written"
        return "it signs the text that came before" if step.note.status_only else ""

    def _step(self, entry: InboxEntry, event: NoteEvent, analysis: Analysis | None) -> Event:
        # With no time of its own an event counts as oldest, so that a late copy can never undo a cancellation.
        version = _microseconds(event.version) if event.version else 1
        step = Event(version, entry.arrival, _fingerprint(event), _as_stored(event))
        if analysis is None or event.document is None:
            return step
        if self._settings.destination == "hl7":
            step = replace(step, note=_with_addressee(step.note, event))
        day = entry.arrival[0] // 1000 // DAY
        if entry.lane is Lane.BACKFILL and (dated := event.written or event.version):
            day = min(day, max(0, int(dated.timestamp()) // DAY))
        # Only a shadow result is ever read by a person.
        shadow = self._settings.source(event.document.source).mode == "shadow"
        links = tuple(replace(link, score=0, why=link.why if shadow else "", excerpt=None) for link in analysis.links)
        counted = self._numbers.counted(day, event.note_type, analysis.attributes)
        return replace(step, analysis=replace(analysis, links=links, attributes=(), ruled_out=()), counted=counted)

    def _document(self, key: str) -> Document:
        if key not in self._after:
            self._before[key] = self._after[key] = self._ledger.document_to_change(key)
        return self._after[key]

    def _change(self, entry: InboxEntry, document_id: DocumentId, after: Document) -> None:
        key = document_key(document_id)
        before, record = self._after[key], after.record
        differs = record.reach > PublishLevel.COUNTERS and (before.record.failed or _chart_differs(before, after))
        if differs or self._may_have_forgotten(entry, document_id, before, after):
            record = replace(record, undelivered=entry.name, failed=False, missing_since=0)
            self._ledger.enqueue(key, record)
            if before.record.failed:
                failures.forget(self._transaction, key)
        if after.steps or record.undelivered or record.patients:
            record = replace(record, document=document_id)
        self._after[key] = Document(record, after.steps)

    def _may_have_forgotten(
        self, entry: InboxEntry, document_id: DocumentId, before: Document, after: Document
    ) -> bool:
        """After an erasure or a restore from backup, the server may hold links for a note that the ledger never saw."""
        unknown = before.record == Record() and bool(after.record.cancelled or after.record.replaced)
        writes = self._settings.destination == "fhir" and self._settings.source(document_id.source).mode != "shadow"
        return unknown and writes and entry.lane is Lane.LIVE


def _as_stored(event: NoteEvent) -> NoteEvent:
    """Without the text, names and coded facts, which the ledger has no need to keep."""
    return replace(event, text="", aliases=(), local_date=event.local_date_to_keep, **_NOT_STORED)


def _with_addressee(stored: NoteEvent, event: NoteEvent) -> NoteEvent:
    """An MDM message goes back to the note's sender, with its PID and PV1 or ones built from the patient's name."""
    name = None if event.segments else event.patient_name
    return replace(stored, sender=event.sender, segments=event.segments, patient_name=name)


def _fingerprint(event: NoteEvent) -> str:
    """Of the fields that release 0.1.0 had, so that a note which it stored is still known when sent again."""
    if event.patient:  # msgspec omits a default by identity, and that release always encoded this one
        event = replace(event, demographics=replace(event.demographics))
    return digest(replace(event, message_id="", **_NOT_FINGERPRINTED), size=9)


def _chart_differs(before: Document, after: Document) -> bool:
    old, new = before.desired_state, after.desired_state
    if isinstance(new, Event):
        same = isinstance(old, Event) and (old.note, old.analysis) == (new.note, new.analysis)
        return not same or before.record.reach != after.record.reach
    return new is not None and new != old


def _microseconds(moment: datetime) -> int:
    return max(1, round(moment.timestamp() * 1e6))
