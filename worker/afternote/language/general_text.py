"""Marks as hypothetical the problems that are named in a pasted handout or in the key to a score.

`Parser` calls it. The line model finds most such text; this finds these two forms by their headings.
"""

import re
from bisect import bisect_left
from operator import attrgetter

from afternote.language.findings import PROBLEMS, Finding, Modifier, ParsedNote, Statement
from afternote.language.tokens import line_end, render

HANDOUT_LINES, LEGEND_TOKENS = 8, 80
_START = attrgetter("start")
_RANGE = re.compile(r"\d ?(?:-|to) ?\d|[<>≤≥]|\d\+|\b(?:above|below|over|under|or more|or less)\b")


def mark_general_text(note: ParsedNote) -> None:
    for statement in note.statements:
        if statement.name == "handout":
            general = _in_handout(statement, note)
        elif statement.name == "legend":
            general = _in_legend(statement, note)
        else:
            continue
        for finding in general:
            if finding.concept.type in PROBLEMS:
                finding.modifiers.setdefault("hypothetical", Modifier(statement.start, statement.end))


def _after(statement: Statement, note: ParsedNote, end: int) -> list[Finding]:
    start, stop = (bisect_left(note.findings, place, key=_START) for place in (statement.end, end))
    return note.findings[start:stop]


def _in_handout(heading: Statement, note: ParsedNote) -> list[Finding]:
    """The findings up to the next heading, blank line or line with a colon."""
    keys = note.keys
    end = line_end(keys, heading.end)
    for _ in range(HANDOUT_LINES):
        if end + 1 == len(keys):
            break
        following = line_end(keys, end + 1)
        if following == end + 1 or ":" in keys[end : min(following, end + 6)]:
            break
        end = following
    place = bisect_left(note.sentences, heading.end, key=_START)
    for sentence in note.sentences[place + 1 : place + HANDOUT_LINES * 4]:
        if sentence.first:
            end = min(end, sentence.start)
    return _after(heading, note, end)


def _in_legend(heading: Statement, note: ParsedNote) -> list[Finding]:
    end = min(line_end(note.keys, heading.end), heading.end + LEGEND_TOKENS)
    ranges = _RANGE.findall(render(note.tokens[heading.end : end]))
    return _after(heading, note, end) if len(ranges) > 1 else []
