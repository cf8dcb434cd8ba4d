"""Reading the review queue, for the review page, the shell, alerts and the daily email. Nothing here changes it."""

from collections.abc import Collection, Iterable, Iterator

from msgspec import Struct

from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.reviews.patients import PatientReviews, Question, patient_of, signer_index
from afternote.store.transaction import DAY, Transaction, chunks


class WaitingLink(Struct, frozen=True):
    id: str
    key: str  # of the patient's reviews
    url: str  # of the English page
    question: Question


@redis_errors()
def waiting_ids(redis: Redis, most: int | None = None, signers: Collection[str] | None = None) -> list[str]:
    """Oldest first: everyone's, or those of notes that these people signed."""
    indexes = [keys.REVIEW_WAITING] if signers is None else map(signer_index, signers)
    rows = [row for index in indexes for row in redis.zrange(index, 0, (most or 0) - 1, withscores=True)]
    return list(dict.fromkeys(link_id.decode() for link_id, _ in sorted(rows, key=lambda row: row[1])))[:most]


@redis_errors()
def count_waiting(redis: Redis, signers: Collection[str] | None = None, asked_by: float | str = "+inf") -> int:
    indexes = [keys.REVIEW_WAITING] if signers is None else set(map(signer_index, signers))
    return sum(redis.zcount(index, "-inf", asked_by) for index in indexes)


def waiting_links(redis: Redis, settings: Settings, patients: Iterable[str]) -> Iterator[WaitingLink]:
    """All that wait for each of these patients, with those whose decision can still be undone."""
    for some in chunks(list(dict.fromkeys(patients)), 500):
        transaction = Transaction(redis)
        transaction.fetch([keys.REVIEWS + patient for patient in some])
        for patient in some:
            reviews = PatientReviews(transaction, settings, patient)
            for url, question in reviews.questions.items():
                yield WaitingLink(reviews.id_of(url), patient, url, question)


def all_waiting(redis: Redis, settings: Settings) -> Iterator[WaitingLink]:
    links = waiting_links(redis, settings, map(patient_of, waiting_ids(redis)))
    return (each for each in links if not each.question.answer)


def expiring_after(settings: Settings) -> float:
    """The seconds of waiting after which people are warned that a link will expire: the last quarter of its time."""
    return settings.review_days * DAY * 0.75
