"""The delivery stage: lock the documents that are due, and bring the outbox or the FHIR server into line with them."""

import time
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from afternote.delivery.fhir import outbox
from afternote.errors import TransientError
from afternote.lifecycle import Event
from afternote.logs import cause_of, log
from afternote.policy.plan import Subject
from afternote.runtime.loop import Liveness, TaskLoop
from afternote.runtime.server_delivery import ServerDelivery
from afternote.settings import Settings
from afternote.store.connection import connect
from afternote.store.history import HistoryEntry, log_event
from afternote.store.lease import Lease
from afternote.store.ledger.attempt import DeliveryAttempt
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.repeats import fetch_active_pages
from afternote.store.queues.deliveries import claim_documents
from afternote.store.queues.outbox import add_bundle
from afternote.store.tally import Tally
from afternote.store.transaction import Lost, Transaction, transact

_OUTBOX_BATCH = 96
_POLL_SECONDS = 0.015
_SWEEP_SECONDS = 1


class DeliveryStage:
    """One for each process, made after the fork."""

    def __init__(self, settings: Settings, liveness: Liveness) -> None:
        self._settings = settings
        self._liveness = liveness
        self._redis = connect(settings)
        self._server = ServerDelivery(self._redis, settings) if settings.fhir_url else None
        self._swept = 0.0

    def work(self) -> None:
        """Deliver until nothing has been due for a moment."""
        loop = TaskLoop(self._redis, "delivery", self._liveness)
        with Lease(self._redis, self._settings.lease_seconds) as lease:
            if self._server:
                self._write_to_server(self._server, lease, loop)
                return
            while loop.goes_on():
                with loop.outages():
                    if self.fill_outbox(lease):
                        loop.worked()
                    else:
                        time.sleep(_POLL_SECONDS)

    def fill_outbox(self, lease: Lease) -> int:
        """The Bundles are added in the transaction that records them, so each is added exactly once."""
        documents = self._claim(lease, _OUTBOX_BATCH, ())
        with suppress(Lost):
            for line in transact(self._redis, partial(self._consign_all, documents, lease)):
                log_event("settled", line)
        return len(documents)

    def _write_to_server(self, server: ServerDelivery, lease: Lease, loop: TaskLoop) -> None:
        threads = self._settings.delivery_threads
        flying: dict[str, Future[None]] = {}
        with ThreadPoolExecutor(threads) as pool:
            while loop.goes_on():
                flying = {key: future for key, future in flying.items() if not future.done()}
                with loop.outages():
                    for key in self._claim(lease, threads - len(flying), flying):
                        flying[key] = pool.submit(server.deliver, key, lease.name, loop)
                if flying:
                    loop.worked()
                if len(flying) >= threads:
                    wait(flying.values(), _SWEEP_SECONDS, FIRST_COMPLETED)
                time.sleep(_POLL_SECONDS)

    def _claim(self, lease: Lease, room: int, in_hand: Collection[str]) -> list[str]:
        sweep = time.monotonic() - self._swept > _SWEEP_SECONDS
        if sweep:
            self._swept = time.monotonic()
        # A backfill leaves a quarter of the room free, so that a live note never waits for it.
        backfill_room = max(room - (room + len(in_hand)) // 4, 0)
        claimed = claim_documents(self._redis, lease, room, backfill_room, sweep=sweep)
        return [key for key in claimed if key not in in_hand]

    def _consign_all(self, documents: list[str], lease: Lease, transaction: Transaction) -> list[HistoryEntry | None]:
        ledger, tally = Ledger(transaction, self._settings), Tally()
        ledger.fetch(documents)
        attempts = [DeliveryAttempt(ledger, key, lease.name) for key in documents]
        subjects = [
            Subject.as_sent(c.desired_state.note) if isinstance(c.desired_state, Event) else None for c in attempts
        ]
        fetch_active_pages(transaction, (subject.patient for subject in subjects if subject))
        lines = [self._consign(ledger, tally, *pair) for pair in zip(attempts, subjects, strict=True)]
        tally.store(transaction)
        return lines

    def _consign(
        self, ledger: Ledger, tally: Tally, attempt: DeliveryAttempt, subject: Subject | None
    ) -> HistoryEntry | None:
        try:
            wanted = attempt.plan(ledger, subject)
            bundle, result = outbox.change(wanted, attempt.record.written, self._settings) if wanted else (b"", None)
        except TransientError:
            raise
        except Exception as error:
            log.error("a note could not be delivered", correlation_id=attempt.record.undelivered, exc_info=error)
            return attempt.fail(ledger, tally, cause_of(error))
        if bundle:
            add_bundle(ledger.transaction, bundle)
        return attempt.finish(ledger, tally, wanted, result)
