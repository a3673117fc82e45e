"""The RBF, linear and polynomial kernels on one scale, and their mixtures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, exp, squared_distances
from vitalgate_training.methods.published.base import BATCH_ROWS

SINGLE = {"rbf": (1.0, 0.0, 0.0), "linear": (0.0, 1.0, 0.0), "poly": (0.0, 0.0, 1.0)}


def hybrid_mix(alphas: Array, gamma: float) -> Array:
    """The weights of (rbf, linear, poly) in the paper's alpha1 K1 + alpha2 K2 + alpha3 K3."""
    rest = 1 - gamma
    return np.asarray(alphas @ np.array([[gamma, rest, 0], [gamma, 0, rest], [0, gamma, rest]]))


@dataclass(frozen=True)
class Kernel:
    """A mixture of three kernels, each 1 on average between a training row and itself."""

    mix: tuple[float, ...]
    """The weights of rbf, linear and poly."""
    rbf_gamma: float
    degree: int
    mean_square: float
    """Of the training rows' lengths."""
    mean_poly: float

    @classmethod
    def scaled_to(cls, x: Array, mix: Sequence[float], sharpness: float, degree: int) -> Self:
        """At a `sharpness` of 1, the RBF's gamma is one over the rows' total variance."""
        squares = np.sum(x * x, axis=1)
        mean_square = squares.mean() or 1.0
        mean_poly = np.mean((1 + squares / mean_square) ** degree)
        return cls(tuple(mix), sharpness / (x.var(0).sum() or 1.0), degree, mean_square, mean_poly)

    def __call__(self, x: Values, rows: Array) -> Values:
        rbf, linear, poly = self.mix
        products = x @ rows.T
        total: Values = products * (linear / self.mean_square)
        if rbf:
            total = total + exp(squared_distances(x, rows, products) * -self.rbf_gamma) * rbf
        if poly:
            power = base = products / self.mean_square + 1.0
            for _ in range(self.degree - 1):
                power = power * base
            total = total + power * (poly / self.mean_poly)
        return total

    def gram(self, x: Array) -> Array:
        gram = np.empty((len(x), len(x)))
        for start in range(0, len(x), BATCH_ROWS):
            gram[start : start + BATCH_ROWS] = self(x[start : start + BATCH_ROWS], x)
        return gram
