"""Finds each concept's page: the one listed for it, else the best hit of a query, else its broader concept's."""

from collections.abc import Sequence

from afternote.language import titles
from afternote.language.findings import StatedPatient
from afternote.language.lexicon import ROUTES, Lexicon
from afternote.library.search import Query, terms
from afternote.library.store import Library
from afternote.library.vocabulary import Choice
from afternote.linking.candidates import Candidate

# A title may add these to a concept's name and still be about that concept.
_HARMLESS = frozenset(terms("disease disorder syndrome test overview surgery self care aftercare discharge"))
_ROUTES = frozenset(ROUTES[1:])


class PageFinder:
    def __init__(self, library: Library, lexicon: Lexicon) -> None:
        self._library, self._lexicon = library, lexicon
        self._found: dict[str, tuple[Choice, ...]] = {}  # by concept, so it is no larger than the lexicon

    def eligible(self, candidates: Sequence[Candidate], patient: StatedPatient) -> list[Candidate]:
        """The candidates that are not ruled out and have a page for this patient."""
        candidates = [candidate for candidate in candidates if not candidate.dropped]
        self._search([c.concept.name for c in candidates if c.concept.searched and c.concept.name not in self._found])
        pregnant = any(_is_pregnancy(candidate) for candidate in candidates)
        fits = _patient_tags(patient, pregnant)
        for candidate in candidates:
            concept = candidate.concept
            choices, candidate.match = concept.pages, "listed"
            if not choices and concept.searched:
                candidate.query = concept.name
                choices, candidate.match = self._found[concept.name], "searched"
                if not choices:
                    choices, candidate.match = concept.fallback, "broader"
            if len(choices) == 1 and not choices[0].tag:
                candidate.url = choices[0].url
            else:
                candidate.url = _choose(choices, fits, _route(candidate))
            if candidate.url not in self._lexicon.pages:
                candidate.dropped = "no page fits this patient" if choices else "the library has no page for it"
        return [candidate for candidate in candidates if not candidate.dropped]

    def _search(self, names: list[str]) -> None:
        if names:
            found = self._library.search([Query(name, names_only=True) for name in names])
            for name, hits in zip(names, found, strict=True):
                subject = _subject(name)
                pages = ((hit.url, self._lexicon.pages[hit.url].title) for hit in hits)
                self._found[name] = tuple(
                    Choice(url, titles.patient_of(title)) for url, title in pages if _subject(title) == subject
                )


def _subject(name: str) -> set[str]:
    return set(terms(name)) - _HARMLESS


def _is_pregnancy(candidate: Candidate) -> bool:
    names = (candidate.concept.name, *candidate.concept.broader)
    return "pregnancy" in names and any("history" not in finding.modifiers for finding in candidate.live)


def _patient_tags(patient: StatedPatient, pregnant: bool) -> dict[str, bool]:
    """Which tags fit the patient. A tag is absent where the note does not tell."""
    fits = {"pregnant": True} if pregnant and patient.sex != "male" else {}
    if patient.age is not None:
        fits |= {"infant": patient.age < 1, "child": patient.age < 18, "adult": patient.age >= 18}
    if patient.sex:
        fits |= {"female": patient.sex == "female", "male": patient.sex == "male"}
    if patient.sex == "male":
        fits["pregnant"] = False
    return fits


def _route(candidate: Candidate) -> str:
    """The last route that the note gives. An injection counts only at the last mention: it ends with the stay."""
    for finding in reversed(candidate.live):
        route = finding.modifiers.get("route")
        if route and (route.value != "injection" or finding is candidate.live[-1]):
            return route.value
    return ""


def _choose(choices: Sequence[Choice], fits: dict[str, bool], route: str) -> str:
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
