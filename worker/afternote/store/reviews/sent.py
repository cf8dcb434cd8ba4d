"""What a patient's notes have sent, and a clinician's changes to that: withdrawing a link, or adding one.

Each change is a decision like any other, so delivery carries it out. Only notes whose links the ledger still has can
be seen or changed.
"""

from collections.abc import Callable, Collection
from datetime import date
from functools import cache, partial

from msgspec import Struct

from afternote.errors import PermanentError
from afternote.lifecycle import PublishLevel
from afternote.links import Analysis, Link
from afternote.notes import NoteEvent
from afternote.policy.review import Decision, Reviewed, Verdict, is_embargoed, reason_marks
from afternote.store import keys
from afternote.store.connection import redis_errors
from afternote.store.ledger.documents import Ledger
from afternote.store.ledger.packing import keep_link
from afternote.store.ledger.repeats import pages_key
from afternote.store.reviews import audit
from afternote.store.reviews.deciding import store_decision
from afternote.store.reviews.following import links_among
from afternote.store.reviews.patients import PatientReviews
from afternote.store.tally import page_count

GONE = "that note has been changed or withdrawn, so look at the patient again"


class NoteLinks(Struct, frozen=True):
    key: str
    note: NoteEvent
    analysis: Analysis  # as the note gave it
    reviews: PatientReviews
    links: tuple[Link, ...]  # with those swapped in, added, or carried for its visit
    sent: list[Link]  # those of them that the destination has


def note_links(ledger: Ledger, key: str) -> NoteLinks | None:
    """None unless the note stands, and delivery has found its patient."""
    return _note_links(ledger, key, partial(PatientReviews, ledger.transaction, ledger.settings))


def _note_links(ledger: Ledger, key: str, reviews_of: Callable[[str], PatientReviews]) -> NoteLinks | None:
    text, record = ledger.text(key), ledger.record(key)
    patient = record.reviews or record.pages or next((pages_key(each.patient) for each in record.written.records), "")
    if not (text and text.analysis and patient) or record.moved or record.reach is PublishLevel.COUNTERS:
        return None
    reviews = reviews_of(patient)
    # The first note of a visit carries the links of the others.
    related = [each.analysis for other in record.related if (each := ledger.text(other)) and each.analysis]
    amend = partial(Reviewed(key, reviews.decisions).amend, notes=(key,))
    added = [each.link for each in reviews.decisions.values() if each.link and each.added_to in record.related]
    offered = {link.page.url: link for each in (*related, text.analysis) for link in (*each.links, *amend(each).links)}
    sent = links_among((*offered.values(), *added), (each for each in record.written.records if not each.held))
    links = tuple({link.page.url: link for link in (*amend(text.analysis).links, *sent)}.values())
    return NoteLinks(key, text.note, text.analysis, reviews, links, sent)


def patient_notes(ledger: Ledger, indexes: Collection[str]) -> list[NoteLinks]:
    """Latest first. An index is the `patient_key` of a number or reference, which several issuers may use."""
    with redis_errors():
        members = ledger.transaction.redis.sunion([keys.PATIENT + index for index in indexes])
    documents = sorted({member.decode().partition(" ")[0] for member in members})
    ledger.fetch(documents)
    theirs = (key for key in documents if not set(indexes).isdisjoint(ledger.record(key).patients))
    reviews_of = cache(partial(PatientReviews, ledger.transaction, ledger.settings))  # they grow with the notes
    found = [each for key in theirs if (each := _note_links(ledger, key, reviews_of))]
    return sorted(found, key=lambda each: each.note.visit_date or date.min, reverse=True)


def withdraw(ledger: Ledger, key: str, url: str, verdict: Verdict, who: str) -> Link:
    """Take a page from the patient, whichever of their notes gave it, and keep later notes from giving it."""
    found = note_links(ledger, key)
    link = next((link for link in found.sent if link.page.url == url), None) if found else None
    if not (found and link):
        raise PermanentError(GONE)
    if url in found.reviews.decisions and found.reviews.decisions[url].verdict is not Verdict.RELEASED:
        raise PermanentError("that link is already being withdrawn")
    others = patient_notes(ledger, ledger.record(key).patients)
    notes = [each.key for each in others if each.reviews.patient == found.reviews.patient and _has(each, url)]
    counted = (page_count("withdrawn", url), page_count(verdict, url))
    decision = Decision(verdict, found.reviews.today, tuple(dict.fromkeys((key, *notes))), counted=counted)
    _store(ledger, found, link, decision, who, "withdrew")
    return link


def add(ledger: Ledger, key: str, link: Link, who: str) -> str:
    """Give the patient a page with this note, for as long as the note stands. Returns the link's id."""
    if not (found := note_links(ledger, key)):
        raise PermanentError(GONE)
    if any(each.page.url == link.page.url for each in found.sent):
        raise PermanentError("the patient has that page already")
    embargoed, counted = is_embargoed(found.note, found.analysis), (page_count("added", link.page.url),)
    knew = reason_marks(hold.reason for each in (link, *found.links) if each.page == link.page for hold in each.holds)
    decision = Decision(Verdict.RELEASED, found.reviews.today, (key,), embargoed, link, key, counted, knew)
    _store(ledger, found, link, decision, who, "added")
    return found.reviews.id_of(link.page.url)


def _has(found: NoteLinks, url: str) -> bool:
    return any(link.page.url == url for link in found.links)


def _store(ledger: Ledger, found: NoteLinks, link: Link, decision: Decision, who: str, action: str) -> None:
    keep_link(ledger.transaction, link)
    store_decision(ledger, found.reviews, link.page.url, decision)
    found.reviews.save()
    audit.record(
        ledger.transaction,
        who,
        action,
        link.page.url,
        key=found.reviews.patient,
        patient=found.note.patient,
        document=found.note.document,
        detail=decision.verdict if action == "withdrew" else "",
    )
