"""Links to pages that no note led to: those that a reviewer searches for, and the hits of a comparison strategy.

Only a page that may be sent is returned, so none that is blocked, gone or ruled out by `site_pages_only`.
"""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from afternote.language.lexicon import Lexicon, unpack
from afternote.language.tokens import Tokenizer
from afternote.language.trie import longest
from afternote.library.records import SITE
from afternote.library.search import Query
from afternote.library.store import Library
from afternote.links import Hold, Link, Page, SemanticType, Status
from afternote.policy.holds import link_holds

SPARE = 5  # hits asked for each one wanted, since some may not be sent
MOST_HITS = 2000
CHOSEN = "Your care team chose this page for you."


def find_pages(library: Library, lexicon: Lexicon, text: str, limit: int = 10) -> list[Link]:
    """The pages that best match `text`, after the site's own on that term. May raise TransientError."""
    concept = _concept_named(lexicon, text)
    own = [url for url, listing in lexicon.pages.items() if concept in [use.concept for use in listing.uses]]
    queries = [Query(words, hits_needed(library, limit)) for words in (text, concept)]
    ranked = [hit.url for hits in library.search(queries) for hit in hits]
    urls = dict.fromkeys([*(url for url in ranked if url in own), *own, *ranked])
    return list(islice(filter(None, (link_to(library, lexicon, url) for url in urls)), limit))


def _concept_named(lexicon: Lexicon, text: str) -> str:
    """Empty unless the whole text is one term, or an abbreviation with a usual meaning."""
    keys = Tokenizer().phrase(text)
    end, meaning = longest(lexicon.terms, keys, 0) if keys else (0, None)
    if len(keys) == 1 and meaning is None:
        readings = lexicon.abbreviations.get(keys[0], [])
        end, meaning = 1, next((one.meaning for one in readings if one.default or len(readings) == 1), None)
    return lexicon.concepts[unpack(meaning)[0]].name if end == len(keys) and meaning is not None else ""


def hits_needed(library: Library, wanted: int) -> int:
    """With `site_pages_only`, MedlinePlus's hits must not crowd out the site's."""
    return max(SPARE * wanted, MOST_HITS * library.site_pages_only)


def may_send(library: Library, lexicon: Lexicon, url: str) -> bool:
    """A page of MedlinePlus's has uses only if the site prefers it, which makes it one of the site's."""
    listing = lexicon.pages.get(url)
    return listing is not None and not (library.site_pages_only and url.startswith(SITE) and not listing.uses)


def still_allowed(library: Library, lexicon: Lexicon, links: Iterable[Link]) -> tuple[Link, ...]:
    """Links that were made earlier, less what the site has blocked, or `library check` has found gone, since then."""
    kept = []
    for link in links:
        url, blocks = link.page.url, lexicon.blocks
        is_blocked = not blocks.isdisjoint((("", url), (link.concept, ""), (link.concept, url)))
        # A clinician's choice is remembered for later notes, so it may outlive its page.
        if not is_blocked and (link.status is not Status.CHOSEN or may_send(library, lexicon, url)):
            lost_spanish = link.spanish and ("", link.spanish.url) in blocks
            kept.append(replace(link, spanish=None, spanish_summary="") if lost_spanish else link)
    return tuple(kept)


def link_to(library: Library, lexicon: Lexicon, url: str, why: str = CHOSEN, score: float = 1.0) -> Link | None:
    """None unless the library has that page, and it may be sent."""
    if not may_send(library, lexicon, url):
        return None
    listing = lexicon.pages[url]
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
