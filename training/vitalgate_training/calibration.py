"""Calibrate probabilities on out-of-fold answers, no further than the evidence goes."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor

# Added before the logarithm: a forest's 0 means "rare", and rounding near 0 must not be magnified.
_FLOOR = 1e-3
# The slope stays positive, so that a ranking is never reversed or flattened.
_SLOPES = (0.1, 4.0)
# A correction counts only where its squared z-score is above this, and fully only far above.
_LEAST_EVIDENCE = 3.0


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
        evidence, start = np.log(probabilities + _FLOOR) - np.log(priors), np.log(priors)
        truth = np.eye(len(priors))[y]
        members = np.unique(groups, return_inverse=True)[1]

        def losses(change: Array) -> tuple[Array, Array]:
            """Each row's log loss, and its gradient in the log of the slope and in the biases."""
            sloped = np.exp(change[0]) * evidence
            log_p = log_softmax(start + sloped + change[1:], axis=1)
            residuals = np.exp(log_p) - truth
            return -(truth * log_p).sum(1), np.column_stack(
                [(residuals * sloped).sum(1), residuals]
            )

        def objective(change: Array) -> tuple[float, Array]:
            loss, gradient = losses(change)
            return loss.sum() + change @ change / 2, gradient.sum(0) + change

        unchanged = np.zeros(1 + len(priors))
        bounds = [tuple(np.log(_SLOPES)), *[(None, None)] * len(priors)]
        best = minimize(objective, unchanged, jac=True, method="L-BFGS-B", bounds=bounds).x
        # A subject's rows err together, so it is subjects that count as evidence.
        pulls = np.zeros((members.max(initial=0) + 1, len(unchanged)))
        np.add.at(pulls, members, losses(unchanged)[1])
        z_squared = pulls.sum(0) ** 2 / ((pulls**2).sum(0) + 1e-12)
        change = best * np.maximum(0, 1 - _LEAST_EVIDENCE / (z_squared + 1e-12))
        slope = float(np.exp(change[0]))
        return cls(slope, (1 - slope) * start + change[1:])

    def apply(self, probabilities: Array) -> Array:
        return np.asarray(softmax(self.slope * np.log(probabilities + _FLOOR) + self.bias, axis=1))

    def to_graph(self, probabilities: Tensor) -> Tensor:
        logits = (probabilities.cast(np.float64) + _FLOOR).op("Log")
        return logits.linear(self.slope * np.eye(len(self.bias)), self.bias).op("Softmax", axis=1)
