"""Tell input that is grossly unlike the training data: a wrong unit, sensor or table.

Each input is summed up in a few measures, and each measure gets a fence far outside all that any
class showed in training. Illness moves a value by a factor of a few, and a wrong unit by hundreds.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.card import Input, Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.folds import split
from vitalgate_training.signals.moments import TINY, fill, log, moments, steps
from vitalgate_training.signals.running import run_graph

_FOLDS = 5
# This share of each class, at each end, may itself be a mistake and does not move a fence.
_TRIMMED = 0.001
# Fences move out until no class has more than this share of its held-out rows near them.
_REFUSED = 0.01
_HEADROOM = 1.25
_FAR = 1e30


@dataclass(frozen=True)
class _Margin:
    """How far a fence stands from the training range: `fixed`, plus a number of such ranges."""

    fixed: float
    ranges: float


_VALUE = _Margin(0, 2)
_MAGNITUDE = _Margin(np.log(4), 0.6)
_MEAN_MAGNITUDE = _Margin(np.log(4), 0.5)
# One sensor may be turned, or pressed harder, on a new wearer; all of them together change less.
_CHANNEL_SIZE = _Margin(np.log(6), 0.1)
_TOTAL_SIZE = _Margin(np.log(3), 0.1)
_TEXTURE = _Margin(np.log(1.3), 0.15)


class Familiarity:
    """`novelty` is the distance from the middle of the fences, with 1 at a fence."""

    def __init__(self, window: Window | None, inputs: tuple[Input, ...]) -> None:
        self.window = window
        self.inputs = inputs

    def fit(self, x: Array, y: Array, groups: Array) -> Self:
        if not self.window:
            sizes = np.ma.log(np.abs(np.ma.masked_invalid(x)))
            self._usual_size = np.ma.filled(sizes.mean(0), 0).round(1)
        folds = split(y, groups, _FOLDS, 0) if len(np.unique(groups)) > 1 else []
        fences = []
        for number, margin in enumerate(self._margins):
            values = run_graph(lambda x, number=number: self._measures(x)[number], x).astype(float)
            fences.append(_fences(np.where(np.isfinite(values), values, np.nan), y, folds, margin))
        low, high = np.hstack(fences)
        # Rounded, so that no patient's value can be worked out from a fence.
        unit = 10 ** np.floor(np.log10((high - low) / 50))
        self.middle_ = np.nan_to_num(np.round((high + low) / 2 / unit) * unit)
        self.reach_ = np.nan_to_num(np.ceil((high - low) / 2 / unit) * unit, nan=np.inf)
        if not self.window:
            # A category's index is no quantity, and the gateway itself refuses an unseen one.
            is_text = [column.categories is not None for column in self.inputs]
            self.reach_[np.flatnonzero(is_text * 2)] = np.inf
        return self

    def novelty(self, x: Array) -> Array:
        """[rows]; above 1 is unfamiliar."""
        return run_graph(lambda x: self.to_graph(x).reshape(-1, 1), x)[:, 0]

    def to_graph(self, x: Tensor) -> Tensor:
        distance = (concat(self._measures(x)) - self.middle_) * (1 / self.reach_)
        return fill(distance, 0).op("Abs").reduce("Max", keepdims=False)

    @property
    def _margins(self) -> list[_Margin]:
        if self.window:
            return [_CHANNEL_SIZE, _TOTAL_SIZE, _TEXTURE]
        return [_VALUE, _MAGNITUDE, _MEAN_MAGNITUDE]

    def _measures(self, x: Tensor) -> list[Tensor]:
        """A matrix for each of the margins, with NaN where there is nothing to judge."""
        if self.window:
            return _window_measures(x, self.window.samples)
        # Zero is the same in every unit, and 0 / 0 is NaN.
        sizes = (x.op("Abs") * (x / x)).op("Log")
        return [x, sizes, fill(sizes - self._usual_size, 0).reduce("Mean")]


def _window_measures(x: Tensor, samples: int) -> list[Tensor]:
    signal = moments(x, samples)
    change = steps(signal.standardised, 1)
    squares = (change * change).reduce("Mean")
    roughness = log(squares, 1e-8) * 0.5
    evenness = log(change.op("Abs").reduce("Mean"), 1e-4) - roughness
    # A flat line is for the check on signal quality to judge.
    unless_flat = x.like(0).where(signal.variance > 2 * TINY, np.nan)
    sizes = concat([signal.mean_square, signal.variance], 2).op("Log") * 0.5 + unless_flat
    # Only samples that overflow can make the total NaN.
    total = fill(signal.mean_square.reduce("Mean", 1), _FAR).op("Log") * 0.5
    texture = concat([roughness, evenness], 2) + unless_flat
    texture = concat([texture, texture.reduce("Mean", 1)])
    return [part.reshape(0, -1) for part in (sizes, total, texture)]


def _fences(values: Array, y: Array, folds: list[tuple[Array, Array]], margin: _Margin) -> Array:
    """[2, measures]: the low and the high fence, widened as far as unseen groups need."""
    beyond = np.zeros(len(values))
    for train, test in folds:
        low, high, step = _ranges(values[train], y[train], margin)
        excess = np.fmax(low - values[test], values[test] - high) / step
        beyond[test] = np.nan_to_num(excess).max(1)
    needed = max(np.quantile(beyond[y == c], 1 - _REFUSED, method="lower") for c in np.unique(y))
    low, high, step = _ranges(values, y, margin)
    step *= max(1, _HEADROOM * needed)
    return np.array([low - step, high + step])


def _ranges(values: Array, y: Array, margin: _Margin) -> tuple[Array, Array, Array]:
    """Each measure's lowest and highest in any class, and its margin; NaN where none is known."""
    low, high = np.full((2, values.shape[1]), np.nan)
    columns = np.arange(values.shape[1])
    for label in np.unique(y):
        ordered = np.sort(values[y == label], axis=0)
        known = np.isfinite(ordered).sum(0)
        trimmed = (known * _TRIMMED).astype(int)
        low = np.fmin(low, ordered[trimmed, columns])
        high = np.fmax(high, ordered[known - 1 - trimmed, columns])
    step = margin.fixed + margin.ranges * (high - low)
    # A column that never varied gives no range to go by, so its own size stands in.
    return low, high, np.where(step == 0, margin.ranges * np.maximum(np.abs(high), 1), step)
