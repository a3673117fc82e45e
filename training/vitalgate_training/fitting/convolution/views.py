"""What the network sees of a window. Training runs this same piece of graph."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.holes import stretched
from vitalgate_training.features.moments import TINY, moments
from vitalgate_training.features.sensors import sensor_axes

# A longer window is averaged down to this, which bounds the time of a fit and of an answer.
_MOST_PLACES = 128
_WINDOWS_MEASURED = 1000


@dataclass(frozen=True)
class Views:
    """Each channel less its mean, with 0 in a hole, and a ramp that tells the place in the window.

    Nothing changes when one of a sensor's three axes is reversed.
    """

    window: Window
    sensors: list[Array]
    """The channels of each sensor that has three axes."""
    others: Array
    spreads: Array | None
    """[channels, 1]: the usual spread. Without it each window is scaled by its own."""

    @classmethod
    def of(cls, dataset: Dataset, use_gain: bool) -> Self:
        assert dataset.window is not None
        same = sensor_axes(dataset.inputs)
        sensors = [np.flatnonzero(row) for row in np.unique(same, axis=0) if row.sum() > 1]
        spreads = None
        if use_gain:
            some = np.ma.masked_invalid(dataset.x[:: 1 + len(dataset.x) // _WINDOWS_MEASURED])
            usual = some.astype(float).std(2).mean(0).filled(0)
            spreads = (same @ usual / same.sum(1))[:, None] + math.sqrt(TINY)
        return cls(dataset.window, sensors, np.flatnonzero(same.sum(1) == 1), spreads)

    def to_graph(self, x: Tensor) -> Tensor:
        """[windows, channels, samples] to [windows, views, places]."""
        samples = self.window.samples
        signal = moments(stretched(x, samples) if self.window.timed else x, samples)
        scaled = signal.standardised if self.spreads is None else signal.centred / self.spreads
        views = [scaled.take(self.others)] if len(self.others) else []
        for axes in self.sensors:
            # For an accelerometer, the mean is gravity.
            up = signal.mean.take(axes) / signal.mean_square.take(axes).reduce("Sum", 1).op("Sqrt")
            movement = scaled.take(axes)
            along = movement * up
            vertical = along.reduce("Sum", 1)
            level = (movement - vertical * up).reduce("L2", 1)
            views += [vertical, level, along, movement.op("Abs")]
        joined, stride = concat(views), math.ceil(samples / _MOST_PLACES)
        if stride > 1:
            joined = joined.op("AveragePool", kernel_shape=[stride], strides=[stride])
        # Draws outliers in, as asinh would at several times the cost.
        joined = joined / (joined.op("Abs") + 1).op("Sqrt")
        ramp = joined.slice(0, 1, axis=1) * 0 + np.linspace(-1, 1, samples // stride)
        return concat([joined, ramp])
