"""Erasing all that Redis holds about one patient, for `afternote erase`. The record system is not touched."""

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.settings import Settings
from afternote.store.connection import Redis, compact_disk, redis_errors
from afternote.store.erasure.documents import erase_documents
from afternote.store.erasure.messages import erase_bundles, erase_messages
from afternote.store.erasure.patient import ErasedPatient
from afternote.store.reviews.erasing import erase_reviews


class Erased(Struct, frozen=True):
    documents: int
    messages: int  # waiting or failed
    bundles: int  # in the outbox
    shared_messages: tuple[str, ...]  # entries that were left, because they may carry another patient's note
    traces: int = 0  # lines of history, and what was known of visits, a merge or a death
    server_fault: str = ""  # why the FHIR server could not say what else the patient is called


@redis_errors()
def erase(redis: Redis, settings: Settings, patient: str, issuer: str | None = None) -> Erased:
    """`patient` is an identifier's value as messages give it, or `Patient/id`. `issuer` is its system or authority."""
    if not patient.strip():
        raise PermanentError("name the patient by an identifier's value, or as Patient/id")
    them = ErasedPatient(redis, settings, patient.strip(), issuer)
    # Messages first, so that none becomes a document meanwhile; and again, for the names learnt since.
    messages = erase_messages(redis, settings, them)
    documents, traces = erase_documents(redis, settings, them)
    messages += erase_messages(redis, settings, them) if len(them.names) > 1 else 0
    erase_reviews(redis, settings, them.is_called, them.reviews)
    bundles = erase_bundles(redis, them)
    compact_disk(redis)
    return Erased(documents, messages, bundles, tuple(dict.fromkeys(them.shared)), traces, them.server_fault)
