"""Marks the diseases that only name vaccines, as in "shingles and tetanus vaccines". `Parser` calls it."""

from itertools import pairwise

from afternote.language.findings import Modifier, ParsedNote
from afternote.language.words import VACCINE_NAMES

_JOINERS = frozenset((",", "and", "&", "/"))
_VACCINE = frozenset(("vaccine", "shot", "booster"))
_GIVING = frozenset(("administer", "administered", "injected"))  # not "given", as in "given pneumonia, admit"


def mark_vaccines(note: ParsedNote) -> None:
    if not VACCINE_NAMES.isdisjoint([note.keys[finding.start] for finding in note.findings]):
        _mark_before_vaccine(note)
        _mark_after_giving(note)


def _mark_after_giving(note: ParsedNote) -> None:
    keys, cue = note.keys, None
    for finding in note.findings:
        start = finding.start
        if keys[start] not in VACCINE_NAMES:
            cue = None
        elif keys[start - 1] in _GIVING:
            cue = Modifier(start - 1, start)
        elif cue and (keys[start - 1] not in _JOINERS or cue.start < finding.sentence.start):
            cue = None
        if cue:
            finding.modifiers.setdefault("screened", cue)


def _mark_before_vaccine(note: ParsedNote) -> None:
    keys, cue = note.keys, None
    for later, finding in pairwise(reversed(note.findings)):
        between = keys[finding.end : min(later.start, finding.end + 3)]
        if keys[later.end - 1] in _VACCINE and between != [","]:  # "Pneumonia, flu shot given" is two statements
            cue = Modifier(later.end - 1, later.end)
        if cue and 0 < len(between) <= 2 and _JOINERS.issuperset(between) and keys[finding.start] in VACCINE_NAMES:
            finding.modifiers.setdefault("screened", cue)
        else:
            cue = None
