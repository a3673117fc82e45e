"""The level and spread of each channel, where the features and the familiarity check start.

A missing sample counts for nothing: each mean is over the samples, or pairs, that are present.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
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

    @cached_property
    def count(self) -> Tensor:
        return self.mask.reduce("Sum")

    @cached_property
    def _divisor(self) -> Tensor:
        return self.count.op("Max", 1)

    def mean(self, zero_in_holes: Tensor) -> Tensor:
        """Along the last axis; 0 if nothing is present."""
        return self.share(zero_in_holes.reduce("Sum"))

    def share(self, total: Tensor) -> Tensor:
        """A sum along the last axis, as a mean."""
        return total / self._divisor

    def pairs(self, lag: int) -> "Presence":
        """The places that hold a value, and have another `lag` places later."""
        return Presence(self.mask * ahead(self.mask, lag))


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
    """`mean`, `variance` and `highest` are [windows, channels, 1]; `centred` is 0 in a hole."""

    samples: int
    present: Presence
    highest: Tensor
    mean: Tensor
    variance: Tensor
    centred: Tensor

    @cached_property
    def mean_square(self) -> Tensor:
        return self.mean * self.mean + self.variance

    @cached_property
    def standardised(self) -> Tensor:
        return self.centred * self.variance.op("Sqrt").op("Reciprocal")

    @cached_property
    def holed(self) -> Tensor:
        """Which channels have a hole, with all the windows' channels numbered in a row."""
        return true_at(self.present.count < self.samples)

    @cached_property
    def present_in_holed(self) -> Presence:
        """[holed channels, samples]: work on these costs next to nothing where none is lost."""
        return Presence(self.present.mask.reshape(-1, self.samples).op("Gather", self.holed))

    @cached_property
    def step_moments(self) -> StepMoments:
        """Of the standardised signal, at three lags."""
        lags, sums = [lag for lag in (1, 4, 16) if lag < self.samples], []
        z = self.standardised / self.present.mask  # NaN in a hole, and so in each step into one
        for lag in lags:
            change = _zero_for_nan(ahead(z, lag, np.nan) - z)
            square = change * change
            sums.append(
                [part.reduce("Sum") for part in (change.op("Abs"), square, square * change)]
            )
        # The variance is NaN where a sample overflowed, and that must not pass for a hole.
        pairs = self._pair_counts(lags).op("Max", 1) + self.variance * 0
        return StepMoments(lags, *(concat(parts, 2) / pairs for parts in zip(*sums, strict=True)))

    def _pair_counts(self, lags: list[int]) -> Tensor:
        """[windows, channels, lags]: how many samples have another that much later."""
        counts = self.present.count - lags
        fewer = concat([self.present_in_holed.pairs(lag).count for lag in lags])
        return self.replacing_holed(counts, fewer, len(lags))

    def replacing_holed(self, values: Tensor, rows: Tensor, width: int) -> Tensor:
        """`values`, [windows, channels, width], with `rows` for the channels that have a hole."""
        replaced = values.reshape(-1, width).op("ScatterND", self.holed.reshape(-1, 1), rows)
        return replaced.op("Reshape", values.op("Shape", dtype=np.int64))


# The features and the familiarity check of one graph then share these nodes.
@lru_cache(maxsize=1)
def moments(x: Tensor, samples: int) -> Moments:
    present = Presence(x.op("Equal", x, dtype=bool).cast(np.float32))
    highest = _zero_for_nan(fill(x, -np.inf).reduce("Max"))
    # Taking off one sample is exact for a flat line and keeps a small ripple on a large offset;
    # the rounding of a float32 mean would drown both.
    depths = _zero_for_nan(highest - x)
    depth = present.mean(depths)
    centred = (depth - depths) * present.mask
    variance = present.mean(centred * centred) + TINY
    return Moments(samples, present, highest, highest - depth, variance, centred)
