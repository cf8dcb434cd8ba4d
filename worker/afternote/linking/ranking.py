"""Scores a note's candidates and chooses its links, for `Linker`.

At most one page is chosen for a need, and every candidate that is passed over is marked with the reason.
"""

from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from afternote.linking.candidates import Candidate
from afternote.linking.features.extractor import FEATURES, Matrix
from afternote.linking.features.relative import RELATIVE_FEATURES, RelativeFeatures
from afternote.linking.model import Network, Vectors
from afternote.linking.needs import need_of
from afternote.linking.network import Predictor
from afternote.linking.rules import is_akin

MOST_LINKS = 5

# These were chosen by cross-validation on the training notes. The lists are by how many links a note has already:
# nearly every note has a main subject, so its best candidate gets the most trust.
LEAST_WORTH = (0.2, 0.15, 0.25, 0.3, 0.3, 0.3)
MOST_RISK = (0.5, 0.2, 0.2, 0.2, 0.2, 0.2)
# The weight of risk against relevance and centrality. It falls again, since risk is overrated far down a list.
RISK_WEIGHT = (2, 6, 8, 4, 4, 4)
CENTRAL_WEIGHT = 8  # in the order of links, against relevance
NARROWER = 0.8  # the relevance at which a narrower concept takes the place of a broader one


class Ranker:
    """Scores each candidate alone, and then again beside the others."""

    def __init__(self, networks: tuple[Network, Network], vectors: Vectors) -> None:
        self._first = Predictor(networks[0], FEATURES)
        self._second = Predictor(networks[1], FEATURES + RELATIVE_FEATURES)
        self._relative = RelativeFeatures(vectors)

    def score(self, eligible: Sequence[list[Candidate]], own: Matrix) -> None:
        """`own` has a row for each candidate of each note."""
        relative = self._relative.describe(eligible, own, self._first(own))
        final = self._second(np.concatenate((own, relative), axis=1))
        candidates = chain.from_iterable(eligible)
        for candidate, (relevant, central, risk) in zip(candidates, final.tolist(), strict=True):
            candidate.relevance, candidate.central, candidate.risk = relevant, min(central, relevant), risk
            candidate.score = (relevant + CENTRAL_WEIGHT * candidate.central) / (1 + CENTRAL_WEIGHT)


def choose(candidates: Sequence[Candidate]) -> list[Candidate]:
    """The candidates to link, best first. The others are marked with the reason."""
    chosen: list[Candidate] = []
    for candidate in sorted(candidates, key=attrgetter("score"), reverse=True):
        if candidate in chosen:
            continue
        place = len(chosen)
        if candidate.risk > MOST_RISK[place]:
            candidate.dropped = "the note may not mean that the patient has it"
        elif candidate.relevance + candidate.central - RISK_WEIGHT[place] * candidate.risk < LEAST_WORTH[place]:
            candidate.dropped = "it is probably not something to read about now"
        elif rival := rival_of(candidate, chosen):
            candidate.dropped = f"the link for {rival.concept.name} serves the same need"
        elif len(chosen) == MOST_LINKS:
            candidate.dropped = "five others matter more"
        else:
            exact = _narrowest(candidate, candidates, chosen)
            candidate.dropped = f"{exact.concept.name} is more exact"
            exact.dropped, exact.score = "", candidate.score
            chosen.append(exact)
    return chosen


def _narrowest(candidate: Candidate, candidates: Sequence[Candidate], chosen: list[Candidate]) -> Candidate:
    """A note that says "fracture" five times and "skull fracture" once is about the skull fracture."""
    name = candidate.concept.name
    kinds = [other for other in candidates if name in other.concept.broader and other.relevance > NARROWER]
    safe = [kind for kind in kinds if kind.risk <= MOST_RISK[-1] and not rival_of(kind, chosen)]
    return max(safe, key=attrgetter("score")) if safe else candidate


def rival_of(candidate: Candidate, chosen: list[Candidate]) -> Candidate | None:
    concept = candidate.concept
    for other in chosen:
        same = candidate.url == other.url or need_of(concept) == need_of(other.concept)
        if same or is_akin(concept, other.concept):
            return other
    return None
