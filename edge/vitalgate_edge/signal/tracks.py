"""A buffer of the samples of channels that share a clock, which knows where its gaps are."""

from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window

# A sample may be this late before it counts as a gap: the larger of the two.
JITTER_S = 0.05
JITTER_PERIODS = 2.5
# Messages at half the rate look just like every other message being lost.
_SLOWEST_RATE_SHARE = 0.55
_EXACT_S = 0.02
_EXACT_AFTER_EVENTS = 4


if TYPE_CHECKING:
    Times = array[float]
else:
    Times = array  # it takes no subscript before Python 3.12


@dataclass(slots=True)
class Track:
    """Samples in time order. They are packed, since most arrive one at a time."""

    channels: tuple[int, ...]
    """Which of the model's inputs these are."""
    period_s: float
    """The sender's usual time from one sample to the next."""
    stated_period_s: float
    """The same, before any was learnt from its messages."""
    jitter_s: float
    interval: tuple[int, float] | None = None
    """The column whose values are the time since the previous event, and its unit in seconds."""
    exact_events: int | None = 0
    """How many stamps have matched those intervals; None once one has shown jitter."""
    times: Times = field(default_factory=lambda: array("d"))
    values: bytearray = field(default_factory=bytearray)
    """float32, [samples, channels]."""
    breaks: list[int] = field(default_factory=list)
    """The index of each sample that follows a gap."""

    @classmethod
    def of(
        cls,
        window: Window,
        inputs: Sequence[Input],
        channels: tuple[int, ...],
        rate_hz: float | None = None,
        jitter_s: float | None = None,
    ) -> Self:
        """An empty track, which expects the rate of training unless it is given another."""
        period_s = 1 / (rate_hz or inputs[channels[0]].rate_hz or window.rate_hz)
        units_s = enumerate(inputs[channel].interval_s for channel in channels)
        interval = next(((column, unit_s) for column, unit_s in units_s if unit_s), None)
        jitter_s = jitter_s or max(JITTER_S, JITTER_PERIODS * period_s)
        return cls(channels, period_s, period_s, jitter_s, interval)

    def steps_s(self, values: bytes) -> Array | float:
        """The time that should pass before each of these samples."""
        if self.interval is None:
            return self.period_s
        column, unit_s = self.interval
        intervals = np.frombuffer(values, np.float32)[column :: len(self.channels)].astype(float)
        return np.where(intervals > 0, intervals * unit_s, self.period_s)

    def extend(self, times_s: Array, values: bytes) -> None:
        """Add samples that are in order, and note the gaps before and among them."""
        before_s = np.concatenate((self.times[-1:] or times_s[:1], times_s[:-1]))
        holes_s = times_s - before_s - self.steps_s(values)
        if not self.times:
            holes_s[0] = 0
        late = holes_s > self.jitter_s
        if self.interval:
            self._find_lost_events(holes_s, late)
        if late.any():
            self.breaks += (np.flatnonzero(late) + len(self.times)).tolist()
        self.append(times_s, values)

    def _find_lost_events(self, holes_s: Array, late: Array) -> None:
        """Where stamps have so far matched the intervals, a single lost event shows."""
        if self.exact_events is None:
            return
        for index in np.flatnonzero((np.abs(holes_s) > _EXACT_S) & ~late):
            if (
                holes_s[index] < self.period_s / 3
                or self.exact_events + index < _EXACT_AFTER_EVENTS
            ):
                self.exact_events = None
                return
            late[index] = True
        self.exact_events += len(holes_s)

    def could_have_period(self, period_s: float) -> bool:
        return period_s * _SLOWEST_RATE_SHARE < self.stated_period_s

    def append(self, times_s: Array, values: bytes) -> None:
        """Add samples that are known to follow without a gap."""
        self.times.frombytes(times_s.tobytes())
        self.values += values

    def offsets_s(self, values: bytes, count: int) -> Array:
        """The time from the first of these samples to each, where no stamp tells."""
        if self.interval is None:
            return _even_offsets_s(count, self.period_s)
        since_before_s = np.cumsum(self.steps_s(values))
        offsets_s: Array = since_before_s - since_before_s[0]
        return offsets_s

    def read(self, first: int, last: int) -> Array:
        """A copy of samples `first` to `last`, both included, as [channels, samples]."""
        width = len(self.channels)
        count = last + 1 - first
        flat = np.frombuffer(self.values, np.float32, count * width, 4 * first * width)
        return flat.reshape(count, width).T.copy()

    def stop_after(self, first: int) -> int:
        """Where the unbroken stretch that holds sample `first` ends."""
        later = bisect_right(self.breaks, first)
        return self.breaks[later] if later < len(self.breaks) else len(self.times)

    def drop(self, count: int) -> None:
        """Forget the oldest samples."""
        del self.times[:count]
        del self.values[: 4 * count * len(self.channels)]
        if self.breaks:
            self.breaks = [index - count for index in self.breaks if index > count]


@lru_cache(16)
def _even_offsets_s(count: int, period_s: float) -> Array:
    return np.arange(count) * period_s
