"""Turn class scores into probabilities: Platt's scaling, for any number of classes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.arithmetic import Values, softmax

LOG_ODDS_PER_UNIT = 2.0
"""Near one half, log odds are this times the gap between two least-squares estimates of a class."""
MIN_SLOPE = 0.1
"""Noise in a few held-out rows must not flatten or reverse the order of the answers."""


@dataclass(frozen=True)
class Platt:
    """softmax(slope * scores + bias)."""

    slope: float
    bias: Array

    @classmethod
    def fit(cls, scores: Array, y: Array) -> Self:
        """By log loss on held-out `scores` [rows, classes], under a weak pull to no change."""
        truth = np.eye(scores.shape[1])[y]
        start = np.r_[1.0, np.zeros(scores.shape[1])]

        def loss(values: Array) -> tuple[float, Array]:
            logs = log_softmax(values[0] * scores + values[1:], axis=1)
            errors, shift = np.exp(logs) - truth, values - start
            gradient = np.r_[np.sum(errors * scores), errors.sum(0)]
            return shift @ shift / 2 - np.sum(truth * logs), gradient + shift

        bounds = [(MIN_SLOPE, None), *[(None, None)] * scores.shape[1]]
        best = minimize(loss, start, jac=True, bounds=bounds, method="L-BFGS-B").x
        return cls(best[0], best[1:])

    def __call__(self, scores: Values) -> Values:
        return softmax(scores * self.slope + self.bias)
