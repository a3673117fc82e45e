"""Set aside the windows in which a sensor is at rest, where only one class occurs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor

# Quiet is a cluster of its own, below this quantile of every other class, that holds a fair part
# of the resting class.
_QUANTILE = 0.03
_RESTING_SHARE = (0.05, 0.6)
# Starting just above the threshold, the resting class gains this many logits each time the signal's
# spread falls by a factor of e.
_SLOPE = 6.0
_EASING = 0.3
_MOST_LOGITS = 12.0


@dataclass(frozen=True)
class RestDetector:
    """At rest, a signal's shape is that of its noise, which would only mislead the members.

    This is the power threshold of the freeze detector of Bächlin et al. 2010, for any signal.
    """

    column: int
    """The logarithm of the signal's spread."""
    threshold: float
    is_resting: Array

    @classmethod
    def find(cls, x: Array, y: Array, column: int) -> Self | None:
        activity = [x[y == label, column] for label in range(y.max() + 1)]
        lows = np.array([np.quantile(values, _QUANTILE) for values in activity])
        resting, threshold = lows.argmin(), min(np.sort(lows)[1], _valley(x[:, column]) - _EASING)
        share = np.mean(activity[resting] < threshold)
        if not _RESTING_SHARE[0] <= share <= _RESTING_SHARE[1]:
            return None
        return cls(column, float(threshold), np.arange(len(lows)) == resting)

    def is_active(self, x: Array) -> Array:
        return np.asarray(x[:, self.column] >= self.threshold)

    def logits(self, x: Array) -> Array:
        quiet = (self.threshold + _EASING - x[:, [self.column]]) * _SLOPE
        return np.asarray(np.clip(quiet, 0, _MOST_LOGITS) * self.is_resting)

    def to_graph(self, x: Tensor) -> Tensor:
        quiet = (self.threshold + _EASING - x.take([self.column]).cast(np.float32)) * _SLOPE
        return quiet.op("Clip", 0, _MOST_LOGITS) * self.is_resting


def _valley(values: Array) -> float:
    """Otsu's threshold: the cut that leaves the least variance on its two sides."""
    ordered = np.sort(values)
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    lower, upper = np.split(ordered, [between.argmax() + 1])
    return float(lower.mean() + upper.mean()) / 2
