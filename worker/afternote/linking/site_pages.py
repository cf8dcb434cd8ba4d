"""Puts the site's own page in the place of MedlinePlus's, where one fits. The linker calls it after ranking.

The order of a note's needs is kept, a near miss is never sent, and a page keeps the holds of the one it replaces.
"""

from collections.abc import Iterator, Sequence
from operator import attrgetter

from msgspec.structs import replace

from afternote.language.findings import ParsedNote
from afternote.language.lexicon import Lexicon, Use
from afternote.library.records import SITE
from afternote.library.store import Library
from afternote.linking.candidates import Candidate
from afternote.linking.lookup import concept_holds
from afternote.linking.ranking import MOST_LINKS, rival_of
from afternote.linking.reasons import WIDER
from afternote.linking.site_search import Ask, Option, SiteSearch, band_of
from afternote.linking.situation import TIMES, PageNeed, Situation
from afternote.links import Hold, Link, Page, SemanticType
from afternote.policy.holds import link_holds
from afternote.settings import Settings

# Added to the cost of a page on a related concept of the note, which was passed over for the link's own.
NARROWER, ALIKE = -1.0, 2.0
# What a candidate that was not chosen must score, for a site's page on it to be sent.
LEAST_RELEVANCE, MOST_RISK = 0.3, 0.2

_MAIN = (SemanticType.CONDITION, SemanticType.PROCEDURE)

Asks = list[tuple[Ask, float]]  # each with its added cost


class SitePages:
    def __init__(self, library: Library, lexicon: Lexicon, settings: Settings) -> None:
        self._lexicon, self._only, self._held_terms = lexicon, settings.site_pages_only, settings.held_terms
        self.search = SiteSearch(library, lexicon)
        self._known_holds: dict[tuple[object, ...], tuple[Hold, ...]] = {}

    def runners_up(self, eligible: list[Candidate], chosen: list[Candidate]) -> list[Candidate]:
        """Diagnoses and procedures that just missed a link. Each gets one, after the rest, if a site's page fits."""
        extra: list[Candidate] = []
        if self._lexicon.catalogue and len(chosen) < MOST_LINKS:
            for one in sorted(_passed_over(eligible), key=attrgetter("score"), reverse=True):
                if one.concept.type in _MAIN and self.search.ask(one.concept) and not rival_of(one, chosen + extra):
                    extra.append(one)
        return extra[: MOST_LINKS - len(chosen)]

    def replace_all(
        self, notes: Sequence[ParsedNote], upheld: Sequence[list[Candidate]], links: list[list[Link]]
    ) -> list[list[Link]]:
        """Each note's links in the same order, less any that is left with no page."""
        if not (self._lexicon.catalogue or self._only):
            return links
        needs = [dict(self._needs(*each)) for each in zip(notes, upheld, links, strict=True)]
        self.search.fetch([ask for some in needs for asks in some.values() for ask, _ in asks])
        return list(map(self._choose, needs))

    def _needs(self, note: ParsedNote, upheld: list[Candidate], links: list[Link]) -> Iterator[tuple[PageNeed, Asks]]:
        situation, band, others = Situation(note, upheld), band_of(note.patient.age), _passed_over(upheld)
        by_name = {candidate.concept.name: candidate for candidate in upheld}
        for link in links:
            candidate = by_name[link.concept]
            related = [(candidate.concept, 0.0)]
            for other in others:
                if link.concept in other.concept.broader:
                    related.append((other.concept, NARROWER))
                elif other is not candidate and (other.url == candidate.url or other.concept.name in link.broader):
                    related.append((other.concept, ALIKE))
            time = TIMES.get(link.status, "") if link.semantic_type is SemanticType.PROCEDURE else ""
            asks = [(ask, cost) for concept, cost in related if (ask := self.search.ask(concept, band, time))]
            yield PageNeed(candidate, link, situation), asks

    def _choose(self, needs: dict[PageNeed, Asks]) -> list[Link]:
        links: dict[PageNeed, Link] = {}
        taken = {need.link.page.url for need in needs if need.link.page.url.startswith(SITE)}
        operations: list[PageNeed] = []  # those just done, for which the site has a page
        first = next(iter(needs), None)
        for need in sorted(needs, key=lambda need: need.link.semantic_type is not SemanticType.PROCEDURE):
            best = self._best(need, needs[need], taken)
            if best and (need is first or not need.is_over()) and not any(map(need.is_reason_for, operations)):
                links[need] = link = self._replaced(need, best)
                taken.add(best.url)
                if link.aftercare and link.semantic_type is SemanticType.PROCEDURE:
                    operations.append(need)
            elif need.candidate.dropped or self._only or not need.link.page.url.startswith(SITE):
                need.candidate.dropped = need.candidate.dropped or "none of the site's pages fits this patient"
            else:
                links[need] = need.link
        return [links[need] for need in needs if need in links]

    def _best(self, need: PageNeed, asks: Asks, taken: set[str]) -> Option | None:
        """The fitting page with the lowest cost. Of equals, the query's better hit."""
        best, lowest = None, float("inf")
        for ask, added in asks:
            for option in self.search.found[ask]:
                if option.least + added >= lowest:
                    break
                is_free = option.url not in taken or option.url == need.link.page.url
                if is_free and (cost := need.cost(option.use)) is not None and cost + option.distance + added < lowest:
                    best, lowest = option, cost + option.distance + added
        return best

    def _replaced(self, need: PageNeed, option: Option) -> Link:
        link, candidate, use, listing = need.link, need.candidate, option.use, self._lexicon.pages[option.url]
        candidate.url, candidate.match, candidate.query, candidate.dropped = option.url, "site", use.concept, ""
        # A Spanish reader is better served by MedlinePlus in Spanish than by the site's page in English.
        keeps_spanish = listing.spanish is None and not self._only and link.page.url.startswith(SITE)
        return replace(
            link,
            page=Page(option.url, listing.title),
            why=link.why.replace(f" {WIDER}", "") + f" {WIDER}" * (use.concept in link.broader),
            spanish=link.spanish if keeps_spanish else listing.spanish,
            summary=listing.summary,
            spanish_summary=link.spanish_summary if keeps_spanish else listing.spanish_summary,
            aftercare="time:after" in use.marks or "time:home" in use.marks,
            holds=tuple(dict.fromkeys(link.holds + holds)) if (holds := self._holds(link, use)) else link.holds,
        )

    def _holds(self, link: Link, use: Use) -> tuple[Hold, ...]:
        """Those of the page that is replaced, and of any other concept that the site's page is about."""
        key = (link.concept, link.page.url, link.long_known, link.everyday_use, use.concept, use.others)
        if key not in self._known_holds:
            bare, others = replace(link, mention="", holds=()), sorted({use.concept, *use.others} - {link.concept})
            own = link_holds(bare, self._held_terms)
            self._known_holds[key] = own + concept_holds(self._lexicon, bare, others, self._held_terms)
        return self._known_holds[key]


def _passed_over(candidates: list[Candidate]) -> list[Candidate]:
    return [one for one in candidates if one.relevance > LEAST_RELEVANCE and one.dropped and one.risk < MOST_RISK]
