"""Puts the site's own page in the place of MedlinePlus's, where one fits. The linker calls it after ranking.

Each need makes one query of the catalogue's index, whose hits are remembered. A near miss is never sent.
"""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from afternote.language.catalogue.marks import AGES
from afternote.language.compiler import recipe
from afternote.language.findings import ParsedNote
from afternote.language.lexicon import Concept, Lexicon, Use
from afternote.library.records import SITE
from afternote.library.search import BackEnd, Query, search
from afternote.library.store import Library
from afternote.linking.candidates import Candidate
from afternote.linking.lookup import concept_holds
from afternote.linking.ranking import MOST_LINKS, rival_of
from afternote.linking.reasons import WIDER
from afternote.linking.situation import TIMES, Need, Situation
from afternote.links import Link, Page, SemanticType
from afternote.policy.holds import link_holds
from afternote.settings import Settings

MOST_HITS = 40
# Added to the cost of a page that is about a related concept, and not the link's own.
NARROWER, ALIKE, BROADER = -1.0, 2.0, 5.0
# What a candidate that was not chosen must score, for a site's page on it to be sent.
LEAST_RELEVANCE, MOST_RISK = 0.3, 0.2

_MAIN = (SemanticType.CONDITION, SemanticType.PROCEDURE)
_BANDS = ("age:infant", "age:child", "age:adult")

Ask = tuple[str, str, str]  # a concept's name, the patient's age band and the time
Option = tuple[str, Use, float]  # a page's URL, one of its uses, and the cost of that use's distance from the concept


class SitePages:
    def __init__(self, library: Library, lexicon: Lexicon, settings: Settings) -> None:
        self._lexicon, self._only, self._held_terms = lexicon, settings.site_pages_only, settings.held_terms
        self._index = catalogue_index(library, lexicon)
        self._found: dict[Ask, list[Option]] = {}

    def runners_up(self, eligible: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
        """Diagnoses and procedures that just missed a link. Each gets one, after the rest, if a site's page fits."""
        extra: list[Candidate] = []
        if self._lexicon.catalogue and len(chosen) < MOST_LINKS:
            close = [
                one for one in eligible if one.dropped and one.relevance > LEAST_RELEVANCE and one.risk < MOST_RISK
            ]
            for one in sorted(close, key=attrgetter("score"), reverse=True):
                if one.concept.type in _MAIN and self._subjects(one.concept) and not rival_of(one, chosen + extra):
                    extra.append(one)
        return extra[: MOST_LINKS - len(chosen)]

    def replace_all(
        self, notes: Sequence[ParsedNote], candidates: Sequence[list[Candidate]], links: list[list[Link]]
    ) -> list[list[Link]]:
        """Each note's links in the same order, less any that is left with no page."""
        if not (self._lexicon.catalogue or self._only):
            return links
        needs = [list(self._needs(*each)) for each in zip(notes, candidates, links, strict=True)]
        self._query({ask: concept for some in needs for _, asks in some for ask, concept, _ in asks})
        return [self._choose(some) for some in needs]

    def options(self, concept: Concept) -> list[Option]:
        """The pages for a concept, whoever the patient is."""
        if not self._subjects(concept):
            return []
        ask = concept.name, "", ""
        self._query({ask: concept})
        return self._found[ask]

    def _needs(
        self, note: ParsedNote, candidates: list[Candidate], links: list[Link]
    ) -> Iterator[tuple[Need, list[tuple[Ask, Concept, float]]]]:
        situation, age = Situation(note, candidates), note.patient.age
        band = next((band for band in _BANDS if age is not None and age < AGES[band][1]), "")
        by_name = {candidate.concept.name: candidate for candidate in candidates}
        for link in links:
            candidate, name = by_name[link.concept], link.concept
            related = [(candidate.concept, 0.0)]
            for other in situation.upheld:
                if other.dropped and other.relevance > LEAST_RELEVANCE and other.risk < MOST_RISK:
                    if name in other.concept.broader:
                        related.append((other.concept, NARROWER))
                    elif other.url == candidate.url or other.concept.name in link.broader:
                        related.append((other.concept, ALIKE))
            time = TIMES.get(link.status, "")
            asks = [((one.name, band, time), one, cost) for one, cost in related if self._subjects(one)]
            yield Need(candidate, link, situation), asks

    def _query(self, asks: dict[Ask, Concept]) -> None:
        new = {ask: concept for ask, concept in asks.items() if ask not in self._found}
        subjects = [self._subjects(concept) for concept in new.values()]
        queries = list(map(self._query_for, new, subjects))
        for ask, costs, hits in zip(new, subjects, search(self._index, queries) if new else (), strict=True):
            uses = ((hit.url, use) for hit in hits for use in self._lexicon.pages[hit.url].uses)
            self._found[ask] = [(url, use, costs[use.concept]) for url, use in uses if use.concept in costs]

    def _subjects(self, concept: Concept) -> dict[str, float]:
        """The concept, and its broader one if that is close enough that a page on it is no near miss."""
        served = self._lexicon.catalogue
        subjects = {concept.name: 0.0} if concept.name in served else {}
        if concept.broader and concept.broader[0] in served and concept.name in served[concept.broader[0]].kinds:
            subjects[concept.broader[0]] = BROADER
        return subjects

    def _query_for(self, ask: Ask, subjects: dict[str, float]) -> Query:
        name, *situation = ask
        served = self._lexicon.catalogue.get(name)
        tags = [(_tag(name), 4.0), (_tag("plain", name), 2.0), (_tag("preferred", name), 20.0)]
        tags += [(_tag(mark, name), 2.0) for mark in situation if mark]
        text = " ".join((name, *(served.lay_names if served else ())))
        return Query(text, MOST_HITS, tags=tuple(tags), among=tuple(map(_tag, subjects)))

    def _choose(self, needs: list[tuple[Need, list[tuple[Ask, Concept, float]]]]) -> list[Link]:
        links: dict[Need, Link] = {}
        taken = {need.link.page.url for need, _ in needs if need.link.page.url.startswith(SITE)}
        operations: list[Need] = []  # those just done, for which the site has a page
        for need, asks in sorted(needs, key=lambda each: each[0].link.semantic_type is not SemanticType.PROCEDURE):
            is_over = need.is_over(is_first=need is needs[0][0]) or any(map(need.is_reason_for, operations))
            fitting = [
                (cost + distance + offset, rank, url, use, distance + offset)
                for ask, _, offset in (() if is_over else asks)
                for rank, (url, use, distance) in enumerate(self._found[ask])
                if (url not in taken or url == need.link.page.url) and (cost := need.cost(use)) is not None
            ]
            if fitting:
                *_, url, use, distance = min(fitting, key=lambda option: option[:3])
                links[need] = self._replaced(need, url, use, is_wider=distance >= BROADER)
                taken.add(url)
                operations += [need] * (links[need].aftercare and need.link.semantic_type is SemanticType.PROCEDURE)
            elif need.candidate.dropped or self._only or not need.link.page.url.startswith(SITE):
                need.candidate.dropped = need.candidate.dropped or "none of the site's pages fits this patient"
            else:
                links[need] = need.link
        return [links[need] for need, _ in needs if need in links]

    def _replaced(self, need: Need, url: str, use: Use, *, is_wider: bool) -> Link:
        link, listing = need.link, self._lexicon.pages[url]
        need.candidate.url, need.candidate.match, need.candidate.query = url, "site", use.concept
        need.candidate.dropped = ""
        # A Spanish reader is better served by MedlinePlus in Spanish than by the site's page in English.
        keeps_spanish = listing.spanish is None and not self._only and link.page.url.startswith(SITE)
        others = [name for name in (use.concept, *use.others) if name != link.concept]
        holds = link_holds(link, self._held_terms) + concept_holds(self._lexicon, link, others, self._held_terms)
        return replace(
            link,
            page=Page(url, listing.title),
            why=link.why.replace(f" {WIDER}", "") + f" {WIDER}" * is_wider,
            spanish=link.spanish if keeps_spanish else listing.spanish,
            summary=listing.summary,
            spanish_summary=link.spanish_summary if keeps_spanish else listing.spanish_summary,
            aftercare="time:after" in use.marks or "time:home" in use.marks,
            holds=tuple(dict.fromkeys(holds)),
        )


def catalogue_index(library: Library, lexicon: Lexicon) -> BackEnd:
    return library.tagged_index(recipe(), partial(_tags, lexicon))


def _tags(lexicon: Lexicon, url: str) -> list[str]:
    """What a page is indexed under: each concept, alone and with each situation that the page is meant for."""
    tags = []
    for use in lexicon.pages[url].uses if url in lexicon.pages else ():
        bands = [
            band for band in _BANDS if not use.ages or (use.ages[0] < AGES[band][1] and use.ages[1] > AGES[band][0])
        ]
        plain = ["plain"] * (not use.words and not use.others and use.cost < 1.5 and "aspect" not in "".join(use.marks))
        situations = (*bands, *use.marks, *plain, use.source)
        tags += [_tag(use.concept), *(_tag(situation, use.concept) for situation in situations)]
    return tags


def _tag(*parts: str) -> str:
    return re.sub(r"\s", "_", "/".join(parts))[:200]
