"""Tell input that is grossly unlike the training data: a wrong unit, sensor or table.

Each input is summed up in a few measures, and each measure gets a fence far outside all that any
class showed in training: the further, the more widely the measure ranged.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import msgspec
import numpy as np
from sklearn.cluster import KMeans

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Check, Input, Window
from vitalgate_export.graph import Graph, Tensor, concat
from vitalgate_training.datasets.folds import at_most, split
from vitalgate_training.features.beats.channels import holds_heartbeat_intervals
from vitalgate_training.features.beats.split import plain_channels, split_channels
from vitalgate_training.features.moments import TINY, WindowMoments, fill, log, moments
from vitalgate_training.features.running import run_graph
from vitalgate_training.features.sensors import sensor_axes
from vitalgate_training.fitting.readability import Plausibility, Readability

_FOLDS, _MOST_ROWS = 5, 50_000
# Fences move out until no class has more than this share of its held-out rows near them.
_REFUSED = 0.01
_FAR = 1e30


@dataclass(frozen=True)
class _Margin:
    """How far a fence stands from the training range: `fixed`, plus a number of such ranges."""

    fixed: float
    ranges: float
    trimmed: float = 0.001
    """This share of each class, at each end, may itself be a fault and does not move the fence."""
    headroom: float = 1.4
    """How much further a fence moves than the held-out rows ask."""
    tails: float = 0
    """Added to the margin: this many times the spacing of the outermost values on that side."""


_VALUE = _Margin(0, 1.5)
# Tight enough, where a column keeps to a narrow range, to tell pounds from kilograms.
_MAGNITUDE = _Margin(np.log(1.2), 0.15, headroom=1.05, tails=2)
_MEAN_MAGNITUDE = _Margin(np.log(4), 0.5)
_ODDNESS = _Margin(0.5, 0.5)
# One sensor may be turned, or pressed harder, on a new wearer; all of them together change less.
_CHANNEL_SIZE = _Margin(np.log(6), 0.1, 0.005)
_TOTAL_SIZE = _Margin(np.log(2.2), 0.1, 0.005)
_TEXTURE = _Margin(0.15, 0.15, 0.01)
_STRANGENESS = _Margin(0.15, 0.3, 0.01)
_CLIPPED = _Margin(0.04, 1, 0.005)
_TILT = _Margin(0.4, 0.1, 0.005)
# A sample this near the highest or the lowest, in standard deviations, is level with it.
_LEVEL = 2e-3
_SAMPLES_JUDGED = 256
# A channel is at rest below this share of its variance when lively.
_REST = 0.005
_TAIL_VALUES = 8
_MOST_KINDS = 16
_WINDOWS_A_KIND = 25

_UNIT = "{name} is {times} %s than in training; check its unit"
_SIZE = _UNIT % "larger", _UNIT % "smaller"
_RANGE = _UNIT % "higher", _UNIT % "lower"
_SENSOR = "{name} varies {times} %s than in training; check the sensor"
_SPREAD = _SENSOR % "more", _SENSOR % "less"
_CLIPPING = "{name} is cut off at its peaks, unlike in training; widen the sensor's range"
_TURNED = "{name} points another way than in training; check how the sensor is worn"
_PATTERN = "the signal's pattern is unlike any in training; check the sensor and its place"


class _Measure(NamedTuple):
    margin: _Margin
    values: Tensor
    """[rows, names], with NaN where there is nothing to judge."""
    check: Check
    is_log_size: bool = False
    alike: Array | None = None
    """[names, names]: whether two measures with no lower fence share the higher upper one."""


class Familiarity:
    """`novelty` is the distance from the middle of the fences, with 1 at a fence.

    `either_way` says that the model answers alike when an axis of a sensor is reversed.
    """

    def __init__(
        self, window: Window | None, inputs: tuple[Input, ...], either_way: bool = False
    ) -> None:
        self.window = window
        self.inputs = inputs
        self.either_way = either_way

    def fit(self, x: Array, y: Array, groups: Array) -> Self:
        window, inputs = self.window, self.inputs
        if len(x) > _MOST_ROWS:
            rows = at_most(_MOST_ROWS, np.arange(len(x)), y, 0)
            x, y, groups = x[rows], y[rows], groups[rows]
        self._fit_hearts(x)
        if self._hearts:
            # Beats are found at any gain and offset, so their channels need no fences.
            plain = plain_channels(inputs)
            x, inputs = x[:, plain], tuple(inputs[at] for at in plain)
        if not inputs:
            return self
        kind = _Windows(x, window, inputs, self.either_way) if window else _Records(x, inputs)
        self._measures = kind.measures
        folds = split(y, groups, _FOLDS, 0) if len(np.unique(groups)) > 1 else []
        measures, fences = self._measures(Graph(x.shape[1:]).x), []
        for number, measure in enumerate(measures):
            values = run_graph(partial(self._measure, number), x).astype(float)
            values[~np.isfinite(values)] = np.nan
            low, high = _fences(values, y, folds, measure.margin)
            if measure.alike is not None:
                high = (measure.alike * np.nan_to_num(high)).max(1)
                low = -high
            fences.append([low, high])
        low, high = np.hstack(fences)
        # Rounded, so that no patient's value can be worked out from a fence.
        unit = 10 ** np.floor(np.log10((high - low) / 50))
        self.middle_ = np.nan_to_num(np.round((high + low) / 2 / unit) * unit)
        self.reach_ = np.nan_to_num(np.ceil((high - low) / 2 / unit) * unit, nan=np.inf)
        decades = np.nan_to_num(self.reach_ / np.log(10), posinf=0).round(2)
        parts = np.split(decades, np.cumsum([len(m.check.names) for m in measures])[:-1])
        self.checks_ += tuple(
            msgspec.structs.replace(m.check, decades=tuple(part.tolist() * m.is_log_size))
            for m, part in zip(measures, parts, strict=True)
        )
        return self

    def _fit_hearts(self, x: Array) -> None:
        window, inputs = self.window, self.inputs
        self._hearts = self._intervals = None
        if window and any(map(holds_heartbeat_intervals, inputs)):
            self._intervals = Plausibility.fit(x, inputs)
        if window and any(channel.signal for channel in inputs):
            self._hearts = Readability.fit(x, window, inputs)
        self.checks_: tuple[Check, ...] = tuple(
            check for part in (self._intervals, self._hearts) if part for check in part.checks
        )

    def _heart_departures(self, x: Tensor) -> list[Tensor]:
        return [part.departures(x) for part in (self._intervals, self._hearts) if part]

    def _measure(self, number: int, x: Tensor) -> Tensor:
        return self._measures(x)[number].values

    def departures(self, x: Array) -> Array:
        """[rows, measures]: 0 midway between the fences, -1 at the low one and 1 at the high."""
        return run_graph(lambda x: self.outputs(x)["departures"], x)

    def novelty(self, x: Array) -> Array:
        """[rows]; above 1 is unfamiliar."""
        return run_graph(lambda x: self.outputs(x)["novelty"].reshape(-1, 1), x)[:, 0]

    def outputs(self, x: Tensor) -> dict[str, Tensor]:
        """A model file's `novelty` and `departures`."""
        parts = self._heart_departures(x)
        if self._hearts:
            x = split_channels(x, self._hearts.window, self.inputs).plain
        if plain_channels(self.inputs):
            values = concat([measure.values for measure in self._measures(x)])
            parts.append(fill((values - self.middle_) * (1 / self.reach_), 0))
        departures = concat(parts)
        novelty = departures.op("Abs").reduce("Max", keepdims=False)
        return {"novelty": novelty, "departures": departures}


class _Records:
    """Each value, its order of magnitude, and how far the magnitudes stray all together."""

    def __init__(self, x: Array, inputs: tuple[Input, ...]) -> None:
        self._names = tuple(column.name for column in inputs)
        # A category's index is no quantity, and the gateway itself refuses an unseen one.
        self._unless_text = np.where([column.categories is None for column in inputs], 0, np.nan)
        sizes = np.ma.log(np.abs(np.ma.masked_invalid(x)))
        self._usual = np.ma.filled(sizes.mean(0), 0).round(1)
        self._spread = np.ma.filled(sizes.std(0), 0).round(1) + 0.2

    def measures(self, x: Tensor) -> list[_Measure]:
        if np.isnan(self._unless_text).any():
            x = x + self._unless_text
        # Zero is the same in every unit, and 0 / 0 is NaN.
        sizes = (x.op("Abs") * (x / x)).op("Log")
        offsets = fill(sizes - self._usual, 0)
        oddness = offsets.op("Abs") @ (1 / self._spread / len(self._spread))[:, None]
        together = Check(
            ("",), "the values are unlike any record in training; check their units and order"
        )
        return [
            _Measure(_MAGNITUDE, sizes, Check(self._names, *_SIZE), is_log_size=True),
            _Measure(_VALUE, x, Check(self._names, *_RANGE)),
            _Measure(_MEAN_MAGNITUDE, offsets.reduce("Mean"), together),
            _Measure(_ODDNESS, oddness, together),
        ]


class _Windows:
    """The size of each channel, and the texture of the signal, which tells its kind of sensor."""

    def __init__(
        self, x: Array, window: Window, inputs: tuple[Input, ...], either_way: bool
    ) -> None:
        self._samples, self._names = x.shape[2], tuple(channel.name for channel in inputs)
        self._either_way, self._sensors = either_way, sensor_axes(inputs)
        self._are_events = window.events
        sample = x[:: 1 + len(x) // 2000]
        variances = run_graph(lambda x: moments(x, self._samples).variance.reshape(0, -1), sample)
        lively = np.quantile(np.nan_to_num(variances), 0.9, axis=0)
        self._rest_variance = _REST * np.exp2(np.log2(lively + TINY).round())[:, None]
        textures = run_graph(self._texture, sample)
        textures = textures[np.isfinite(textures).all(1)]
        self._directions, self._kinds = np.eye(textures.shape[1]), None
        if count := min(_MOST_KINDS, len(np.unique(textures, axis=0)) // _WINDOWS_A_KIND):
            self._kinds = KMeans(count, random_state=0).fit(textures).cluster_centers_.round(2)
        if count == _MOST_KINDS:
            # Along their principal axes, a mix of textures that never occurs together stands out.
            axes = np.linalg.eigh(np.cov(textures.T))[1]
            self._directions = np.hstack([self._directions, axes.round(2)])

    def measures(self, x: Tensor) -> list[_Measure]:
        signal = moments(x, self._samples)
        size, spread = (
            (power.op("Log") * 0.5 + _unless_flat(signal)).reshape(0, -1)
            for power in (signal.mean_square, signal.variance)
        )
        # Only samples that overflow can make the total NaN.
        total = fill(signal.mean_square.reduce("Mean", 1, keepdims=False), _FAR)
        texture = self._texture(x)
        measures = [
            _Measure(_CHANNEL_SIZE, size, Check(self._names, *_SIZE), is_log_size=True),
            _Measure(_TOTAL_SIZE, total.op("Log") * 0.5, Check(("the signal",), *_SIZE), True),
            _Measure(_CHANNEL_SIZE, spread, Check(self._names, *_SPREAD), is_log_size=True),
            *self._clipping(signal),
            *self._tilt(signal),
            _Measure(
                _TEXTURE,
                texture @ self._directions,
                Check(("",) * self._directions.shape[1], _PATTERN),
            ),
        ]
        if self._kinds is not None:
            # Rest and movement may lie far apart, with another sensor's texture between them.
            squares = texture.op("Gemm", -2 * self._kinds.T, (self._kinds**2).sum(1))
            nearest = squares.reduce("Min") + texture.reduce("SumSquare")
            measures.append(
                _Measure(_STRANGENESS, (nearest + 0.01).op("Sqrt"), Check(("",), _PATTERN))
            )
        return measures

    def _clipping(self, signal: WindowMoments) -> list[_Measure]:
        """The share of each channel's samples that are level with its highest, and its lowest."""
        if self._are_events:
            return []
        z = some = signal.standardised
        if (stride := math.ceil(self._samples / _SAMPLES_JUDGED)) > 1:
            some = z.op("Slice", *(z.graph.ints([n]) for n in (0, self._samples, -1, stride)))
        # A sample counts from 1 at the extreme down to 0, so that rounding moves no count.
        level = some - (z.reduce("Max") - _LEVEL), (z.reduce("Min") + _LEVEL) - some
        counts = concat([side.op("Relu").reduce("Sum") for side in level], 2) / _LEVEL
        # At rest, a sensor has few values to choose from, and many samples are level by chance.
        activity = signal.variance / (signal.variance + self._rest_variance)
        shares = (counts - 1).op("Relu") * activity * (stride / self._samples)
        names = tuple(name for name in self._names for _ in level)
        check = Check(names, _CLIPPING, poor_signal=True)
        # If the left foot's sensor clipped in training, the right one's may do so too.
        is_axis = np.repeat(self._sensors.sum(1) > 1, len(level))
        alike = np.equal.outer(is_axis, is_axis)
        return [_Measure(_CLIPPED, shares.reshape(0, -1), check, alike=alike)]

    def _tilt(self, signal: WindowMoments) -> list[_Measure]:
        """The share of gravity along each axis of a sensor, where the model goes by direction."""
        axes = np.flatnonzero(self._sensors.sum(1) > 1)
        if self._either_way or not len(axes):
            return []
        size = (signal.mean.like(self._sensors) @ signal.mean_square).op("Sqrt")
        tilt = (signal.mean / size).reshape(0, -1).take(axes)
        return [_Measure(_TILT, tilt, Check(tuple(self._names[i] for i in axes), _TURNED))]

    def _texture(self, x: Tensor) -> Tensor:
        """The mean over the channels, of measures that the feature bank mostly has anyway."""
        signal = moments(x, self._samples)
        _, size, power, _ = signal.step_moments
        offset = signal.mean / signal.mean_square.op("Sqrt")
        offset = offset.op("Abs") if self._either_way else offset
        parts = concat([log(size, 1e-4), log(power, 1e-8) * 0.5, offset], 2)
        return (parts + _unless_flat(signal)).reduce("Mean", 1, keepdims=False)


def _unless_flat(signal: WindowMoments) -> Tensor:
    """0, or NaN for a flat line, which is for the check on signal quality to judge."""
    return 0 / (signal.variance - 2 * TINY).op("Relu")


def _fences(values: Array, y: Array, folds: list[tuple[Array, Array]], margin: _Margin) -> Array:
    """[2, measures]: the low and the high fence, widened as far as unseen groups need."""
    beyond = np.zeros(len(values))
    for train, test in folds:
        low, high, step = _ranges(values[train], y[train], margin)
        excess = np.fmax((low - values[test]) / step[0], (values[test] - high) / step[1])
        beyond[test] = np.nan_to_num(excess).max(1)
    needed = max(np.quantile(beyond[y == label], 1 - _REFUSED) for label in np.unique(y))
    low, high, step = _ranges(values, y, margin)
    step *= max(1, margin.headroom * needed)
    return np.array([low - step[0], high + step[1]])


def _ranges(values: Array, y: Array, margin: _Margin) -> tuple[Array, Array, Array]:
    """Each measure's lowest and highest in any class, and its two margins; NaN if unknown."""
    low, high = np.full((2, values.shape[1]), np.nan)
    columns = np.arange(values.shape[1])
    for label in np.unique(y):
        ordered = np.sort(values[y == label], axis=0)
        known = np.isfinite(ordered).sum(0)
        trimmed = (known * margin.trimmed).astype(int)
        low = np.fmin(low, ordered[trimmed, columns])
        high = np.fmax(high, ordered[known - 1 - trimmed, columns])
    step = margin.fixed + margin.ranges * (high - low)
    # A column that never varied gives no range to go by, so its own size stands in.
    step = np.where(step == 0, margin.ranges * np.maximum(np.abs(high), 1), step)
    if not margin.tails:
        return low, high, np.array([step, step])
    kept = np.clip(values, low, high)
    return low, high, step + margin.tails * np.array([_tail(kept), _tail(-kept)])


def _tail(values: Array) -> Array:
    """For each column, how far its few lowest distinct values lie below the next, on average.

    New values pass the lowest by about that much. One value alone may be a count, and be doubled.
    """
    ordered = np.sort(values, axis=0)
    gaps = np.nan_to_num(np.diff(ordered, axis=0))
    ranks = np.cumsum(gaps > 0, axis=0)
    count = np.minimum(ranks.max(0, initial=0), _TAIL_VALUES)
    total = (gaps * ranks * (ranks <= _TAIL_VALUES)).sum(0)
    return np.asarray(np.where(count > 0, total / np.maximum(count, 1), np.log(2)))
