"""Divides a note's tokens into sentences, each in its section, for `Parser`.

A section lasts until the next heading, and is suspended over text that the record system put in.
"""

from collections.abc import Iterable
from itertools import compress, count

from msgspec import Struct

from afternote.language.headings import (
    ALLERGIES,
    ASSESSMENT,
    HEADINGS,
    NO_SECTION,
    RESULTS,
    Section,
    collapsed_headings,
    section_by_words,
)
from afternote.language.lines import Block
from afternote.language.tokens import LINE, STOP, WEAK_STOP, Token, line_end
from afternote.language.trie import longest
from afternote.language.words import RELATIVES

BULLETS = frozenset("-*•·#>—=●▪◦")
_BREAKS = frozenset((LINE, STOP, WEAK_STOP, ";", "!", ":", "#", "•", "-"))
_AFTER_HEADING = frozenset((":", LINE, "-", "—"))
_PROBLEM_LISTS = frozenset(("assessment", "plan", "course", "diagnosis", "problems", "history", "family", "allergies"))
_CONCLUDING = frozenset(("assessment", "plan", "diagnosis", "procedure"))
_OPENING_MARKS = BULLETS | frozenset("[({<~|+/«【═─━■") | {"___", "…"}
_CLOSING_MARKS = BULLETS | frozenset("])}><~|+/:»】═─━■") | {"___", "…", STOP}
_NUMERALS = frozenset(("i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x"))
_COLUMN_NAMES = frozenset(("diagnosis", "problem", "condition", "procedure"))
_LISTS = frozenset(("history", "operations", "problems", "family", "resolved"))
_NEVER_ASSESSED = _LISTS | {"social", "allergies", "medicines", "immunizations", "directives"}
_OF_A_FAMILY = RELATIVES | {"paternal", "other", "positive", "significant", "relative", "side", "notable", "for"}
_OF_A_FAMILY |= {"reviewed", "unchanged", "comment", "detail", "condition", "include", "following", "age"}
_NOTHING_RECORDED = frozenset(("no", "none", "not", "unknown", "noncontributory", "non", "negative", "unremarkable"))
_NO_RECORD = frozenset((("no", "data"), ("no", "information"), ("no", "known"), ("not", "on"), ("not", "recorded")))
_LONGEST_TITLE = 5  # words
_TITLES = frozenset(("dr", "mr", "mrs", "ms", "st", "vs", "prof"))


class Sentence(Struct, frozen=True, gc=False):
    start: int  # after any bullet or heading
    end: int  # before the closing mark
    section: Section
    heading: str  # as the note has it, in word keys
    opens_line: bool
    item: bool  # it follows a bullet, "#" or a number
    position: int  # how many lines or items of its section come before it
    first: bool  # the first after its heading


class _Reader:
    """Walks the marks that can end a sentence, and keeps track of the section."""

    def __init__(self, tokens: list[Token], keys: list[str], blocks: dict[int, Block]) -> None:
        self.tokens, self.keys, self.blocks = tokens, keys, blocks
        self.suspended: tuple[Section, str] | None = None  # the section and heading that imported text interrupts
        self.sentences: list[Sentence] = []
        self.section = self.outer = NO_SECTION
        self.heading = ""
        self.start = self.position = 0
        self.opens_line, self.item = True, False
        self.first = self.inline = False
        self.numbered = False  # whether the last heading had a number

    def read(self, in_term: set[int]) -> list[Sentence]:
        keys = self.keys
        self._open_line(0)
        marks: Iterable[int] = compress(count(), map(_BREAKS.__contains__, keys))
        if collapsed := collapsed_headings(self.tokens, keys):
            marks = sorted({*marks, *collapsed})
        for index in marks:
            key = keys[index]
            if index < self.start or index in in_term:
                continue
            if index in collapsed:
                self._close(index)
                self._enter(collapsed[index][1], index, collapsed[index][0])
            elif key == ":" or (key == "-" and keys[self.start] == "allergy"):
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
            self.section = self.outer = ASSESSMENT  # a plan by problem often has no heading
            self.heading, self.position = "#", 0
        if (keys[start] in _OPENING_MARKS or _is_number(keys[start])) and self._marked_heading(start):
            return
        while keys[start] in BULLETS:
            start, self.item = start + 1, True
        if keys[start].isdigit() and keys[start + 1] == ")":
            start, self.item = start + 2, True
        self.start = start
        if keys[start] == LINE:
            return
        end, found = longest(HEADINGS, keys, start) if keys[start] in HEADINGS else (start, None)
        if found is None and (name_end := self._empty_allergy_list(start)):
            self._enter(ALLERGIES, start, name_end)
        elif found is None:
            if self.section.implies:
                self._title_without_colon(start)
            self._unknown_heading(start)
        elif self.first and self.section.name in _LISTS and keys[start] in _COLUMN_NAMES and keys[end] in (LINE, "|"):
            self.start = keys.index(LINE, end)  # the column names of the list's table
        elif keys[end] == "(" and LINE in keys[end : end + 7] and keys[keys.index(LINE, end) - 1] in (")", ":"):
            self._enter(found[0], start, keys.index(LINE, end), end)  # "Allergies (verified)"
        elif found[0] is ASSESSMENT and end - start > 1 and keys[end] in ("by", "from", "per") and not self.item:
            self._enter(found[0], start, end)  # "Assessment and plan by Dr. Rao"
        elif found[1] and keys[end] == "|":
            self._enter(found[0], start, keys.index(LINE, end), end)  # a table's header row
        elif found[1] or (keys[end] in _AFTER_HEADING and (not self.item or keys[end] == ":")):
            is_letter = end - start == 1 and len(keys[start]) == 1
            if keys[end] == ":" or not is_letter:
                self._enter(found[0], start, end)

    def _marked_heading(self, start: int) -> bool:
        """Enters a heading in brackets or rules, or after a number: "[Family History]", "== Plan ==", "## Plan"."""
        keys, first = self.keys, start
        numbered = _is_number(keys[start]) and keys[start + 1] in (STOP, ")")
        start += 2 * numbered
        while keys[start] in _OPENING_MARKS:
            start += 1
        if start == first or keys[start] not in HEADINGS:
            return False
        name_end, found = longest(HEADINGS, keys, start)
        end = name_end
        while keys[end] in _CLOSING_MARKS:
            end += 1
        if not found or len(keys[start]) == 1 or (keys[end] != LINE and keys[name_end] not in ("]", "=")):
            return False
        closed = end > name_end and keys[name_end] != STOP and not numbered
        # "- Allergies" is an item of a plan, and so is "2. Allergies" unless the headings are numbered.
        is_numbered_heading = numbered and (self.numbered or not self.heading or found[0] is ASSESSMENT)
        if not (closed or keys[start - 1] in "#=" or is_numbered_heading):
            return False
        self._enter(found[0], start, end, name_end)
        self.numbered = numbered
        return True

    def _change_block(self, block: Block) -> None:
        """A section that rules findings out, such as the allergies, goes on over imported text until an assessment."""
        if block is Block.IMPORTED:
            if not self.suspended:
                self.suspended = self.outer, self.heading if self.section is self.outer else ""
            self.outer = NO_SECTION
            if not self.section.short:
                self.section, self.heading = NO_SECTION, ""
            return
        ends = block is Block.ASSESSMENT and self.section.name in _NEVER_ASSESSED and not self.first
        if self.suspended:
            (self.outer, heading), self.suspended = self.suspended, None
            if ends or not self.section.short:
                self.section, self.heading = self.outer, heading
        elif ends:
            self.section, self.heading = self.outer, ""

    def _unknown_heading(self, start: int) -> None:
        """A heading in capitals, or alone on its line, is placed by its words, or may end a section that rules out."""
        keys, text, implies = self.keys, self.tokens[start].text, self.section.implies
        in_capitals = len(text) > 3 and text.isupper()
        if self.item or not (in_capitals or implies) or ":" not in keys[start : start + 7]:
            return
        end = keys.index(":", start)
        words = keys[start:end]
        known = section_by_words(words)
        concludes = known is not None and known.name in _CONCLUDING and self.first
        if LINE in words or not (in_capitals or concludes or keys[end + 1] == LINE):
            return
        names_term = any(token.ends_term for token in self.tokens[start:end])
        divides_family = implies == "family" and self.first and names_term  # "HEART DISEASE:"
        opens_prose = keys[end + 1] == LINE and not names_term and STOP in keys[end + 2 : line_end(keys, end + 2)]
        if known and ((in_capitals and not divides_family) or known.name in _CONCLUDING or known.name == "course"):
            self._enter(known, start, end)
        elif in_capitals and not (self.first and opens_prose and len(words) > 1):
            if implies and not self.first and not self.tokens[self.sentences[-1].start].text.isupper():
                self.section, self.heading = self.outer, ""
        elif implies == "family" and _OF_A_FAMILY.isdisjoint(words) and not self._relative_follows(end + 2):
            self.section, self.heading = self.outer, ""

    def _empty_allergy_list(self, start: int) -> int:
        """The end of a title such as "Food allergies", if the next line says that there are none."""
        keys = self.keys
        if self.item or "allergy" not in keys[start : start + _LONGEST_TITLE]:
            return 0
        end = line_end(keys, start)
        name_end = end - (keys[end - 1] == ":")
        is_title = name_end - start <= _LONGEST_TITLE and keys[name_end - 1 : name_end] == ["allergy"]
        answer = keys[end + 1 : end + 3]
        return name_end if is_title and (answer[:1] == ["none"] or tuple(answer) in _NO_RECORD) else 0

    def _title_without_colon(self, start: int) -> None:
        """A line of a few words that name nothing may end a section that rules findings out."""
        keys, end = self.keys, line_end(self.keys, start)
        words = keys[start:end]
        if self.item or len(words) > _LONGEST_TITLE or not all(map(str.isalpha, words)):
            return
        if not _OF_A_FAMILY.isdisjoint(words) or any(token.ends_term for token in self.tokens[start : end - 1]):
            return
        known = section_by_words(words[-1:])
        stands_apart = self.tokens[start].text.isupper() or keys[start - 2] == LINE
        if known and known.name in _CONCLUDING and stands_apart and not self.first:
            self._enter(known, start, end)
        elif not self.tokens[end - 1].ends_term and self._is_empty_family_history():
            following = keys[end + 1 : line_end(keys, end + 1)]
            if STOP in following and RELATIVES.isdisjoint(following):
                self.section, self.heading = self.outer, ""

    def _is_empty_family_history(self) -> bool:
        last = None if self.first else self.sentences[-1]
        return self.section.implies == "family" and (
            not last or (last.first and self.keys[last.start] in _NOTHING_RECORDED)
        )

    def _relative_follows(self, start: int) -> bool:
        """As under "Diabetes:" in a family history."""
        return not RELATIVES.isdisjoint(self.keys[start : start + 6])

    def _heading_before(self, colon: int) -> None:
        for start in range(max(self.start, colon - 6), colon):
            if self.keys[start] in HEADINGS and self._may_start_heading(start):
                end, found = longest(HEADINGS, self.keys, start)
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
        # "Diagnosis" straight under a problem list's heading is only the title of its column.
        is_column = self.first and self.section.name == "problems" and self.keys[start:end] == ["diagnosis"]
        if self.suspended and section.name in _CONCLUDING:
            section = RESULTS  # an imported report's impression is not the clinician's
        self.numbered = False
        if not section.short:
            self.outer = section
        self.section, self.heading = (
            section,
            self.heading if is_column else " ".join(self.keys[start : name_end or end]),
        )
        self.start = end + (self.keys[end] in (":", "-", "—", ",", STOP, WEAK_STOP))
        self.position, self.first, self.inline, self.opens_line = 0, True, True, True

    def _ends_at_weak_stop(self, index: int) -> bool:
        following = self.tokens[index + 1].text
        return following[:1].isupper() and self.tokens[index - 1].text.lower() not in _TITLES


def _is_number(key: str) -> bool:
    return key.isdigit() or key in _NUMERALS


def sentences(tokens: list[Token], keys: list[str], in_term: set[int], blocks: dict[int, Block]) -> list[Sentence]:
    """`in_term` has the marks inside a term, as in "C. diff". `blocks` has the blocks by their first token."""
    return _Reader(tokens, keys, blocks).read(in_term)
