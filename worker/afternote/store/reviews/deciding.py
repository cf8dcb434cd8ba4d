"""Clinicians' decisions, and expiry. The review page, the shell and the schedule call these within `change_ledger`.

A decision is stored with its audit entry, and queues the notes that it concerns. Delivery does the rest. Of two
decisions at once, the second finds the link decided and is refused.
"""

import time
from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.links import Link, Page
from afternote.policy.review import SAMPLED, Decision, Verdict
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.documents import Ledger, change_ledger
from afternote.store.reviews import audit
from afternote.store.reviews.patients import Answer, PatientReviews, Question, patient_of
from afternote.store.transaction import DAY, chunks

NOT_WAITING = "that link is no longer waiting: it was decided or has expired, or its note has changed"
CHANGED = "that link's note has changed, so look at it again"
TOO_LATE = "that decision has taken effect, and can be changed on the patient's page"

_AT_ONCE = 2000
_EXPIRY = Answer(Verdict.EXPIRED, "")


def answer(ledger: Ledger, link_id: str, given: Answer, version: str | None = None) -> Question:
    """Decide a waiting link, now or at `given.due`. `version` is that of the question which the clinician saw."""
    reviews, url, question = _find(ledger, link_id, NOT_WAITING)
    if question.answer:
        raise PermanentError(f"{question.answer.who} has just decided that link")
    if version not in (None, question.version):
        raise PermanentError(CHANGED)
    if given.instead and given.instead.page.url == url:
        raise PermanentError("that is the same page")
    _audit(reviews, url, question, given.who, given.verdict, given.instead.page.url if given.instead else "")
    if given.due:
        reviews.questions[url] = replace(question, answer=given)
    else:
        _decide(ledger, reviews, url, given)
    reviews.save()
    return question


def undo(ledger: Ledger, link_id: str, who: str) -> Question:
    """Take back one's own decision before it takes effect."""
    reviews, url, question = _find(ledger, link_id, TOO_LATE)
    if not question.answer or question.answer.who != who:
        raise PermanentError("you have no decision on that link to undo")
    reviews.questions[url] = replace(question, answer=None)
    _audit(reviews, url, question, who, "undid")
    reviews.save()
    return question


@redis_errors()
def settle_due(redis: Redis, settings: Settings) -> int:
    """Put into effect the decisions that can no longer be undone, and expire old links. Returns how many expired."""
    now = redis.time()[0]
    oldest = now - settings.review_days * DAY
    due = [
        link_id.decode()
        for index, until in ((keys.REVIEW_ANSWERED, now), (keys.REVIEW_WAITING, oldest))
        for link_id in redis.zrangebyscore(index, "-inf", until, 0, _AT_ONCE)
    ]
    redis.xtrim(keys.REVIEW_AUDIT, minid=max(0, now - settings.ledger_days * DAY) * 1000)
    return sum(change_ledger(redis, settings, partial(_settle, some, now, oldest)) for some in chunks(due, 100))


def _settle(link_ids: Iterable[str], now: float, oldest: float, ledger: Ledger) -> int:
    expired = 0
    for link_id in link_ids:
        try:
            reviews, url, question = _find(ledger, link_id, NOT_WAITING)
        except PermanentError:
            for index in (keys.REVIEW_ANSWERED, keys.REVIEW_WAITING):
                ledger.transaction.run("ZREM", index, link_id)
            continue
        if question.answer.due <= now if question.answer else question.asked <= oldest:
            _decide(ledger, reviews, url, question.answer or _EXPIRY)
            reviews.save()
            expired += not question.answer
    return expired


def _decide(ledger: Ledger, reviews: PatientReviews, url: str, given: Answer) -> None:
    question = reviews.questions.pop(url)
    embargoed = any(request.embargoed for request in question.requests.values())
    decision = Decision(given.verdict, reviews.today, tuple(question.requests), embargoed)
    if given.instead:
        store_decision(reviews, url, replace(decision, link=given.instead))
        store_decision(reviews, given.instead.page.url, replace(decision, verdict=Verdict.RELEASED))
    else:
        store_decision(reviews, url, decision)
    ledger.tally.page(given.verdict, Page(url, question.page.title))
    if question.reasons == (SAMPLED.reason,):
        ledger.tally.daily(f"sample:{given.verdict}")


def store_decision(reviews: PatientReviews, url: str, decision: Decision) -> None:
    """Remember it, and queue every note that may be planned otherwise now."""
    old, asking = reviews.decisions.get(url), reviews.questions.pop(url, None)
    notes = dict.fromkeys((*(old.notes if old else ()), *(asking.requests if asking else ()), *decision.notes))
    if old and old.added_to and not decision.link:
        decision = replace(decision, link=old.link, added_to=old.added_to)
    if old and old.verdict is decision.verdict:
        decision = replace(decision, notes=tuple(notes))
    reviews.decisions[url] = decision
    for key in notes:
        reviews.transaction.schedule_delivery(key)


def answer_after(seconds: float, verdict: Verdict, who: str, instead: Link | None = None) -> Answer:
    return Answer(verdict, who, time.time() + seconds if seconds else 0, instead)


def _find(ledger: Ledger, link_id: str, refusal: str) -> tuple[PatientReviews, str, Question]:
    reviews = PatientReviews(ledger.transaction, ledger.settings, patient_of(link_id))
    url = reviews.url_of(link_id)
    if url is None or url not in reviews.questions:
        raise PermanentError(refusal)
    return reviews, url, reviews.questions[url]


def _audit(reviews: PatientReviews, url: str, question: Question, who: str, action: str, detail: str = "") -> None:
    request, title = question.latest, question.page.title
    entry = audit.AuditEntry(
        who, str(action), reviews.patient, request.patient, request.document, title, url, question.reasons, request.rank
    )
    audit.record(reviews.transaction, replace(entry, detail=detail))
