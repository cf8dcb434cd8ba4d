"""Links to pages that no note led to: those that a reviewer searches for, and the hits of a comparison strategy.

Only a page that may be sent is returned, so none that the site has blocked or that has gone.
"""

from afternote.language.lexicon import Lexicon, Listing
from afternote.library.search import Query
from afternote.library.store import Library
from afternote.links import Link, Page, SemanticType

CHOSEN = "Your care team chose this page for you."


def find_pages(library: Library, lexicon: Lexicon, text: str, limit: int = 10) -> list[Link]:
    """The pages that best match `text`, best first. Raises TransientError if OpenSearch is out of reach."""
    [hits] = library.search([Query(text, limit)])
    return [link for hit in hits if (link := link_to(lexicon, hit.url))]


def link_to(lexicon: Lexicon, url: str, why: str = CHOSEN, score: float = 1.0) -> Link | None:
    """None unless the library has that page, and it may be sent."""
    listing: Listing | None = lexicon.pages.get(url)
    if listing is None:
        return None
    return Link(
        page=Page(url, listing.title),
        concept=listing.title,
        semantic_type=SemanticType.OTHER,
        mention="",
        why=why,
        score=score,
        spanish=listing.spanish,
        summary=listing.summary,
        spanish_summary=listing.spanish_summary,
    )
