"""A member for a number that is a rate, such as that of a pulse, of breaths or of steps.

No sum of band powers can follow a spectral peak as it moves. This scores each frequency by the
spectra there, at its double and at its half, with one tiny network that all frequencies share. So
it learns from few subjects which channel carries the rate, and which only shows what disturbs it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.rates import BINS_AN_OCTAVE

_SHIFTS = np.array([0, BINS_AN_OCTAVE, -BINS_AN_OCTAVE])
# A rate is counted by the minute or by the second.
_UNITS_IN_HZ = (60, 1)
_MOST_ROWS, _HIDDEN, _STEPS, _PENALTY = 800, 8, 50, 0.01
_FLOORS = np.array([-1e30, *[0] * _HIDDEN], np.float32)
# The answer is the mean between these quantiles: it ignores a lesser peak, and never jumps.
_MIDDLE = (0.35, 0.65)


@dataclass(frozen=True)
class RateFinder:
    rates: Array
    """[candidates]: the answer that each stands for."""
    columns: Array
    """[candidates, terms]: where in a row of spectra each finds its terms."""
    inner: Array
    """[terms, 1 + hidden]. The first unit is linear, and the others are rectified."""
    bias: Array
    outer: Array
    """[1 + hidden]."""
    prior: Array
    """[candidates]: a broad preference for the rates seen in training."""
    vote: float = 1

    @staticmethod
    def rates_for(hz: Array, values: Array) -> Array | None:
        """Each bin in the unit of `values`, if these could be rates that the spectra show."""
        low, high = np.quantile(values, [0.02, 0.98])
        units = (unit for unit in _UNITS_IN_HZ if hz[0] <= low / unit and high / unit <= hz[-1])
        return next((hz * unit for unit in units), None)

    @classmethod
    def fit(cls, spectra: Array, y: Array, weights: Array, rates: Array, seed: int) -> Self:
        """A softmax over the bins within an octave of any `y`, which is on the scale of `rates`.

        `spectra` is [rows, spectra * bins].
        """
        random, bins = np.random.default_rng(seed), np.arange(len(rates))
        rows = random.permutation(len(y))[:_MOST_ROWS]
        weights, places = weights[rows] / weights[rows].sum(), np.interp(y[rows], rates, bins)
        tried = bins[np.abs(bins - bins.clip(places.min(), places.max())) <= BINS_AN_OCTAVE]
        shifted = (tried[:, None] + _SHIFTS).clip(0, bins[-1])
        columns = np.hstack([shifted + start for start in range(0, spectra.shape[1], len(bins))])
        # A bell with long tails, so that a clear peak can still be far from the training rates.
        distance = (tried - weights @ places) / (places.std() + BINS_AN_OCTAVE / 8)
        prior = -np.log1p(distance**2 / 4)
        truth = softmax(-((tried - places[:, None]) ** 2), axis=1) * weights[:, None]
        terms = spectra[rows].astype(np.float32)[:, columns].reshape(truth.size, -1)
        mean, spread = terms.mean(0), terms.std(0) + 0.01
        inner, bias, outer, trust = _learn((terms - mean) / spread, prior, truth, random)
        inner = inner / spread[:, None]
        return cls(rates[tried], columns, inner, bias - mean @ inner, outer, trust * prior)

    def logits(self, spectra: Array, scaled: Array) -> Array:
        units = np.maximum(spectra[:, self.columns] @ self.inner + self.bias, _FLOORS)
        through = (shares := softmax(units @ self.outer + self.prior, axis=1)).cumsum(1)
        inside = np.clip(through, *_MIDDLE) - np.clip(through - shares, *_MIDDLE)
        return np.asarray(inside @ self._answers)

    def to_graph(self, spectra: Tensor, scaled: Tensor) -> Tensor:
        units = (spectra.take(self.columns) @ self.inner + self.bias).op("Max", _FLOORS)
        shares = ((units @ self.outer[:, None]).reshape(0, -1) + self.prior).op("Softmax", axis=1)
        through = shares.op("CumSum", shares.graph.ints(1))
        inside = through.op("Clip", *_MIDDLE) - (through - shares).op("Clip", *_MIDDLE)
        return inside @ self._answers

    @property
    def _answers(self) -> Array:
        return np.asarray(self.rates[:, None] * self.vote / np.ptp(_MIDDLE))


def _learn(terms: Array, prior: Array, truth: Array, random: np.random.Generator) -> list[Array]:
    """The inner weights, their bias, the outer weights and the prior's weight, of least log loss.

    `terms` is [rows * candidates, terms], and `truth` [rows, candidates] adds up to 1.
    """
    width, weights = len(_FLOORS), truth.sum(1, keepdims=True)

    def parts(flat: Array) -> list[Array]:
        inner, *others = np.split(flat.astype(np.float32), [-2 * width - 1, -width - 1, -1])
        return [inner.reshape(-1, width), *others]

    def objective(flat: Array) -> tuple[float, Array]:
        inner, bias, outer, trust = parts(flat)
        units = np.maximum(terms @ inner + bias, _FLOORS)
        log_p = log_softmax((units @ outer).reshape(truth.shape) + trust * prior, axis=1)
        excess = (np.exp(log_p) * weights - truth).astype(np.float32)
        back = (units > _FLOORS) * np.outer(excess, outer)
        slopes = terms.T @ back, back.sum(0), excess.ravel() @ units, excess.sum(0) @ prior
        gradient = np.concatenate([np.ravel(each) for each in slopes]) + _PENALTY * flat
        return _PENALTY / 2 * flat @ flat - (truth * log_p).sum(), gradient

    start = random.normal(0, 0.15, (terms.shape[1] + 2) * width + 1)
    options = {"maxiter": _STEPS}
    return parts(minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x)
