"""Marks the diseases that only name vaccines, as in "shingles and tetanus vaccines". `Parser` calls it."""

from itertools import pairwise

from afternote.language.findings import Modifier, ParsedNote

_JOINERS = frozenset((",", "and", "&", "/"))
_PLURALS = frozenset(("vaccines", "vaccinations", "immunizations", "shots", "boosters"))


def mark_vaccines(note: ParsedNote) -> None:
    cue: Modifier | None = None
    for later, finding in pairwise(reversed(note.findings)):
        if note.tokens[later.end - 1].text.lower() in _PLURALS:
            cue = Modifier(later.end - 1, later.end)
        if cue and 0 < later.start - finding.end <= 2 and _JOINERS.issuperset(note.keys[finding.end : later.start]):
            finding.modifiers.setdefault("screened", cue)
        else:
            cue = None
