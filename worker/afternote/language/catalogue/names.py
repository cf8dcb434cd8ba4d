"""Finds concepts among a title's words, in any order: "Fracture, Wrist" and "Your Wrist Is Broken" are one.

The title reader calls it. It knows every term of the lexicon, and the lay names of `data/lay_names.txt`.
"""

from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any

from msgspec import Struct

from afternote.language import words
from afternote.language.builder import LexiconBuilder
from afternote.language.catalogue.marks import FILLER, SMALL, stem, title_words
from afternote.language.lexicon import Origin, unpack
from afternote.language.trie import VALUE, Trie, node_for
from afternote.library.vocabulary import expand
from afternote.links import SemanticType

BODY = frozenset(map(stem, words.BODY))

_LETTERED = frozenset(("hepatitis", "hep", "vitamin", "influenza", "flu", "type", "group", "hemophilia"))
_NEGATIONS = frozenset(("non", "not", "no", "without"))


class Name(Struct, frozen=True, gc=False):
    concept: int
    is_vocabulary: bool
    route: str = ""


class Match(Struct, frozen=True, gc=False):
    name: Name
    places: tuple[int, ...]  # of its words


def stems_of(keys: Sequence[str]) -> list[str]:
    """A stem for each key, or nothing for a small word or a sign. "Without aura" gives the one stem `non-aura`."""
    stems = []
    for before, key in zip(("", *keys), keys, strict=False):
        is_small = (key in SMALL and not (key == "a" and before in _LETTERED)) or not key[:1].isalnum()
        stems.append("" if is_small or key in _NEGATIONS else "non-" * (before in _NEGATIONS) + stem(key))
    return stems


def lay_names() -> Iterator[tuple[str, str]]:
    """Each lay name, with a term of the vocabulary that means the same."""
    for line in (words.DATA / "lay_names.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            term, patterns = line.split("|")
            yield from ((name, term.strip()) for pattern in patterns.split(";") for name in expand(pattern))


class Names:
    def __init__(self, builder: LexiconBuilder) -> None:
        self._builder = builder
        self._bags: Trie = {}  # by a name's stems, in alphabetical order
        terms = [(unpack(meaning), keys) for keys, meaning in _terms(builder.terms, ())]
        self._lay: set[frozenset[str]] = set()
        for name, term in lay_names():
            if (concept := builder.find(term, short=True)) is not None:
                self._lay.add(frozenset(filter(None, stems_of(builder.keys(name)))))
                self._add(builder.keys(name), concept, True)
        # Of two terms with the same stems, a concept's own name wins, and then the more trusted source.
        for concept, known in enumerate(builder.concepts[: builder.vocabulary_size]):
            self._add(builder.keys(known.name), concept, True)
        for (concept, origin, route), keys in sorted(terms, key=lambda term: term[0][1]):
            self._add(keys, concept, origin == Origin.VOCABULARY, route)

    def _add(self, keys: Sequence[str], concept: int, is_vocabulary: bool, route: str = "") -> None:
        bag = sorted(set(filter(None, stems_of(keys))))
        if bag and self._builder.concepts[concept].type is not SemanticType.OTHER:
            node_for(self._bags, bag).setdefault(VALUE, Name(concept, is_vocabulary, route))

    def matches(self, stems: dict[int, str]) -> list[Match]:
        """Every name whose words are all among `stems`, which are by their place in the title."""
        places = {word: place for place, word in reversed(stems.items())}
        ordered, found = sorted(places), []
        walks: list[tuple[Trie, int, tuple[int, ...]]] = [(self._bags, 0, ())]
        while walks:
            node, start, taken = walks.pop()
            if VALUE in node:
                found.append(Match(node[VALUE], tuple(sorted(taken))))
            for at in range(start, len(ordered)):
                if (word := ordered[at]) in node:
                    walks.append((node[word], at + 1, (*taken, places[word])))
        return found

    def abbreviated(self, key: str) -> Name | None:
        """The concept that an abbreviation means when nothing points to another."""
        readings = self._builder.abbreviations.get(key, [])
        meanings = {reading.meaning for reading in readings if reading.default or len(readings) == 1}
        meaning = meanings.pop() if len(meanings) == 1 else None
        if meaning is None or self._builder.concepts[unpack(meaning)[0]].type is SemanticType.OTHER:
            return None
        return Name(unpack(meaning)[0], True)

    def concept_of(self, bag: Collection[str]) -> int | None:
        node = self._bags
        for word in sorted(bag):
            node = node.get(word, {})
        return node[VALUE].concept if VALUE in node else None

    def is_vocabulary(self, concept: int) -> bool:
        return concept < self._builder.vocabulary_size

    def siblings(self, bag: set[str], word: str, others: Collection[str]) -> int:
        """How many of `others` can take the place of `word` in a name, and leave it the same concept.

        The vocabulary files a dislocated elbow, hip and toe together, but a page on one is not for the others.
        """
        concept, rest = self.concept_of(bag), bag - {word}
        return sum(self.concept_of(rest | {other}) == concept for other in others if other not in bag)

    def added_words(self, bag: set[str], own: Collection[str]) -> set[str]:
        """What a term adds to a shorter name of its concept. `own` has the stems of the concept's own name."""
        concept, ordered = self.concept_of(bag), sorted(bag)
        found = (one for one in self.matches(dict(enumerate(ordered))) if one.name.concept == concept)
        shorter = [{ordered[place] for place in one.places} for one in found]
        shorter += [{word} for word in ordered if (name := self.abbreviated(word)) and name.concept == concept]
        if title_words(FILLER).issuperset(set(own) - bag):  # "Bipolar II" leaves out "disorder"
            shorter.append(bag.intersection(own))
        added = bag.difference(own, min(shorter, key=lambda name: (len(name.difference(own)), len(name)), default=bag))
        # A lay name describes the whole concept, so only a site in it narrows. "Low" by itself is no site.
        return added & (BODY - {"low"}) if frozenset(bag) in self._lay else added

    @cached_property
    def telling(self) -> frozenset[str]:
        """The stems that turn one concept of the vocabulary into another of its type, such as "aspiration"."""
        bags = {frozenset(bag): name.concept for bag, name in _terms(self._bags, ()) if name.is_vocabulary}
        concepts = self._builder.concepts
        return frozenset(
            word
            for bag, concept in bags.items()
            for word in bag
            if (wider := bags.get(bag - {word}, concept)) != concept and concepts[wider].type is concepts[concept].type
        )


def _terms(node: Trie, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, child in node.items():
        if key != VALUE:
            yield from _terms(child, (*keys, key))
        elif child is not None:
            yield keys, child
