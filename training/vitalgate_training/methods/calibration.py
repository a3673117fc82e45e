"""Turn class scores into calibrated probabilities, from out-of-fold answers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.folds import effective_count
from vitalgate_training.methods.arithmetic import Values, log, softmax

LOG_ODDS_PER_UNIT = 2.0
"""Near one half, log odds are this times the gap between two least-squares estimates of a class."""
# Added before the logarithm: a forest's 0 means "rare", and rounding near 0 must not be magnified.
# More rows can show a smaller chance, and so get a lower floor.
_LEAST_FLOOR, _FLOOR = 1e-4, 1e-3
# The slope stays positive, so that a ranking is never reversed or flattened.
_SLOPES = (0.1, 4.0)
# A correction counts only where it passes a t-test at this level, and fully only far beyond.
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Calibration:
    """softmax(slope * scores + bias). A probability's score is its logarithm."""

    slope: float
    bias: Array
    floor: float = _FLOOR

    @classmethod
    def fit_scores(cls, scores: Array, y: Array) -> Self:
        """Platt's scaling of held-out `scores` [rows, classes], for any number of classes."""
        change = _best_change(scores, 0, y, log_slope=False)
        return cls(1 + change[0], change[1:])

    @classmethod
    def fit(cls, probabilities: Array, y: Array, groups: Array, priors: Array) -> Self:
        """Correct held-out probabilities, no further than the evidence goes.

        The slope turns about the class shares, so a model that knows nothing answers with those.
        """
        start, truth = np.log(priors), np.eye(len(priors))[y]
        floor = float(np.clip(1 / max(1, len(y)), _LEAST_FLOOR, _FLOOR))
        scores = np.log(probabilities + floor) - start
        best = _best_change(scores, start, y, log_slope=True)
        sloped = np.exp(best[0]) * scores
        variances = _variances(sloped, softmax(start + sloped + best[1:]), truth, groups)
        t = stdtrit(max(1, effective_count(groups) - 1), (1 + _CONFIDENCE) / 2)
        change = best * np.maximum(0, 1 - t**2 * variances / (best**2 + 1e-12))
        slope = float(np.exp(change[0]))
        return cls(slope, (1 - slope) * start + change[1:], floor)

    def of_scores(self, scores: Values) -> Values:
        return softmax(scores * self.slope + self.bias)

    def apply(self, probabilities: Values) -> Values:
        return self.of_scores(log(probabilities + self.floor))

    def to_graph(self, probabilities: Tensor) -> Tensor:
        return self.apply(probabilities.cast(np.float64))


def _best_change(scores: Array, offset: Array | float, y: Array, log_slope: bool) -> Array:
    """The change to the slope, or to its logarithm, and then to each bias, of least log loss.

    A standard normal prior pulls each toward no change.
    """
    truth = np.eye(scores.shape[1])[y]

    def objective(change: Array) -> tuple[float, Array]:
        sloped = scores * (np.exp(change[0]) if log_slope else 1 + change[0])
        log_p = log_softmax(offset + sloped + change[1:], axis=1)
        gradient = _gradients(sloped if log_slope else scores, np.exp(log_p) - truth).sum(0)
        return change @ change / 2 - (truth * log_p).sum(), change + gradient

    slopes = tuple(np.log(_SLOPES)) if log_slope else (_SLOPES[0] - 1, None)
    bounds = [slopes, *[(None, None)] * scores.shape[1]]
    return np.asarray(minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x)


def _gradients(sloped: Array, residuals: Array) -> Array:
    """[rows, 1 + classes]: from a gradient in the logits, that in the slope and the biases."""
    return np.column_stack([(residuals * sloped).sum(1), residuals])


def _variances(sloped: Array, p: Array, truth: Array, groups: Array) -> Array:
    """Of the fitted change, by the sandwich estimator, since a subject's rows err together."""
    names, members = np.unique(groups, return_inverse=True)
    gradients = np.zeros((len(names), 1 + p.shape[1]))
    np.add.at(gradients, members, _gradients(sloped, p - truth))
    curvature = np.eye(gradients.shape[1])
    along_slope = _gradients(sloped, p * (sloped - (p * sloped).sum(1, keepdims=True))).sum(0)
    curvature[0] += along_slope
    curvature[1:, 0] += along_slope[1:]
    curvature[1:, 1:] += np.diag(p.sum(0)) - p.T @ p
    influences = np.linalg.solve(curvature, gradients.T)
    return np.asarray((influences**2).sum(1) * len(names) / max(1, len(names) - 1))
