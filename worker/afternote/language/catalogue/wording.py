"""Splits a page's title into words, and finds the marks and ages among them. The title reader calls it."""

import re
from collections.abc import Callable

from msgspec import Struct

from afternote.language.catalogue import marks
from afternote.language.catalogue.names import stems_of
from afternote.language.tokens import Token
from afternote.language.trie import longest

LONGEST_TITLE = 40  # words; the rest is not read

_BREAK = re.compile(r"([()\[\]:|?!•»>–—]| -+ |--|(?<=[a-z])\. )")
_NOISE = re.compile(r"\((?:R|TM)\)|\.(?:pdf|html?|docx?)$|#\w+|\b[A-Z]{1,5}[-_]?\d{3,}\w*|\b[vV]\d[\d.]*\b")
_REWORDED = re.compile(rf"(?i)(?<!\w)(?:{'|'.join(marks.REWORDINGS)})(?!\w)".replace("'", "['’]"))
_UNIT = r"(?:[- ]?(day|week|month|year|yr|yo|y|mo)s?\b(?:[- ]olds?| of age)?)"
_AGED = r"\b(?:age[sd]? )?"
_RANGE = re.compile(rf"(?i){_AGED}(birth|\d+){_UNIT}? ?(?:to|through|-|–) ?(\d+){_UNIT}?")
_UNDER = re.compile(rf"(?i)\b(under|younger than|up to) {_AGED}(\d+){_UNIT}?")
_OVER = re.compile(
    rf"(?i)\b(?:over|older than) {_AGED}(\d+){_UNIT}?|{_AGED}(\d+){_UNIT}? ?"
    r"(?:\+|(?:and|or) (?:older|over|up)|to adult)"
)
_AT = re.compile(r"(?i)\b(\d+)[- ](month|year)s?\b(?:[- ]olds?)?")
_OF_CHILD = re.compile(r"(?i)\b(child|baby|toddler|olds?)\b")
_YEARS = {"day": 1 / 365, "week": 1 / 52, "month": 1 / 12, "mo": 1 / 12}
_OF_AGE = re.compile(
    r"(?i)\b(age[sd]?|old|older|younger|birth|child\w*|kids?|bab(y|ies)|infants?|teens?|adults?|years)\b"
    r"|\d ?(y|yo|yrs?|mos?|months)\b|\d\+"
)

Ages = tuple[float, float]


class Word(Struct, gc=False):
    text: str
    key: str
    stem: str  # empty for a small word or a sign
    part: int  # which part of the title, between colons, dashes and brackets
    bracketed: bool
    is_whole_part: bool
    marks: tuple[str, ...] = ()


def parts_of(title: str) -> list[tuple[str, bool]]:
    """Each part's text, and whether it is in brackets."""
    parts, bracketed = [], False
    for index, piece in enumerate(_BREAK.split(_NOISE.sub(" ", title).replace("_", " "))):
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


def split_ages(title: str) -> tuple[str, Ages | None]:
    """The title without the range of ages that it gives in numbers, and that range in years."""
    if not (any(map(str.isdigit, title)) and _OF_AGE.search(title)):
        return title, None
    if found := _RANGE.search(title):
        first, first_unit, last, unit = found.groups()
        low = _years(first, first_unit or unit) if first.isdigit() else 0
        ages = low, _years(int(last) + 1, unit)
    elif found := _UNDER.search(title):
        ages = 0, _years(int(found[2]) + (found[1].lower() == "up to"), found[3])
    elif found := _OVER.search(title):
        ages = _years(found[1] or found[3], found[2] or found[4]), 200
    elif _OF_CHILD.search(title) and (found := _AT.search(title)):  # "Well Visit, 6 Months", give or take a month
        ages = _years(found[1], found[2]) - 1 / 12, _years(int(found[1]) + 1, found[2]) + 1 / 12
    else:
        return title, None
    return title.replace(found[0], " "), ages


def _years(number: str | int, unit: str | None) -> float:
    return int(number) * _YEARS.get((unit or "").lower(), 1)
