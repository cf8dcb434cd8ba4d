"""Takes what a site has blocked out of a lexicon that is being compiled. `with_site` calls it.

A concept that loses a page falls back on its next, and then on its broader concept's. A blocked concept has none.
"""

from collections import defaultdict

from msgspec.structs import replace

from afternote.language import titles
from afternote.language.builder import LexiconBuilder
from afternote.language.lexicon import Listing
from afternote.library.vocabulary import Choice
from afternote.links import Page

# The file and line of each block, by its concept and URL. An empty one stands for any.
Places = dict[tuple[str, str], str]


class Blocks:
    def __init__(self, builder: LexiconBuilder, pages: dict[str, Listing], places: Places) -> None:
        """A block on a concept covers its kinds too, and every page that is about one of them."""
        self._builder, self._pages = builder, pages
        self.lost: defaultdict[str, dict[Page, str]] = defaultdict(dict)  # by concept: its pages, and their blocks
        self.places = places | {
            (concept.name, ""): places[name, ""]
            for concept in builder.concepts
            for name in (concept.name, *concept.broader)
            if (name, "") in places
        }
        if any(not url for _, url in places):
            for url, listing in pages.items():
                for name in self._subjects(listing):
                    if place := self.places.get((name, "")):
                        self.places["", url] = place

    def apply(self) -> None:
        """Changes the builder's concepts and the pages in place."""
        if self.places:
            self._take_from_concepts()
            self._fall_back()
            self._take_from_pages()

    def _take_from_concepts(self) -> None:
        concepts = self._builder.concepts
        for number, one in enumerate(concepts):
            pages, fallback = self._allowed(one.name, one.pages), self._allowed(one.name, one.fallback)
            searched = one.searched and (one.name, "") not in self.places
            concepts[number] = replace(one, pages=pages, fallback=fallback, searched=searched)

    def _fall_back(self) -> None:
        concepts = self._builder.concepts
        by_name = {concept.name: concept for concept in reversed(concepts)}
        for number, one in enumerate(concepts):
            if one.name in self.lost and (one.name, "") not in self.places and not one.pages:
                above = by_name[one.broader[0]].pages if one.broader else ()
                concepts[number] = replace(one, fallback=one.fallback or self._allowed(one.name, above), searched=True)

    def _take_from_pages(self) -> None:
        for url, listing in list(self._pages.items()):
            kept = replace(listing, uses=tuple(use for use in listing.uses if self._allows(use.concept, url)))
            if ("", url) in self.places:
                del self._pages[url]
            elif kept.spanish and ("", kept.spanish.url) in self.places:
                self._pages[url] = replace(kept, spanish=None, spanish_summary="")
            else:
                self._pages[url] = kept

    def _allowed(self, name: str, choices: tuple[Choice, ...]) -> tuple[Choice, ...]:
        return tuple(choice for choice in choices if self._allows(name, choice.url))

    def _allows(self, name: str, url: str) -> bool:
        """Records in `lost` a page that it refuses."""
        place = self.places.get((name, "")) or self.places.get(("", url)) or self.places.get((name, url))
        if place and url in self._pages:
            self.lost[name][Page(url, self._pages[url].title)] = place
        return not place

    def _subjects(self, listing: Listing) -> list[str]:
        if listing.uses:
            return [use.concept for use in listing.uses]
        number = self._builder.find(titles.split_route(listing.title.partition(" - ")[0])[0])
        return [] if number is None else [self._builder.concepts[number].name]
