"""While many notes are in hand, sends their routine reads as one batch and their first writes as one transaction.

`FhirServer` uses this client. Each note still gets its own answer and its own error: what a shared request cannot
answer is asked again alone, and after one has failed, none is made for a minute. A Patient is always asked for alone,
since gateways grant and audit access by that URL.
"""

import threading
import time
from collections import deque
from itertools import accumulate, pairwise

from afternote.errors import AfternoteError, TransientError, Unanswered
from afternote.fhir.client import FhirClient, Resource, checked_entries, entry_status
from afternote.grouping import Grouper
from afternote.settings.delivery import DeliverySettings

_BUSY_THREADS = 16
_GATHER_SECONDS = 0.02
_SUSPEND_SECONDS = 60
_MOST_READS = 40
_MOST_FAILED_READS = 1000
_ENTRIES_A_NOTE = 2  # so that four notes stay within the eight that Medplum allows beside a conditional create
_SHARED_KINDS = ("Encounter", "CommunicationRequest", "DocumentReference")


class BatchingClient(FhirClient):
    def __init__(self, settings: DeliverySettings) -> None:
        super().__init__(settings)
        self._most = settings.fhir_batch_size if settings.fhir_writes == "transaction" else 1
        self._reads = Grouper(self._read_together, _MOST_READS, _GATHER_SECONDS)
        self._creates = Grouper(self._create_together, self._most, _GATHER_SECONDS)
        self._waiting: set[int] = set()  # the threads that wait for the server
        self._failed_reads: deque[str] = deque(maxlen=_MOST_FAILED_READS)  # each would hold up a whole batch again
        self._suspended_until = {"batch": 0.0, "transaction": 0.0}

    def get(self, url: str, action: str, *, is_search: bool) -> Resource:
        relative = url.removeprefix(f"{self.base}/")
        self._waiting.add(thread := threading.get_ident())
        try:
            eligible = relative.startswith(_SHARED_KINDS) and relative not in self._failed_reads
            found = self._reads.join(relative) if eligible and self._may_batch("batch") else None
            return found or super().get(url, action, is_search=is_search)
        except TransientError:
            self._failed_reads.append(relative)
            raise
        finally:
            self._waiting.discard(thread)

    def transact(self, entries: list[Resource], *, is_first: bool = False) -> list[Resource]:
        self._waiting.add(thread := threading.get_ident())
        try:
            batched = is_first and len(entries) <= _ENTRIES_A_NOTE and self._may_batch("transaction")
            answers = self._creates.join(entries) if batched else None
            if isinstance(answers, TransientError):
                raise type(answers)(str(answers), answers.retry_after)
            return checked_entries(entries, answers) if answers else super().transact(entries)
        finally:
            self._waiting.discard(thread)

    def _may_batch(self, kind: str) -> bool:
        is_busy = len(self._waiting) >= _BUSY_THREADS
        return self._most > 1 and is_busy and time.monotonic() > self._suspended_until[kind]

    def _read_together(self, urls: list[str]) -> list[Resource | None]:
        try:
            answers = self.exchange("batch", [{"request": {"method": "GET", "url": url}} for url in urls])
        except AfternoteError:
            self._suspend("batch")
            return []
        return [_resource_in(answer, url) for answer, url in zip(answers, urls, strict=True)]

    def _create_together(self, notes: list[list[Resource]]) -> list[list[Resource] | TransientError]:
        try:
            answers = self.exchange("transaction", [entry for entries in notes for entry in entries])
        except AfternoteError as error:
            self._suspend("transaction")
            # A write that may yet land must not be raced by a second, and a server that asks for a pause gets one.
            if isinstance(error, Unanswered) or (isinstance(error, TransientError) and error.retry_after):
                return [error] * len(notes)
            return []
        return [answers[start:end] for start, end in pairwise(accumulate(map(len, notes), initial=0))]

    def _suspend(self, kind: str) -> None:
        self._suspended_until[kind] = time.monotonic() + _SUSPEND_SECONDS


def _resource_in(answer: Resource, url: str) -> Resource | None:
    """Only what a plain request would have given. An absent resource is asked for again, for its exact error."""
    resource: Resource = answer.get("resource") or {}
    kind = resource.get("resourceType")
    is_right = kind == "Bundle" if "?" in url else url == f"{kind}/{resource.get('id')}"
    return resource if entry_status(answer) == 200 and is_right else None
