"""Arranges waiting links and a patient's notes for the review page's templates. It reads nothing from Redis."""

from collections.abc import Collection, Iterable
from datetime import UTC, date, datetime

from msgspec import Struct

from afternote.links import Link, Page
from afternote.notes import Identity, PersonName
from afternote.policy.holds import link_holds
from afternote.policy.review import Verdict
from afternote.store.ledger.documents import identifiers, patient_key
from afternote.store.reviews.queue import WaitingLink
from afternote.store.reviews.sent import NoteLinks
from afternote.store.transaction import DAY

DONE = {
    Verdict.RELEASED: "Released",
    Verdict.UNTRUE: "Declined: untrue",
    Verdict.NOT_NEEDED: "Declined: not needed",
    Verdict.NOT_BY_PORTAL: "Declined: not by portal",
    Verdict.SWAPPED: "Swapped",
    Verdict.EXPIRED: "Expired unreviewed",
}


class Patient(Struct):
    identity: Identity
    name: PersonName | None = None
    born: date | None = None
    visits: dict[str, list[WaitingLink]] = {}


class LinkRow(Struct, frozen=True):
    """A link on a patient's page."""

    id: str
    page: Page
    state: str
    is_sent: bool = False
    is_decided: bool = False


def sections(links: Iterable[WaitingLink], signer_ids: Collection[str]) -> dict[str, list[Patient]]:
    """The signer's own links and then the team's, each by patient and visit."""
    own = {name.casefold() for name in signer_ids}
    found: dict[str, dict[str, Patient]] = {"From your notes": {}, "From the team’s notes": {}}
    yours, teams = found.values()
    for link in links:
        request = link.question.latest
        section = teams if own.isdisjoint(name.casefold() for name in link.question.signers) else yours
        patient = section.setdefault(link.key, Patient(request.patient))
        for each in link.question.requests.values():
            patient.name, patient.born = each.name or patient.name, each.born or patient.born
        patient.visits.setdefault(request.visit or request.document.value, []).append(link)
    return {title: list(patients.values()) for title, patients in found.items() if patients}


def rows(found: NoteLinks) -> list[LinkRow]:
    """Each link of a note that was sent, waits or was decided. One that another note gave is shown there."""
    links = {link.page.url: link for link in (*found.links, *found.analysis.links)}
    return [row for link in links.values() if (row := _row(found, link))]


def _row(found: NoteLinks, link: Link) -> LinkRow | None:
    url, reviews = link.page.url, found.reviews
    link_id, decision = reviews.id_of(url), reviews.decisions.get(url)
    if url in reviews.questions and found.key in reviews.questions[url].requests:
        answer = reviews.questions[url].answer
        return LinkRow(
            link_id, link.page, DONE[answer.verdict] if answer else "Waiting for review", is_decided=bool(answer)
        )
    if link in found.sent:
        if decision and decision.verdict not in (Verdict.RELEASED, Verdict.EXPIRED):
            return LinkRow(link_id, link.page, "Being withdrawn", is_decided=True)
        return LinkRow(link_id, link.page, "Sent", is_sent=True)
    if decision and found.key in decision.notes:
        return LinkRow(link_id, link.page, DONE[decision.verdict], is_decided=True)
    return None


def name_in(found: NoteLinks) -> PersonName | None:
    """It is kept only while one of the patient's links waits."""
    requests = (each for question in found.reviews.questions.values() for each in question.requests.values())
    return next((each.name for each in requests if each.name), None)


def in_words(reasons: Iterable[str]) -> str:
    """Reasons of one kind share their opening: "a sensitive topic: HIV, substance use"."""
    kinds: dict[str, list[str]] = {}
    for kind, _, subject in (reason.partition(": ") for reason in reasons):
        kinds.setdefault(kind, []).extend([subject] if subject else [])
    return "; ".join(f"{kind}: {', '.join(subjects)}" if subjects else kind for kind, subjects in kinds.items())


def cautions(link: Link, held_terms: tuple[str, ...]) -> str:
    """Why a page that a reviewer has searched for would have been held, since one tap sends it."""
    return in_words(dict.fromkeys(hold.reason for hold in (*link.holds, *link_holds(link, held_terms))))


def index_of(patient: Identity | None) -> str:
    """Stands for the patient in an address, so that the browser's history holds no number."""
    return next((patient_key(name) for name, _ in identifiers(patient)), "")


def days_left(link: WaitingLink, review_days: float) -> float:
    return review_days - (datetime.now(UTC).timestamp() - link.question.asked) / DAY
