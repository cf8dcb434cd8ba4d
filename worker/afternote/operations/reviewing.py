"""What a reviewer can do, from the review page or the shell. Whatever they see or decide goes on the audit record."""

from collections.abc import Iterable

from afternote.links import Link
from afternote.policy.review import Verdict
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.ledger.documents import change_ledger
from afternote.store.reviews import audit, deciding
from afternote.store.reviews.patients import Question
from afternote.store.reviews.queue import WaitingLink
from afternote.store.transaction import writing


class Reviewer:
    """A decision that can no longer be made raises a PermanentError that says why."""

    def __init__(self, redis: Redis, settings: Settings, who: str, undo_seconds: float = 0) -> None:
        self.redis = redis
        self.settings = settings
        self.who = who
        self._undo_seconds = undo_seconds

    def saw(self, links: Iterable[WaitingLink]) -> None:
        """Call it before showing them, so that nothing is shown unrecorded."""
        with writing(self.redis) as transaction:
            for link in links:
                request, title = link.question.latest, link.question.page.title
                entry = audit.AuditEntry(self.who, "saw", link.key, request.patient, request.document, title, link.url)
                audit.record(transaction, entry)

    def decide(
        self, link_id: str, verdict: Verdict, *, version: str | None = None, instead: Link | None = None
    ) -> Question:
        given = deciding.answer_after(self._undo_seconds, verdict, self.who, instead)
        return change_ledger(self.redis, self.settings, lambda ledger: deciding.answer(ledger, link_id, given, version))

    def undo(self, link_id: str) -> Question:
        return change_ledger(self.redis, self.settings, lambda ledger: deciding.undo(ledger, link_id, self.who))
