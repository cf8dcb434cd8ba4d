"""The sections of a note and their headings, from `data/sections.toml`, for the sentence reader and the line model."""

import re
import tomllib

from msgspec import Struct

from afternote.language.tokens import Tokenizer
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.language.words import DATA
from afternote.library.vocabulary import expand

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
    """For a heading that is not listed."""
    known = [_BY_WORD[key] for key in keys if key in _BY_WORD]
    return SECTIONS[min(known)] if known else None
