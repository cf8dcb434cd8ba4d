"""The rules of `data/marks.toml`. A mark is one thing that a title says besides its subject, such as `time:after`.

The title reader finds marks in titles, and the linker looks for the same marks in a note.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterator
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
_INFLECTED = frozenset(_RULES["inflected"].split())
_ENDING = re.compile(r"(?<=\w{4})(?:ing|ed|e)$")

SMALL = frozenset(_RULES["small"].split())
REWORDINGS: dict[str, str] = _RULES["rewordings"]
WIDENING = {facet: frozenset(map(words.key, some.split())) for facet, some in _RULES["widening"].items()}
AGES = {f"age:{name}": (float(age["years"][0]), float(age["years"][1])) for name, age in _RULES["ages"].items()}
USUAL = frozenset(mark for mark, value in _VALUES.items() if value.get("usual"))


@lru_cache(maxsize=100_000)
def stem(key: str) -> str:
    """A word's key, less its ending. A full stemmer would make prostatitis the prostate."""
    key = _SAME.get(key, key)
    short = key if key in _INFLECTED else _ENDING.sub("", key)
    return short[:-1] if short != key and short[-1] == short[-2] and short[-1] not in "ls" else short


IDLE, SHELVES = (frozenset(stem(words.key(word)) for word in _RULES[name].split()) for name in ("idle", "shelves"))


def facet_of(mark: str) -> str:
    return mark.partition(":")[0]


def listed(name: str) -> list[str]:
    return list(_phrases(_RULES[name]))


@cache
def in_titles() -> Trie:
    """By stems. A phrase's value is its marks, since "vaginal" is both a route and an approach."""
    patterns = {FILLER: _RULES["filler"]} | {mark: value["title"] for mark, value in _VALUES.items()}
    patterns |= {f"age:{name}": age["title"] for name, age in _RULES["ages"].items()}
    trie: Trie = {}
    for mark, keys in _keys(patterns):
        node = node_for(trie, list(map(stem, keys)))
        node[VALUE] = tuple(dict.fromkeys((*node.get(VALUE, ()), mark)))
    return trie


@cache
def in_notes(facet: str) -> dict[str, list[tuple[int, list[str], str]]]:
    """Each phrase and its mark, under its longest word and with that word's place, since long words are rare."""
    phrases = defaultdict(list)
    for mark, keys in _keys(
        {mark: value.get("note", "") for mark, value in _VALUES.items() if facet_of(mark) == facet}
    ):
        word = max(keys, key=len)
        phrases[word].append((keys.index(word), keys, mark))
    return dict(phrases)


@cache
def title_words(prefix: str) -> frozenset[str]:
    """The stems that by themselves give a mark, or any mark of a facet."""
    nodes = in_titles().items()
    return frozenset(word for word, node in nodes if any(mark.startswith(prefix) for mark in node.get(VALUE, ())))


def _keys(patterns: dict[str, str]) -> Iterator[tuple[str, list[str]]]:
    tokenizer = Tokenizer()
    return ((mark, tokenizer.phrase(phrase)) for mark, some in patterns.items() for phrase in _phrases(some))


def _phrases(patterns: str) -> Iterator[str]:
    for pattern in re.split(r"[;\n]", patterns):
        yield from expand(pattern)
