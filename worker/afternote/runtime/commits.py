"""Commits the steps of remote deliveries to the ledger, for the delivery stage's threads.

While many notes are in hand their steps share a transaction, and so one write to Redis's disk. A step waits out an
outage of Redis, since what the destination has just told us may be impossible to ask again.
"""

import time
from collections.abc import Callable, Iterable, Sized
from typing import Any, TypeVar

from afternote.errors import TransientError
from afternote.grouping import Grouper
from afternote.runtime.loop import TaskLoop
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.ledger.documents import Ledger, change_ledger
from afternote.store.transaction import Lost

T = TypeVar("T")
Known = dict[str, bytes | None]  # what a note's steps read: the value last seen, or None before the first read
_Step = tuple[Callable[[Ledger], Any], Known]

_BUSY_NOTES = 16
_MOST_STEPS = 48
_GATHER_SECONDS = 0.004


class Committer:
    def __init__(self, redis: Redis, settings: Settings, loop: TaskLoop, in_hand: Sized) -> None:
        self._redis, self._settings, self._loop, self._in_hand = redis, settings, loop, in_hand
        self._grouper = Grouper(self._commit_group, _MOST_STEPS, _GATHER_SECONDS)

    def commit(self, known: Known, change: Callable[[Ledger], T], reads: Iterable[str] = ()) -> T:
        """`reads` are keys that the change will need, so that a whole group's are fetched at once."""
        known |= {name: None for name in reads if name not in known}
        answer = self._grouper.join((change, known)) if len(self._in_hand) >= _BUSY_NOTES else None
        while answer is None:
            try:
                [answer] = self._commit([(change, known)])
            except TransientError as error:
                if isinstance(error, Lost) or self._loop.liveness.stopping:
                    raise
                self._loop.report(error)
                time.sleep(0.5)
        result: T = answer[0]
        return result

    def _commit_group(self, steps: list[_Step]) -> list[tuple[Any]]:
        try:
            return self._commit(steps)
        except Exception:  # each step is then made alone, and the one at fault meets its error there
            return []

    def _commit(self, steps: list[_Step]) -> list[tuple[Any]]:
        """Each result is wrapped, since it may be None."""

        def change_all(ledger: Ledger) -> list[tuple[Any]]:
            ledger.transaction.fetch(names)
            return [(change(ledger),) for change, _ in steps]

        names = [name for _, known in steps for name in known]
        values = {name: value for _, known in steps for name, value in known.items() if value is not None}
        try:
            return change_ledger(self._redis, self._settings, change_all, values)
        finally:  # after an error `values` is empty, and all is read again
            for _, known in steps:
                known |= {name: values.get(name) for name in known}
