"""Fine spectra on a scale of octaves, in which a model of a number can look for a rate."""

import math
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.bank import Feature, SignalFeatures
from vitalgate_training.features.holes import bridged
from vitalgate_training.features.moments import TINY, WindowMoments, log, moments
from vitalgate_training.features.sensors import sensor_axes
from vitalgate_training.features.spectra import Scale

RATE_FAMILY = "rate spectrum"
BINS_AN_OCTAVE = 32
# A frame shows from one cycle to this many, and lasts about this long: 5 to 320 a minute.
_MOST_CYCLES, _FRAME_S = 64, 12
_MOST_SOURCES = 4
# Movement reaches another sensor a little early or late.
_LAG_S = 0.064
# A part of the movement with less than this share of the variance is rounding, and stays in.
_LEAST_MOVEMENT = 1e-3
_FLOOR = 0.02


class _Octaves(Scale):
    @property
    def bins(self) -> Array:
        octaves = math.log2(max(2, min(_MOST_CYCLES, self.samples / 2)))
        return np.exp2(np.arange(int(octaves * BINS_AN_OCTAVE) + 1) / BINS_AN_OCTAVE)


class RateFeatures(SignalFeatures):
    """The usual features; each channel's mean and spread, which a number often simply follows; and
    the spectra, each as its logarithm and as its root."""

    @property
    def scale(self) -> Scale:
        window = self.window
        frame_s = max(_FRAME_S, 2 * _MOST_CYCLES / window.rate_hz)
        frames = math.ceil(window.length_s / frame_s / 4 * 3)
        return _Octaves(window, max(1, window.samples // frames // (3 * _MOST_CYCLES)), frames)

    def describe(self) -> list[Feature]:
        names, hz = list(_Sources(self.inputs).names), self.scale.hz
        name = "{}: rate spectrum".format
        spectra = [Feature(name(each), RATE_FAMILY, None) for each in names * 2 for _ in hz]
        levels = [
            Feature(f"{channel.name}: {measure}", "level", at)
            for at, channel in enumerate(self.inputs)
            for measure in ("mean", "spread")
        ]
        return [*self._usual.describe(), *levels, *spectra]

    @property
    def _usual(self) -> SignalFeatures:
        return SignalFeatures(self.window, self.inputs)

    def to_graph(self, x: Tensor, support: Array | None = None) -> Tensor:
        signal, sources = moments(x, self.window.samples), _Sources(self.inputs)
        levels = concat([signal.mean, signal.variance.op("Sqrt")], 2).reshape(0, -1)
        usual = concat([self._usual.to_graph(x, support), levels])
        width = 2 * len(sources.names) * len(self.scale.hz)
        if support is not None and not support[-1]:
            return usual.op("Pad", x.graph.ints([0, 0, 0, width]))
        power = sources.power(signal, self.scale)
        shares = power / (power.reduce("L2") + TINY)
        spectra = concat([log(shares, _FLOOR), (shares + _FLOOR**3).op("Sqrt")])
        return concat([usual, spectra.reshape(0, -1)])


class _Sources:
    """Each lone channel; each sensor of three axes, as one; and the former less the movement."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        same = sensor_axes(inputs)
        sets = list(dict.fromkeys(tuple(np.flatnonzero(row).tolist()) for row in same))
        lone, sensors = ([each for each in sets if len(each) == size] for size in (1, 3))
        self._axes = list(sensors[0]) if sensors else []
        self._disturbed = [at for (at,) in lone[:_MOST_SOURCES]] if sensors else []
        pooled = [
            members
            for kind in (lone, sensors)
            for members in (kind if len(kind) <= _MOST_SOURCES else [sum(kind, ())])
        ]
        self._pooling = np.array([np.isin(range(len(inputs)), each) for each in pooled], float)
        self._is_axis = same.sum(1) > 1
        self.names = ["+".join(inputs[at].name for at in each) for each in pooled]
        self.names += [f"{inputs[at].name} less movement" for at in self._disturbed]

    def power(self, signal: WindowMoments, scale: Scale) -> Tensor:
        """[windows, sources, bins]."""
        z, window = bridged(signal), scale.window
        # Axes add up at their true sizes, so that turning the sensor changes nothing.
        is_axis = self._is_axis[:, None]
        sizes = signal.variance * is_axis + ~is_axis
        sizes = sizes / (z.like(self._pooling.T @ self._pooling) @ sizes)
        channels, calm = len(is_axis), len(self._disturbed)
        if calm:
            lag = max(1, round(_LAG_S * window.rate_hz))
            movements = _lagged(z.take(self._axes), lag, window.samples)
            z = concat([z, _less(z.take(self._disturbed), movements)])
        power = scale.power(z, channels + calm)
        pooled = z.like(self._pooling) @ (power.slice(0, channels, axis=1) * sizes)
        return concat([pooled, power.slice(channels, channels + calm, axis=1)]) if calm else pooled


def _lagged(axes: Tensor, lag: int, samples: int) -> Tensor:
    padded = axes.op("Pad", axes.graph.ints([0, 0, lag, 0, 0, lag]), mode="edge")
    return concat([padded.slice(start, start + samples) for start in (lag, 0, 2 * lag)])


def _less(signals: Tensor, movements: Tensor) -> Tensor:
    """What least squares on nine standardised `movements` leaves of each signal (Gram-Schmidt)."""
    rest = concat([movements, signals])
    for _ in range(9):
        first, rest = rest.slice(0, 1, axis=1), rest.slice(1, None, axis=1)
        variance = (first * first).reduce("Mean") + _LEAST_MOVEMENT
        rest = rest - first * ((rest * first).reduce("Mean") / variance)
    return rest
