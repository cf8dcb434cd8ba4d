"""Runs one of the fitted networks in NumPy, for `Ranker`, so that linking never imports scikit-learn."""

from collections.abc import Sequence

import numpy as np

from afternote.errors import PermanentError
from afternote.linking.features.extractor import Matrix
from afternote.linking.model import Network


class Predictor:
    def __init__(self, network: Network, features: Sequence[str]) -> None:
        if not set(network.hidden) <= set(features):
            raise PermanentError("the model was fitted by a later release: run `afternote train` again")
        unknown = [0.0] * len(network.hidden_bias)  # a feature that is newer than the model has no weight
        self._hidden = np.array([network.hidden.get(name, unknown) for name in features], np.float32)
        self._hidden_bias = np.array(network.hidden_bias, np.float32)
        self._output = np.array(network.output, np.float32) / 2
        self._output_bias = np.array(network.output_bias, np.float32) / 2

    def __call__(self, features: Matrix) -> Matrix:
        """For each row, the probabilities of relevant, central and misleading. The logistic is written as tanh."""
        hidden = np.maximum(features @ self._hidden + self._hidden_bias, 0)
        return np.asarray(0.5 + 0.5 * np.tanh(hidden @ self._output + self._output_bias), np.float32)
