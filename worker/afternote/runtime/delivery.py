"""The delivery stage: claim the documents that are due, and bring the destination into line with each.

`deliver` is the one sequence for every destination. A remote one runs it in a thread for each document, and commits
each step apart. The outbox runs it for a whole batch in one transaction, so that a Bundle is added exactly once.
"""

import math
import time
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from afternote.delivery.destination import Destination
from afternote.delivery.destinations import open_destination, write_to
from afternote.delivery.fhir.outbox import Outbox
from afternote.delivery.journal import DeliveryResult, DeliveryState
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.fhir.errors import NotYet, PatientNotFound
from afternote.linking.lookup import still_allowed
from afternote.logs import cause_of, log
from afternote.parallel import on_one_core
from afternote.policy.holds import is_confidential
from afternote.policy.plan import DeliveryPlan, Subject, needs_subject, withdrawal
from afternote.runtime.backoff import Backoff, retry_delay
from afternote.runtime.commits import Committer, Known
from afternote.runtime.linkers import LatestLinker
from afternote.runtime.loop import Liveness, TaskLoop
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.history import HistoryEntry, log_event
from afternote.store.lease import Lease
from afternote.store.ledger.attempt import DeliveryAttempt, Recheck, plan_keys
from afternote.store.ledger.documents import Ledger, change_ledger
from afternote.store.queues.claims import arrival_of
from afternote.store.queues.deliveries import claim_documents, wait_for_documents
from afternote.store.transaction import Lost, Transaction

T = TypeVar("T")

_OUTBOX_BATCH = 96
_BUSY_SECONDS = 0.015  # between claims, so that each takes several documents
_IDLE_SECONDS = 0.25
_SWEEP_SECONDS = 1


class Commit(Protocol):
    """Applies a change to the ledger. `reads` are keys that it will need."""

    def __call__(self, change: Callable[[Ledger], T], reads: Iterable[str] = (), /) -> T: ...


def deliver(
    attempt: DeliveryAttempt, destination: Destination, settings: Settings, commit: Commit
) -> HistoryEntry | None:
    """Find the patient, plan, write and record. A TransientError is the caller's to handle; others fail the note."""
    try:
        if destination.looks_up_patients and (urgent := _urgent_withdrawal(attempt)):
            withdrawn = _write(urgent, attempt, destination, commit)
            commit(lambda ledger: attempt.keep_withdrawal(ledger, withdrawn))
            attempt.written = withdrawn.written
        subject = _find_subject(attempt, destination, settings)
        reads = plan_keys(attempt.key, attempt.text.note, subject) if attempt.text and subject else ()
        plan = commit(lambda ledger: attempt.plan(ledger, subject), reads)
        result = _write(plan, attempt, destination, commit) if plan else None
    except TransientError:
        raise
    except Exception as error:
        return _fail(attempt, error, commit)
    return commit(lambda ledger: attempt.finish(ledger, plan, result))


def deliver_batch(
    destination: Destination, documents: list[str], lease: str, recheck: Recheck, ledger: Ledger
) -> list[HistoryEntry | None]:
    """Deliver within one transaction, as the outbox can."""
    ledger.fetch(documents)
    attempts = [DeliveryAttempt(ledger, key, lease, recheck) for key in documents]
    notes = [(each.key, each.text.note) for each in attempts if each.text]
    found = [(key, note, subject) for key, note in notes if (subject := destination.find_subject(note))]
    ledger.transaction.fetch([name for each in found for name in plan_keys(*each)])
    return [deliver(each, destination, ledger.settings, lambda change, _=(): change(ledger)) for each in attempts]


def _urgent_withdrawal(attempt: DeliveryAttempt) -> DeliveryPlan | None:
    """Links in the wrong chart, or of a note now restricted, go before the look-up, which may fail or take long."""
    text, document = attempt.text, attempt.record.document
    if not (text and document):
        return None
    if attempt.record.moved:
        return withdrawal(document, "cancelled")
    exposed = is_confidential(text.note) and any(one.pages and not one.confidential for one in attempt.written.records)
    return withdrawal(document, "replaced") if exposed else None


def _find_subject(attempt: DeliveryAttempt, destination: Destination, settings: Settings) -> Subject | None:
    text = attempt.text or attempt.shadow_text
    if not (text and text.analysis):
        return None
    if not destination.looks_up_patients:
        return destination.find_subject(text.note)
    if attempt.text and not needs_subject(text.note, text.analysis, settings):
        return None
    try:
        subject = destination.find_subject(text.note)
    except AfternoteError as error:
        attempt.looked_up = str(error)
        raise
    attempt.looked_up = ""
    return subject


def _write(plan: DeliveryPlan, attempt: DeliveryAttempt, destination: Destination, commit: Commit) -> DeliveryResult:
    def save(state: DeliveryState) -> None:
        attempt.unsaved = state
        commit(partial(attempt.save, written=state))
        attempt.written = state

    result = write_to(destination, plan, attempt.written, save)
    attempt.unsaved = result.written
    attempt.has_written |= result.changed
    if result.refusal:
        commit(lambda ledger: attempt.keep(ledger, result))
        raise PermanentError(result.refusal)
    return result


def _fail(attempt: DeliveryAttempt, error: Exception, commit: Commit) -> HistoryEntry | None:
    if not isinstance(error, AfternoteError):
        log.error("a note could not be delivered", correlation_id=attempt.record.undelivered, exc_info=error)
    return commit(lambda ledger: attempt.fail(ledger, cause_of(error)))


class DeliveryStage:
    """One for each process, made after the fork."""

    def __init__(self, settings: Settings, linker: LatestLinker, liveness: Liveness) -> None:
        self._settings = settings
        self._linker = linker
        self._liveness = liveness
        self._redis = connect(settings)
        self._destination = open_destination(settings)
        self._backoff = Backoff(self._redis, settings, self._destination.check)
        self._swept = 0.0

    def work(self) -> None:
        """Deliver until nothing has been due for a moment."""
        loop = TaskLoop(self._redis, "delivery", self._liveness)
        with Lease(self._redis, self._settings.lease_seconds) as lease:
            (self._fill_outbox if isinstance(self._destination, Outbox) else self._write_remotely)(lease, loop)

    def _recheck(self) -> Recheck:
        """By the library now in use, since a note may have waited for hours after it was linked."""
        linker = self._linker.get()
        return partial(still_allowed, linker.library, linker.lexicon)

    def _claim(self, lease: Lease, room: int, in_hand: Collection[str]) -> list[str]:
        sweep = time.monotonic() - self._swept > _SWEEP_SECONDS
        if sweep:
            self._swept = time.monotonic()
        # Retries and a backfill leave a quarter of the room free, so that a new note never waits for them.
        slow_room = self._backoff.room_for_retries(max(room - (room + len(in_hand)) // 4, 0))
        claimed = claim_documents(self._redis, lease, room, slow_room, sweep=sweep)
        return [key for key in claimed if key not in in_hand]

    def _fill_outbox(self, lease: Lease, loop: TaskLoop) -> None:
        while loop.goes_on():
            with loop.outages():
                if not (documents := self._claim(lease, _OUTBOX_BATCH, ())):
                    wait_for_documents(self._redis, _IDLE_SECONDS)
                    continue
                change = partial(deliver_batch, self._destination, documents, lease.name, self._recheck())
                with suppress(Lost):
                    for entry in change_ledger(self._redis, self._settings, change):
                        log_event("settled", entry)
                loop.worked()

    def _write_remotely(self, lease: Lease, loop: TaskLoop) -> None:
        threads = self._settings.delivery_threads
        running: set[str] = set()
        committer = Committer(self._redis, self._settings, loop, running)
        with on_one_core(), ThreadPoolExecutor(threads) as pool:
            while loop.goes_on():
                with loop.outages():
                    in_hand = running.copy()
                    documents = self._claim(lease, threads - len(in_hand), in_hand)
                    ledger = Ledger(Transaction(self._redis), self._settings)
                    ledger.fetch(documents)
                    recheck = self._recheck()
                    for key in documents:
                        attempt = DeliveryAttempt(ledger, key, lease.name, recheck)
                        known: Known = dict(ledger.stored_record(key))
                        running.add(key)
                        pool.submit(self._deliver_in_thread, attempt, partial(committer.commit, known), loop, running)
                    if not running:
                        wait_for_documents(self._redis, _IDLE_SECONDS)
                        continue
                loop.worked()
                time.sleep(_BUSY_SECONDS)

    def _deliver_in_thread(self, attempt: DeliveryAttempt, commit: Commit, loop: TaskLoop, running: set[str]) -> None:
        """If the outcome cannot be recorded, the document stays locked, and the next sweep hands it out again."""
        try:
            try:
                log_event("settled", self._deliver_or_postpone(attempt, commit, loop))
            except Lost:
                commit(attempt.doubt)
        except TransientError as error:
            loop.report(error)
        except Exception:
            log.exception("a delivery could not be recorded")
        finally:
            running.discard(attempt.key)

    def _deliver_or_postpone(self, attempt: DeliveryAttempt, commit: Commit, loop: TaskLoop) -> HistoryEntry | None:
        began = time.monotonic()
        try:
            outcome = deliver(attempt, self._destination, self._settings, commit)
        except Lost:
            raise
        except TransientError as error:
            return self._postpone(attempt, error, commit, loop)
        if attempt.looked_up == "":
            self._backoff.succeeded("look-up", began)
        if attempt.has_written:
            self._backoff.succeeded("write", began)
        return outcome

    def _postpone(
        self, attempt: DeliveryAttempt, error: TransientError, commit: Commit, loop: TaskLoop
    ) -> HistoryEntry | None:
        now, entry = int(time.time()), attempt.record.undelivered
        missing_since = (attempt.record.missing_since or now) if isinstance(error, PatientNotFound) else 0
        if missing_since and now - missing_since >= self._settings.registration_wait_seconds:
            return _fail(attempt, error, commit)
        if not isinstance(error, NotYet):
            loop.report(error, entry)
            if self._backoff.gives_up("look-up" if attempt.looked_up else "write", attempt.key + entry, error):
                return _fail(attempt, error, commit)
        delay = retry_delay(error, now - arrival_of(entry)[0] / 1000 if entry else math.inf)
        commit(lambda ledger: attempt.postpone(ledger, delay, missing_since))
        return None
