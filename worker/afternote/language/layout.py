"""Tells the line breaks that a writer meant from those that a fixed width put in, for `Tokenizer`."""

import re
from collections.abc import Sequence

from afternote.language.words import OPEN

NARROWEST, WIDEST = 38, 135  # the widths at which systems wrap text
# Record systems write a medicine's row in lower case, as in "spironolactone (ALDACTONE) 25 mg".
_DOSE_ROW = re.compile(
    r"\s*[a-z][\w/-]{4,}(?: [a-z]{4,})? (?:\([^)\d]{2,40}(?:\) )?)?\d[\d./,-]* ?(?:mg|mcg|g|mEq|units?|%)"
)
_LIST_TITLE = re.compile(r"\s*[A-Z][^.,]{0,40}\b[Mm]edications\b[^.,]{0,45}$|\s*Medications\b[^.,]{0,50}$")
_CONJUNCTIONS = frozenset(("or", "and", "nor", "of"))
_CARRYING_ON = frozenset(("for", "to", "with", "in", "from", "that", "by", "was", "were", "is"))  # in lower case only
_WIDTHS = frozenset(range(NARROWEST, WIDEST + 1))
_ITEM = re.compile(r"\s*(?:[-*•·#>☐☒☑□|]|\[.?\]|\(?\d{1,2}[.)]\s|[A-Za-z][.)]\s|[A-Za-z][\w /&'-]{0,30}:(?:\s|$))")


def continuations(lines: list[str], numbers: Sequence[int], width: int | None) -> list[bool]:
    """Whether each line carries on the one before. `numbers` has their places in the note; none joins over a skip."""
    joins: list[bool] = []
    previous, last, wrapped = "", -1, False
    for line, number in zip(lines, numbers, strict=True):
        open_ended = bool(previous) and previous[-1] not in ".:?!" and number == last + 1
        if line:
            wrapped = open_ended and _goes_on(previous, line, width, wrapped)
            previous = line
        else:  # one blank line inside a sentence comes from doubled line ends
            doubled = open_ended and bool(lines[len(joins) - 1]) and _is_cut_short(previous)
            previous = previous if doubled else ""
        joins.append(wrapped if line else doubled)
        last = number
    return joins


def _is_cut_short(line: str) -> bool:
    return line.endswith((" of", " for", " or", " and", " the", " any", " with", " without", " to"))


def wrap_width(lines: list[str]) -> int | None:
    """The width that several lines run up to, if there is one."""
    lengths = sorted(filter(_WIDTHS.__contains__, map(len, map(str.rstrip, lines))), reverse=True)
    return next((top for top, third in zip(lengths[:4], lengths[2:], strict=False) if top - third <= 6), None)


def _goes_on(line: str, following: str, width: int | None, wrapped: bool) -> bool:
    if _ITEM.match(following):
        return False
    last = line.rsplit(None, 1)[-1]
    if line[-1] == "," or (last.lower() in OPEN and last != "A" and not _is_answer(line, last)):
        return True
    if _DOSE_ROW.match(following) and (len(line) < NARROWEST or _DOSE_ROW.match(line) or _LIST_TITLE.match(line)):
        return False
    first = following.split(None, 1)[0]
    if first.lower() in _CONJUNCTIONS or first in _CARRYING_ON:
        return True
    if len(line) > WIDEST or "   " in line.lstrip() or "\t" in line.lstrip() or "|" in line:
        return False
    if first[0].islower():
        return (
            (wrapped and len(line) > NARROWEST // 2)
            or len(line) >= NARROWEST
            or (not line.islower() and len(line) > NARROWEST // 2 and first.islower())
        )
    if width is None:
        return line.isupper() and following.isupper() and len(line) > 55
    # A capitalised word more often starts a new item than carries on a full line.
    return width - len(first) <= len(line) <= width and not (first.istitle() and first.isalpha())


def _is_answer(line: str, last: str) -> bool:
    """Whether a final "no" or "denied" answers a form's question, and so ends its line."""
    return last.lower() in ("no", "denies", "denied") and (len(line) < NARROWEST or not line[-len(last) - 2].isalpha())
