"""What an operator can do, from the console or the shell. Each action is logged with who took it."""

from collections.abc import Collection, Sequence

from afternote.logs import log
from afternote.operations.replay import replay
from afternote.operations.words import count
from afternote.settings import Settings
from afternote.store import erasure, failures, removals, restores, status
from afternote.store.actions import latest_actions, record_action
from afternote.store.connection import Redis


class Operator:
    """Each action but `erase` returns a phrase that says what was done."""

    def __init__(self, redis: Redis, settings: Settings, who: str) -> None:
        self.redis = redis
        self.settings = settings
        self._who = who

    def pause(self) -> str:
        status.pause(self.redis, self._who)
        return self.record("paused work")

    def resume(self) -> str:
        status.resume(self.redis)
        return self.record("resumed work")

    def restored(self) -> str:
        restores.record_restore(self.redis, self.settings)
        return self.record("recorded that Redis was restored from a backup")

    def replay(self, chosen: Sequence[failures.Failure]) -> str:
        return self.record(replay(self.redis, self.settings, chosen))

    def discard(self, chosen: Sequence[failures.Failure]) -> str:
        failures.give_up(self.redis, self.settings, chosen, f"discarded by {self._who}")
        return self.record(f"discarded {count(len(chosen), 'failure')}")

    def removed(self, resources: Collection[str]) -> str:
        cleared = removals.clear_removals(self.redis, resources)
        done = [self.record(f"marked {each.resource} as removed", each, resources=[each.resource]) for each in cleared]
        if len(done) == 1:
            return done[0]
        return f"marked {count(len(done), 'resource')} as removed" if done else "that is no longer on the list"

    def put_back(self, resource: str) -> str:
        """Undo a recent `removed`."""
        for action in latest_actions(self.redis):
            if action.cleared and action.cleared.resource == resource:
                removals.restore_removal(self.redis, action.cleared)
                return self.record(f"put {resource} back on the list")
        return "that can no longer be undone"

    def erase(self, patient: str, issuer: str | None) -> erasure.Erased:
        erased = erasure.erase(self.redis, self.settings, patient, issuer)
        self.record(f"erased {count(erased.documents, 'note')} of a patient")
        return erased

    def record(self, what: str, cleared: removals.Removal | None = None, **details: object) -> str:
        log.info("operator action", who=self._who, action=what, **details)
        record_action(self.redis, self._who, what, cleared)
        return what
