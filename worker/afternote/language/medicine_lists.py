"""Reads reconciled medicine lists, where a heading or a row's cell says whether a medicine starts, changes or stops.

`Parser` calls it after the cues of each sentence. It sets modifiers whose value is `LISTED`.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import takewhile
from operator import attrgetter

from afternote.language.findings import LISTED, Finding, Modifier, Statement
from afternote.language.tokens import LINE, line_end
from afternote.links import SemanticType

MOST_OTHER_LINES = 3  # of directions or column names, between two medicines of a list
ROW_OPENING = 4  # tokens of numbering or status that may come before a row's medicine
ROW_LENGTH = 40  # tokens
LONGEST_DATE = 6  # tokens, as in "on 4/2/26"
_STATES = ("started", "changed", "continued", "stopped")
_REPLACING = frozenset(("by", "to", "with", "for", "->", "→", "take", "use", "start", "of", "on", "now"))
_START = attrgetter("start")


def mark_lists(keys: list[str], findings: list[Finding], statements: list[Statement]) -> None:
    headings = [one for one in statements if one.name.startswith("list_")]
    cells = [one for one in statements if one.name.startswith("row_")]
    if not headings and not cells:
        return
    medicines = [finding for finding in findings if finding.concept.type is SemanticType.MEDICINE]
    # Of several headings that start at one word, the longest comes last.
    by_start = {heading.start: heading for heading in headings}
    for heading, end in zip(by_start.values(), [*list(by_start)[1:], len(keys)], strict=False):
        for finding in _listed(heading, end, keys, medicines):
            _set(finding, heading)
    taken = 0
    for cell in cells:
        if cell.end > taken:  # "no change" hides "change"
            taken = cell.end
            for finding in _in_row(cell, keys, medicines):
                _set(finding, cell)


def _set(finding: Finding, statement: Statement) -> None:
    state = statement.name.partition("_")[2]
    if "stopped" in finding.modifiers and state != "stopped":
        return
    if state == "continued" and "changed" in finding.modifiers:
        return
    for other in _STATES:
        finding.modifiers.pop(other, None)
    finding.modifiers[state] = Modifier(statement.start, statement.end, LISTED)


def _between(medicines: list[Finding], start: int, end: int) -> list[Finding]:
    return medicines[bisect_left(medicines, start, key=_START) : bisect_left(medicines, end, key=_START)]


def _listed(heading: Statement, limit: int, keys: list[str], medicines: list[Finding]) -> Iterator[Finding]:
    """The medicines on the heading's own line, or else those that open the rows below it."""
    end = line_end(keys, heading.end)
    if inline := _between(medicines, heading.end, min(end, limit)):
        if keys[heading.end] != "(":
            yield from (one for one in inline if _is_item(one, inline[0], keys))
        return
    others, section, after_gap = 0, None, False
    while end + 1 < limit and others <= MOST_OTHER_LINES:
        start, end = end + 1, line_end(keys, end + 1)
        row = _between(medicines, start, min(end, limit))
        if row and row[0].start - start <= ROW_OPENING and _is_row(row[0], start, keys):
            if section not in (None, row[0].sentence.heading) or (row[0].sentence.first and others):
                return
            others, section, after_gap = 0, row[0].sentence.heading, False
            yield from (one for one in row if _is_item(one, row[0], keys))
        elif start == end:
            after_gap = section is not None
        elif after_gap or keys[end - 1] == ":" or "none" in keys[start:end] or keys[start] == "no":
            return
        else:
            others += 1


def _is_row(first: Finding, start: int, keys: list[str]) -> bool:
    """Words before the medicine make the line a sentence, or give it a heading of its own."""
    return not any(key.isalpha() and len(key) > 2 for key in keys[start : first.start])


def _is_item(finding: Finding, first: Finding, keys: list[str]) -> bool:
    """False for the medicine in a remark, such as "replaced by apixaban"."""
    if finding.concept is first.concept:
        return True
    same_sentence = finding.sentence is first.sentence or keys[finding.sentence.start - 1] == ";"
    return same_sentence and keys[finding.start - 1] not in _REPLACING and keys[finding.end] != "instead"


def _is_part_of_date(key: str) -> bool:
    return key[0].isdigit() or key in ("on", "/", "-")


def _in_row(cell: Statement, keys: list[str], medicines: list[Finding]) -> list[Finding]:
    """The mentions of the medicine that a status belongs to: the one just after it, or the one that opens its row."""
    dated = sum(1 for _ in takewhile(_is_part_of_date, keys[cell.end : cell.end + LONGEST_DATE]))
    after = _between(medicines, cell.end, cell.end + dated + 2)
    leads = keys[cell.start - 1] in (LINE, "[", "*", "•") or keys[cell.start - 2] == LINE
    if after and leads and LINE not in keys[cell.end : after[0].start]:
        row = _between(medicines, cell.end, line_end(keys, cell.end))
        return [one for one in row if one.concept is after[0].concept]
    place = bisect_left(medicines, cell.start, key=_START)
    if not place or keys[cell.end].isalpha():
        return []
    last = medicines[place - 1]
    if line_end(keys, last.end) < cell.start or (
        cell.sentence is not last.sentence
        and keys[cell.start - 1] not in ("(", "[", "|")
        and keys[cell.start - 2] != "status"
    ):
        return []
    start = max(last.sentence.start, last.start - ROW_LENGTH)
    row = [one for one in _between(medicines, start, cell.start) if one.concept is last.concept]
    in_brackets = keys[cell.start - 1] in ("(", "[")
    return row if in_brackets or _is_row(row[0], start, keys) else []
