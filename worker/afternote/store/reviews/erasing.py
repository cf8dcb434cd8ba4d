"""Review's part in erasing a patient, which `store.erasure` calls last."""

from collections.abc import Callable
from functools import partial

from afternote.notes import Identity
from afternote.settings import Settings
from afternote.store.connection import Redis
from afternote.store.reviews.audit import erase_audit
from afternote.store.reviews.patients import PatientReviews
from afternote.store.transaction import Transaction, transact


def erase_reviews(redis: Redis, settings: Settings, is_them: Callable[[Identity], bool], patients: set[str]) -> None:
    """`patients` has the keys that their notes point to. The audit record leads to decisions that outlived a note."""
    for patient in erase_audit(redis, is_them, patients - {""}):
        transact(redis, partial(_erase, settings, patient))


def _erase(settings: Settings, patient: str, transaction: Transaction) -> None:
    reviews = PatientReviews(transaction, settings, patient)
    reviews.questions.clear()
    reviews.decisions.clear()
    reviews.save()
