"""Finds each concept's page: the one listed for it, else the best hit of a query, else its broader concept's.

The linker and the trainer call it. A page fits the patient, the body site, the route and the time, or there is none.
"""

from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import astuple

from afternote.language import titles
from afternote.language.findings import ParsedNote, StatedPatient
from afternote.language.lexicon import ROUTES, Concept, Lexicon
from afternote.library.records import SITE
from afternote.library.search import Query, terms
from afternote.library.store import Library
from afternote.library.vocabulary import Choice
from afternote.linking.candidates import Candidate
from afternote.linking.routes import fits_route, route_of
from afternote.linking.sites import is_elsewhere
from afternote.linking.status import is_of_this_stay, status_of
from afternote.links import SemanticType, Status

# A title may add these to a concept's name and still be about that concept.
_HARMLESS = frozenset(terms("disease disorder syndrome test overview surgery self care aftercare discharge"))
_ROUTES = frozenset(ROUTES[1:])


class PageFinder:
    def __init__(self, library: Library, lexicon: Lexicon) -> None:
        self._library, self._lexicon = library, lexicon
        self._found: dict[str, tuple[Choice, ...]] = {}  # by concept, so it is no larger than the lexicon

    def eligible(self, candidates: Sequence[Candidate], note: ParsedNote) -> list[Candidate]:
        """The candidates that are not ruled out and have a page for this patient."""
        candidates = [candidate for candidate in candidates if not candidate.dropped]
        self._search([c.concept.name for c in candidates if c.concept.searched and c.concept.name not in self._found])
        fits = patient_tags(note.patient, candidates)
        for candidate in candidates:
            concept = candidate.concept
            choices, candidate.match = concept.pages, "listed"
            if not choices and concept.searched:
                candidate.query = concept.name
                choices, candidate.match = self.choices(concept)
            route = route_of(candidate, note) if concept.type is SemanticType.MEDICINE else ""
            if len(choices) == 1 and not choices[0].tag:
                candidate.url = choices[0].url
            else:
                candidate.url = choose_page(choices, fits, route)
            if candidate.url not in self._lexicon.pages:
                candidate.dropped = "no page fits this patient" if choices else "the library has no page for it"
            elif route and not fits_route(candidate, route, self._lexicon.pages[candidate.url].title):
                candidate.dropped = "no page is about the form in which it is given"
            elif is_elsewhere(candidate, note):
                candidate.dropped = "its page is about another part of the body"
        return [candidate for candidate in candidates if not candidate.dropped]

    def choices(self, concept: Concept) -> tuple[tuple[Choice, ...], str]:
        """A concept's pages for any patient, and how they were found."""
        if concept.pages or not concept.searched:
            return concept.pages, "listed"
        self._search([] if concept.name in self._found else [concept.name])
        return (self._found[concept.name], "searched") if self._found[concept.name] else (concept.fallback, "broader")

    def fit_time(self, chosen: Sequence[Candidate], note: ParsedNote, *, discharge: bool) -> None:
        """Gives an aftercare page at discharge or after a procedure, and none for a procedure that is still ahead."""
        for candidate in chosen:
            time = time_of(candidate, note, discharge=discharge)
            if not time or self._time_of_page(candidate.url) == time:
                continue
            choices = candidate.concept.pages
            if time == "after":
                lineage = (self._by_name.get(name) for name in candidate.concept.broader[:2])
                choices += tuple(choice for concept in lineage if concept for choice in concept.pages)
                timely = [choice for choice in choices if self._time_of_page(choice.url) == time]
            elif self._time_of_page(candidate.url):
                timely = [choice for choice in choices if self._time_of_page(choice.url) in ("", time)]
            else:
                continue
            pages = self._lexicon.pages
            tagged = [Choice(url, tag or titles.patient_of(pages[url].title)) for url, tag in map(astuple, timely)]
            fits = patient_tags(note.patient, chosen)
            # The current page suits the patient, so one for an age or sex replaces it only if that is known to fit.
            url = choose_page([each for each in tagged if each.tag in ("", *_ROUTES) or fits.get(each.tag)], fits, "")
            if url and all(url != other.url for other in chosen):
                candidate.url = url

    @cached_property
    def _by_name(self) -> dict[str, Concept]:
        return {concept.name: concept for concept in self._lexicon.concepts if len(concept.pages) > 1}

    def _time_of_page(self, url: str) -> str | None:
        listing = self._lexicon.pages.get(url)
        return titles.time_of(listing.title) if listing else None

    def _search(self, names: list[str]) -> None:
        if names:
            found = self._library.search([Query(name, names_only=True) for name in names])
            for name, hits in zip(names, found, strict=True):
                subject = _subject(name)
                blocked = {page.url for page, _ in self._lexicon.blocked.get(name, ())}
                urls = (hit.url for hit in hits if hit.url.startswith(SITE) and hit.url not in blocked)
                pages = ((url, self._lexicon.pages[url].title) for url in urls if url in self._lexicon.pages)
                self._found[name] = tuple(
                    Choice(url, titles.patient_of(title)) for url, title in pages if _subject(title) == subject
                )


def _subject(name: str) -> set[str]:
    return set(terms(name)) - _HARMLESS


def _is_pregnancy(candidate: Candidate) -> bool:
    concept = candidate.concept
    return (concept.name == "pregnancy" or "pregnancy" in concept.broader) and any(
        "history" not in finding.modifiers for finding in candidate.live
    )


def time_of(candidate: Candidate, note: ParsedNote, *, discharge: bool) -> str:
    """Whether the patient needs a page for "before" or "after" the stay or procedure, if the note tells."""
    kind = candidate.concept.type
    if kind is SemanticType.CONDITION:
        was_treated = discharge and is_of_this_stay(candidate, note)
        return "after" if was_treated and status_of(candidate, note) is not Status.POSSIBLE else ""
    if kind not in (SemanticType.PROCEDURE, SemanticType.TEST):
        return ""
    status = status_of(candidate, note)
    if status in (Status.PLANNED, Status.ORDERED):
        return "before"
    return "after" if status is Status.DONE or (discharge and is_of_this_stay(candidate, note)) else ""


def patient_tags(patient: StatedPatient, candidates: Sequence[Candidate]) -> dict[str, bool]:
    """Which tags fit the patient. A tag is absent where the note does not tell."""
    pregnant = any(map(_is_pregnancy, candidates))
    fits = {"pregnant": True} if pregnant and patient.sex != "male" else {}
    if patient.age is not None:
        fits |= {"infant": patient.age < 1, "child": patient.age < 18, "adult": patient.age >= 18}
    if patient.sex:
        fits |= {"female": patient.sex == "female", "male": patient.sex == "male"}
    if patient.sex == "male":
        fits["pregnant"] = False
    return fits


def choose_page(choices: Sequence[Choice], fits: dict[str, bool], route: str) -> str:
    """The URL of the choice that best fits the patient's tags and the route, or nothing if none may be used."""
    best, best_rank = "", 0
    for choice in choices:
        tag = choice.tag
        if not tag:
            rank = 2
        elif tag in _ROUTES:
            rank = 3 if tag == route else 0 if route else 1
        else:
            rank = {True: 4 if tag == "infant" else 3, None: 1, False: 0}[fits.get(tag)]
        if rank > best_rank:
            best, best_rank = choice.url, rank
    return best
