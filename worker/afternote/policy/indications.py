"""Finds the problems that a note gives as the reason for a medicine, procedure or test. `policy.context` calls it."""

from bisect import bisect_left
from operator import attrgetter

from afternote.language.findings import PROBLEMS, Finding, ParsedNote
from afternote.links import SemanticType
from afternote.policy.evidence import is_concluded

LOOK_BACK = 12  # findings
MOST_MENTIONS = 5
_FOR = frozenset(("for", "treat", "given", "prevent", "against"))
_START = attrgetter("start")


def reasons_for(live: list[Finding], note: ParsedNote) -> list[Finding]:
    """A treatment's stated reason, else the problem that its plan stands under, else all the note's diagnoses."""
    mentions = [finding for finding in live if is_concluded(finding)][-MOST_MENTIONS:] or live[-MOST_MENTIONS:]
    places = [bisect_left(note.findings, finding.start, key=_START) for finding in mentions]
    for find in (_stated, _heading):
        if found := [reason for place in places for reason in find(place, note)]:
            return found
    problems = [one for one in note.findings if _is_problem(one)]
    problems = [one for one in problems if is_concluded(one)] or problems
    return [one for one in problems if one.concept.type is SemanticType.CONDITION] or problems


def _is_problem(finding: Finding) -> bool:
    return finding.concept.type in PROBLEMS and not finding.excluded and not finding.template


def _stated(place: int, note: ParsedNote) -> list[Finding]:
    treatment = note.findings[place]
    for other in note.findings[place + 1 : place + 4]:
        if other.sentence is not treatment.sentence:
            break
        is_reason = other.concept.type in (*PROBLEMS, SemanticType.SELF_CARE) and "denied" not in other.modifiers
        if is_reason and not _FOR.isdisjoint(note.keys[max(treatment.end, other.start - 4) : other.start]):
            return [other]
    return []


def _heading(place: int, note: ParsedNote) -> list[Finding]:
    """The problems of the nearest sentence before it, in its section, that opens with one."""
    treatment = note.findings[place]
    earlier = note.findings[max(place - LOOK_BACK, 0) : place]
    for other in reversed(earlier):
        if other.sentence.heading != treatment.sentence.heading:
            break
        if _is_problem(other) and (other.start - other.sentence.start <= 4 or other.sentence is treatment.sentence):
            beside = [one for one in earlier if one.sentence is other.sentence and _is_problem(one)]
            conditions = [one for one in beside if one.concept.type is SemanticType.CONDITION]
            if conditions or other.sentence.item or other.sentence.opens_line:
                return conditions or beside
    return []
