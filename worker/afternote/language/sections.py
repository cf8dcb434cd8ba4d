"""Divides a note's tokens into sentences, each in its section, for `Parser`.

A section lasts until the next heading, and is suspended over text that the record system put in.
"""

import re
import tomllib
from itertools import compress, count

from msgspec import Struct

from afternote.language.tokens import LINE, STOP, WEAK_STOP, Token, Tokenizer
from afternote.language.trie import VALUE, Trie, longest, node_for
from afternote.language.words import DATA
from afternote.library.vocabulary import expand

BULLETS = frozenset("-*•·#>—=●▪◦")
_BREAKS = frozenset((LINE, STOP, WEAK_STOP, ";", "!", ":", "#", "•", "-"))
_AFTER_HEADING = frozenset((":", LINE, "-", "—"))
_PROBLEM_LISTS = frozenset(("assessment", "plan", "course", "diagnosis", "problems", "history", "family", "allergies"))
_CONCLUDING = frozenset(("assessment", "plan", "diagnosis", "procedure"))
_TOKENIZER = Tokenizer()
_TITLES = frozenset(("dr", "mr", "mrs", "ms", "st", "vs", "prof"))


class Section(Struct, frozen=True):
    name: str
    implies: str = ""
    short: bool = False


NO_SECTION = Section("none")


class Sentence(Struct, frozen=True, gc=False):
    start: int  # after any bullet or heading
    end: int  # before the closing mark
    section: Section
    heading: str  # as the note has it, in word keys
    opens_line: bool
    item: bool  # it follows a bullet, "#" or a number
    position: int  # how many lines or items of its section come before it
    first: bool  # the first after its heading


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


_HEADINGS, SECTIONS, _BY_WORD = _load()
_ASSESSMENT, _RESULTS = (next(one for one in SECTIONS if one.name == name) for name in ("assessment", "results"))


class _Reader:
    """Walks the marks that can end a sentence, and keeps track of the section."""

    def __init__(self, tokens: list[Token], keys: list[str], blocks: dict[int, bool]) -> None:
        self.tokens, self.keys, self.blocks = tokens, keys, blocks
        self.suspended: tuple[Section, str] | None = None  # the section and heading that imported text interrupts
        self.sentences: list[Sentence] = []
        self.section = self.outer = NO_SECTION
        self.heading = ""
        self.start = self.position = 0
        self.opens_line, self.item = True, False
        self.first = self.inline = False

    def read(self, in_term: set[int]) -> list[Sentence]:
        keys = self.keys
        self._open_line(0)
        for index in compress(count(), map(_BREAKS.__contains__, keys)):
            key = keys[index]
            if index < self.start or index in in_term:
                continue
            if key == ":" or (key == "-" and keys[self.start] == "allergy"):
                self._heading_before(index)
            elif key == LINE:
                self._end_line(index)
            elif key != "-" and (key != WEAK_STOP or self._ends_at_weak_stop(index)):
                self._close(index, key)
        return self.sentences

    def _close(self, end: int, mark: str = "") -> None:
        start = self.start
        self.start = end + 1
        if end - start == 1 and mark == STOP and self.keys[start].isdigit():
            self.item = True
            return
        if end > start:
            self.sentences.append(
                Sentence(start, end, self.section, self.heading, self.opens_line, self.item, self.position, self.first)
            )
            self.opens_line = self.item = self.first = False
        if mark in ("#", "•"):
            self.item = True

    def _end_line(self, index: int) -> None:
        blank = index == 0 or self.keys[index - 1] == LINE
        self._close(index)
        if not self.first:
            self.position += not blank
            # A surgical or medical history runs on; the others are short, and what follows them often has no heading.
            if self.section.short and (
                (blank and not self._goes_on_after_blank(index)) or (self.inline and self.section.implies != "history")
            ):
                self.section, self.heading = self.outer, ""
        else:
            self.inline = False
        if index + 1 < len(self.keys):
            self._open_line(index + 1)

    def _goes_on_after_blank(self, index: int) -> bool:
        """A list under a heading of its own may have a blank line between its items, which are short."""
        following = self.keys[index + 1 : index + 9]
        is_item = LINE in following and ":" not in following and STOP not in following[: following.index(LINE)]
        return is_item and not self.inline and bool(self.section.implies)

    def _open_line(self, start: int) -> None:
        keys = self.keys
        self.opens_line, self.item = True, False
        if start in self.blocks:
            self._change_block(self.blocks[start])
        if keys[start] == "#" and keys[start + 1].isalpha() and self.section.name not in _PROBLEM_LISTS:
            self.section = self.outer = _ASSESSMENT  # a plan by problem often has no heading
            self.heading, self.position = "#", 0
        while keys[start] in BULLETS:
            start, self.item = start + 1, True
        if keys[start].isdigit() and keys[start + 1] == ")":
            start, self.item = start + 2, True
        self.start = start
        if keys[start] == LINE:
            return
        end, found = longest(_HEADINGS, keys, start) if keys[start] in _HEADINGS else (start, None)
        titled = keys[start - 1] in "#=" and keys[end] == LINE  # as in Markdown
        if found is None:
            self._unknown_heading(start)
        elif keys[end] == "(" and LINE in keys[end : end + 7] and keys[keys.index(LINE, end) - 1] in (")", ":"):
            self._enter(found[0], start, keys.index(LINE, end), end)  # "Allergies (verified)"
        elif found[1] and keys[end] == "|":
            self._enter(found[0], start, keys.index(LINE, end), end)  # a table's header row
        elif found[1] or (keys[end] in _AFTER_HEADING and (not self.item or keys[end] == ":" or titled)):
            is_letter = end - start == 1 and len(keys[start]) == 1
            if keys[end] == ":" or not is_letter:
                self._enter(found[0], start, end)

    def _change_block(self, imported: bool) -> None:
        """A section that rules findings out, such as the allergies, goes on over imported text."""
        if imported and not self.suspended:
            self.suspended = self.outer, self.heading if self.section is self.outer else ""
            self.outer = NO_SECTION
        elif not imported and self.suspended:
            (self.outer, heading), self.suspended = self.suspended, None
            if not self.section.short:
                self.section, self.heading = self.outer, heading
        if imported and not self.section.short:
            self.section, self.heading = NO_SECTION, ""

    def _unknown_heading(self, start: int) -> None:
        """A heading in capitals is placed by its words. Failing that, it still ends a section that implies one."""
        text = self.tokens[start].text
        if self.item or len(text) < 4 or not text.isupper() or ":" not in self.keys[start : start + 7]:
            return
        end = self.keys.index(":", start)
        words = self.keys[start:end]
        if LINE in words:
            return
        if known := [_BY_WORD[word] for word in words if word in _BY_WORD]:
            self._enter(SECTIONS[min(known)], start, end)
        elif self.section.implies and not self.first and not self.tokens[self.sentences[-1].start].text.isupper():
            self.section, self.heading = self.outer, ""

    def _heading_before(self, colon: int) -> None:
        for start in range(max(self.start, colon - 6), colon):
            if self.keys[start] in _HEADINGS and self._may_start_heading(start):
                end, found = longest(_HEADINGS, self.keys, start)
                if end == colon:
                    self._close(start)
                    self._enter(found[0], start, end)
                    return

    def _may_start_heading(self, start: int) -> bool:
        """In mid-sentence, as in a note collapsed to one line, only a capital shows a heading."""
        if start == self.start:
            return True
        text = self.tokens[start].text
        return text[:1].isupper() and (len(text) > 1 or text in "SOAP") and self.keys[start - 1] != "hepatitis"

    def _enter(self, section: Section, start: int, end: int, name_end: int = 0) -> None:
        if self.suspended and section.name in _CONCLUDING:
            section = _RESULTS  # an imported report's impression is not the clinician's
        if not section.short:
            self.outer = section
        self.section, self.heading = section, " ".join(self.keys[start : name_end or end])
        self.start = end + (self.keys[end] in (":", "-", "—", ",", STOP, WEAK_STOP))
        self.position, self.first, self.inline, self.opens_line = 0, True, True, True

    def _ends_at_weak_stop(self, index: int) -> bool:
        following = self.tokens[index + 1].text
        return following[:1].isupper() and self.tokens[index - 1].text.lower() not in _TITLES


def sentences(tokens: list[Token], keys: list[str], in_term: set[int], blocks: dict[int, bool]) -> list[Sentence]:
    """`in_term` has the marks inside a term, as in "C. diff". `blocks` has where imported text starts or ends."""
    return _Reader(tokens, keys, blocks).read(in_term)


def section_named(heading: str) -> Section | None:
    keys = _TOKENIZER.phrase(heading.strip(" -*#=•>"))
    end, found = longest(_HEADINGS, keys, 0)
    return found[0] if found and end == len(keys) else None
