"""Decides which of a note's lines are template text, and which lines need reading at all. `Parser` calls it.

A line is template if its site repeats it and it is not of a kind that clinicians write, so a common diagnosis, a stock
plan or a medicine list never is. With no counts, only a line that is plainly boilerplate is.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, compress, count, pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language.line_features import fold
from afternote.language.line_kinds import LONGEST_REMEMBERED, LineTagger
from afternote.language.lines import BOILERPLATE, KINDS, Frequency, LineKind, Lines
from afternote.language.tokens import REMEMBERED

Counts = Callable[[list[str]], bytes]  # the `Frequency` of each line

# These were chosen on hospitals that were left out of training in turn.
SURELY_BOILERPLATE = 0.97
SURELY_IMPORTED = 0.8


def _of(*kinds: LineKind) -> NDArray[np.float32]:
    return np.array([kind in kinds for kind in KINDS], np.float32)


_BOILERPLATE = _of(*BOILERPLATE)
_IMPORTED = _BOILERPLATE + _of(LineKind.REPORT, LineKind.TABLE)
_CLINICAL = _of(LineKind.ASSESSMENT, LineKind.HISTORY, LineKind.MEDICINES)
_ASSESSMENT = KINDS.index(LineKind.ASSESSMENT)
_GAP = KINDS.index(LineKind.ADMIN)  # the kind that is given to a line with no letters
_KIND_OF = np.array(KINDS, object)


class TaggedNote(Struct, frozen=True):
    lines: Lines  # with no tokens yet
    texts: list[str]  # of the lines to read
    imported: list[bool]  # for each of all the lines: the record system put it there, so it ends a section

    @classmethod
    def plain(cls, line: str) -> "TaggedNote":
        unknown = np.zeros((1, len(KINDS)), np.float32), np.zeros(1, np.float32), np.zeros(1, np.uint8)
        return cls(Lines(line, [line], *unknown, [LineKind.NARRATIVE], [False], [0], []), [line], [False])


class TemplateFinder:
    """`has_effect` tells whether a line by itself can rule a concept out, open a section or describe the patient."""

    def __init__(self, tagger: LineTagger, has_effect: Callable[[str], bool]) -> None:
        self._tagger, self._effects = tagger, _Effects(has_effect)

    def tag(self, texts: Sequence[str], counts: Counts | None) -> list[TaggedNote]:
        split = [text.splitlines() or [""] for text in texts]
        lengths, lines = list(map(len, split)), list(chain.from_iterable(split))
        edges, folded = list(accumulate(lengths, initial=0)), fold(lines)
        frequencies = np.frombuffer(counts(lines) if counts else bytes(len(lines)), np.uint8)
        probabilities, written = self._tagger.tag(folded, lengths, frequencies)
        # Where a note has no assessment, as in a report or a letter, the rest is all that it has to say.
        assessed = (np.maximum.reduceat(probabilities[:, _ASSESSMENT], edges[:-1]) > 0.5).repeat(lengths)
        imported = probabilities @ _IMPORTED
        template = (
            ((frequencies >= Frequency.FIXED) & (probabilities @ _CLINICAL < 0.5))
            | ((frequencies == Frequency.COMMON) & (imported > 0.5))
            | (assessed & (probabilities @ _BOILERPLATE > SURELY_BOILERPLATE))
        )
        worded = probabilities @ _of(*KINDS) > 0
        wanted = self._wanted(folded, template, worded, edges)
        kinds, templates = _KIND_OF[np.where(worded, probabilities.argmax(axis=1), _GAP)].tolist(), template.tolist()
        ends_section = (assessed & (imported > SURELY_IMPORTED)).tolist()
        notes = []
        for text, own, (start, end) in zip(texts, split, pairwise(edges), strict=True):
            rows = slice(start, end)
            read = list(compress(count(), wanted[rows])) or [0]
            found = Lines(
                text, own, probabilities[rows], written[rows], frequencies[rows], kinds[rows], templates[rows], read, []
            )
            notes.append(TaggedNote(found, [own[number] for number in read], ends_section[rows]))
        return notes

    def _wanted(
        self, folded: list[bytes], template: NDArray[np.bool_], worded: NDArray[np.bool_], edges: list[int]
    ) -> list[bool]:
        """All but the template lines that have no effect and touch no other line."""
        own = worded & ~template
        before, after = np.roll(own, 1), np.roll(own, -1)
        before[edges[:-1]] = after[np.array(edges[1:]) - 1] = False
        wanted = ~template | before | after
        rest = np.flatnonzero(~wanted)
        wanted[rest] = [self._effects[folded[row]] for row in rest.tolist()]
        return list(wanted.tolist())


class _Effects(dict[bytes, bool]):
    def __init__(self, has_effect: Callable[[str], bool]) -> None:
        self._has_effect = has_effect

    def __missing__(self, line: bytes) -> bool:
        if len(line) > LONGEST_REMEMBERED:
            return True
        if len(self) >= REMEMBERED:
            self.clear()
        found = self[line] = self._has_effect(line.decode())
        return found
