"""A buffer of the samples of channels that share a clock, which knows where samples were lost."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array, PackedFloats
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.clock import Clock, Tolerance
from vitalgate_edge.signal.floor import JITTER_S
from vitalgate_edge.signal.rates import ROUNDING_S, quantile
from vitalgate_edge.signal.squeezing import (
    squeeze_times,
    squeeze_values,
    unsqueeze,
    unsqueeze_times,
)

# For a model that takes no lost samples, a sample may be this late, or `JITTER_S`, with no gap.
JITTER_PERIODS = 2.5
# Below this share of the rate in training, too much of the spectrum is gone to answer.
MIN_RATE_SHARE = 0.7
# How many events were lost is judged by the intervals of this many before them.
USUAL_EVENTS = 8
_EXACT_EVENT_S = 0.02
_POSSIBLE_INTERVALS_S = (1e-5, 1e5)
_MOST_OVERSAMPLING = 64


@dataclass(frozen=True, slots=True)
class TrackSpec:
    """What the model and the config say of a track."""

    channels: tuple[int, ...]
    """Which of the model's inputs these are."""
    name: str
    """That of the first."""
    window: Window
    period_s: float
    is_rate_given: bool
    interval: tuple[int, float] | None
    """The column whose values are the time since the previous event, and its unit in seconds."""
    max_jitter_s: float | None
    least_hz: float
    """Samples that come more slowly make no window."""

    @classmethod
    def of(
        cls,
        window: Window,
        inputs: Sequence[Input],
        channels: tuple[int, ...],
        rate_hz: float | None = None,
        max_jitter_s: float | None = None,
    ) -> Self:
        """It expects the rate of training, unless it is given another."""
        first = inputs[channels[0]]
        period_s = 1 / (rate_hz or first.rate_hz or window.rate_hz)
        units_s = enumerate(inputs[channel].interval_s for channel in channels)
        interval = next(((column, unit_s) for column, unit_s in units_s if unit_s), None)
        least_hz = MIN_RATE_SHARE * (first.min_rate_hz or first.rate_hz or window.rate_hz)
        return cls(
            channels, first.name, window, period_s, bool(rate_hz), interval, max_jitter_s, least_hz
        )

    def is_filled_by(self, samples_s: float) -> bool:
        """Whether samples that last this long make a window, rounding apart."""
        return samples_s > 0.999 * self.window.length_s

    @property
    def is_irregular(self) -> bool:
        """Only its stamps say when a sample is due."""
        return self.window.events and not self.interval


@dataclass(slots=True)
class Track:
    """Samples in time order. They are packed, since most arrive one at a time."""

    spec: TrackSpec
    clock: Clock
    times: PackedFloats = field(default_factory=lambda: array("d"))
    values: bytearray = field(default_factory=bytearray)
    """float32, [samples, channels]."""
    breaks: list[int] = field(default_factory=list)
    """The index of each sample that follows a gap."""
    reported: int = 0
    """How many of the samples `take_new` has given."""
    older: list[tuple[bytes, bytes]] = field(default_factory=list)
    """The squeezed times and values of samples before those. Look back only after `bring_back`."""

    @classmethod
    def of(cls, spec: TrackSpec) -> Self:
        return cls(spec, Clock(spec.period_s))

    def respecify(self, spec: TrackSpec) -> None:
        if spec.interval:  # its period only scales the intervals
            self.clock.rescale(spec.period_s / self.spec.period_s)
        self.spec = spec

    @property
    def period_s(self) -> float:
        return self.clock.period_s

    @property
    def slack_s(self) -> float:
        """How far from a steady clock a sample's time may be."""
        return self.spec.max_jitter_s or max(JITTER_S, JITTER_PERIODS * self.clock.period_s)

    @property
    def exact_s(self) -> float:
        """Stamps that keep within this of their due time are taken as they are."""
        return _EXACT_EVENT_S if self.spec.interval else max(self.clock.period_s, ROUNDING_S) / 2

    @property
    def tolerance(self) -> Tolerance:
        spec, exact_s = self.spec, self.exact_s
        if spec.interval:
            # A strap's beats wait for its next notification, so they are up to a beat late.
            hole_s = spec.max_jitter_s or spec.period_s / 3
            loose_s = hole_s if spec.window.max_lost else self.slack_s
            return Tolerance(exact_s, hole_s, loose_s, max(loose_s, 1.5 * spec.period_s))
        fills_holes = spec.window.max_lost and not spec.window.events and not spec.max_jitter_s
        hole_s = max(exact_s, ROUNDING_S) if fills_holes else self.slack_s
        return Tolerance(exact_s, hole_s, hole_s, 0)

    def steps_s(self, values: bytes) -> Array | float:
        """The time that should pass before each of these samples."""
        spec, period_s = self.spec, self.clock.period_s
        if spec.interval is None:
            return period_s
        column, unit_s = spec.interval
        intervals = np.frombuffer(values, np.float32)[column :: len(spec.channels)].astype(float)
        low_s, high_s = _POSSIBLE_INTERVALS_S
        steps_s = intervals * (unit_s * period_s / spec.period_s)
        return np.where((steps_s > low_s) & (steps_s < high_s), steps_s, spec.period_s)

    def offsets_s(self, values: bytes, count: int) -> Array:
        """The time from the first of these samples to each, where no stamp tells."""
        if self.spec.interval is None:
            return _even_offsets_s(count, self.clock.period_s)
        since_before_s = np.cumsum(self.steps_s(values))
        offsets_s: Array = since_before_s - since_before_s[0]
        return offsets_s

    def append(self, times_s: Array, values: bytes) -> None:
        """Add samples that are known to follow without a hole."""
        self.times.frombytes(times_s.tobytes())
        self.values += values

    def extend(self, times_s: Array, values: bytes) -> None:
        """Add samples that are in order. A hole before or among them is filled with NaN, if the
        model takes that and it is shorter than a window; otherwise it is a gap."""
        spec, size = self.spec, 4 * len(self.spec.channels)
        before_s = np.concatenate((self.times[-1:] or times_s[:1], times_s[:-1]))
        steps_s = self.steps_s(values)
        holes_s, done = times_s - before_s - steps_s, 0
        if not self.times:
            holes_s[0] = 0
        # Filling may not make a message much larger than it came.
        spare = 4 * len(times_s) + _MOST_OVERSAMPLING * spec.window.samples
        is_hole = holes_s > np.maximum(self.tolerance.hole_s, steps_s / 4)
        for index in is_hole.nonzero()[0].tolist():
            self.append(times_s[done:index], values[done * size : index * size])
            done, hole_s = index, float(holes_s[index])
            lost = max(1, round(hole_s / self._usual_step_s()))
            takes_loss = spec.window.max_lost and not spec.is_irregular
            if takes_loss and not spec.is_filled_by(hole_s) and (spare := spare - lost) >= 0:
                lost_s = self.times[-1] + np.arange(1, lost + 1) * (hole_s / lost)
                self.append(lost_s, np.float32(np.nan).tobytes() * (lost * len(spec.channels)))
            else:
                self.breaks.append(len(self.times))
        self.append(times_s[done:], values[done * size :])

    def _usual_step_s(self) -> float:
        if self.spec.interval is None:
            return self.clock.period_s
        newest = bytes(self.values[-4 * len(self.spec.channels) * USUAL_EVENTS :])
        return quantile(np.asarray(self.steps_s(newest)))

    def read(self, first: int, last: int) -> Array:
        """A copy of samples `first` to `last`, both included, as [channels, samples]."""
        width = len(self.spec.channels)
        shape, strides = (width, last + 1 - first), (4, 4 * width)
        return np.ndarray(shape, np.float32, self.values, 4 * first * width, strides).copy()

    def take_new(self) -> tuple[Array, Array]:
        """The times and [samples, channels] values that were added since the last call."""
        first, self.reported = self.reported, len(self.times)
        return np.array(self.times[first:]), self.read(first, len(self.times) - 1).T

    def stop_after(self, first: int) -> int:
        """Where the unbroken stretch that holds sample `first` ends."""
        later = bisect_right(self.breaks, first)
        return self.breaks[later] if later < len(self.breaks) else len(self.times)

    def put_aside(self) -> None:
        """Squeeze all but the newest samples of an unbroken track."""
        count = len(self.times) - USUAL_EVENTS
        times_s, values = self.times[:count].tobytes(), self.read(0, count - 1).tobytes()
        self.older.append((squeeze_times(times_s), squeeze_values(values)))
        self.drop(count)
        self.times = self.times[:]  # an array keeps the room that it once had

    def bring_back(self) -> None:
        while self.older:
            squeezed_s, squeezed = self.older.pop()
            times_s, values = unsqueeze_times(squeezed_s), unsqueeze(squeezed)
            count = len(times_s) // 8
            self.times[:0] = array("d", times_s)
            self.values[:0] = np.frombuffer(values, np.float32).reshape(-1, count).T.tobytes()
            self.breaks = [index + count for index in self.breaks]
            self.reported += self.reported and count

    def drop(self, count: int) -> None:
        """Forget the oldest samples."""
        del self.times[:count]
        del self.values[: 4 * count * len(self.spec.channels)]
        if self.reported:
            self.reported = max(0, self.reported - count)
        if self.breaks:
            self.breaks = [index - count for index in self.breaks if index > count]


@lru_cache(16)
def _even_offsets_s(count: int, period_s: float) -> Array:
    return np.arange(count) * period_s
