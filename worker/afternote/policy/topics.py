"""Finds the sensitive topics and grave diagnoses of the files in `data/` in a link or a concept.

`policy.holds` and `policy.context` call it. It looks at names, page addresses and MeSH trees, and never at a note.
"""

import re
import tomllib
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from importlib.resources import files
from itertools import repeat
from typing import Any

from msgspec import Struct

from afternote.links import Hold, Page
from afternote.notes import SENSITIVITY, Coding

Words = tuple[str, ...]

CACHED_NAMES = 20_000
_CLUE = 5  # letters
_POSSESSIVE, _ACCENT = re.compile(r"['’]s\b"), re.compile(r"[\u0300-\u036f]")


class Topic(Struct, frozen=True):
    reason: str
    label: str
    grave: bool
    name: str = ""

    @property
    def hold(self) -> Hold:
        return Hold(self.reason, Coding(SENSITIVITY, self.label) if self.label else None)


class _Phrases:
    """Phrases of whole words, in which a word may instead be a beginning (`leuk*`) or an ending (`*blastoma`)."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_first_word: dict[str, list[Words]] = {}
        self._patterns: list[str] = []
        for phrase in filter(_words, phrases):
            if "*" in phrase:
                self._patterns.append(" ".join(_words(phrase, "*")))
            else:
                self._by_first_word.setdefault(_words(phrase)[0], []).append(_words(phrase))
        # Looking for these is many times faster than the expression, which most names then never need.
        self._stems = {max(pattern.split("*"), key=len) for pattern in self._patterns}

    @cached_property
    def _expression(self) -> re.Pattern[str]:
        return re.compile(rf"\b(?:{'|'.join(self._patterns)})\b".replace("*", r"\w*"))

    def spans(self, words: Words) -> Iterator[range]:
        for start, word in enumerate(words):
            for phrase in self._by_first_word.get(word, ()):
                if words[start : start + len(phrase)] == phrase:
                    yield range(start, start + len(phrase))
        text = " ".join(words)
        if any(map(text.__contains__, self._stems)):
            for match in self._expression.finditer(text):
                yield range(text.count(" ", 0, match.start()), text.count(" ", 0, match.end()) + 1)


class Matcher:
    """One table of terms, exceptions, pages and trees, in the form that `data/sensitive.toml` explains."""

    def __init__(self, table: dict[str, Any]) -> None:
        self.matches = lru_cache(CACHED_NAMES)(self._matches)
        terms, whole = [*_listed(table, "terms"), *_listed(table, "medicines")], _listed(table, "whole")
        self.phrases = [*terms, *whole]  # a name matches only if it has one of these
        self._terms = _Phrases(terms)
        self._exceptions = _Phrases(_listed(table, "except"))
        self._whole = set(map(_words, whole))
        self._pages = tuple(_listed(table, "pages"))
        self._trees = tuple(f"{tree}." for tree in _listed(table, "mesh"))
        self._excepted_trees = tuple(f"{tree}." for tree in _listed(table, "except_mesh"))

    def _matches(self, names: Words, trees: Words = ()) -> bool:
        """`names` are a concept's own, then its broader ones. An exception for the first overrules the others."""
        if self.has_name(_words(names[0])) or (trees and self.has_tree(tuple(f"{tree}." for tree in trees))):
            return True
        inherits = any(self.matches((name,)) for name in names[1:])
        return inherits and not any(self._exceptions.spans(_words(names[0])))

    def has_page(self, url: str) -> bool:
        return any(map(url.__contains__, self._pages))

    def has_tree(self, trees: Words) -> bool:
        filed = any(map(str.startswith, trees, repeat(self._trees)))
        return filed and not any(map(str.startswith, trees, repeat(self._excepted_trees)))

    def has_name(self, words: Words) -> bool:
        found = list(self._terms.spans(words))
        excepted = {at for span in self._exceptions.spans(words) for at in span} if found else set()
        return words in self._whole or any(not excepted.issuperset(span) for span in found)


class NameIndex:
    """Finds the matchers that have a name, without trying each: a phrase is filed under a part of its longest word."""

    def __init__(self, matchers: Iterable[Matcher]) -> None:
        self.matchers = lru_cache(CACHED_NAMES)(self._matchers)
        self._by_clue: dict[str, set[Matcher]] = {}
        self._inner: set[str] = set()  # the clues that may be anywhere in a word
        for matcher in matchers:
            for phrase in filter(_words, matcher.phrases):
                self._by_clue.setdefault(self._clue(max(_words(phrase, "*"), key=len)), set()).add(matcher)

    def _clue(self, word: str) -> str:
        start, *rest = word.split("*")
        if not rest:
            return word
        if len(start) >= _CLUE or len(rest[-1]) >= _CLUE:
            return start[:_CLUE] if len(start) >= _CLUE else rest[-1][-_CLUE:]
        self._inner.add(inner := max(start, *rest, key=len))
        return inner

    def _matchers(self, name: str) -> frozenset[Matcher]:
        words = _words(name)
        clues = list(filter(" ".join(words).__contains__, self._inner))
        for word in words:
            clues += (word, word[:_CLUE], word[-_CLUE:])
        likely = set[Matcher]().union(*filter(None, map(self._by_clue.get, clues)))
        return frozenset([matcher for matcher in likely if matcher.has_name(words)])


class _Rule(Matcher):
    def __init__(self, topic: Topic, table: dict[str, Any]) -> None:
        super().__init__(table)
        self.topic = topic


class Topics:
    def __init__(self, site_terms: Words) -> None:
        self._rules = [
            _Rule(Topic(f"{kind}: {table['name']}", table.get("label", ""), file == "grave", table["name"]), table)
            for file, kind in (("sensitive", "a sensitive topic"), ("grave", "a grave diagnosis"))
            for table in read_data(file)["topic"]
        ]
        self._rules.append(_Rule(Topic("a topic that this site holds", "", False), {"terms": "\n".join(site_terms)}))
        self._names = NameIndex(self._rules)
        self._everyday = _Phrases(_listed(read_data("everyday"), "terms"))
        self.matching = lru_cache(CACHED_NAMES)(self._matching)
        self._filed = lru_cache(CACHED_NAMES)(self._rules_for_page)

    def _matching(self, page: Page, names: Words, trees: Words) -> tuple[Topic, ...]:
        found = self._filed(page, trees).union(*map(self._names.matchers, (page.title, *names)))
        return tuple(rule.topic for rule in self._rules if rule in found) if found else ()

    def named(self, name: str) -> Topic:
        return next(rule.topic for rule in self._rules if rule.topic.name == name)

    def _rules_for_page(self, page: Page, trees: Words) -> frozenset[Matcher]:
        trusted = trees and not any(self._everyday.spans(_words(page.title)))
        branches = tuple(f"{tree}." for tree in trees) if trusted else ()
        return frozenset(rule for rule in self._rules if rule.has_page(page.url) or rule.has_tree(branches))


@cache
def topics(site_terms: Words) -> Topics:
    return Topics(site_terms)


@cache
def held_labels() -> frozenset[str]:
    return frozenset(code.upper() for code in read_data("labels")["codes"])


def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("data", f"{name}.toml").read_text(encoding="utf-8"))


def _listed(table: dict[str, Any], name: str) -> list[str]:
    """Entries are parted by commas or line ends, and `#` starts a comment."""
    return [entry.strip() for entry in re.split(r"#.*|[,\n]", table.get(name, "")) if entry.strip()]


@lru_cache(CACHED_NAMES)
def _words(text: str, keep: str = "") -> Words:
    """Without case, accents, punctuation, possessives, plurals or British digraphs."""
    plain = _POSSESSIVE.sub("", text.lower())
    plain = plain if plain.isascii() else _ACCENT.sub("", unicodedata.normalize("NFKD", plain))
    words = re.findall(rf"[\w{keep}]+", plain.replace("ae", "e").replace("oe", "e").replace("our", "or"))
    return tuple([word.removesuffix("s") if len(word) > 3 and word != "aids" else word for word in words])
