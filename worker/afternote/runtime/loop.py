"""The loop of one Celery task. It reports liveness to the supervisor, and ends on shutdown or when idle."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.sharedctypes import RawValue

from afternote.errors import TransientError
from afternote.logs import log
from afternote.store.connection import Redis
from afternote.store.workers import OBSTACLE_SECONDS, Stage, record_obstacle

_IDLE_SECONDS = 2


class Liveness:
    """When a stage last showed signs of life. Forked processes share it with no lock, since any may be killed."""

    def __init__(self) -> None:
        self._last = RawValue("d", time.monotonic())
        self._stopping = RawValue("b", 0)

    def beat(self) -> None:
        self._last.value = time.monotonic()

    @property
    def silence(self) -> float:
        return float(time.monotonic() - self._last.value)

    def stop(self) -> None:
        self._stopping.value = 1

    @property
    def stopping(self) -> bool:
        return bool(self._stopping.value)


class TaskLoop:
    """One run of a task, which goes on until shutdown or until it has been idle for two seconds."""

    def __init__(self, redis: Redis, stage: Stage, liveness: Liveness) -> None:
        self.liveness = liveness
        self._redis = redis
        self._stage = stage
        self._worked = time.monotonic()
        self._reported = ("", 0.0)

    def goes_on(self) -> bool:
        self.liveness.beat()
        return not self.liveness.stopping and time.monotonic() - self._worked < _IDLE_SECONDS

    def worked(self) -> None:
        self._worked = time.monotonic()

    def report(self, obstacle: TransientError, entry: str = "") -> None:
        """Say in the log and in `status` why notes are waiting, with `entry` as an example. Repeats are throttled."""
        cause, when = self._reported
        if cause == str(obstacle) and time.monotonic() - when < OBSTACLE_SECONDS / 3:
            return
        self._reported = (str(obstacle), time.monotonic())
        example = {"correlation_id": entry} if entry else {}
        log.warning("notes are waiting", stage=self._stage, cause=str(obstacle), **example)
        with suppress(TransientError):
            record_obstacle(self._redis, self._stage, str(obstacle))

    @contextmanager
    def outages(self) -> Iterator[None]:
        """Report a TransientError and pause, keeping the lease and so the claimed work."""
        try:
            yield
        except TransientError as error:
            self.report(error)
            self.worked()
            time.sleep(0.25)
