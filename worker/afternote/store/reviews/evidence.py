"""The sentences and the patient's name that a reviewer needs, on their way from analysis to delivery.

The ledger keeps neither. Analysis leaves them here only for a note with a held link, and delivery moves them into the
waiting links, which lose them on a decision. Those of a stay's last assessments are left here until its summary comes,
for `review_days` at most, since one of them may have to stand in for it.
"""

import math

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from afternote.lifecycle import Event
from afternote.links import Analysis, Excerpt
from afternote.notes import NoteEvent, PersonName
from afternote.policy.plan import LinkStatus, plan_links
from afternote.policy.review import Reviewed, is_sampled
from afternote.policy.visits import goes_by_visit, may_be_of_stay
from afternote.settings import Settings
from afternote.store import keys
from afternote.store.reviews.doubted import doubted_pages
from afternote.store.transaction import Transaction

_MOST_TEXTS = 4


class ReviewEvidence(Struct, frozen=True, array_like=True):
    """The evidence for one text of a note. An unsigned edit may have its own, beside the signed text's."""

    version: int = 0
    name: PersonName | None = None
    excerpts: dict[str, Excerpt] = {}


_decoder = msgspec.msgpack.Decoder(dict[str, ReviewEvidence])


def keep_evidence(
    transaction: Transaction,
    settings: Settings,
    key: str,
    text: Event,
    event: NoteEvent,
    analysis: Analysis | None,
    *,
    review: bool,
) -> None:
    """`event` brought `text`, whose excerpts are in `analysis`, or else it changed the status of that text."""
    if settings.writes_drafts or not (text.analysis and event.document):
        return
    reviewed = Reviewed(doubted=doubted_pages(transaction), sampled=is_sampled(event.document, settings.review_sample))
    # A draft is judged as it will be once it is signed.
    note = text.note if text.is_signed_text else replace(text.note, signed=True, unavailable=False)
    review = review or (may_be_of_stay(note) and not note.discharge_summary and goes_by_visit(note, settings))
    plan = plan_links(note, analysis or text.analysis, settings, review=review, reviewed=reviewed)
    if not (held := [each.link for each in plan.with_status(LinkStatus.HELD)]):
        return
    texts = _read(transaction, key)
    known = texts.pop(text.fingerprint, ReviewEvidence())
    excerpts = known.excerpts | {link.page.url: link.excerpt for link in held if link.excerpt}
    texts[text.fingerprint] = ReviewEvidence(text.version, event.patient_name or known.name, excerpts)
    _write(transaction, settings, key, dict(list(texts.items())[-_MOST_TEXTS:]))


def take_evidence(transaction: Transaction, settings: Settings, key: str, text: Event) -> ReviewEvidence:
    """Remove and return this text's evidence. Only that of a later, unsigned text stays."""
    texts = _read(transaction, key)
    later = {name: each for name, each in texts.items() if each.version >= text.version and name != text.fingerprint}
    if later != texts:
        _write(transaction, settings, key, later)
    return texts.get(text.fingerprint, ReviewEvidence())


def drop_evidence(transaction: Transaction, key: str) -> None:
    transaction.write(keys.REVIEW_EVIDENCE + key, b"", None)


def _read(transaction: Transaction, key: str) -> dict[str, ReviewEvidence]:
    packed = transaction.read(keys.REVIEW_EVIDENCE + key)
    return _decoder.decode(packed) if packed else {}


def _write(transaction: Transaction, settings: Settings, key: str, texts: dict[str, ReviewEvidence]) -> None:
    packed = msgspec.msgpack.encode(texts) if texts else b""
    transaction.write(keys.REVIEW_EVIDENCE + key, packed, math.ceil(settings.review_days))
