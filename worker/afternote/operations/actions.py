"""What an operator can do, from the console or the shell. Each action is logged with who took it."""

from collections.abc import Collection, Sequence

from afternote.logs import log
from afternote.operations.words import count
from afternote.settings import Settings
from afternote.store import erasure, failures, removals, status
from afternote.store.actions import record_action
from afternote.store.connection import Redis


class Operator:
    """Each method says in words what it did."""

    def __init__(self, redis: Redis, settings: Settings, who: str) -> None:
        self.redis = redis
        self.settings = settings
        self._who = who

    def pause(self) -> str:
        status.pause(self.redis)
        return self.record("paused work")

    def resume(self) -> str:
        status.resume(self.redis)
        return self.record("resumed work")

    def replay(self, ids: Collection[str] | None = None, cause: str | None = None) -> str:
        replayed = failures.replay(self.redis, self.settings, ids=ids, cause=cause)
        return self.record(f"replayed {count(replayed, 'failure')}")

    def discard(self, chosen: Sequence[failures.Failure]) -> str:
        failures.give_up(self.redis, self.settings, chosen, f"discarded by {self._who}")
        return self.record(f"discarded {count(len(chosen), 'failure')}")

    def removed(self, resources: Collection[str]) -> str:
        cleared = removals.clear_removals(self.redis, resources)
        return self.record(f"marked {count(cleared, 'resource')} as removed", resources=list(resources))

    def erase(self, patient: str, issuer: str | None) -> erasure.Erased:
        erased = erasure.erase(self.redis, self.settings, patient, issuer)
        self.record(f"erased {count(erased.documents, 'note')} of a patient")
        return erased

    def record(self, what: str, **details: object) -> str:
        log.info("operator action", who=self._who, action=what, **details)
        record_action(self.redis, self._who, what)
        return what
