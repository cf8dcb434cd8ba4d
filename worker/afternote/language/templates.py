"""Decides which of a note's lines are template text, for `Parser`.

A line is template if its site repeats it and it is not of a kind that clinicians write, so a common diagnosis, a stock
plan or a medicine list never is. With no counts, only a line that is plainly boilerplate is.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, pairwise

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from afternote.language.line_features import fold
from afternote.language.line_kinds import LineTagger
from afternote.language.lines import BOILERPLATE, KINDS, Block, Frequency, LineKind, Lines, latest
from afternote.language.skipping import Skipper

Counts = Callable[[list[bytes]], bytes]  # the `Frequency` of each folded line

# These were chosen on hospitals that were left out of training in turn.
SURELY_BOILERPLATE = 0.97
SURELY_IMPORTED = SURELY_ASSESSMENT = 0.8


def _of(*kinds: LineKind) -> NDArray[np.float32]:
    return np.array([kind in kinds for kind in KINDS], np.float32)


_BOILERPLATE = _of(*BOILERPLATE)
_IMPORTED = _BOILERPLATE + _of(LineKind.REPORT, LineKind.TABLE)
_EVERY = _of(*KINDS)
_CLINICAL = _of(LineKind.ASSESSMENT, LineKind.HISTORY, LineKind.MEDICINES)
_ASSESSMENT = KINDS.index(LineKind.ASSESSMENT)
_GAP = KINDS.index(LineKind.ADMIN)  # the kind that is given to a line with no letters
_KIND_OF = np.array(KINDS, object)


class TaggedNote(Struct, frozen=True):
    lines: Lines  # with no tokens yet
    folded: list[bytes]
    blocks: list[tuple[int, Block]]  # each line where one begins

    @classmethod
    def of_template(cls, lines: list[str]) -> "TaggedNote":
        size = len(lines)
        unknown = np.zeros((size, len(KINDS)), np.float32), np.zeros(size, np.float32), np.zeros(size, np.uint8)
        kinds = [LineKind.NARRATIVE] * size
        return cls(Lines("\n".join(lines), lines, *unknown, kinds, [True] * size, range(size), []), [], [])

    def whole(self) -> "TaggedNote":
        """With no line skipped."""
        return replace(self, lines=replace(self.lines, read=range(len(self.folded))))


class TemplateFinder:
    def __init__(self, tagger: LineTagger, skipper: Skipper) -> None:
        self._tagger, self._skipper = tagger, skipper

    def tag(self, texts: Sequence[str], counts: Counts | None) -> list[TaggedNote]:
        split = [text.splitlines() or [""] for text in texts]
        lengths, lines = list(map(len, split)), list(chain.from_iterable(split))
        edges, folded = list(accumulate(lengths, initial=0)), fold(lines)
        frequencies = np.frombuffer(counts(folded) if counts else bytes(len(lines)), np.uint8)
        probabilities, written = self._tagger.tag(folded, lengths, frequencies)
        # Where a note has no assessment, as in a report or a letter, the rest is all that it has to say.
        assessed = (np.maximum.reduceat(probabilities[:, _ASSESSMENT], edges[:-1]) > 0.5).repeat(lengths)
        imported = probabilities @ _IMPORTED
        template = (
            (assessed & (frequencies >= Frequency.FIXED) & (probabilities @ _CLINICAL < 0.5))
            | ((frequencies >= Frequency.COMMON) & (imported > np.where(assessed, 0.5, SURELY_IMPORTED)))
            | (assessed & (probabilities @ _BOILERPLATE > SURELY_BOILERPLATE))
        )
        worded = probabilities @ _EVERY > 0
        likeliest = np.where(worded, probabilities.argmax(axis=1), _GAP)
        skippable, opens = template & (frequencies >= Frequency.COMMON), np.zeros(len(lines), np.bool_)
        opens[edges[:-1]] = True
        wanted = self._skipper.wanted(folded, skippable, likeliest, worded, opens) if skippable.any() else opens
        skips = np.logical_or.reduceat(skippable, edges[:-1]).tolist()
        kinds, templates = _KIND_OF[likeliest].tolist(), template.tolist()
        blocks = np.select(
            [
                assessed & (imported > SURELY_IMPORTED),
                probabilities[:, _ASSESSMENT] > SURELY_ASSESSMENT,
                imported < 0.5,
            ],
            [Block.IMPORTED, Block.ASSESSMENT, Block.WRITTEN],
        )
        begins = _beginnings(blocks * worded, opens, edges)
        notes: list[TaggedNote] = []
        for text, own, skipping, (start, end) in zip(texts, split, skips, pairwise(edges), strict=True):
            rows = slice(start, end)
            read = (np.flatnonzero(wanted[rows]).tolist() or [0]) if skipping else range(len(own))
            scores = probabilities[rows], written[rows], frequencies[rows]
            found = Lines(text, own, *scores, kinds[rows], templates[rows], read, [])
            notes.append(TaggedNote(found, folded[rows], begins[len(notes)]))
        return notes


def _beginnings(blocks: NDArray[np.intp], opens: NDArray[np.bool_], edges: list[int]) -> list[list[tuple[int, Block]]]:
    """For each note, the lines at which a block begins. A line whose block is 0, for unsure, stays in the one above."""
    above = np.roll(blocks[latest((blocks > 0) | opens)], 1) * ~opens
    rows = np.flatnonzero((blocks > 0) & (blocks != above))
    found = list(zip(rows.tolist(), map(Block, blocks[rows].tolist()), strict=True))
    bounds = pairwise(rows.searchsorted(edges).tolist())
    return [[(row - edge, block) for row, block in found[a:b]] for edge, (a, b) in zip(edges, bounds, strict=False)]
