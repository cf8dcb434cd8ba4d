"""Loads the cue words of `data/cues.toml`, which explains each field, into the trie that `SentenceReader` walks."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from afternote.language.tokens import Tokenizer
from afternote.language.trie import VALUE, Trie, node_for
from afternote.language.words import DATA
from afternote.library.vocabulary import expand
from afternote.links import SemanticType

FARTHEST_BEHIND = 8
_tokenizer = Tokenizer()
_WORD = re.compile(r"(?:\{.*?\}|\S)+")


class Cue(Struct, frozen=True, forbid_unknown_fields=True):
    sets: str
    phrases: str
    ahead: int = -1
    behind: Annotated[int, Meta(le=FARTHEST_BEHIND)] = -1
    lists: Literal["always", "closed", "and", "never"] = "never"
    types: frozenset[SemanticType] = frozenset(SemanticType)
    answer: bool = False
    value: str = ""


class Phrase(Struct, frozen=True):
    """The cues that one phrase stands for."""

    cues: tuple[Cue, ...]  # those that modify findings, a form's answer apart
    answer: Cue | None
    names: frozenset[str]
    hides: bool
    inert: bool  # it does nothing while no cue is in force


def _phrase(cues: list[Cue]) -> Phrase:
    answer = next((cue for cue in cues if cue.answer), None)
    acting = tuple(cue for cue in cues if not cue.answer and max(cue.ahead, cue.behind) >= 0)
    names = frozenset(cue.sets for cue in cues if not cue.answer)
    return Phrase(acting, answer, names, names == {"_nothing"}, not (acting or answer or "_turn" in names))


def phrase_keys(phrases: str) -> Iterator[tuple[str, ...]]:
    """The word keys of each phrase that the patterns between semicolons or line ends stand for."""
    for pattern in re.split(r"[;\n]", phrases):
        found: list[tuple[str, ...]] = [()]
        for choices in map(_choices, _WORD.findall(pattern)):
            found = [keys + choice for keys in found for choice in choices]
        yield from filter(None, found)


@cache
def _choices(word: str) -> list[tuple[str, ...]]:
    """Each word or group is tokenised once, since the patterns stand for tens of thousands of phrases."""
    optional = [()] if word.startswith("{") and word.endswith(",}") else []
    return [*(tuple(_tokenizer.phrase(choice)) for choice in expand(word)), *optional]


def _load() -> tuple[Trie, dict[str, frozenset[str]], dict[str, frozenset[str]]]:
    data = tomllib.loads((DATA / "cues.toml").read_text(encoding="utf-8"))
    cues = msgspec.convert(data["cue"], list[Cue])
    by_phrase: dict[tuple[str, ...], tuple[int, ...]] = {}
    for number, cue in enumerate(cues):
        for keys in dict.fromkeys(phrase_keys(cue.phrases)):
            by_phrase[keys] = (*by_phrase.get(keys, ()), number)
    phrases = {numbers: _phrase([cues[number] for number in numbers]) for numbers in set(by_phrase.values())}
    trie: Trie = {}
    for keys, numbers in by_phrase.items():
        node_for(trie, keys)[VALUE] = phrases[numbers]
    ends = {name: frozenset(end for end in ends if end[0] != ",") for name, ends in data["ends"].items()}
    ends_in_lists = {name: frozenset(end.lstrip(",") for end in ends) for name, ends in data["ends"].items()}
    return trie, ends, ends_in_lists


CUES, ENDS, ENDS_IN_LISTS = _load()
