"""The ranker's features of each candidate beside the others in its note, once all have a first score.

`Ranker` and the trainer call `RelativeFeatures` between the first network and the second.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain, groupby, pairwise

import numpy as np
from numpy.typing import NDArray

from afternote.linking.candidates import Candidate
from afternote.linking.features.extractor import TYPE_COLUMNS, Matrix
from afternote.linking.model import Vectors
from afternote.links import SemanticType

DIMENSIONS = 48
MOST_COMPARED = 300  # each is compared with each, so a huge note is taken in parts
_PADDING = 16  # notes are padded to a multiple of this many candidates, and those of one size calculated together
_TYPES = list(SemanticType)


class RelativeFeatures:
    def __init__(self, vectors: Vectors) -> None:
        self._row = {name: row for row, name in enumerate(vectors.concepts, 1)}
        values = np.frombuffer(bytes(DIMENSIONS) + vectors.values, np.int8).reshape(-1, DIMENSIONS)
        self._vectors = values.astype(np.float32) / 127

    def describe(self, eligible: Sequence[list[Candidate]], own: Matrix, first: Matrix) -> Matrix:
        """`own` and `first`, the first network's output, have a row for each candidate of each note."""
        parts = [some[at : at + MOST_COMPARED] for some in eligible for at in range(0, len(some), MOST_COMPARED)]
        spans = list(pairwise(accumulate(map(len, parts), initial=0)))
        relevant = first[:, 0].tolist()
        kin = [_kin(part, relevant[start:end]) for part, (start, end) in zip(parts, spans, strict=True)]
        known = [self._row.get(one.concept.name, 0) for one in chain.from_iterable(parts)]
        inputs = [
            np.concatenate((each, np.zeros((1, each.shape[1]))), dtype=np.float32)  # the last row is the padding
            for each in (
                first,
                own[:, TYPE_COLUMNS],
                self._vectors.take(known, axis=0),
                np.fromiter(chain.from_iterable(chain.from_iterable(kin)), np.float32).reshape(-1, 3),
            )
        ]
        matrix = np.empty((len(own) + 1, len(RELATIVE_FEATURES)), np.float32)
        for size, alike in groupby(sorted(spans, key=_padded_size), _padded_size):
            rows = np.array([[*range(start, end), *[-1] * (size - end + start)] for start, end in alike])
            notes = _Notes(*(each[rows] for each in inputs))
            for place, measure in enumerate(_MEASURES.values()):
                matrix[rows, place] = measure(notes)
        return matrix[:-1]


class _Notes:
    """Each array is by note and candidate. A third axis is the other candidate, or the semantic type."""

    def __init__(self, first: Matrix, types: Matrix, vectors: Matrix, kin: Matrix) -> None:
        relevant, central = first[..., 0], first[..., 1]
        self.central, self.types, self.known = central, types, vectors[..., 0] != 0
        self.narrower, self.broader, self.same_page = kin.transpose(2, 0, 1)
        others = 1 - np.eye(first.shape[1], dtype=np.float32)
        self.likeness = vectors @ vectors.transpose(0, 2, 1) * central[:, None] * others
        self.ahead = (central[:, None] > central[..., None]) * relevant[:, None]
        self.central_by_type = np.log1p(central[:, None] @ types)

    def is_a(self, kind: SemanticType) -> Matrix:
        return self.types[:, None, :, _TYPES.index(kind)]


def _central_of(kind: SemanticType) -> Callable[[_Notes], Matrix]:
    place = _TYPES.index(kind)
    return lambda n: n.central_by_type[..., place]


_MEASURES: dict[str, Callable[[_Notes], Matrix | NDArray[np.bool_]]] = {
    "kin:narrower": lambda n: n.narrower,
    "kin:broader": lambda n: n.broader,
    "kin:same-page": lambda n: n.same_page,
    "theme:mean": lambda n: n.likeness.sum(axis=2) / (n.central.sum(axis=1, keepdims=True) + 0.5 - n.central),
    "theme:nearest": lambda n: n.likeness.max(axis=2),
    "theme:nearest-condition": lambda n: (n.likeness * n.is_a(SemanticType.CONDITION)).max(axis=2),
    "theme:known": lambda n: n.known,
    "note:behind-best": lambda n: n.central.max(axis=1, keepdims=True) - n.central,
    "note:ahead": lambda n: np.log1p(n.ahead.sum(axis=2)),
    "note:ahead-in-type": lambda n: np.log1p((n.ahead @ n.types * n.types).sum(axis=2)),
    **{f"note:central-{kind}": _central_of(kind) for kind in SemanticType},
}
RELATIVE_FEATURES = tuple(_MEASURES)


def _padded_size(span: tuple[int, int]) -> int:
    start, end = span
    return end - start + (start - end) % _PADDING


def _kin(candidates: Sequence[Candidate], relevant: list[float]) -> list[list[float]]:
    """How relevant a narrower concept is, a broader one, and others with the same page."""
    kin = [[0.0, 0.0, 0.0] for _ in candidates]
    place = {candidate.concept.name: row for row, candidate in enumerate(candidates)}
    on_page: dict[str, int] = {}
    for row, candidate in enumerate(candidates):
        for name in candidate.concept.broader:
            if (other := place.get(name)) is not None:
                kin[other][0] = max(kin[other][0], relevant[row])
                kin[row][1] = max(kin[row][1], relevant[other])
        if (other := on_page.setdefault(candidate.url, row)) != row:
            kin[other][2] = max(kin[other][2], relevant[row])
            kin[row][2] = relevant[other]
    return kin
