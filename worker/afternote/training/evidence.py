"""Fits the parts whose scores are ranker features, for `Trainer`: context words, concept vectors and priors."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from math import log1p

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.sparse import csr_matrix, hstack
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from afternote.language.findings import ParsedNote
from afternote.linking.candidates import Candidate
from afternote.linking.features.context_words import SLOTS, TYPES, ContextWordModel, WordWeights
from afternote.linking.features.relative import DIMENSIONS
from afternote.linking.model import Vectors
from afternote.links import SemanticType
from afternote.training.corpus import LabelledNote
from afternote.training.public_words import LEAST_NOTES

CONTEXT_PENALTY = 0.05  # scikit-learn's C
PRIOR_STRENGTH = 3
MISLEADING_WEIGHT = 4.0

Floats = NDArray[np.float64]


class TrainingExample(Struct, frozen=True):
    """A labelled note, read, with the grade of each eligible candidate's page."""

    labels: LabelledNote
    note: ParsedNote
    candidates: list[Candidate]
    grades: list[int]


def fit_context_words(examples: Sequence[TrainingExample], words: list[str]) -> WordWeights:
    """A logistic model of the findings that no cue ruled out. A word has a general weight, and one for each type."""
    reader = ContextWordModel(WordWeights(words, b""))
    live = [[finding for candidate in one.candidates for finding in candidate.live] for one in examples]
    cells = reader.cells([one.note.keys for one in examples], live)
    graded = (pair for one in examples for pair in zip(one.candidates, one.grades, strict=True))
    pitfalls, mentions = np.array([(grade < 0, len(c.live)) for c, grade in graded for _ in c.live]).T
    if not pitfalls.any():
        return WordWeights([], b"")
    shape = (len(words) + 1, len(TYPES), SLOTS)
    word, _, slot = np.unravel_index(cells, shape)
    rows = np.indices(cells.shape)[0]
    by_type, general = (
        csr_matrix(((word > 0).ravel() * 1.0, (rows.ravel(), columns.ravel())), (len(cells), size))
        for columns, size in ((cells, np.prod(shape)), (word * SLOTS + slot, shape[0] * SLOTS))
    )
    model = LogisticRegression(C=CONTEXT_PENALTY, max_iter=300, tol=3e-4)
    model.fit(hstack([by_type, general]), pitfalls, np.where(pitfalls, MISLEADING_WEIGHT, 1) * mentions**-0.5)
    own, shared = np.split(model.coef_[0], [np.prod(shape)])
    weights = (own.reshape(shape) + shared.reshape(-1, 1, SLOTS))[1:].round(2)
    kept = np.flatnonzero(abs(weights).max(axis=(1, 2)) >= 0.05)
    return WordWeights([words[number] for number in kept], weights[kept].astype("<f2").tobytes())


def fit_vectors(documents: Sequence[Collection[str]]) -> Vectors:
    """Latent semantic analysis of which concepts occur in which documents."""
    vectorizer = DictVectorizer()
    matrix = vectorizer.fit_transform([dict.fromkeys(concepts, 1) for concepts in documents])
    common = np.flatnonzero(matrix.getnnz(axis=0) > LEAST_NOTES)
    if min(len(common), len(documents)) <= DIMENSIONS:
        return Vectors([], b"")
    matrix = normalize(matrix[:, common]).T.multiply(matrix.getnnz(axis=0)[common, None] ** -0.25)
    vectors = normalize(TruncatedSVD(DIMENSIONS, random_state=0).fit_transform(matrix))
    return Vectors(
        vectorizer.get_feature_names_out()[common].tolist(), (vectors * 127).round().astype(np.int8).tobytes()
    )


def fit_priors(examples: Sequence[TrainingExample]) -> dict[str, tuple[float, float, float, float]]:
    """How much more often than others of its type each concept was relevant, central or misleading."""
    by_concept: defaultdict[tuple[SemanticType, str], list[int]] = defaultdict(list)
    by_type: defaultdict[SemanticType, list[int]] = defaultdict(list)
    for example in examples:
        for candidate, grade in zip(example.candidates, example.grades, strict=True):
            by_concept[candidate.concept.type, candidate.concept.name].append(grade)
            by_type[candidate.concept.type].append(grade)
    usual = {kind: _outcomes(grades) / len(grades) for kind, grades in by_type.items()}
    priors = {}
    for (kind, name), grades in by_concept.items():
        excess = (_outcomes(grades) - usual[kind] * len(grades)) / (len(grades) + PRIOR_STRENGTH)
        relevant, central, misleading = excess.round(3).tolist()
        priors[name] = (relevant, central, misleading, round(log1p(len(grades)), 2))
    return priors


def _outcomes(grades: list[int]) -> Floats:
    return np.array([grades.count(1) + grades.count(2), grades.count(2), grades.count(-1)], float)
