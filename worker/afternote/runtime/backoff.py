"""How long to leave the FHIR server alone after a fault."""

import random
import time

from afternote.errors import TransientError

_FAULTS_THAT_MEAN_AN_OUTAGE = 5
_LONGEST_REST = 5
_LONGEST_RETRY = 20


class Backoff:
    """What one process has seen of the server lately."""

    def __init__(self) -> None:
        self._faults_in_a_row = 0
        self._first_fault = 0.0

    def succeeded(self) -> None:
        self._faults_in_a_row = 0

    def failed(self, error: TransientError) -> float:
        """Seconds for which every worker should stay away. One note that the server chokes on holds up no other."""
        if not self._faults_in_a_row:
            self._first_fault = time.monotonic()
        self._faults_in_a_row += 1
        if error.retry_after or self._faults_in_a_row < _FAULTS_THAT_MEAN_AN_OUTAGE:
            return error.retry_after or 0
        return _jittered(min(0.25 + time.monotonic() - self._first_fault, _LONGEST_REST))


def retry_delay(error: TransientError, waited: float) -> float:
    """Seconds until one note is tried again. They grow with the time that it has waited."""
    return error.retry_after or _jittered(min(max(waited / 4, 1), _LONGEST_RETRY))


def _jittered(seconds: float) -> float:
    return seconds * random.uniform(0.6, 1)
