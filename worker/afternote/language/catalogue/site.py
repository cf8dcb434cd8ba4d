"""Adds a site's own pages and its overlay to a lexicon. The compiler calls it once MedlinePlus and MeSH are in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue import marks
from afternote.language.catalogue.blocks import Blocks
from afternote.language.catalogue.names import lay_names
from afternote.language.catalogue.overlay import Overlay
from afternote.language.catalogue.pages import Catalogue
from afternote.language.lexicon import Concept, Lexicon, Listing, Served
from afternote.library.overlay import Rule
from afternote.library.records import PageRecord
from afternote.library.vocabulary import Choice

MOST_KINDS = 12  # a concept with more, such as "cancer", is too wide to stand for one of them
MOST_LAY_NAMES = 2  # in a query


def with_site(lexicon: Lexicon, builder: LexiconBuilder, own: list[PageRecord], rules: Sequence[Rule]) -> Lexicon:
    """`lexicon` must share its concepts and terms with `builder`."""
    overlay = Overlay(builder, rules)
    overlay.add_known_terms()
    catalogue = Catalogue(builder, own)
    overlay.add_other_terms()
    uses = defaultdict(list, catalogue.uses)
    for order, (number, url) in enumerate(overlay.preferences(lexicon.pages)):
        uses[url].append(catalogue.preferred(number, lexicon.pages[url].title, order))
    pages = lexicon.pages | {url: replace(lexicon.pages[url], uses=tuple(some)) for url, some in uses.items()}
    blocks = Blocks(builder, pages, overlay.blocks(pages))
    blocks.apply()
    # A concept with no page of MedlinePlus's is ranked on one of the site's, which is checked for fit afterwards.
    any_page = {use.concept: url for url, listing in pages.items() for use in listing.uses}
    for number, concept in enumerate(builder.concepts):
        if concept.name in any_page and not (concept.pages or concept.fallback):
            builder.concepts[number] = replace(concept, fallback=(Choice(any_page[concept.name]),), searched=True)
    return replace(
        lexicon,
        pages=pages,
        words=frozenset(builder.words),
        catalogue=_served(builder, pages),
        blocked={name: list(lost.items()) for name, lost in blocks.lost.items()},
        blocks=frozenset(blocks.places),
        faults=overlay.faults,
        warnings=overlay.warnings,
    )


def _served(builder: LexiconBuilder, pages: dict[str, Listing]) -> dict[str, Served]:
    subjects = {use.concept for listing in pages.values() for use in listing.uses}
    covering = builder.names_of(marks.listed("covering"))
    distinct = builder.names_of(marks.listed("distinct"))
    below, lay = defaultdict(list), defaultdict(list)
    for number, concept in enumerate(builder.concepts):
        # MeSH's narrower concepts are mostly rare forms of a disease, and a page on its usual form is not for them.
        if concept.broader and (number < builder.vocabulary_size or concept.name in builder.site_concepts):
            below[concept.broader[0]].append(concept)
    for name, term in lay_names():
        for concept_name in builder.names_of([term]):
            lay[concept_name].append(name)

    def kinds(concept: Concept) -> Iterator[str]:
        urls = {choice.url for choice in concept.pages} if len(below[concept.name]) <= MOST_KINDS else set()
        for kind in below[concept.name]:
            is_close = concept.name in covering or any(choice.url in urls for choice in kind.pages or kind.fallback)
            if is_close and kind.name not in distinct:
                yield kind.name

    return {
        concept.name: Served(number, frozenset(kinds(concept)), tuple(lay[concept.name][:MOST_LAY_NAMES]))
        for number, concept in reversed(list(enumerate(builder.concepts)))
        if concept.name in subjects
    }
