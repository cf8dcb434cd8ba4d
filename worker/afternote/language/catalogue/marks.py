"""The rules of `data/marks.toml`. A mark is one thing that a title says besides its subject, such as `time:after`.

The title reader finds marks in titles, and the linker looks for the same marks in a note.
"""

import re
import tomllib
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache

from afternote.language import words
from afternote.language.tokens import Tokenizer
from afternote.language.trie import VALUE, Trie, node_for
from afternote.library.vocabulary import expand

FILLER = "filler:"
# Facets that narrow the subject itself, so that a note shows them near its mention.
KINDS = frozenset(("course", "cause", "approach", "extent", "level", "animal"))
FORMS = frozenset(("route", "form", "release", "device"))  # of a medicine

_RULES = tomllib.loads((words.DATA / "marks.toml").read_text(encoding="utf-8"))
_SAME = {words.key(word): words.key(line.split()[0]) for line in _RULES["same"].splitlines() for word in line.split()}
_VALUES = {f"{facet}:{name}": value for facet, table in _RULES["facets"].items() for name, value in table.items()}
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|e)$")

SMALL = frozenset(_RULES["small"].split())
REWORDINGS: dict[str, str] = _RULES["rewordings"]
AGES = {f"age:{name}": (float(age["years"][0]), float(age["years"][1])) for name, age in _RULES["ages"].items()}
USUAL = frozenset(mark for mark, value in _VALUES.items() if value.get("usual"))


@lru_cache(maxsize=100_000)
def stem(key: str) -> str:
    """A word's key, less its ending. A full stemmer would make prostatitis the prostate."""
    key = _SAME.get(key, key)
    short = _ENDING.sub("", key)
    return short[:-1] if short != key and short[-1] == short[-2] and short[-1] not in "ls" else short


def facet_of(mark: str) -> str:
    return mark.partition(":")[0]


def listed(name: str) -> list[str]:
    return list(_phrases(_RULES[name]))


@cache
def in_titles() -> Trie:
    """By stems. A phrase's value is its marks, since "vaginal" is both a route and an approach."""
    phrases = {FILLER: _RULES["filler"]} | {mark: value["title"] for mark, value in _VALUES.items()}
    phrases |= {f"age:{name}": age["title"] for name, age in _RULES["ages"].items()}
    return _trie(phrases, stemmed=True)


@cache
def in_notes() -> Trie:
    return _trie({mark: value.get("note", "") for mark, value in _VALUES.items()}, stemmed=False)


@cache
def title_words(prefix: str) -> frozenset[str]:
    """The stems that by themselves give a mark, or any mark of a facet."""
    nodes = in_titles().items()
    return frozenset(word for word, node in nodes if any(mark.startswith(prefix) for mark in node.get(VALUE, ())))


def _trie(phrases: dict[str, str], *, stemmed: bool) -> Trie:
    trie: Trie = {}
    tokenizer = Tokenizer()
    for mark, patterns in phrases.items():
        for phrase in _phrases(patterns):
            keys: Sequence[str] = tokenizer.phrase(phrase)
            node = node_for(trie, list(map(stem, keys)) if stemmed else keys)
            node[VALUE] = tuple(dict.fromkeys((*node.get(VALUE, ()), mark)))
    return trie


def _phrases(patterns: str) -> Iterator[str]:
    for pattern in re.split(r"[;\n]", patterns):
        yield from expand(pattern)
