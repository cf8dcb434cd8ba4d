"""Delivering one locked document to the FHIR server. Many threads do this at once."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from afternote.delivery.fhir.server import FhirServer
from afternote.delivery.journal import DeliveryResult, DeliveryState
from afternote.errors import AfternoteError, PermanentError, TransientError
from afternote.fhir.errors import NotYet, PatientNotFound
from afternote.lifecycle import Event
from afternote.logs import cause_of, log
from afternote.policy.holds import is_confidential
from afternote.policy.plan import DeliveryPlan, Subject, needs_subject, withdrawal
from afternote.runtime.backoff import Backoff, retry_delay
from afternote.runtime.loop import TaskLoop
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.history import log_event
from afternote.store.ledger.attempt import DeliveryAttempt
from afternote.store.ledger.documents import Ledger
from afternote.store.queues.claims import arrival_of
from afternote.store.tally import Tally
from afternote.store.transaction import Lost, Transaction, transact

T = TypeVar("T")


class ServerDelivery:
    def __init__(self, redis: Redis, settings: Settings) -> None:
        self.redis = redis
        self.settings = settings
        self.chart = FhirServer(settings)
        self.backoff = Backoff()

    def deliver(self, key: str, lease: str, loop: TaskLoop) -> None:
        """If this fails, the document stays locked, and the next sweep hands it out again."""
        try:
            _Attempt(self, key, lease, loop).run()
        except TransientError as error:
            loop.report(error)
        except Exception:
            log.exception("a delivery could not be recorded")


class _Attempt:
    def __init__(self, server: ServerDelivery, key: str, lease: str, loop: TaskLoop) -> None:
        self._server, self._loop = server, loop
        reading = Transaction(server.redis)
        self._attempt = DeliveryAttempt(Ledger(reading, server.settings), key, lease)
        self._record = self._attempt.record
        self._known = reading.values

    def run(self) -> None:
        try:
            self._deliver()
        except Lost:
            self._store(self._doubt)

    def _deliver(self) -> None:
        try:
            subject = self._find_subject()
            wanted = self._store(lambda ledger, _: self._attempt.plan(ledger, subject))
            result = self._reconcile(wanted) if wanted else None
        except Lost:
            raise
        except TransientError as error:
            self._postpone(error)
        except Exception as error:
            self._fail(error)
        else:
            self._server.backoff.succeeded()
            line = self._store(lambda ledger, tally: self._attempt.finish(ledger, tally, wanted, result))
            log_event("settled", line)

    def _find_subject(self) -> Subject | None:
        text, settings = self._attempt.desired_state, self._server.settings
        if not (isinstance(text, Event) and text.analysis and needs_subject(text.note, text.analysis, settings)):
            return None
        try:
            return self._server.chart.find_subject(text.note)
        except (PatientNotFound, PermanentError):
            # Links in the wrong chart, or of a note now restricted, go however long the patient takes to find.
            record = self._record
            exposed = is_confidential(text.note) and not all(copy.confidential for copy in record.written.copies)
            if record.document and (record.moved or exposed):
                result = self._reconcile(withdrawal(record.document, "cancelled" if record.moved else "replaced"))
                self._store(lambda ledger, tally: self._attempt.keep(ledger, tally, result))
            raise

    def _reconcile(self, wanted: DeliveryPlan) -> DeliveryResult:
        def save(written: DeliveryState) -> None:
            self._store(lambda ledger, _: self._attempt.save(ledger, written))

        return self._server.chart.reconcile(wanted, self._record.written, save)

    def _postpone(self, error: TransientError) -> None:
        now, entry = int(time.time()), self._record.undelivered
        missing_since = (self._record.missing_since or now) if isinstance(error, PatientNotFound) else 0
        if missing_since and now - missing_since >= self._server.settings.registration_wait_seconds:
            self._fail(error)
            return
        delay, rest = retry_delay(error, now - arrival_of(entry)[0] / 1000 if entry else math.inf), 0.0
        if not isinstance(error, NotYet):
            rest = self._server.backoff.failed(error)
            self._loop.report(error, entry)

        def postpone(ledger: Ledger, _: Tally) -> None:
            self._attempt.postpone(ledger, delay, missing_since)
            if rest:
                ledger.transaction.hold_off(rest)

        self._store(postpone)

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, AfternoteError):
            log.error("a note could not be delivered", correlation_id=self._record.undelivered, exc_info=error)
        log_event("settled", self._store(lambda ledger, tally: self._attempt.fail(ledger, tally, cause_of(error))))

    def _doubt(self, ledger: Ledger, _: Tally) -> None:
        """Our write may have landed after that of whoever took the lock, so the chart must be looked at again."""
        key = self._attempt.key
        record = ledger.record(key)
        if record.document:
            ledger.store_record(key, replace(record, written=replace(record.written, digest="")))
            ledger.enqueue(key, record)

    def _store(self, change: Callable[[Ledger, Tally], T]) -> T:
        """Waits for Redis, since what the server has just told us may be impossible to ask again."""

        def run(transaction: Transaction) -> T:
            tally = Tally()
            result = change(Ledger(transaction, self._server.settings), tally)
            tally.store(transaction)
            return result

        while True:
            try:
                return transact(self._server.redis, run, self._known)
            except TransientError as error:
                if isinstance(error, Lost) or self._loop.liveness.stopping:
                    raise
                self._loop.report(error)
                time.sleep(0.5)
