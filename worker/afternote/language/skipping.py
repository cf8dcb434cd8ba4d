"""Chooses the lines that `Parser` reads, skipping the site's frequent template lines that cannot affect the result.

Most of a hospital's note is such lines. Each is parsed once by itself, and its effect is cached.
"""

from collections.abc import Callable
from enum import IntFlag, auto

import numpy as np
from numpy.typing import NDArray

from afternote.language.findings import OPEN_QUESTION, ParsedNote, StatedPatient
from afternote.language.headings import MOST_LINES_COLLAPSED
from afternote.language.line_kinds import LONGEST_REMEMBERED
from afternote.language.lines import KINDS, LineKind, latest
from afternote.language.ticks import with_answers
from afternote.language.tokens import REMEMBERED
from afternote.links import SemanticType

Mask = NDArray[np.bool_]

_PROBE = "- aspirin"  # is put under a line, to see what the line does to a list of medicines
_IS_LIST = np.array([kind in (LineKind.HISTORY, LineKind.MEDICINES) for kind in KINDS])
_BANS = frozenset(("allergy", "stopped"))


class _Effect(IntFlag):
    ALWAYS = auto()  # it says something of the patient or the note, or rules a medicine out
    HEADING = auto()
    LEAD_IN = auto()  # it ends in a colon
    BANS_LIST = auto()  # the medicines under it are allergies, or stopped
    MEDICINE = auto()  # it names one
    EMPTY = auto()  # it is the heading of a short section, and nothing more


class Skipper(dict[bytes, int]):
    """A cache of the `_Effect` of each line with its digits folded. `parse` reads lines as template text."""

    def __init__(self, parse: Callable[[list[str]], ParsedNote]) -> None:
        self._parse = parse
        self._denials: dict[bytes, frozenset[str]] = {}

    def wanted(self, folded: list[bytes], skippable: Mask, kinds: NDArray[np.intp], worded: Mask, opens: Mask) -> Mask:
        """Which lines to read, of several notes end to end. `opens` marks each note's first line."""
        if len(self) >= REMEMBERED:
            self.clear()
            self._denials.clear()
        rows = np.flatnonzero(skippable)
        effects = np.zeros(len(folded), np.uint8)
        effects[rows] = np.frombuffer(bytes(map(self.__getitem__, map(folded.__getitem__, rows.tolist()))), np.uint8)
        always, heading, lead_in, bans, medicine, empty = ((effects & flag.value) > 0 for flag in _Effect)
        blank, unworded = np.zeros_like(worded), np.flatnonzero(~worded).tolist()
        blank[unworded] = [not folded[row].strip() for row in unworded]
        own, joined = worded & ~skippable, (kinds == np.roll(kinds, 1)) & ~opens
        wanted = own | always
        wanted[unworded] = [b"1" in folded[row] for row in unworded]
        for row in np.flatnonzero(joined & (own != np.roll(own, 1))).tolist():
            if not folded[row - 1].rstrip().endswith(b"."):  # a sentence may run over
                wanted[row - 1] = wanted[row] = True
        # A list's heading may not be template, so a medicine just after the history or the medicines is read too.
        wanted |= medicine & (bans | (own & _IS_LIST[kinds]))[latest(heading | bans | own | opens)]
        above = latest(lead_in | bans | blank | ~joined)[wanted]
        wanted[above] |= (lead_in | bans)[above]
        # Of a run of headings, the first may end a list above it, and the last begins the section below.
        wanted |= heading & np.roll((own & _IS_LIST[kinds])[latest(own | heading | opens)], 1) & ~opens
        above = latest(heading | bans | opens)[wanted]
        wanted[above] |= (heading | bans)[above]
        # A short section does not end while it is empty, so the line under its heading is read.
        above = np.flatnonzero(wanted & empty)
        below = np.flatnonzero(worded).take(worded.cumsum()[above], mode="clip")
        wanted[below[latest(opens)[below] <= above]] = True
        # Of the blank lines between two that are read, one is enough.
        return np.asarray(wanted | (blank & np.roll(wanted[latest(wanted | blank)] | blank, 1) & ~opens))

    def missed_a_denial(self, note: ParsedNote, folded: list[bytes]) -> bool:
        """Whether a skipped line denies what the note leaves open, so that the note must be read whole."""
        doubted = [one for one in note.findings if one.modifiers and not OPEN_QUESTION.isdisjoint(one.modifiers)]
        doubted = [one for one in doubted if not one.template and not one.excluded]
        if not doubted:
            return False
        names, read = {one.concept.name for one in doubted}, set(note.lines.read)
        later = (folded[row] for row in range(doubted[0].line, len(folded)) if row not in read)
        return not all(map(names.isdisjoint, filter(None, map(self._denials.get, later))))

    def __missing__(self, folded: bytes) -> int:
        if len(folded) > LONGEST_REMEMBERED:
            return _Effect.ALWAYS
        line = folded.decode()
        note = self._parse([line, _PROBE, *[""] * MOST_LINES_COLLAPSED])
        own = [finding for finding in note.findings if finding.line == 0]
        medicines = [finding for finding in own if finding.concept.type is SemanticType.MEDICINE]
        effects = {
            _Effect.ALWAYS: note.statements
            or note.psychotherapy
            or note.patient != StatedPatient()
            or with_answers(line) != line
            or any(not _BANS.isdisjoint(finding.modifiers) for finding in medicines),
            _Effect.HEADING: any(sentence.heading for sentence in note.sentences),
            _Effect.LEAD_IN: line.rstrip().endswith(":"),
            _Effect.BANS_LIST: any(not _BANS.isdisjoint(one.modifiers) for one in note.findings[len(own) :]),
            _Effect.MEDICINE: medicines,
            _Effect.EMPTY: note.sentences[-1].first and note.sentences[-1].section.short,
        }
        if denied := frozenset(finding.concept.name for finding in own if "denied" in finding.modifiers):
            self._denials[folded] = denied
        found = self[folded] = sum(effect.value for effect, holds in effects.items() if holds)
        return found
