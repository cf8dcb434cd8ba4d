"""Adds a site's terms to a lexicon that is being compiled, and finds what its preferences and blocks refer to.

A row that cannot be applied is recorded as a fault. That stops a build, but never a worker after an upgrade.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from msgspec.structs import replace

from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue.blocks import Places
from afternote.language.lexicon import Concept, Listing
from afternote.library.overlay import GONE, BlockedRow, OverlayRow, Preference, Rule, SiteTerm
from afternote.library.vocabulary import NO_CONCEPT
from afternote.links import SemanticType


class Overlay:
    def __init__(self, builder: LexiconBuilder, rules: Sequence[Rule]) -> None:
        self._builder, self._rules = builder, rules
        self._terms = [rule for rule in rules if isinstance(rule, SiteTerm)]
        self.faults: list[str] = []
        self.warnings: list[str] = []

    def add_known_terms(self) -> None:
        """Adds the terms whose concept is known before the catalogue is read, so that its titles may use them."""
        builder = self._builder
        for rule in self._terms:
            if rule.type and builder.find(rule.concept, short=True) is None:
                builder.define(rule.concept, builder.new(Concept(rule.concept, rule.type, searched=True)))
        for rule in self._terms:
            if (concept := builder.find(rule.concept, short=True)) is not None:
                builder.define(rule.term, concept, rule.context)
                if rule.broader:
                    self._put_under(concept, rule)

    def add_other_terms(self) -> None:
        builder = self._builder
        meanings: dict[tuple[str, ...], int] = {}
        nothing = builder.new(Concept("no concept", SemanticType.OTHER)) if self._terms else 0
        for rule in self._terms:
            concept = nothing if rule.concept == NO_CONCEPT else self._find(rule.concept, rule)
            if concept is None:
                continue
            if not builder.keys(rule.term):
                self.faults.append(f"{rule.place}: the term has no letters")
            elif meanings.setdefault((*builder.keys(rule.term), "|", *rule.context), concept) != concept:
                self.faults.append(f"{rule.place}: “{rule.term}” has another meaning above; give each a `context`")
            else:
                builder.define(rule.term, concept, rule.context)

    def preferences(self, pages: dict[str, Listing]) -> Iterator[tuple[int, str]]:
        """Each concept with its preferred page, in the order of the rows."""
        for rule in self._rules:
            if isinstance(rule, Preference) and (concept := self._find(rule.concept, rule)) is not None:
                if rule.url in pages:
                    yield concept, rule.url
                else:
                    self.faults.append(f"{rule.place}: the library has no page at {rule.url}; add it to a list first")

    def blocks(self, pages: dict[str, Listing]) -> Places:
        places = {}
        for rule in self._respelt_blocks(pages):
            if not rule.concept:
                places["", rule.url] = rule.place
            elif (number := self._find(rule.concept, rule)) is not None:
                places[self._builder.concepts[number].name, rule.url] = rule.place
        return places

    def _respelt_blocks(self, pages: dict[str, Listing]) -> Iterator[BlockedRow]:
        """Each with its page's address as the library spells it. A page that has left the library is no fault."""
        spellings = defaultdict(list)
        for url in (*pages, *(listing.spanish.url for listing in pages.values() if listing.spanish)):
            spellings[_loosely(url)].append(url)
        for rule in (rule for rule in self._rules if isinstance(rule, BlockedRow)):
            known = spellings[_loosely(rule.url)]
            if not rule.url or rule.place == GONE or rule.url in known:
                yield rule
            elif known:
                yield from (replace(rule, url=url) for url in known)
            else:
                self.warnings.append(f"{rule.place} blocks nothing: the library has no page at {rule.url}")
                yield rule

    def _put_under(self, number: int, rule: SiteTerm) -> None:
        concepts = self._builder.concepts
        if (above := self._find(rule.broader, rule)) is None:
            return
        name, chain = concepts[number].name, (concepts[above].name, *concepts[above].broader)
        if name in chain:
            self.faults.append(f"{rule.place}: `broader` makes a circle: “{chain[0]}” is already a kind of “{name}”")
            return
        self._builder.site_concepts.add(name)
        wider = concepts[above].pages or concepts[above].fallback
        concepts[number] = replace(concepts[number], broader=chain, fallback=wider)
        for index, kind in enumerate(concepts):
            if name in kind.broader:
                broader = (*kind.broader[: kind.broader.index(name) + 1], *chain)
                concepts[index] = replace(kind, broader=broader, fallback=kind.fallback or wider)

    def _find(self, term: str, row: OverlayRow) -> int | None:
        if (number := self._builder.find(term, short=True)) is None:
            names = [concept.name for concept in self._builder.concepts[: self._builder.vocabulary_size]]
            near = "".join(f"; did you mean “{name}”?" for name in get_close_matches(term.lower(), names, 1, 0.8))
            new = "; give a new concept a `type`" if isinstance(row, SiteTerm) else ""
            self.faults.append(f"{row.place}: the library knows no concept “{term}”{near or new}")
        return number


def _loosely(url: str) -> str:
    """An address, less what differs when it is typed or copied from a browser."""
    return re.sub(r"^https?://(www\.)?|/?(#.*)?$", "", url.casefold())
