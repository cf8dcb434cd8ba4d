"""The CRF over lines that gives each the probability of each `LineKind`, run in NumPy for `Parser`.

Each kind has two labels, for the line that begins a block and for the rest, so that a block tends to end where a
heading or gap is. A line's own scores are cached, so a site's templates are scored once.
"""

from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, compress, pairwise, repeat
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language.lexicon import Lexicon
from afternote.language.line_features import (
    CONTEXT_VALUES,
    LONGEST_HEAD,
    contexts,
    form_features,
    has_words,
    head_features,
    outline,
    parts,
    word_features,
)
from afternote.language.lines import KINDS, WRITTEN
from afternote.language.tokens import REMEMBERED

Key = TypeVar("Key")
Scores = NDArray[np.float32]

LABELS = [f"{place}-{kind}" for place in ("begins", "continues") for kind in KINDS]
LONGEST_REMEMBERED = 1000
_WRITTEN_OR_NOT = np.array([(kind in WRITTEN, kind not in WRITTEN) for kind in KINDS * 2], np.float32)


class LineWeights(Struct, frozen=True):
    features: list[str]
    states: bytes  # little-endian float16, by feature and label
    transitions: list[list[float]]


NO_WEIGHTS = LineWeights([], b"", [[0.0] * len(LABELS)] * len(LABELS))  # under which no line is template


class _Rows(dict[Key, bytes], Generic[Key]):
    """The rows of the weights of a key's features, packed. Row 0 is zeros, and stands in for none."""

    def __init__(self, rows: dict[str, int], features: Callable[[Key], list[str]]) -> None:
        self._rows, self._features = rows, features

    def __missing__(self, key: Key) -> bytes:
        if len(self) >= REMEMBERED:
            self.clear()
        packed = array("I", list(filter(None, map(self._rows.get, self._features(key)))) or [0]).tobytes()
        if not isinstance(key, str) or len(key) <= 2 * LONGEST_HEAD:
            self[key] = packed
        return packed


class LineTagger:
    def __init__(self, weights: LineWeights, lexicon: Lexicon) -> None:
        rows = {name: row for row, name in enumerate(weights.features, 1)}
        states = np.frombuffer(bytes(2 * len(LABELS)) + weights.states, "<f2")
        self._states = states.reshape(-1, len(LABELS)).astype(np.float32)
        moves = np.exp(np.array(weights.transitions, np.float32))
        self._moves = np.stack((moves, moves.T))
        self._word = _Rows[str](rows, partial(word_features, "", lexicon))
        self._first = _Rows[str](rows, partial(word_features, "first:", lexicon))
        self._last = _Rows[str](rows, partial(word_features, "last:", lexicon))
        self._head, self._form = _Rows(rows, head_features), _Rows(rows, form_features)
        self._context = cache(
            lambda name: self._states[[rows.get(f"{name}={value}", 0) for value in range(CONTEXT_VALUES)]]
        )
        self._known: dict[bytes, bytes] = {}  # a folded line's packed scores and outline; empty if it has no words

    def tag(self, folded: list[bytes], lengths: Sequence[int], frequencies: NDArray[np.uint8]) -> tuple[Scores, Scores]:
        """`Lines.probabilities` and `written`, for notes of these lengths end to end. A gap's row is zeros."""
        packed = self._scores(folded)
        worded = np.flatnonzero(np.fromiter(map(bool, packed), np.bool_, len(packed)))
        probabilities = np.zeros((len(folded), len(KINDS)), np.float32)
        written = np.zeros(len(folded), np.float32)
        if len(worded):
            note = np.cumsum(lengths).searchsorted(worded, "right")
            own = np.frombuffer(b"".join(packed), np.float32).reshape(len(worded), -1)
            scores, outlines = own[:, : len(LABELS)].copy(), own[:, len(LABELS) :].astype(np.intp)
            alone = np.exp(scores.clip(-30, 30)) @ _WRITTEN_OR_NOT
            written[worded] = np.log(alone[:, 0] / alone[:, 1]).clip(-8, 8)
            for name, values in contexts(note, worded, frequencies[worded], outlines).items():
                scores += self._context(name).take(values, axis=0)
            labels = _marginals(np.exp(scores.clip(-30, 30)), np.bincount(note), self._moves)
            probabilities[worded] = labels[:, : len(KINDS)] + labels[:, len(KINDS) :]
        return probabilities, written

    def _scores(self, folded: list[bytes]) -> list[bytes]:
        known = self._known
        if len(known) >= REMEMBERED:
            known.clear()
        new = list(set(folded).difference(known))
        texts = [line.decode() for line in new]
        worded = list(map(has_words, texts))
        known.update(zip(new, repeat(b"")))
        known.update(zip(compress(new, worded), self._score_new(list(compress(texts, worded))), strict=True))
        packed = list(map(known.__getitem__, folded))
        for line in new:
            if len(line) > LONGEST_REMEMBERED:
                del known[line]
        return packed

    def _score_new(self, lines: list[str]) -> Iterator[bytes]:
        word, first, last, heads, forms = self._word.__getitem__, self._first, self._last, self._head, self._form
        rows: list[bytes] = []
        numbers: list[int] = []
        for line in lines:
            chunks, head, form = parts(line)
            rows += (b"".join(map(word, chunks)), first[chunks[0]] + last[chunks[-1]] + heads[head] + forms[form])
            numbers += (len(chunks), *outline(chunks, head, form))
        sums = self._sums(rows)
        sizes, outlines = np.hsplit(np.array(numbers, np.float32).reshape(-1, 3), [1])
        table = np.hstack((sums[::2] * sizes**-0.5 + sums[1::2], outlines))
        packed, size = table.tobytes(), table.shape[1] * table.itemsize
        return (packed[start : start + size] for start in range(0, len(packed), size))

    def _sums(self, rows: list[bytes]) -> Scores:
        ends = np.fromiter(chain([0], map(len, rows)), np.intp, len(rows) + 1).cumsum() // array("I").itemsize
        return np.add.reduceat(self._states.take(np.frombuffer(b"".join(rows), np.uintc), axis=0), ends[:-1])


def _marginals(odds: Scores, lengths: NDArray[np.intp], moves: Scores) -> Scores:
    """Forward-backward on several chains laid end to end. Each step takes all the chains, in both directions."""
    starts = lengths.cumsum() - lengths
    step = np.arange(len(odds)) - starts.repeat(lengths)
    forward = np.lexsort((-lengths.repeat(lengths), step))  # at each step, the longest chains come first
    backward = ((starts + lengths - 1).repeat(lengths) - step)[forward]
    ordered = odds[np.stack((forward, backward))]
    messages = np.empty_like(ordered)
    message, ones = np.ones_like(ordered[:, : len(lengths)]), np.ones((odds.shape[1], 1), np.float32)
    for start, end in pairwise([0, *np.bincount(step).cumsum().tolist()]):
        messages[:, start:end] = message = message[:, : end - start]
        message = message * ordered[:, start:end]
        message = message / (message @ ones) @ moves
    joint = np.empty_like(odds)
    joint[forward] = messages[0] * ordered[0]
    joint[backward] *= messages[1]
    return np.asarray(joint / (joint @ ones))
