"""When to retry after a server's transient error, and when to give up, for delivery and for fetching.

Each note backs off alone, and a note's first try never waits for another's retries. A note that keeps failing while
others succeed is given up. In an outage nothing succeeds, so no note is given up, and retries are paced.
"""

import random
import threading
import time
from collections.abc import Callable

from afternote.errors import PermanentError, TransientError
from afternote.fhir.errors import Forbidden
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.faults import Action, forget_faults, record_fault, record_success
from afternote.store.queues.claims import LONGEST_RETRY_SECONDS
from afternote.store.queues.deliveries import hold_off

_FAULTS_THAT_MEAN_AN_OUTAGE = 5
_RETRIES_A_SECOND = 25  # while every attempt fails
_FAULTS_TO_GIVE_UP = 3
_SUCCESS_SECONDS = 0.2  # between two reports of a success to Redis
_CHECK_SECONDS = 5


class Backoff:
    """One for each process and server. `check` tests the server with no note, and raises if it is down."""

    def __init__(self, redis: Redis, settings: Settings, check: Callable[[], object]) -> None:
        self._redis = redis
        self._limit = settings.retry_limit_seconds
        self._check = check
        self._faults_in_a_row = 0
        self._last_fault = self._last_retries = 0.0
        self._reported: dict[Action, float] = {}
        self._checking = threading.Lock()
        self._checked = (0.0, False)

    def room_for_retries(self, room: int) -> int:
        now = time.monotonic()
        if self._faults_in_a_row < _FAULTS_THAT_MEAN_AN_OUTAGE or now - self._last_fault > LONGEST_RETRY_SECONDS:
            return room
        if now - self._last_retries < 1:
            return 0
        self._last_retries = now
        return min(room, _RETRIES_A_SECOND)

    def succeeded(self, action: Action, began: float) -> None:
        """`began` is by `time.monotonic`."""
        now = time.monotonic()
        if now - self._reported.get(action, 0) > _SUCCESS_SECONDS:
            self._reported[action] = now
            record_success(self._redis, action, now - began)
        self._faults_in_a_row = 0

    def gives_up(self, action: Action, note: str, error: TransientError) -> bool:
        """Record a fault, and say whether the note should fail with it."""
        if error.retry_after:
            hold_off(self._redis, error.retry_after)
            return False
        self._faults_in_a_row += 1
        self._last_fault = time.monotonic()
        if action == "fetch-text" and isinstance(error, Forbidden) and self._server_is_up():
            record_success(self._redis, action, 0)  # the login works, so it is no outage even if no text may be read
        trouble = record_fault(self._redis, action, note)
        if trouble.seconds < self._limit or trouble.faults < _FAULTS_TO_GIVE_UP:
            return False
        # The others may have succeeded just before an outage.
        if not (trouble.others_succeed or self._server_is_up()):
            return False
        forget_faults(self._redis, note)
        return True

    def _server_is_up(self) -> bool:
        with self._checking:
            if time.monotonic() - self._checked[0] > _CHECK_SECONDS:
                try:
                    self._check()
                    is_up = True
                except (TransientError, PermanentError) as error:
                    is_up = isinstance(error, PermanentError)
                self._checked = (time.monotonic(), is_up)
            return self._checked[1]


def retry_delay(error: TransientError, waited: float) -> float:
    """Seconds until one note is tried again. They grow with the time that it has waited."""
    return error.retry_after or min(max(waited / 4, 1), LONGEST_RETRY_SECONDS) * random.uniform(0.6, 1)
