"""What sources in shadow would have written, for `afternote shadow`. The results hold no note text."""

import random

from msgspec import Struct

from afternote.lifecycle import Event
from afternote.links import Analysis
from afternote.notes import NoteEvent
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.connection import Redis, redis_errors
from afternote.store.ledger.documents import Ledger
from afternote.store.transaction import Transaction, chunks


class ShadowResult(Struct, frozen=True):
    """One note's links. It is patient data: it names the patient and their diagnoses."""

    note: NoteEvent  # without its text
    analysis: Analysis  # links in rank order, without scores or attributes


@redis_errors()
def sample_shadow(
    redis: Redis, settings: Settings, size: int, source: str | None = None, seed: int | None = None
) -> list[ShadowResult]:
    """A random sample of the latest 50,000 shadow notes, those with no links included and withdrawn ones not."""
    documents = [key.decode() for key in redis.zrange(keys.SHADOW, 0, -1)]
    random.Random(seed).shuffle(documents)
    results: list[ShadowResult] = []
    for chunk in chunks(documents, 200):
        ledger = Ledger(Transaction(redis), settings)
        ledger.fetch(chunk)
        for text in (ledger.document(key).desired_state for key in chunk):
            if not (isinstance(text, Event) and text.analysis and text.note.document):
                continue
            if source is None or source.lower() == text.note.document.source:
                results.append(ShadowResult(text.note, text.analysis))
        if len(results) >= size:
            break
    return results[:size]
