"""What the network and the trees see of a window. Training runs this same piece of graph."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.holes import stretched
from vitalgate_training.features.moments import TINY, ahead, moments
from vitalgate_training.features.sensors import sensor_axes

# A longer window is averaged down to this, which bounds the time of a fit and of an answer.
_MOST_PLACES = 128
_WINDOWS_MEASURED = 1000
# Brings the raw axes, as shares of their sensor's RMS, to about the range of the other views.
_RAW_GAIN = 3
_PARTS, _QUANTILES = 4, np.array([0.9, 0.5, 0.1])
# Sorting is slow, so quantiles come from no more places than this.
_MOST_SORTED = 32


@dataclass(frozen=True)
class Views:
    """Each channel less its mean, with 0 in a hole.

    A sensor with three axes gives its vertical, horizontal and total movement, and its raw axes.
    """

    window: Window
    sensors: list[Array]
    """The channels of each sensor that has three axes."""
    others: Array
    spreads: Array | None
    """[channels, 1]: the usual spread. Without it each window is scaled by its own."""
    either_way: bool
    """Whether nothing may change when one of a sensor's axes is reversed."""

    @classmethod
    def of(cls, dataset: Dataset, use_gain: bool, either_way: bool) -> Self:
        assert dataset.window is not None
        same = sensor_axes(dataset.inputs)
        sensors = [np.flatnonzero(row) for row in np.unique(same, axis=0) if row.sum() > 1]
        spreads = None
        if use_gain:
            some = np.ma.masked_invalid(dataset.x[:: 1 + len(dataset.x) // _WINDOWS_MEASURED])
            usual = some.astype(float).std(2).mean(0).filled(0)
            spreads = (same @ usual / same.sum(1))[:, None] + math.sqrt(TINY)
        return cls(dataset.window, sensors, np.flatnonzero(same.sum(1) == 1), spreads, either_way)

    def to_graph(self, x: Tensor) -> Tensor:
        """[windows, views, places]. The last view is a ramp, which tells the place."""
        views = self._views(x)
        return concat([views, views.slice(0, 1, axis=1) * 0 + np.linspace(-1, 1, self._places)])

    def outlines(self, x: Tensor) -> Tensor:
        """[windows, features]: each view's quantiles, steps, and level and spread over time."""
        views, places = self._views(x), self._places
        parts = np.arange(places)[:, None] * _PARTS // places == np.arange(_PARTS)
        shares = np.c_[parts, np.ones(places)] / np.maximum([*parts.sum(0), places], 1)
        levels = views @ shares
        spreads = (views - views.reduce("Mean")).op("Abs") @ shares
        change = views @ (shares[:, [_PARTS - 1]] - shares[:, [0]])
        steps = (views - ahead(views, 1)).slice(0, max(1, places - 1)).op("Abs")
        count = min(places, _MOST_SORTED)
        some = views.take(np.linspace(0, places - 1, count).round(), axis=-1)
        falling = x.graph.node("TopK", [some, x.graph.ints([count])], [np.float32, np.int64])[0]
        quantiles = falling.take(np.round((1 - _QUANTILES) * (count - 1)), axis=-1)
        found = [levels, spreads, change, views.reduce("Max"), quantiles, views.reduce("Min")]
        return concat([*found, steps.reduce("Mean"), steps.reduce("Max")], 2).reshape(0, -1)

    @property
    def _stride(self) -> int:
        return math.ceil(self.window.samples / _MOST_PLACES)

    @property
    def _places(self) -> int:
        return self.window.samples // self._stride

    def _views(self, x: Tensor) -> Tensor:
        samples, stride = self.window.samples, self._stride
        signal = moments(stretched(x, samples) if self.window.timed else x, samples)
        scaled = signal.standardised if self.spreads is None else signal.centred / self.spreads
        views = [scaled.take(self.others)] if len(self.others) else []
        for axes in self.sensors:
            # For an accelerometer, the mean is gravity.
            size = signal.mean_square.take(axes).reduce("Sum", 1).op("Sqrt")
            up, movement = signal.mean.take(axes) / size, scaled.take(axes)
            along = movement * up
            vertical = along.reduce("Sum", 1)
            level = (movement - vertical * up).reduce("L2", 1)
            raw = (signal.centred.take(axes) / size + up) * _RAW_GAIN
            total = raw.reduce("L2", 1) - _RAW_GAIN
            directed = [each.op("Abs") if self.either_way else each for each in (movement, raw)]
            views += [vertical, level, total, along, *directed]
        joined = concat(views)
        if stride > 1:
            joined = _averaged(joined, samples, stride)
        # Draws outliers in, as asinh would at several times the cost.
        return joined / (joined.op("Abs") + 1).op("Sqrt")


def _averaged(x: Tensor, samples: int, stride: int) -> Tensor:
    """The mean of each `stride` samples. As a product of blocks, it is faster than AveragePool."""
    places, spare = divmod(samples, stride)
    block = max(size for size in range(1, 16) if places % size == 0)
    blocks = (x.slice(0, -spare) if spare else x).reshape(0, -1, block * stride)
    return (blocks @ (np.eye(block).repeat(stride, axis=0) / stride)).reshape(0, -1, places)
