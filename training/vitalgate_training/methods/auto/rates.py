"""A member for a number that is a rate, such as that of a pulse, of breaths or of steps.

No sum of band powers can follow a spectral peak as it moves. This scores each frequency by the
spectra there, at its double and at its half, with weights that all frequencies share. So it learns
from few subjects which channel carries the rate, and which only shows what disturbs it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.rates import BINS_AN_OCTAVE

_SHIFTS = (0, BINS_AN_OCTAVE, -BINS_AN_OCTAVE)
# A rate is counted by the minute or by the second.
_UNITS_IN_HZ = (60, 1)
_MOST_ROWS = 4000
_PENALTY = 0.01
# The answer is the mean between these quantiles: it ignores a lesser peak, and never jumps.
_MIDDLE = (0.35, 0.65)


@dataclass(frozen=True)
class RateFinder:
    rates: Array
    """[bins]: the answer that each stands for."""
    weights: Array
    """[shifts, spectra]."""
    prior: Array
    """[bins]: a broad preference for the rates seen in training."""
    vote: float = 1

    @staticmethod
    def rates_for(hz: Array, values: Array) -> Array | None:
        """Each bin in the unit of `values`, if these could be rates that the spectra show."""
        low, high = np.quantile(values, [0.02, 0.98])
        units = (unit for unit in _UNITS_IN_HZ if hz[0] <= low / unit and high / unit <= hz[-1])
        return next((hz * unit for unit in units), None)

    @classmethod
    def fit(cls, spectra: Array, y: Array, weights: Array, rates: Array) -> Self:
        """A softmax over the bins. `spectra` is [rows, spectra * bins], and `y` is like `rates`."""
        some, bins = slice(None, None, 1 + len(y) // _MOST_ROWS), np.arange(len(rates))
        weights, places = weights[some] / weights[some].sum(), np.interp(y[some], rates, bins)
        truth = softmax(-((bins - places[:, None]) ** 2), axis=1) * weights[:, None]
        # A bell with long tails, so that a clear peak can still be far from the training rates.
        usual = (bins - weights @ places) / (places.std() + BINS_AN_OCTAVE / 8)
        prior = -np.log1p(usual**2 / 4)
        x = spectra[some].astype(np.float32).reshape(len(places), -1, len(bins))
        shifted = np.concatenate([x[:, :, _shifted(bins, shift)] for shift in _SHIFTS], 1)
        design = shifted.transpose(0, 2, 1).reshape(truth.size, -1)

        def objective(w: Array) -> tuple[float, Array]:
            scores = (design @ w[1:].astype(np.float32)).reshape(truth.shape) + w[0] * prior
            log_p = log_softmax(scores, axis=1)
            excess = np.exp(log_p) * weights[:, None] - truth
            gradient = np.append(excess.sum(0) @ prior, excess.astype(np.float32).ravel() @ design)
            return _PENALTY / 2 * w @ w - (truth * log_p).sum(), gradient + _PENALTY * w

        start = np.zeros(1 + design.shape[1])
        w = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 30}).x
        return cls(rates, w[1:].reshape(len(_SHIFTS), -1), w[0] * prior)

    def logits(self, spectra: Array, scaled: Array) -> Array:
        bins = np.arange(len(self.rates))
        sums = self.weights @ spectra.reshape(len(spectra), -1, len(bins))
        aligned = sums.reshape(len(spectra), -1)[:, _places(bins)].reshape(sums.shape)
        scores = aligned.sum(1) + self.prior
        through = (shares := softmax(scores, axis=1)).cumsum(1)
        inside = np.clip(through, *_MIDDLE) - np.clip(through - shares, *_MIDDLE)
        return np.asarray(inside @ self._answers)

    def to_graph(self, spectra: Tensor, scaled: Tensor) -> Tensor:
        bins = np.arange(len(self.rates))
        sums = spectra.like(self.weights) @ spectra.reshape(0, -1, len(bins))
        aligned = sums.reshape(0, -1).take(_places(bins)).reshape(0, len(_SHIFTS), -1)
        shares = (aligned.reduce("Sum", 1, keepdims=False) + self.prior).op("Softmax", axis=1)
        through = shares.op("CumSum", shares.graph.ints(1))
        inside = through.op("Clip", *_MIDDLE) - (through - shares).op("Clip", *_MIDDLE)
        return inside @ self._answers

    @property
    def _answers(self) -> Array:
        return np.asarray(self.rates[:, None] * self.vote / np.ptp(_MIDDLE))


def _shifted(bins: Array, shift: int) -> Array:
    return np.asarray(np.clip(bins + shift, 0, bins[-1]))


def _places(bins: Array) -> Array:
    """Where each bin's terms lie in a flattened [shifts, bins]."""
    return np.concatenate([_shifted(bins, s) + i * len(bins) for i, s in enumerate(_SHIFTS)])
