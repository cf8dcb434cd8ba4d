"""A linear model of the words around a finding, for `FeatureExtractor`. It scores high where a link would mislead."""

from collections.abc import Sequence
from itertools import repeat
from sys import intern

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from afternote.language.findings import Finding
from afternote.links import SemanticType

WINDOW = 8
TYPES = {kind: place for place, kind in enumerate(SemanticType)}

# Each place looked at is an offset from one of a finding's anchors, and has a slot of weights: the windows on both
# sides, the next word on each side, and the sentence's first word.
_START, _END, _SENTENCE = range(3)
_PLACES = (
    *((_START, -offset, 0) for offset in range(1, WINDOW + 1)),
    *((_END, offset, 1) for offset in range(WINDOW)),
    *((_START, -1, 2), (_END, 0, 3), (_SENTENCE, 0, 4)),
)
_ANCHOR, _OFFSET, SLOT = np.array(_PLACES).T
SLOTS = 5


class WordWeights(Struct, frozen=True):
    words: list[str]
    values: bytes  # little-endian float16, by word, semantic type and slot


class ContextWordModel:
    """Word 0 stands for every word that has no weights."""

    def __init__(self, weights: WordWeights) -> None:
        self._number = {intern(word): number for number, word in enumerate(weights.words, 1)}
        values = np.frombuffer(weights.values, "<f2").astype(np.float32)
        self._values = np.concatenate((np.zeros(len(TYPES) * SLOTS, np.float32), values))

    def cells(self, keys: Sequence[list[str]], findings: Sequence[list[Finding]]) -> NDArray[np.intp]:
        """For each finding of each note, and each place, which weight applies."""
        words: list[str] = []  # of the findings' sentences, end to end
        spans: list[int] = []
        for note_keys, some in zip(keys, findings, strict=True):
            shifts: dict[int, int] = {}
            for finding in some:
                start, end = finding.sentence.start, finding.sentence.end
                if (shift := shifts.get(start)) is None:
                    shift = shifts[start] = len(words) - start
                    words += note_keys[start:end]
                spans += (
                    finding.start + shift,
                    finding.end + shift,
                    start + shift,
                    end + shift,
                    TYPES[finding.concept.type],
                )
        bounds = np.fromiter(spans, np.intp, len(spans)).reshape(-1, 5)
        places = bounds.take(_ANCHOR, axis=1) + _OFFSET
        inside = (places >= bounds[:, 2:3]) & (places < bounds[:, 3:4])
        numbers = np.fromiter(map(self._number.get, words, repeat(0)), np.intp, len(words))
        return np.asarray((numbers.take(places, mode="clip") * inside * len(TYPES) + bounds[:, 4:]) * SLOTS + SLOT)

    def score(self, keys: Sequence[list[str]], findings: Sequence[list[Finding]]) -> NDArray[np.float64]:
        return np.asarray(self._values.take(self.cells(keys, findings)).sum(axis=1), np.float64)
