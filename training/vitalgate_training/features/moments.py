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


def log(x: Tensor, floor: float) -> Tensor:
    """A logarithm that levels off at `floor`, so that rounding noise is never magnified."""
    return (x + floor).op("Log")


def _ends(x: Tensor, lag: int) -> tuple[Tensor, Tensor]:
    """The earlier and the later of each two samples that are `lag` apart."""
    return x.slice(0, -lag), x.slice(lag, np.iinfo(np.int32).max)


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


def steps(x: Tensor, present: Presence, lag: int) -> tuple[Tensor, Presence]:
    """The change over `lag` samples, which is absent, and 0, where either end is missing."""
    (before, after), (had, has) = _ends(x, lag), _ends(present.mask, lag)
    both = had * has
    return (after - before) * both, Presence(both)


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
    def step_moments(self) -> StepMoments:
        """Of the standardised signal, at three lags."""
        lags, moments = [lag for lag in (1, 4, 16) if lag < self.samples], []
        for lag in lags:
            change, pairs = steps(self.standardised, self.present, lag)
            square = change * change
            moments.append(
                [pairs.mean(part) for part in (change.op("Abs"), square, square * change)]
            )
        return StepMoments(lags, *(concat(parts, 2) for parts in zip(*moments, strict=True)))


# The features and the familiarity check of one graph then share these nodes.
@lru_cache(maxsize=1)
def moments(x: Tensor, samples: int) -> Moments:
    present = Presence(1 - x.op("IsNaN", dtype=bool).cast(np.float32))
    highest = fill(x, -np.inf).reduce("Max")
    highest = fill(highest + highest * 0, 0)  # 0 in place of an infinity
    # Taking off one sample is exact for a flat line and keeps a small ripple on a large offset;
    # the rounding of a float32 mean would drown both.
    shifted = fill(x - highest, 0)
    offset = present.mean(shifted)
    centred = (shifted - offset) * present.mask
    variance = present.mean(centred * centred) + TINY
    return Moments(samples, present, highest, highest + offset, variance, centred)
