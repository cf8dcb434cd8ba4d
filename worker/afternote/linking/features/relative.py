"""Describes each candidate by its place among the others, once all have a first score."""

from collections.abc import Sequence

import numpy as np

from afternote.linking.candidates import Candidate
from afternote.linking.features.extractor import TYPE_COLUMNS, Matrix
from afternote.linking.model import Vectors
from afternote.links import SemanticType

DIMENSIONS = 48
RELATIVE_FEATURES = (
    *("kin:narrower", "kin:broader", "kin:same-page"),
    *("theme:mean", "theme:nearest", "theme:nearest-condition", "theme:known"),
    *("note:behind-best", "note:ahead", "note:ahead-in-type"),
    *(f"note:central-{kind}" for kind in SemanticType),
)


class RelativeFeatures:
    def __init__(self, vectors: Vectors) -> None:
        self._row = {name: row for row, name in enumerate(vectors.concepts, 1)}
        values = np.frombuffer(bytes(DIMENSIONS) + vectors.values, np.int8).reshape(-1, DIMENSIONS)
        self._vectors = values.astype(np.float32) / 127

    def describe(self, candidates: Sequence[Candidate], own: Matrix, first: Matrix) -> Matrix:
        """`first` holds each candidate's first probabilities of being relevant and central."""
        relevant, central = first[:, 0], first[:, 1]
        types = own[:, TYPE_COLUMNS]
        rows = [self._row.get(candidate.concept.name, 0) for candidate in candidates]
        vectors = self._vectors.take(rows, axis=0)
        likeness = (vectors @ vectors.T) * central
        likeness.flat[:: len(rows) + 1] = 0
        ahead = (central > central[:, None]) * relevant
        matrix = np.empty((len(rows), len(RELATIVE_FEATURES)), np.float32)
        matrix[:, :3] = _kin(candidates, relevant.tolist())
        matrix[:, 3] = likeness.sum(axis=1) / (central.sum() + 0.5 - central)
        matrix[:, 4] = likeness.max(axis=1)
        matrix[:, 5] = (likeness * types[:, 0]).max(axis=1)
        matrix[:, 6] = vectors[:, 0] != 0
        matrix[:, 7] = central.max() - central
        matrix[:, 8] = ahead.sum(axis=1)
        matrix[:, 9] = (ahead @ types * types).sum(axis=1)
        matrix[:, 10:] = central @ types
        matrix[:, 8:] = np.log1p(matrix[:, 8:])
        return matrix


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
