"""Links to pages that no note led to: those that a reviewer searches for, and the hits of a comparison strategy.

Only a page that may be sent is returned, so none that the site has blocked or that has gone.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from afternote.language.lexicon import Lexicon
from afternote.library.records import SITE
from afternote.library.search import Query
from afternote.library.store import Library
from afternote.links import Hold, Link, Page, SemanticType, Status
from afternote.policy.holds import link_holds

SPARE = 5  # hits asked for each one wanted, since some may not be sent
CHOSEN = "Your care team chose this page for you."


def find_pages(library: Library, lexicon: Lexicon, text: str, limit: int = 10) -> list[Link]:
    """The pages that best match `text`, best first. Raises TransientError if OpenSearch is out of reach."""
    [hits] = library.search([Query(text, SPARE * limit)])
    if library.site_pages_only:
        hits = [hit for hit in hits if not hit.url.startswith(SITE)]
    return [link for hit in hits if (link := link_to(lexicon, hit.url))][:limit]


def link_to(lexicon: Lexicon, url: str, why: str = CHOSEN, score: float = 1.0) -> Link | None:
    """None unless the library has that page, and it may be sent."""
    listing = lexicon.pages.get(url)
    if listing is None:
        return None
    link = Link(
        page=Page(url, listing.title),
        concept=listing.title,
        semantic_type=SemanticType.OTHER,
        mention="",
        why=why,
        score=score,
        spanish=listing.spanish,
        summary=listing.summary,
        spanish_summary=listing.spanish_summary,
        status=Status.CHOSEN if why == CHOSEN else Status.UNSTATED,
    )
    return replace(link, holds=concept_holds(lexicon, link, [use.concept for use in listing.uses]))


def concept_holds(
    lexicon: Lexicon, link: Link, names: Iterable[str], held_terms: tuple[str, ...] = ()
) -> tuple[Hold, ...]:
    """The holds that a site's page takes from its concepts, since its own title may not show them."""
    holds: list[Hold] = []
    for concept in (lexicon.concepts[lexicon.catalogue[name].number] for name in names if name in lexicon.catalogue):
        pages = [
            Page(url, lexicon.pages[url].title) for choice in concept.pages[:1] if (url := choice.url) in lexicon.pages
        ]
        about = replace(link, concept=concept.name, broader=concept.broader, trees=concept.trees, holds=())
        holds += link_holds(replace(about, page=pages[0]) if pages else about, held_terms)
    return tuple(dict.fromkeys(holds))
