"""The level and spread of each channel, where the features and the familiarity check start."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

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


def steps(x: Tensor, lag: int) -> Tensor:
    """The change over `lag` samples, along the last axis."""
    return x.slice(lag, np.iinfo(np.int32).max) - x.slice(0, -lag)


@lru_cache(maxsize=1)
def step_moments(z: Tensor, samples: int) -> tuple[list[int], Tensor, Tensor, Tensor]:
    """Three lags, and at each the mean size, square and cube of the signal's steps."""
    lags = [lag for lag in (1, 4, 16) if lag < samples]
    changes = [steps(z, lag) for lag in lags]
    squares = [change * change for change in changes]
    cubes = [square * change for square, change in zip(squares, changes, strict=True)]
    size, square, cube = (
        concat([part.reduce("Mean") for part in parts], 2)
        for parts in ([change.op("Abs") for change in changes], squares, cubes)
    )
    return lags, size, square, cube


@dataclass(frozen=True)
class Moments:
    """`mean` and `variance` are [windows, channels, 1]; a missing sample counts as the mean."""

    mean: Tensor
    variance: Tensor
    centred: Tensor

    @cached_property
    def mean_square(self) -> Tensor:
        return self.mean * self.mean + self.variance

    @cached_property
    def standardised(self) -> Tensor:
        return self.centred * self.variance.op("Sqrt").op("Reciprocal")


# The features and the familiarity check of one graph then share these nodes.
@lru_cache(maxsize=1)
def moments(x: Tensor, samples: int) -> Moments:
    # Taking off the first sample is exact for a flat line and keeps a small ripple on a large
    # offset; the rounding of a float32 mean would drown both.
    first = fill(x.slice(0, 1), 0)
    shifted = x - first
    missing = x.op("IsNaN", dtype=bool).cast(np.float32).reduce("Sum")
    present = (samples - missing).op("Max", 1)
    offset = fill(shifted, 0).reduce("Sum") / present
    centred = fill(shifted - offset, 0)
    return Moments(first + offset, (centred * centred).reduce("Sum") / present + TINY, centred)
