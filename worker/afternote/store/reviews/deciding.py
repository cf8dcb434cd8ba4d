"""Clinicians' decisions, and expiry. The review page, the shell and the schedule call these within `change_ledger`.

A decision is stored with its audit entry, and queues the notes that it concerns. Delivery does the rest. Of two
decisions at once, the second finds the link decided and is refused.
"""

from collections.abc import Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from afternote.errors import PermanentError
from afternote.notes import Identity
from afternote.policy.review import DECLINES, Decision, Verdict, reason_marks
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.clock import expiry_now, redis_now
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.documents import Ledger, change_ledger, identifiers
from afternote.store.ledger.packing import keep_link
from afternote.store.reviews import audit
from afternote.store.reviews.patients import Answer, PatientReviews, Question, patient_of
from afternote.store.tally import page_count
from afternote.store.transaction import DAY, chunks
from afternote.store.visits.people import person_of

NOT_WAITING = "that link is no longer waiting: it was decided or has expired, or its note has changed"
CHANGED = "that link's note has changed, so look at it again"

_AT_ONCE = 2000
_GATHER_SECONDS = 0.3  # so that the links of one `review release` command make one handout
_EXPIRY = Answer(Verdict.EXPIRED, "")


def record_seen(ledger: Ledger, seen: Mapping[str, Iterable[str]], who: str) -> None:
    """`seen` has each patient's URLs. A link is recorded once a day or on a change, so reloading cannot fill Redis."""
    ledger.transaction.fetch([keys.REVIEWS + patient for patient in seen])
    for patient, urls in seen.items():
        reviews, fresh = PatientReviews(ledger.transaction, ledger.settings, patient), {}
        for url in urls:
            question = reviews.questions.get(url)
            if question and question.seen.get(who) != (mark := f"{reviews.today} {question.version}"):
                fresh[url] = reviews.questions[url] = replace(question, seen=question.seen | {who: mark})
        if fresh:
            named = next(iter(fresh.values())).latest.patient
            audit.record(ledger.transaction, who, "saw", *fresh, key=patient, patient=named)
            reviews.save()


def answer(ledger: Ledger, link_id: str, given: Answer, version: str | None = None) -> Question:
    """Decide a waiting link, now or at `given.due`. `version` is that of the question which the clinician saw."""
    reviews, url, question = _find(ledger, link_id)
    if question.answer:
        raise PermanentError(f"{question.answer.who} has just decided that link")
    if version not in (None, question.version):
        raise PermanentError(CHANGED)
    if given.instead and given.instead.page.url == url:
        raise PermanentError("that is the same page")
    if given.instead:
        keep_link(ledger.transaction, given.instead)
    _audit(reviews, question, given.who, given.verdict, url, *([given.instead.page.url] if given.instead else ()))
    if given.due:
        reviews.questions[url] = replace(question, answer=given)
    else:
        _decide(ledger, reviews, url, given)
    reviews.save()
    return question


def undo(ledger: Ledger, link_id: str, who: str) -> bool:
    """Take a decision back, and say whether it had taken effect. If so, its notes are planned as if it never was."""
    reviews = PatientReviews(ledger.transaction, ledger.settings, patient_of(link_id))
    url = reviews.url_of(link_id) or ""
    question, decision = reviews.questions.get(url), reviews.decisions.get(url)
    if question and question.answer:
        reviews.questions[url] = replace(question, answer=None)
        _audit(reviews, question, who, "undid", url)
    elif decision and not question:
        _forget(ledger, reviews, url)
        if decision.verdict is Verdict.SWAPPED and decision.link and _is_released(reviews, decision.link.page.url):
            _forget(ledger, reviews, decision.link.page.url)
        note = next((text.note for key in decision.notes if (text := ledger.text(key))), None)
        audit.record(ledger.transaction, who, "undid", url, key=reviews.patient, patient=note.patient if note else None)
    else:
        raise PermanentError("that link has no decision to undo")
    reviews.save()
    return not question


def _forget(ledger: Ledger, reviews: PatientReviews, url: str) -> None:
    decision = reviews.decisions.pop(url)
    _plan_again(ledger, decision.notes)
    for name in decision.counted:
        reviews.transaction.run("HINCRBY", f"{keys.REPORT}{decision.day}", name, -1)


def _is_released(reviews: PatientReviews, url: str) -> bool:
    return url in reviews.decisions and reviews.decisions[url].verdict is Verdict.RELEASED


@redis_errors()
def settle_due(redis: Redis, settings: Settings) -> int:
    """Put into effect the decisions that can no longer be undone, and expire old links. Returns how many expired."""
    now, expiring = redis_now(redis), expiry_now(redis)
    oldest = expiring - settings.review_days * DAY
    due = [
        link_id.decode()
        for index, until in ((keys.REVIEW_ANSWERED, now), (keys.REVIEW_WAITING, oldest))
        for link_id in redis.zrangebyscore(index, "-inf", until, 0, _AT_ONCE)
    ]
    redis.xtrim(keys.REVIEW_AUDIT, minid=max(0, int(expiring) - settings.ledger_days * DAY) * 1000)
    return sum(change_ledger(redis, settings, partial(_settle, some, now, oldest)) for some in chunks(due, 100))


def _settle(link_ids: Iterable[str], now: float, oldest: float, ledger: Ledger) -> int:
    expired = 0
    for link_id in link_ids:
        try:
            reviews, url, question = _find(ledger, link_id)
        except PermanentError:
            for index in (keys.REVIEW_ANSWERED, keys.REVIEW_WAITING):
                ledger.transaction.run("ZREM", index, link_id)
            continue
        # A patient's decisions take effect together, so that a run of them makes one handout.
        due = max((each.answer.due for each in reviews.questions.values() if each.answer), default=0)
        if due <= now if question.answer else question.asked <= oldest:
            if not question.answer:
                _audit(reviews, question, _EXPIRY.who, _EXPIRY.verdict, url)
            _decide(ledger, reviews, url, question.answer or _EXPIRY)
            reviews.save()
            expired += not question.answer
    return expired


def _decide(ledger: Ledger, reviews: PatientReviews, url: str, given: Answer) -> None:
    question = reviews.questions.pop(url)
    embargoed = any(request.embargoed for request in question.requests.values())
    decision = Decision(
        given.verdict, reviews.today, tuple(question.requests), embargoed, knew=reason_marks(question.reasons)
    )
    _plan_again(ledger, _asking_under_other_numbers(ledger, question.latest.patient, url))
    sampled = (f"sample:{given.verdict}",) if question.is_sample else ()
    counted = (page_count(given.verdict, url), *sampled)
    store_decision(ledger, reviews, url, replace(decision, link=given.instead, counted=counted))
    if given.instead:
        store_decision(ledger, reviews, given.instead.page.url, replace(decision, verdict=Verdict.RELEASED))


def store_decision(ledger: Ledger, reviews: PatientReviews, url: str, decision: Decision) -> None:
    """Store and count a decision, and queue every note whose plan it may change."""
    for name in decision.counted:
        ledger.tally.daily(name)
    old, asking = reviews.decisions.get(url), reviews.questions.pop(url, None)
    notes = dict.fromkeys((*(old.notes if old else ()), *(asking.requests if asking else ()), *decision.notes))
    if old and old.added_to and not decision.added_to:
        decision = replace(decision, link=decision.link or old.link, added_to=old.added_to)
    if old and (old.verdict is decision.verdict or decision.verdict in DECLINES):
        decision = replace(decision, notes=tuple(notes))
    reviews.decisions[url] = decision
    _plan_again(ledger, notes, _GATHER_SECONDS if decision.verdict is Verdict.RELEASED else 0)


def _plan_again(ledger: Ledger, notes: Iterable[str], delay: float = 0) -> None:
    """Each note, and the one under which its visit's set is written."""
    for key in dict.fromkeys(each for note in notes for each in (note, ledger.record(note).carrier) if each):
        ledger.transaction.schedule_delivery(key, delay)


def _asking_under_other_numbers(ledger: Ledger, patient: Identity, url: str) -> list[str]:
    """After a merge, the notes that asked for the same page under the patient's other records."""
    records = person_of(ledger, patient).page_lists if identifiers(patient) else ()
    questions = (PatientReviews(ledger.transaction, ledger.settings, each).questions.get(url) for each in records)
    return [key for question in questions if question for key in question.requests]


def _find(ledger: Ledger, link_id: str) -> tuple[PatientReviews, str, Question]:
    reviews = PatientReviews(ledger.transaction, ledger.settings, patient_of(link_id))
    url = reviews.url_of(link_id)
    if url is None or url not in reviews.questions:
        raise PermanentError(NOT_WAITING)
    return reviews, url, reviews.questions[url]


def _audit(reviews: PatientReviews, question: Question, who: str, action: str, *urls: str) -> None:
    request, detail = question.latest, audit.SAMPLE if question.is_sample else ""
    audit.record(
        reviews.transaction,
        who,
        action,
        *urls,
        key=reviews.patient,
        patient=request.patient,
        document=request.document,
        detail=detail,
    )
