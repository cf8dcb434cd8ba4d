"""Lets threads share one round trip, for the FHIR client and for delivery's commits to Redis.

A group is only ever a short cut. A call that is left out of one, or whose group fails, is made alone by its own thread,
and so meets its own error.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Call = TypeVar("Call")
Answer = TypeVar("Answer")


class _Group(Generic[Call, Answer]):
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.answers: Sequence[Answer | None] = ()
        # Locks, held from the start, in place of events: each waiting thread wakes the next, and not all at once.
        self.full, self.done = threading.Lock(), threading.Lock()
        self.full.acquire()
        self.done.acquire()


class Grouper(Generic[Call, Answer]):
    """`run` answers a group's calls in order. It gives None for one that must go alone, or nothing if all must."""

    def __init__(self, run: Callable[[list[Call]], Sequence[Answer | None]], most: int, seconds: float) -> None:
        self._run, self._most, self._seconds = run, most, seconds
        self._lock = threading.Lock()
        self._open: _Group[Call, Answer] | None = None

    def join(self, call: Call) -> Answer | None:
        """The first thread to come waits a moment for others, and then runs the group for them all."""
        with self._lock:
            group = self._open = self._open or _Group()
            place = len(group.calls)
            group.calls.append(call)
            if len(group.calls) >= self._most:
                self._open = None
                group.full.release()
        if place:
            with group.done:
                pass
        else:
            self._lead(group)
        return group.answers[place] if group.answers else None

    def _lead(self, group: _Group[Call, Answer]) -> None:
        try:
            group.full.acquire(timeout=self._seconds)
            with self._lock:
                if self._open is group:
                    self._open = None
            if len(group.calls) > 1:
                group.answers = self._run(group.calls)
        finally:
            group.done.release()
