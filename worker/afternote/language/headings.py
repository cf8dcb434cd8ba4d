"""The sections of a note and their headings, from `data/sections.toml`, for the sentence reader and the line model."""

import re
import tomllib
from itertools import compress, count

from msgspec import Struct

from afternote.language.tokens import LINE, Token, Tokenizer
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.language.words import DATA
from afternote.library.vocabulary import expand

MOST_LINES_COLLAPSED = 4  # a note with no more lines than this may have lost its line breaks
_SURE_HEADINGS = frozenset(("assessment", "a/p", "plan", "impression", "diagnosis", "allergy", "medication"))
_TOKENIZER = Tokenizer()


class Section(Struct, frozen=True):
    name: str
    implies: str = ""
    short: bool = False


NO_SECTION = Section("none")


def _load() -> tuple[Trie, list[Section], dict[str, int]]:
    trie: Trie = {}
    sections: list[Section] = []
    by_word: dict[str, int] = {}
    for name, table in tomllib.loads((DATA / "sections.toml").read_text(encoding="utf-8")).items():
        by_word |= dict.fromkeys(_TOKENIZER.phrase(table.get("words", "")), len(sections))
        sections.append(Section(name, table.get("implies", ""), "implies" in table or table.get("short", False)))
        for pattern in re.split(r"[;\n]", table["headings"]):
            for heading in expand(pattern):
                shorthand = heading[0].isupper() and len(heading) > 2
                node_for(trie, _TOKENIZER.phrase(heading)).setdefault(VALUE, (sections[-1], shorthand))
    return trie, sections, by_word


HEADINGS, SECTIONS, _BY_WORD = _load()
_BY_NAME = {section.name: section for section in SECTIONS}
ALLERGIES, ASSESSMENT, RESULTS = _BY_NAME["allergies"], _BY_NAME["assessment"], _BY_NAME["results"]


def section_named(heading: str) -> Section | None:
    heading = heading.strip(" -*#=•>[]<~_|")
    first = _TOKENIZER.phrase(heading.partition(" ")[0])
    if not first or first[0] not in HEADINGS:
        return None
    keys = _TOKENIZER.phrase(heading)
    end, found = longest(HEADINGS, keys, 0)
    return found[0] if found and end == len(keys) else None


def section_by_words(keys: list[str]) -> Section | None:
    """The section of a heading that is not listed, guessed from its words."""
    known = [_BY_WORD[key] for key in keys if key in _BY_WORD]
    return SECTIONS[min(known)] if known else None


def collapsed_headings(tokens: list[Token], keys: list[str]) -> dict[int, tuple[int, Section]]:
    """By its start, the end and section of each heading that only its capitals show, in a note of one long line."""
    found = {}
    if keys.count(LINE) <= MOST_LINES_COLLAPSED:
        has_colons = ":" in keys
        for start in compress(count(), map(HEADINGS.__contains__, keys)):
            text = tokens[start].text
            if len(text) > 2 and text[0].isupper() and keys[start - 1] != LINE:
                end, heading = longest(HEADINGS, keys, start)
                if heading and _stands_out(tokens, start, end, has_colons):
                    found[start] = end, heading[0]
    return found


def _stands_out(tokens: list[Token], start: int, end: int, has_colons: bool) -> bool:
    """Whether capitals show these tokens to be a heading. They count for less in a note that has colons."""
    words = [token.text for token in tokens[start:end] if len(token.text) > 3 or token.key in _SURE_HEADINGS]
    before, after = tokens[start - 1].text, tokens[end].text
    sure = len(words) > 1 or tokens[start].key in _SURE_HEADINGS
    in_capitals = all(map(str.isupper, words))
    if sure and in_capitals and after.isalnum() and not has_colons:
        return True
    if not words or not (after[:1].isupper() or after[:1].isdigit()):
        return False
    if in_capitals:  # unless the whole note is
        return not (before.isupper() and after.isupper()) and (sure or not (before.isupper() or after.isupper()))
    return sure and all(map(str.istitle, words))
