"""Calibrate probabilities on out-of-fold answers, no further than the evidence goes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax, stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.folds import effective_count

# Added before the logarithm: a forest's 0 means "rare", and rounding near 0 must not be magnified.
_FLOOR = 1e-3
# The slope stays positive, so that a ranking is never reversed or flattened.
_SLOPES = (0.1, 4.0)
# A correction counts only where it passes a t-test at this level, and fully only far beyond.
_CONFIDENCE = 0.95


@dataclass(frozen=True)
class Calibration:
    """softmax(slope * log(p) + bias): temperature scaling with a bias for each class."""

    slope: float
    bias: Array

    @classmethod
    def fit(cls, probabilities: Array, y: Array, groups: Array, priors: Array) -> Self:
        """Fit to held-out answers, shrunk toward changing nothing.

        The slope turns about the class shares, so a model that knows nothing answers with those.
        """
        start, truth = np.log(priors), np.eye(len(priors))[y]
        evidence = np.log(probabilities + _FLOOR) - start

        def fitted(change: Array) -> tuple[Array, Array]:
            """`change` is the log of the slope, then the biases."""
            sloped = np.exp(change[0]) * evidence
            return sloped, log_softmax(start + sloped + change[1:], axis=1)

        def objective(change: Array) -> tuple[float, Array]:
            """Log loss, under a standard normal prior on the change."""
            sloped, log_p = fitted(change)
            gradient = _gradients(sloped, np.exp(log_p) - truth).sum(0)
            return change @ change / 2 - (truth * log_p).sum(), change + gradient

        bounds = [tuple(np.log(_SLOPES)), *[(None, None)] * len(priors)]
        best = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
        sloped, log_p = fitted(best)
        variances = _variances(sloped, np.exp(log_p), truth, groups)
        t = stdtrit(max(1, effective_count(groups) - 1), (1 + _CONFIDENCE) / 2)
        change = best * np.maximum(0, 1 - t**2 * variances / (best**2 + 1e-12))
        slope = float(np.exp(change[0]))
        return cls(slope, (1 - slope) * start + change[1:])

    def apply(self, probabilities: Array) -> Array:
        return np.asarray(softmax(self.slope * np.log(probabilities + _FLOOR) + self.bias, axis=1))

    def to_graph(self, probabilities: Tensor) -> Tensor:
        logits = (probabilities.cast(np.float64) + _FLOOR).op("Log")
        return logits.linear(self.slope * np.eye(len(self.bias)), self.bias).op("Softmax", axis=1)


def _gradients(sloped: Array, residuals: Array) -> Array:
    """[rows, 1 + classes]: from a gradient in the logits, that in the log slope and the biases."""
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
