"""The ledger's side of one attempt to deliver a document: reserving its pages, and recording how it went.

`runtime.delivery.deliver` calls these in order. Each change takes effect only while the attempt still has its lock.
"""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import astuple, replace

from afternote.delivery.journal import TURNED_AWAY, DeliveryResult, DeliveryState, with_more_strays, with_strays
from afternote.errors import PermanentError, TransientError
from afternote.lifecycle import Document, Event, PublishLevel, Record
from afternote.links import Link
from afternote.notes import NoteEvent
from afternote.policy.plan import DeliveryPlan, LinkStatus, Subject, plan_delivery, withdrawal
from afternote.policy.visits import ELSEWHERE
from afternote.store import failures, keys
from afternote.store.history import HistoryEntry, append, describe_links
from afternote.store.ledger.documents import Ledger, identifiers
from afternote.store.ledger.packing import DAMAGE
from afternote.store.ledger.repeats import ActivePages, pages_key
from afternote.store.queues.claims import arrival_of
from afternote.store.queues.outbox import add_bundle
from afternote.store.removals import ask_removal
from afternote.store.reviews.evidence import ReviewEvidence, take_evidence
from afternote.store.reviews.following import NoteReviews, newly_sent
from afternote.store.reviews.patients import note_days
from afternote.store.transaction import DAY
from afternote.store.visits.following import queue_related
from afternote.store.visits.people import person_key
from afternote.store.visits.sets import as_recorded, may_stand_in, note_in_visit

Recheck = Callable[[Iterable[Link]], tuple[Link, ...]]  # leaves out the links that may no longer be sent

_BY_HAND = "; a resource must be removed by hand"


class DeliveryAttempt:
    """A document as it stood when it was locked. Later events may change its record, and they queue it again."""

    def __init__(self, ledger: Ledger, key: str, lease: str, recheck: Recheck) -> None:
        document, self._damaged = _readable(ledger, key)
        self.key = key
        self.record = document.record
        self.desired_state = document.desired_state if document.record.document else None
        self.shadow_text: Event | None = None  # of a note whose patient is only looked up
        if isinstance(self.desired_state, Event) and document.record.reach is PublishLevel.COUNTERS:
            self.shadow_text, self.desired_state = self.desired_state, None
        if text := self.text:
            self.desired_state = as_recorded(text, document.record)
        self.written = with_strays(self.record.written)  # as last stored
        self.unsaved = DeliveryState()  # what it would have stored next, should it lose its lock
        self.looked_up: str | None = None  # why the patient was not found, or empty if they were
        self.has_written = False
        self._lease, self._recheck = lease, recheck
        self._reserved = False

    @property
    def text(self) -> Event | None:
        """The signed text whose links the chart should show."""
        return self.desired_state if isinstance(self.desired_state, Event) else None

    def plan(self, ledger: Ledger, subject: Subject | None) -> DeliveryPlan | None:
        """What the chart should hold, if anything is to change. Its pages are reserved at once."""
        desired_state = self.desired_state
        if self._damaged:
            raise PermanentError("what Redis holds of the note is damaged")
        if desired_state is None or self.record.document is None:
            return None
        if not isinstance(desired_state, Event):
            self._keep_reviews_under(ledger, "", mistaken=desired_state == "cancelled")
            return withdrawal(self.record.document, desired_state)
        review = self.record.reach is not PublishLevel.CHART
        whose = pages_key(subject.patient) if subject else ""
        ledger.transaction.fetch(plan_keys(self.key, desired_state.note, subject) if subject else [])
        reviews = NoteReviews(ledger, self.key, whose, self.record.written)
        visit = note_in_visit(ledger, self.key, desired_state, subject, reviews)
        visit = replace(visit, analysis=replace(visit.analysis, links=self._recheck(visit.analysis.links)))
        text = replace(desired_state, note=visit.note, analysis=visit.analysis)
        self._record_patient(ledger, subject, visit.share.carrier)
        analysis, reviewed, day, days = visit.analysis, visit.reviewed, _day_of(text), ledger.settings.repeat_days
        names = dict.fromkeys((whose, *visit.page_lists)) if whose and days else ()
        lists, own = [ActivePages(ledger.transaction, name, days) for name in names], (self.key, *visit.share.carries)
        elsewhere = {url for pages in lists for url in pages.from_other_notes(own, day, analysis.links)}
        plan = plan_delivery(text.note, analysis, subject, elsewhere, ledger.settings, review=review, reviewed=reviewed)
        if lists:
            active = [each.link for each in plan.links if each.status is LinkStatus.ACTIVE]
            lists[0].reserve(self.key, day, active, [link for link in analysis.links if link.page.url in elsewhere])
        self._reserved = bool(lists)
        later = may_stand_in(ledger, self.key, text.note)  # if so, its evidence stays for a later review
        evidence = ReviewEvidence() if later else take_evidence(ledger.transaction, ledger.settings, self.key, text)
        reviewing = reviews.follow(text, plan, evidence, visit.share.released_from)
        self._keep_reviews_under(ledger, whose if reviewing else "", mistaken=True)
        reason = ELSEWHERE if visit.share.carrier and not analysis.links else plan.reason
        # Its source may since have been renamed.
        return replace(plan, document=self.record.document, reason=reason)

    def save(self, ledger: Ledger, written: DeliveryState) -> None:
        """Record a write before it is sent. A failover must not forget it, or it could be sent twice."""
        ledger.transaction.replicas = ledger.settings.replicas
        self._store_written(ledger, self._locked_record(ledger), written)

    def keep(self, ledger: Ledger, result: DeliveryResult) -> None:
        """Store what a write achieved."""
        assert self.record.document
        record = self._locked_record(ledger)
        if pages := self._pages(ledger, record):
            (pages.confirm if self._reserved else pages.clear)(self.key)
        self._store_written(ledger, record if self._reserved else replace(record, pages=""), result.written)
        ledger.tally.add("drafts", result.drafts)
        for bundle in result.bundles:
            add_bundle(ledger.transaction, bundle)
        for resource in result.by_hand:
            ask_removal(ledger.transaction, resource, self.record.document)

    def keep_withdrawal(self, ledger: Ledger, result: DeliveryResult) -> None:
        """Store a withdrawal made before the look-up. That of a move is made once, or it would undo the new links."""
        self.keep(ledger, result)
        if result.changed or result.by_hand:
            by_hand = _BY_HAND if result.by_hand else ""
            self._add_to_history(ledger, "withdrawn", f"its earlier links, as it has moved or been restricted{by_hand}")
        if self.record.moved:
            self._keep_reviews_under(ledger, "", mistaken=True)
            ledger.store_record(self.key, replace(self._locked_record(ledger), moved=False))

    def finish(self, ledger: Ledger, plan: DeliveryPlan | None, result: DeliveryResult | None) -> HistoryEntry | None:
        if result:
            self.keep(ledger, result)
        if self.record.failed:
            failures.forget(ledger.transaction, self.key)
        self._settle(ledger, failed=False)
        if plan and plan.waiting:
            ledger.transaction.run("EXPIRE", keys.CONTENTS + self.key, note_days(ledger.settings) * DAY, "XX", "GT")
        for page in newly_sent(plan, self.record.written) if plan and result and result.changed else ():
            ledger.tally.page("sent", page)
        entry = self.record.undelivered
        if self.shadow_text and self.looked_up is not None:
            found = f"would fail: {self.looked_up}" if self.looked_up else "was matched to its patient"
            return self._add_to_history(ledger, "skipped", f"the source is in shadow, and the note {found}")
        if plan and plan.subject and (plan.active or plan.held):
            ledger.tally.result("delivery", "")
        if plan is None or result is None or not (entry or result.changed or self.record.stands_in):
            return None
        outcome, reason = _outcome(plan, result)
        ledger.tally.add(outcome)
        if entry and not entry.startswith(keys.BACKFILL_ENTRY):
            ledger.tally.latency(time.time() - arrival_of(entry)[0] / 1000)
        return self._add_to_history(ledger, outcome, reason)

    def fail(self, ledger: Ledger, cause: str) -> HistoryEntry | None:
        if self.shadow_text:  # nothing was to be written, so there is nothing to replay
            self.looked_up = cause
            return self.finish(ledger, None, None)
        ledger.tally.result("delivery", cause)
        if pages := self._pages(ledger, self._locked_record(ledger)):
            pages.release(self.key)
        line = self._add_to_history(ledger, "failed", cause)
        if self._settle(ledger, failed=True):
            failures.fail(ledger.transaction, self.key, "delivery", line)
            ledger.tally.add("failed")
            with suppress(*DAMAGE):
                queue_related(ledger, self.key)
        return line

    def postpone(self, ledger: Ledger, seconds: float, missing_since: int = 0) -> None:
        record = self._locked_record(ledger)
        if missing_since and record.undelivered == self.record.undelivered:
            ledger.store_record(self.key, replace(record, missing_since=missing_since))
        may_land = any(filed.sent > TURNED_AWAY for filed in record.written.records)
        if not may_land and (pages := self._pages(ledger, record)):
            pages.release(self.key)
        ledger.enqueue(self.key, record, retry_in=seconds)
        ledger.transaction.unlock_document(self.key)

    def doubt(self, ledger: Ledger) -> None:
        """After losing the lock: our write may have landed after the new holder's, so the chart is looked at again."""
        record = ledger.record(self.key)
        if record.document:
            written = with_more_strays(record.written, self.written, self.unsaved)
            ledger.store_record(self.key, replace(record, written=written))
            ledger.enqueue(self.key, record)

    def _store_written(self, ledger: Ledger, record: Record, written: DeliveryState) -> None:
        """Strays that were added since this attempt began are kept for the next."""
        strays = tuple(stray for stray in record.written.strays if stray not in self.record.written.strays)
        ledger.store_record(self.key, replace(record, written=replace(written, strays=strays)))

    def _settle(self, ledger: Ledger, *, failed: bool) -> bool:
        """Unlock the document, and say whether this delivery was of its latest change."""
        record = self._locked_record(ledger)
        if self.looked_up is not None and record.document and ledger.settings.finds_patients_on_server:
            ledger.tally.result("patient", self.looked_up, record.document.source)
        is_latest = record.undelivered == self.record.undelivered
        if is_latest and record.document:
            done = record if failed else replace(record, undelivered="", moved=False)
            ledger.settle(self.key, replace(done, failed=failed, missing_since=0))
        ledger.transaction.unlock_document(self.key)
        return is_latest

    def _record_patient(self, ledger: Ledger, subject: Subject | None, carrier: str) -> None:
        """Keep in the record whom the destination found, and under which note the links go."""
        record = changed = self._locked_record(ledger)
        if subject:
            patient = pages_key(subject.patient)
            if record.pages != patient and (pages := self._pages(ledger, record)):
                pages.clear(self.key)
            changed = ledger.index(self.key, replace(record, pages=patient), subject.patient)
        if (changed := replace(changed, carrier=carrier)) != record:
            ledger.store_record(self.key, changed)

    def _pages(self, ledger: Ledger, record: Record) -> ActivePages | None:
        return ActivePages(ledger.transaction, record.pages, ledger.settings.repeat_days) if record.pages else None

    def _keep_reviews_under(self, ledger: Ledger, patient: str, *, mistaken: bool) -> None:
        record = self._locked_record(ledger)
        if record.reviews != patient:
            if record.reviews:
                NoteReviews(ledger, self.key, record.reviews, record.written).leave(mistaken=mistaken)
            ledger.store_record(self.key, replace(record, reviews=patient))

    def _locked_record(self, ledger: Ledger) -> Record:
        ledger.transaction.require_field(keys.DELIVERING, self.key, self._lease)
        return _readable_record(ledger, self.key)

    def _add_to_history(self, ledger: Ledger, outcome: str, reason: str) -> HistoryEntry:
        document = self.record.document
        source, value, namespace = astuple(document) if document else ("", "", "")
        line = HistoryEntry(self.record.undelivered, outcome, source, value, reason=reason, namespace=namespace)
        append(ledger.transaction, ledger.settings, line)
        return line


def plan_keys(key: str, note: NoteEvent, subject: Subject) -> list[str]:
    """What planning a note reads, so that it can be fetched in one round trip."""
    patient = pages_key(subject.patient)
    people = map(person_key, (*identifiers(note.patient), *identifiers(subject.patient)))
    reviews = keys.REVIEWS + patient, keys.REVIEW_EVIDENCE + key, keys.REVIEW_DOUBTED
    return [keys.ACTIVE_PAGES + patient, *reviews, *people]


def _readable(ledger: Ledger, key: str) -> tuple[Document, bool]:
    """As much of the document as can be read, and whether any of it is damaged."""
    try:
        return ledger.document(key), False
    except TransientError:
        raise
    except Exception:  # however it is damaged, it must not stop the notes that were claimed with it
        return Document(_readable_record(ledger, key)), True


def _readable_record(ledger: Ledger, key: str) -> Record:
    try:
        return ledger.record(key)
    except DAMAGE:
        return Record()


def _outcome(plan: DeliveryPlan, result: DeliveryResult) -> tuple[str, str]:
    """The reason for a hold is left out, since it hints at a diagnosis."""
    by_hand = _BY_HAND if result.by_hand else ""
    if result.left and not result.changed:
        return "skipped", f"a clinician has changed or deleted its resource, which is left as it is{by_hand}"
    if plan.active or plan.held:
        repeats = f", {len(plan.repeats)} not repeated" if plan.repeats else ""
        return "delivered", describe_links(len(plan.active), len(plan.waiting or plan.held)) + repeats + by_hand
    return "withdrawn" if plan.retraction else "skipped", plan.reason + by_hand


def _day_of(text: Event) -> int:
    dated = text.note.written or text.note.version
    return int(dated.timestamp() if dated else text.arrival[0] / 1000) // DAY
