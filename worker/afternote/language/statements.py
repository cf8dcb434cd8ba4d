"""Finds the wordings of `data/statements.toml`: what a note says of itself, its speaker or the patient's situation.

`Parser` calls it, in one pass over a note's words. It only finds them; linking and policy decide what follows.
"""

import tomllib
from bisect import bisect
from itertools import compress, count
from operator import attrgetter
from typing import Any, Literal

import msgspec
from msgspec import Struct

from afternote.language.cues import FARTHEST_BEHIND, phrase_keys
from afternote.language.findings import EXCLUDING, Finding, Statement
from afternote.language.headings import NO_SECTION
from afternote.language.lexicon import Concept
from afternote.language.lines import Frequency, LineKind, Lines
from afternote.language.modifiers import SentenceReader
from afternote.language.sections import BULLETS, Sentence
from afternote.language.tokens import LINE, STOP, Token
from afternote.language.trie import VALUE, Trie, node_for
from afternote.language.words import DATA
from afternote.links import SemanticType

NUMBER, ANY_WORD = "#", "@"
_JOINS = frozenset(("and", "or", "but", "so", "although"))
REACH = 40  # tokens of its sentence on each side that are read for a statement
LONGEST_INSERT = 120  # characters
_NOT_NOW = EXCLUDING | {"history", "conditional"}
_BOILERPLATE = frozenset((LineKind.LEGEND, LineKind.QUESTIONNAIRE, LineKind.INSTRUCTIONS))
_FOR_SOME_PATIENTS = range(Frequency.COMMON, Frequency.STOCK)
_BEFORE_HEADING = BULLETS | {LINE, STOP, "|"}
_AFTER_HEADING = frozenset((LINE, ":", "(", "-", "—", "=", "#", "|"))
_OF_THE_VISIT = frozenset(
    ("during", "at", "on", "this", "encounter", "visit", "admission", "stay", "discharge", "hospitalization", "today")
)
_CELL_EDGES = frozenset((LINE, STOP, "|", "[", "]", "(", ")", "-", "—", ",", ":", ";", "*", "•"))
_START = attrgetter("start")


class _Wording(Struct, frozen=True, forbid_unknown_fields=True, rename={"company": "with"}):
    phrases: str
    company: tuple[str, ...] = ()
    unless: str = ""
    read_as: SemanticType | None = None
    place: Literal["", "heading", "cell"] = ""
    template: bool = False
    certain: bool = False


class _Rule(Struct, frozen=True):
    name: str
    wording: _Wording
    company: list[Trie]
    unless: Trie


def _trie(phrases: str) -> Trie:
    trie: Trie = {}
    for keys in phrase_keys(phrases):
        node_for(trie, keys)[VALUE] = True
    return trie


def _load() -> Trie:
    trie: Trie = {}
    data = tomllib.loads((DATA / "statements.toml").read_text(encoding="utf-8"))
    for name, wordings in msgspec.convert(data, dict[str, list[_Wording]]).items():
        for wording in wordings:
            rule = _Rule(name, wording, list(map(_trie, wording.company)), _trie(wording.unless))
            for keys in set(phrase_keys(wording.phrases)):
                node_for(trie, keys).setdefault(VALUE, []).append(rule)
    return trie


_PHRASES = _load()


def find_statements(tokens: list[Token], keys: list[str], sentences: list[Sentence], lines: Lines) -> list[Statement]:
    found: list[Statement] = []
    for start in compress(count(), map(_PHRASES.__contains__, keys)):
        node, following = _PHRASES[keys[start]], keys[start + 1]
        if following in node or ANY_WORD in node or (NUMBER in node and following[0].isdigit()):
            matches = _matches(_PHRASES, keys, start)
        elif VALUE in node:
            matches = [(start + 1, node[VALUE])]
        else:
            continue
        for end, rules in matches:
            for rule in rules:
                if _is_placed(rule.wording.place, tokens, keys, start, end):
                    statement = Statement(rule.name, start, end, _sentence_at(sentences, start, end))
                    if _counts(rule, statement, tokens, keys, lines):
                        found.append(statement)
    return found


def _matches(trie: Trie, keys: list[str], start: int) -> list[tuple[int, Any]]:
    """The end and value of each phrase at `start`, shortest first."""
    found, nodes, end = [], [trie], start
    while nodes and end < len(keys):
        key, parents, nodes = keys[end], nodes, []
        end += 1
        for node in parents:
            if key in node:
                nodes.append(node[key])
            if NUMBER in node and key[0].isdigit():
                nodes.append(node[NUMBER])
            if ANY_WORD in node and key.isalpha() and key not in _JOINS:
                nodes.append(node[ANY_WORD])
        for node in nodes:
            if VALUE in node:
                found.append((end, node[VALUE]))
    return found


def _is_placed(place: str, tokens: list[Token], keys: list[str], start: int, end: int) -> bool:
    if not place:
        return True
    while place == "heading" and keys[end] in _OF_THE_VISIT:
        end += 1
    before, after = keys[start - 1], keys[end]
    if place == "heading":
        dated = after[0].isdigit() and ":" in keys[end : end + 4]
        return after == ":" if before == STOP else before in _BEFORE_HEADING and (after in _AFTER_HEADING or dated)
    in_capitals = tokens[start].text.isupper()
    opens = before in _CELL_EDGES or (after == LINE and (in_capitals or tokens[start].text.istitle()))
    return opens and (after in _CELL_EDGES or after[0].isdigit() or before == LINE)


def _sentence_at(sentences: list[Sentence], start: int, end: int) -> Sentence:
    """A heading lies outside all sentences, and so gets one of its own."""
    place = bisect(sentences, start, key=_START) - 1
    if place >= 0 and start < sentences[place].end:
        return sentences[place]
    return Sentence(start, end, NO_SECTION, "", opens_line=True, item=False, position=0, first=False)


def _counts(rule: _Rule, statement: Statement, tokens: list[Token], keys: list[str], lines: Lines) -> bool:
    wording, sentence = rule.wording, statement.sentence
    if wording.place and wording.template:
        return True
    line = lines.line_of(statement.start)
    # A short phrase that clinicians insert for some patients is about this one, whatever kind of line it looks like.
    inserted = int(lines.frequencies[line]) in _FOR_SOME_PATIENTS and len(lines.texts[line]) < LONGEST_INSERT
    if lines.template[line] and (not wording.template or (lines.kinds[line] in _BOILERPLATE and not inserted)):
        return False
    start, end = max(sentence.start, statement.start - REACH), min(sentence.end, statement.end + REACH)
    words = keys[start:end]
    if not all(_has(trie, words) for trie in rule.company) or _has(rule.unless, words):
        return False
    if wording.read_as is None:
        return True
    if sentence.section.implies or lines.kinds[line] in _BOILERPLATE:
        return False
    if keys[statement.end] in (":", "?") and sentence.section.name not in ("assessment", "diagnosis", "plan"):
        return keys[statement.end + 1] in ("yes", "positive")  # a form's question
    finding = Finding(Concept(rule.name, wording.read_as), statement.start, statement.end, sentence, {}, 0, False)
    SentenceReader(keys, start, end, [finding]).read(min(end, statement.end + FARTHEST_BEHIND + 1))
    if (relative := finding.modifiers.get("family")) and tokens[relative.end - 1].text.endswith("'s"):
        del finding.modifiers["family"]  # "took his mother's pills in a suicide attempt"
    return _NOT_NOW.isdisjoint(finding.modifiers) and not (wording.certain and "possible" in finding.modifiers)


def _has(trie: Trie, words: list[str]) -> bool:
    starts = compress(count(), map(trie.__contains__, words))
    return any(_matches(trie, words, start) for start in starts)
