"""Fits the ranker's two networks, for `Trainer`. The second is the mean of several, stored as one."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from sklearn.neural_network import MLPClassifier

from afternote.linking.features.extractor import FEATURES, Matrix
from afternote.linking.features.relative import RELATIVE_FEATURES, RelativeFeatures
from afternote.linking.model import Network
from afternote.linking.network import Predictor
from afternote.parallel import in_parallel
from afternote.training.evidence import TrainingExample

MEMBERS, UNITS, PENALTY, DROPOUT, STEPS = 8, 32, 0.2, 0.15, 6000
BATCH = 256
FEWEST_STEPS_A_PASS = 20  # scikit-learn's checks before each pass take as long as several steps


class FeaturedExample(Struct, frozen=True):
    """An example with its features, from evidence that was fitted without it."""

    example: TrainingExample
    judged: list[bool]  # for each candidate: the labels tell whether it is wanted
    own: Matrix
    relative: RelativeFeatures


def fit_ranker(featured: Sequence[FeaturedExample], without: Collection[str] = ()) -> tuple[Network, Network]:
    featured = [one for one in featured if one.example.candidates]
    judged = np.concatenate([one.judged for one in featured])
    grades = np.concatenate([one.example.grades for one in featured])[judged]
    own = np.vstack([one.own for one in featured])[judged]
    first = fit_network(FEATURES, own, grades, 1, without)
    predict = Predictor(first, FEATURES)
    relative = np.vstack(
        [one.relative.describe([one.example.candidates], one.own, predict(one.own)) for one in featured]
    )
    both = np.hstack([own, relative[judged]])
    return first, fit_network(FEATURES + RELATIVE_FEATURES, both, grades, MEMBERS, without)


def fit_network(
    names: Sequence[str], features: Matrix, grades: NDArray[np.int_], size: int, without: Collection[str] = ()
) -> Network:
    """The mean of `size` networks. `without` names groups of features to leave out, for an ablation."""
    used = np.array([name.split(":")[0] not in without for name in names])
    mean, scale = features.mean(axis=0), used / np.maximum(features.std(axis=0), 0.3)
    standard = ((features - mean) * scale).astype(np.float32)
    targets = np.column_stack([grades > 0, grades > 1, grades < 0])
    members = list(in_parallel(partial(_fit_member, standard, targets), size))
    hidden = np.hstack([member.coefs_[0] for member in members]) * scale[:, None]
    hidden_bias = np.hstack([member.intercepts_[0] for member in members]) - mean @ hidden
    output = np.vstack([member.coefs_[1] for member in members]) / size
    output_bias = np.mean([member.intercepts_[1] for member in members], axis=0)
    hidden, hidden_bias, output, output_bias = (
        part.astype(float).round(5).tolist() for part in (hidden, hidden_bias, output, output_bias)
    )
    return Network(dict(zip(names, hidden, strict=True)), hidden_bias, output, output_bias)


def _fit_member(features: Matrix, targets: NDArray[np.bool_], seed: int) -> MLPClassifier:
    """Each pass hides other features at random, so that the network leans on no single one."""
    batch, generator = min(BATCH, len(targets)), np.random.default_rng(seed)
    copies = max(FEWEST_STEPS_A_PASS * batch // len(targets), 1)
    features, targets = np.tile(features, (copies, 1)), np.tile(targets, (copies, 1))
    member = MLPClassifier((UNITS,), alpha=PENALTY, batch_size=batch, random_state=seed)
    for _ in range(max(STEPS * batch // len(targets), 1)):
        kept = generator.random(features.shape, np.float32) > DROPOUT
        member.partial_fit(features * kept / np.float32(1 - DROPOUT), targets, classes=range(targets.shape[1]))
    return member
