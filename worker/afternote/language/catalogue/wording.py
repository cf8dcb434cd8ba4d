"""Splits a page's title into words, and finds the marks among them. The title reader calls it."""

import re
from collections.abc import Callable

from msgspec import Struct

from afternote.language.catalogue import marks
from afternote.language.catalogue.names import stems_of
from afternote.language.tokens import Token
from afternote.language.trie import longest

LONGEST_TITLE = 40  # words; the rest is not read

_BREAK = re.compile(r"([()\[\]:|?!•»>–—]| -+ |--|(?<=[a-z])\. )")
_EXTENSION = re.compile(r"(?i)\.(?:pdf|html?|docx?|rtf|aspx?)$")
_NOISE = re.compile(
    r"\((?:R|TM)\)|[®™©]|#\w+|\b[A-Z]{1,5}[-_]?\d{3,}\w*|\b[vV]\d[\d.]*\b"  # trade marks, stock codes and versions
    r"|\b(?:\d\d?[-/.]){0,2}(?:19|20)\d\d(?:[-/.]\d\d?){0,2}\b|\b\d\d?/\d\d?/\d\d\b"  # dates
    r"|(?i:\b\d+(?:st|nd|rd|th)[- ]grade\b|\b(?:reading|literacy) level\b)"
)
_RUN_TOGETHER = re.compile(r"(?<=[a-z]{2})(?=[A-Z]|\d(?!c))|(?<=[A-Z\d])(?=[A-Z][a-z]{2})")
_LIST_JOINS = ("and", "or", ",")
_YOUNG = (("age:newborn",), ("age:infant",), ("age:toddler",), ("age:teen",))
_SLUG_HYPHEN = re.compile(r"(?<=\D)-|-(?=\D)")
_REWORDED = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(marks.REWORDINGS)})(?!\w)".replace("'", "['’]"))


class Word(Struct, gc=False):
    text: str
    key: str
    stem: str  # empty for a small word or a sign
    part: int  # which part of the title, between colons, dashes and brackets
    bracketed: bool
    is_whole_part: bool
    marks: tuple[str, ...] = ()


def cleaned(title: str) -> str:
    """A title less its codes and dates. One that is a file's name, such as "KidneyStone_v3.pdf", is spelt as words."""
    title, is_file = _EXTENSION.subn("", title)
    if " " not in title and (is_file or "_" in title or title.count("-") > 1):
        title = _SLUG_HYPHEN.sub(" ", _RUN_TOGETHER.sub(" ", _NOISE.sub(" ", title.replace("_", " "))))
    return _NOISE.sub(" ", title.replace("_", " "))


def parts_of(title: str) -> list[tuple[str, bool]]:
    """Each part's text, and whether it is in brackets."""
    parts, bracketed = [], False
    for index, piece in enumerate(_BREAK.split(title)):
        if index % 2:
            bracketed = piece in "([" or (bracketed and piece not in ")]")
        elif piece.strip():
            parts.append((piece.strip(), bracketed))
    return parts


def words_of(parts: list[tuple[str, bool]], tokens_of: Callable[[str], tuple[Token, ...]]) -> list[Word]:
    found: list[Word] = []
    for part, (text, bracketed) in enumerate(parts):
        tokens = [token for chunk in _REWORDED.sub(_reword, text).split() for token in tokens_of(chunk)]
        keys = [token.key for token in tokens]
        some = [
            Word(token.text, token.key, stem, part, bracketed, len(tokens) == 1)
            for token, stem in zip(tokens, stems_of(keys), strict=True)
        ]
        _mark(some, list(map(marks.stem, keys)))
        _widen_lists(some)
        found += some
    return found[:LONGEST_TITLE]


def _reword(found: re.Match[str]) -> str:
    return marks.REWORDINGS[found[0].lower().replace("’", "'")]


def _mark(some: list[Word], stems: list[str]) -> None:
    start = 0
    while start < len(stems):
        end, found = longest(marks.in_titles(), stems, start)
        # Filler gives way to a mark that it overlaps: "your guide" must not take the "care" of "care after".
        if found == (marks.FILLER,):
            ahead = (at for at in range(start + 1, end) if longest(marks.in_titles(), stems, at)[0] > end)
            end = next(ahead, end)
        for word in some[start:end]:
            word.marks = found
        start = max(end, start + 1)


def _widen_lists(part: list[Word]) -> None:
    """A page for "Babies and Children", or on "Symptoms, Tests and Treatment", is not for one of them alone."""
    joins = [at for at, word in enumerate(part) if word.key in _LIST_JOINS]
    if all(part[at].key == "," for at in joins):
        return
    items = [word for at in joins for word in part[max(at - 1, 0) : at + 2]]
    keys = {word.key for word in items}
    widened = {facet for facet, some in marks.WIDENING.items() if not keys.isdisjoint(some)}
    has_children = any(word.marks == ("age:child",) and word.key in ("child", "children", "kid") for word in items)
    for word in part:
        if any(marks.facet_of(mark) in widened for mark in word.marks):
            word.marks = tuple(mark for mark in word.marks if marks.facet_of(mark) not in widened) or (marks.FILLER,)
        elif has_children and word.marks in _YOUNG:
            word.marks = ("age:child",)
