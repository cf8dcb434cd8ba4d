"""Queries the index of the site's own pages. `site_pages` and `library show` call it.

A query holds a concept, its lay names, its broader concept and the patient's situation. Its hits are cached.
"""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from afternote.language.catalogue.marks import AGES
from afternote.language.compiler import recipe
from afternote.language.lexicon import Concept, Lexicon, Use
from afternote.library.search import Query, search
from afternote.library.store import Library
from afternote.linking.situation import least_cost

MOST_HITS = 40
BROADER = 5.0  # added to the cost of a page on the broader concept

_BANDS = ("age:infant", "age:child", "age:adult")


class Ask(NamedTuple):
    """What one query of the site's pages asks for."""

    concept: str
    broader: str  # empty unless the site has pages on it, and they would be no near miss
    band: str = ""
    time: str = ""


class Option(NamedTuple):
    """A page that a query found, with the use for which it was found."""

    url: str
    use: Use
    distance: float  # the cost of being about another concept than the one asked for
    least: float  # the lowest that its whole cost can be, for any patient


class SiteSearch:
    def __init__(self, library: Library, lexicon: Lexicon) -> None:
        self._lexicon = lexicon
        self.index = library.tagged_index(recipe(), partial(_tags, lexicon))
        self.found: dict[Ask, list[Option]] = {}  # a few for each concept at most

    def ask(self, concept: Concept, band: str = "", time: str = "") -> Ask | None:
        """None if the site has nothing on the concept."""
        served, broader = self._lexicon.catalogue, concept.broader[0] if concept.broader else ""
        if broader in served and concept.name in served[broader].kinds:
            return Ask(concept.name, broader, band, time)
        return Ask(concept.name, "", band, time) if concept.name in served else None

    def fetch(self, asks: Iterable[Ask]) -> None:
        """Puts each one's options in `found`, the most promising first, in one round trip."""
        new = [ask for ask in dict.fromkeys(asks) if ask not in self.found]
        for ask, hits in zip(new, search(self.index, list(map(self._query, new))), strict=True):
            distances = {ask.broader: BROADER, ask.concept: 0.0}
            options = [
                Option(hit.url, use, distances[use.concept], distances[use.concept] + least_cost(use))
                for hit in hits
                for use in self._lexicon.pages[hit.url].uses
                if use.concept in distances and (not ask.band or _is_for(use, ask.band))
            ]
            self.found[ask] = sorted(options, key=attrgetter("least"))

    def _query(self, ask: Ask) -> Query:
        name, served = ask.concept, self._lexicon.catalogue.get(ask.concept)
        weights = {"preferred": 20.0, "plain": 4.0, ask.band: 2.0, ask.time: 2.0}
        tags = tuple([(_tag(name, situation), weight) for situation, weight in weights.items() if situation])
        text = " ".join((name, *(served.lay_names if served else ())))
        return Query(text, MOST_HITS, tags=tags, among=tuple([_tag(one) for one in (name, ask.broader) if one]))


def band_of(age: float | None) -> str:
    """A patient of unknown age is taken for an adult."""
    return _BANDS[2 if age is None or age >= AGES[_BANDS[1]][1] else age >= AGES[_BANDS[0]][1]]


def _is_for(use: Use, band: str) -> bool:
    return not use.ages or (use.ages[0] < AGES[band][1] and use.ages[1] > AGES[band][0])


def _tags(lexicon: Lexicon, url: str) -> list[str]:
    """What a page is indexed under: each concept, alone and with each situation that the page is meant for."""
    tags = []
    for use in lexicon.pages[url].uses if url in lexicon.pages else ():
        is_plain = not (use.words or use.others or any(mark.startswith(("aspect", "purpose")) for mark in use.marks))
        situations = ["", use.source, *use.marks, *(band for band in _BANDS if _is_for(use, band))]
        tags += [_tag(use.concept, situation) for situation in situations + ["plain"] * (is_plain and use.cost <= 1)]
    return tags


def _tag(concept: str, situation: str = "") -> str:
    return f"{situation}/{concept[:150]}".replace(" ", "_")
