"""Bring each column close to a standard normal, with a curve that holds no training value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor

LIMIT = 4
_TAIL = 0.05
_ROWS_TO_CHOOSE_FROM = 2000
# The gentlest curve is kept unless another is clearly better.
_GENTLE_BONUS = 0.003


@dataclass(frozen=True)
class Scaling:
    """asinh((x - shift) / width), standardised and clipped.

    Shifted to a column's middle, the curve only draws outliers in. Shifted to one end, it is a
    logarithm. Each column takes the curve that brings it closest to a normal distribution.
    """

    shift: Array
    width: Array
    mean: Array
    factor: Array

    @classmethod
    def fit(cls, x: Array, least_spread: float = 0) -> Self:
        """`x` has no NaN. Differences far below `least_spread` are taken for rounding noise."""
        ordered = np.sort(x[:: 1 + len(x) // _ROWS_TO_CHOOSE_FROM], axis=0)
        rows = len(ordered)
        tail = min(max(3, int(rows * _TAIL)), (rows - 1) // 2)
        body = np.clip(ordered, ordered[tail], ordered[-1 - tail])
        spread = np.where(np.ptp(body, axis=0) > 0, body.std(0), x.std(0)) + least_spread
        varies = np.ptp(x, axis=0) > 1e-30
        spread = np.where(varies, spread, 1)
        middle, low, high = (part.mean(0) for part in (body, ordered[: tail + 1], ordered[~tail:]))
        shifts = np.array([middle, middle, low, low, low, high], np.float32)
        widths = np.outer([3, 1, 1.5, 0.5, 0.2, 1], spread)
        normal_scores = ndtri((np.arange(rows) + 0.5) / rows)
        likeness = []
        for shift, width in zip(shifts, widths, strict=True):
            bent = np.arcsinh(((ordered - shift) / width).astype(np.float32))
            likeness.append(normal_scores @ bent / (rows * bent.std(0) + 1e-9))
        likeness[0] += _GENTLE_BONUS
        best = np.argmax(likeness, axis=0), np.arange(x.shape[1])
        bent = np.arcsinh((x - shifts[best]) / widths[best])
        factor = varies / (bent.std(0) + least_spread / widths[best] + 1e-9)
        return cls(shifts[best], widths[best], bent.mean(0), factor)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        fields = zip(*(vars(part).values() for part in parts), strict=True)
        return cls(*map(np.concatenate, fields))

    def of(self, columns: Array) -> Self:
        return type(self)(*(values[columns] for values in vars(self).values()))

    def apply(self, x: Array) -> Array:
        bent = np.arcsinh((x - self.shift) / self.width)
        return np.asarray(np.clip((bent - self.mean) * self.factor, -LIMIT, LIMIT))

    def to_graph(self, x: Tensor) -> Tensor:
        ratio = (x - self.shift) * (1 / self.width)
        # asinh, spelt out: its own operator is not vectorised.
        bent = (ratio.op("Abs") + (ratio * ratio + 1).op("Sqrt")).op("Log") * ratio.op("Sign")
        return ((bent - self.mean) * self.factor).op("Clip", -LIMIT, LIMIT)
