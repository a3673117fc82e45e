"""The level and spread of each channel, where the features and the familiarity check start.

A missing sample counts for nothing: each mean is over the samples, or pairs, that are present.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from vitalgate_export.graph import ML_DOMAIN, Tensor, concat

# Keeps the logarithm of a flat line finite, and is far below the square of any real unit.
TINY = 1e-32

Features = list[tuple[list[str], Tensor]]
"""Names, and the values that go with them: [windows, channels, names]."""


def fill(x: Tensor, values: ArrayLike) -> Tensor:
    """Replace NaN in float32 by one value, or by one for each column of a matrix.

    One Imputer is several times faster than IsNaN and Where.
    """
    floats = np.asarray(values, float).ravel().tolist()
    return x.op(
        "Imputer", domain=ML_DOMAIN, imputed_value_floats=floats, replaced_value_float=np.nan
    )


def _zero_for_nan(x: Tensor) -> Tensor:
    """And for -inf. This is three times as fast again as `fill`."""
    return x.op("ThresholdedRelu", alpha=-np.inf)


def log(x: Tensor, floor: float) -> Tensor:
    """A logarithm that levels off at `floor`, so that rounding noise is never magnified."""
    return (x + floor).op("Log")


def ahead(x: Tensor, lag: int, beyond: float = 0) -> Tensor:
    """At each place of the last axis, the value `lag` places later, or `beyond` past the end."""
    return x.op("Pad", x.graph.ints([-lag, lag]), beyond, x.graph.ints([-1]))


def true_at(flags: Tensor) -> Tensor:
    """The flat indices of the flags that are set."""
    return flags.reshape(-1).op("NonZero", dtype=np.int64).reshape(-1)


@dataclass(frozen=True, eq=False)
class Presence:
    """Which places along the last axis hold a value."""

    mask: Tensor
    """1 or 0."""

    @property
    def count(self) -> Tensor:
        return self.mask.reduce("Sum")

    def mean(self, zero_in_holes: Tensor) -> Tensor:
        """Along the last axis; 0 if nothing is present."""
        return self.share(zero_in_holes.reduce("Sum"))

    def share(self, total: Tensor) -> Tensor:
        """A sum along the last axis, as a mean."""
        return total / self.count.op("Max", 1)

    def pairs(self, lag: int) -> "Presence":
        """The places that hold a value, and have another `lag` places later."""
        return Presence(self.mask * ahead(self.mask, lag))


@dataclass(frozen=True, eq=False)
class Holes(Presence):
    """The presence of a signal's samples. Few channels have holes, so only those cost any work."""

    holed: Tensor
    """Which channels have a hole, with all the windows' channels numbered in a row."""
    patterns: Presence
    """[1 + holed channels, samples]: a whole channel, and then each of those."""
    pattern: Tensor
    """[windows, channels]: each channel's row of `patterns`."""

    @property
    def count(self) -> Tensor:
        return self.measure(lambda present: present.count)

    def measure(self, of_mask: Callable[[Presence], Tensor]) -> Tensor:
        """[windows, channels, n]: values that depend only on which samples are present."""
        return of_mask(self.patterns).op("Gather", self.pattern)


def steps(x: Tensor, present: Presence, lag: int) -> tuple[Tensor, Presence]:
    """The change over `lag` samples, which is absent, and 0, where either end is missing."""
    both = present.pairs(lag)
    return (ahead(x, lag) - x) * both.mask, both


class StepMoments(NamedTuple):
    """The mean size, square and cube of a signal's steps: [windows, channels, lags]."""

    lags: list[int]
    size: Tensor
    power: Tensor
    cube: Tensor


@dataclass(frozen=True)
class Moments:
    """`mean` and `variance` are [windows, channels, 1]; `centred` is 0 in a hole."""

    present: Presence
    mean: Tensor
    variance: Tensor
    centred: Tensor

    @property
    def mean_square(self) -> Tensor:
        return self.mean * self.mean + self.variance


@dataclass(frozen=True)
class WindowMoments(Moments):
    """The moments of a window's samples `x`, which are NaN in a hole."""

    present: Holes
    x: Tensor
    samples: int

    @property
    def _gain(self) -> Tensor:
        return self.variance.op("Sqrt").op("Reciprocal")

    @property
    def standardised(self) -> Tensor:
        return self.centred * self._gain

    @cached_property
    def step_moments(self) -> StepMoments:
        """Of the standardised signal, at three lags."""
        lags, sums = [lag for lag in (1, 4, 16) if lag < self.samples], []
        for lag in lags:
            change = _zero_for_nan(ahead(self.x, lag, np.nan) - self.x)
            square = change * change
            # The cube of a small unit would underflow, so one factor is standardised first.
            parts = change.op("Abs"), square, square * (change * self._gain)
            sums.append([part.reduce("Sum") for part in parts])
        size, power, cube = (concat(parts, 2) for parts in zip(*sums, strict=True))
        pairs = self.present.measure(
            lambda present: concat([present.pairs(lag).count for lag in lags]).op("Max", 1)
        )
        squares = pairs * self.variance
        return StepMoments(lags, size * self._gain / pairs, power / squares, cube / squares)


def moments(x: Tensor, samples: int) -> WindowMoments:
    # A channel with a hole, or with an infinite sample, has no finite sum.
    is_holed = (x.reduce("Sum", keepdims=False) * 0).op("IsNaN", dtype=bool)
    holed, ones = true_at(is_holed), is_holed.cast(np.int64)
    numbers = ones.reshape(-1).op("CumSum", 0).op("Reshape", ones.op("Shape"))
    # The first row stands for every whole channel. It also keeps the table from being empty, which
    # onnxruntime 1.31 cannot reduce.
    rows = x.reshape(-1, samples).op("Gather", holed)
    rows = rows.op("Pad", x.graph.ints([1, 0, 0, 0]), -np.inf)
    patterns, pattern = (
        Presence(rows.op("Equal", rows, dtype=bool).cast(np.float32)),
        numbers * ones,
    )
    present = Holes(patterns.mask.op("Gather", pattern), holed, patterns, pattern)
    # Taking off one sample is exact for a flat line and keeps a small ripple on a large offset;
    # the rounding of a float32 mean would drown both.
    highest = fill(rows, -np.inf).reduce("Max").op("Gather", pattern)
    sample = _zero_for_nan(fill(x.slice(0, 1), -np.inf).op("Max", highest))
    depths = sample - x
    depth = present.mean(_zero_for_nan(depths))
    mean, centred = sample - depth, _zero_for_nan(depth - depths)
    # An infinite sample must not pass for a hole, so it makes the variance NaN as it does the mean.
    variance = present.mean(centred * centred) + (mean * 0 + TINY)
    return WindowMoments(present, mean, variance, centred, x, samples)
