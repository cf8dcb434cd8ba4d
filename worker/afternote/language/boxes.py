"""Gives each check box of a line to its own label, which may stand before or after it. `Parser` calls it.

A cue sees only its neighbours, so it cannot tell "☒ Gout ☐ Acne" from "Gout ☐ Acne ☒".
"""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from msgspec import Struct

from afternote.language.findings import Finding, Modifier, ParsedNote

LONGEST_LABEL = 8  # tokens; after a longer one, an empty box is more often a task to be done
LONGEST_LINE = 200  # tokens
_SIGNS = {"☐": False, "□": False, "☒": True, "☑": True, "✓": True, "✔": True}
_ANSWERS = frozenset(("yes", "no", "y", "n"))


class _Box(Struct, frozen=True):
    start: int
    end: int
    ticked: bool


def mark_boxes(text: str, note: ParsedNote) -> None:
    if not ("☐" in text or "□" in text or "[ ]" in text or "[]" in text):
        return
    for sentence, findings in groupby(note.findings, attrgetter("sentence")):
        start, end = sentence.start, sentence.end
        boxes = list(_boxes(note.keys, start, end)) if end - start < LONGEST_LINE else []
        is_task = len(boxes) == 1 and note.keys[boxes[0].start] != "☐"
        if boxes and not is_task and _ANSWERS.isdisjoint(note.keys[start:end]):
            boxes_trail = boxes[-1].end == end and boxes[0].start > start
            for finding in findings:
                _mark(finding, boxes, boxes_trail)


def _boxes(keys: list[str], start: int, end: int) -> Iterator[_Box]:
    for index in range(start, end):
        if keys[index] in _SIGNS:
            yield _Box(index, index + 1, _SIGNS[keys[index]])
        elif keys[index : index + 2] == ["[", "]"]:
            yield _Box(index, index + 2, False)
        elif keys[index : index + 3] == ["[", "x", "]"]:
            yield _Box(index, index + 3, True)


def _mark(finding: Finding, boxes: list[_Box], boxes_trail: bool) -> None:
    if boxes_trail:
        own = next((box for box in boxes if box.start >= finding.end), None)
    else:
        own = next((box for box in reversed(boxes) if box.end <= finding.start), None)
    if own is None:
        return
    if not own.ticked and abs(own.start - finding.start) <= LONGEST_LABEL:
        finding.modifiers["denied"] = Modifier(own.start, own.end)
    elif own.ticked and (denial := finding.modifiers.get("denied")) and any(denial.start == box.start for box in boxes):
        del finding.modifiers["denied"]
