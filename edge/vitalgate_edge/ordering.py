"""Put one track's messages in order: drop repeats, mend disorder, and tell a gap from a stray.

A run that continues the track is added at once. Any other is held. If the hole before it fills,
it was early. If the track goes on without it, it was a stray. If neither happens, it is settled:
the track goes on from it, after a gap, at another rate, or on a clock that was set back.
"""

import math
from array import array
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.card import Window
from vitalgate_edge.payloads.runs import Run
from vitalgate_edge.tracks import Track

# How far out of order a message may come: in sample time, and then on the gateway's clock.
REORDER_S = 2.0
REORDER_RUNS = 3
# A hole too small to be a gap is usually jitter, so it gets a shorter wait.
JITTER_WAIT_S = 0.25
_MAX_HELD_RUNS = 4096
# Two stamps of one sample differ by no more than their rounding.
_SAME_TIME_S = 0.0015
# Runs at half the rate look just like every other run being lost.
_SLOWEST_RATE_SHARE = 0.55
_REMEMBERED_MESSAGES = 4096

if TYPE_CHECKING:
    _Checksums = array[int]
else:
    _Checksums = array


@dataclass(slots=True)
class Recent:
    """Checksums of the latest messages."""

    checksums: _Checksums = field(default_factory=partial(array, "I"))

    def __contains__(self, checksum: int) -> bool:
        return array("I", [checksum]).tobytes() in self.checksums.tobytes()

    def trim(self) -> None:
        del self.checksums[:-_REMEMBERED_MESSAGES]


class _Held(NamedTuple):
    run: Run
    since_s: float
    progress: int
    """The sequencer's when this run came."""


@dataclass(slots=True)
class Sequencer:
    held: list[_Held] = field(default_factory=list)
    """In order of time."""
    stamp_s: float = -math.inf
    """The stamp of the newest run in the track."""
    spread: int = 0
    """That run's length, if the times of its samples were assumed from the rate."""
    progress: int = 0
    """Runs added so far."""
    strays: int = 0
    """Runs dropped, and not yet reported."""

    def add(self, window: Window, track: Track, run: Run, now_s: float) -> None:
        if not self._place(window, track, run):
            insort(self.held, _Held(run, now_s, self.progress), key=lambda held: _stamp_s(held.run))
        elif self.held:
            self._drain(window, track)

    def start_earlier(self, track: Track, now_s: float) -> None:
        """The very first message was out of order: take all back, to go after an earlier one."""
        values = np.frombuffer(bytes(track.values), np.float32).reshape(len(track.times), -1)
        run = Run.stamped(0, values, np.array(track.times))
        self.held.insert(0, _Held(run, now_s, self.progress))
        track.drop(len(track.times))

    def settle(self, window: Window, track: Track, now_s: float) -> float | None:
        """Stop waiting where that is due. A time that is returned means that the clock went back
        to it: empty the track, and call this again."""
        while self.held:
            if track.times:
                kept = self._without_strays(track)
                self.held, self.strays = kept, self.strays + len(self.held) - len(kept)
                if not (self.held and self._is_due(track, now_s)):
                    break
                if _stamp_s(self.held[0].run) <= self.stamp_s:
                    return _stamp_s(self.held[0].run)
                self._learn_slower_rate(window, track)
            run = self.held.pop(0).run
            self._append(window, track, run, _times_s(track, run))
            self._drain(window, track)
        return None

    def _place(self, window: Window, track: Track, run: Run) -> bool:
        """Add the run if it continues the track, or drop it if it is there. False if neither."""
        times_s = _times_s(track, run)
        if track.times:
            start_s, last_s = float(times_s[0]), track.times[-1]
            if start_s <= last_s + _SAME_TIME_S and (known := _repeated(track, run, times_s)):
                if known == run.count:
                    return True
                values = np.frombuffer(run.values, np.float32).reshape(run.count, -1)
                return self._place(window, track, Run.stamped(0, values[known:], times_s[known:]))
            hole_s = start_s - last_s - _first_step_s(track, run)
            if hole_s > track.period_s / 2 or _stamp_s(run) < self.stamp_s:
                return False
            if hole_s < -track.jitter_s:
                if not (period_s := self._implied_period_s(window, self.stamp_s, self.spread, run)):
                    return False
                track.period_s = period_s
                times_s = _times_s(track, run)
        self._append(window, track, run, times_s)
        return True

    def _append(self, window: Window, track: Track, run: Run, times_s: Array) -> None:
        assumed = run.times is None and not window.events
        hole_s = float(times_s[0]) - track.times[-1] - track.period_s if track.times else 0
        if assumed and abs(hole_s) <= _SAME_TIME_S:
            track.append(times_s, run.values)
        else:
            if track.times:
                # A little early or late: the samples between two stamps share the difference.
                if period_s := self._implied_period_s(window, self.stamp_s, self.spread, run):
                    if run.marks_last and hole_s <= track.jitter_s:
                        times_s = self.stamp_s + np.arange(1, run.count + 1) * period_s
                    elif hole_s <= track.jitter_s or abs(period_s / track.period_s - 1) < 0.03:
                        _respace(track, self.spread, float(times_s[0]), period_s)
                times_s = np.maximum(times_s, track.times[-1])
            track.extend(times_s, run.values)
        self.stamp_s, self.spread = _stamp_s(run), run.count if assumed else 0
        self.progress += 1

    def _drain(self, window: Window, track: Track) -> None:
        """Add the held runs that now fit."""
        index = bisect_left(self.held, self.stamp_s, key=lambda held: _stamp_s(held.run))
        while index < len(self.held) and self._place(window, track, self.held[index].run):
            del self.held[index]

    def _without_strays(self, track: Track) -> list[_Held]:
        """The track went on after a stray came, and it is too late or too far ahead to fit."""
        if self.held[0].progress == self.progress == self.held[-1].progress:
            return self.held
        ahead = [held for held in self.held if _stamp_s(held.run) > self.stamp_s]
        reach_s = track.times[-1] + 30 * max(REORDER_S, track.jitter_s)
        if any(held.progress == self.progress for held in ahead[:1]) or len(ahead) > 1:
            reach_s = math.inf  # others agree with it, so there was a gap
        return [
            held
            for held in self.held
            if held.progress == self.progress or self.stamp_s < _stamp_s(held.run) <= reach_s
        ]

    def _is_due(self, track: Track, now_s: float) -> bool:
        first, last = self.held[0], self.held[-1]
        span_s = _stamp_s(last.run) - _stamp_s(first.run)
        if len(self.held) >= _MAX_HELD_RUNS or (
            len(self.held) > REORDER_RUNS and span_s >= REORDER_S
        ):
            return True
        if _stamp_s(first.run) <= self.stamp_s and len(self.held) == 1:
            return False  # one old message alone is no new clock
        hole_s = float(_times_s(track, first.run)[0]) - track.times[-1] - track.period_s
        return now_s - first.since_s >= (
            JITTER_WAIT_S if 0 < hole_s <= track.jitter_s else REORDER_S
        )

    def _learn_slower_rate(self, window: Window, track: Track) -> None:
        """The same hole after two runs in a row is no hole: the device samples more slowly."""
        if len(self.held) > 1:
            one, two = self.held[0].run, self.held[1].run
            period_s = self._implied_period_s(window, self.stamp_s, self.spread, one)
            next_s = self._implied_period_s(window, _stamp_s(one), one.count, two)
            if period_s and next_s and period_s * _SLOWEST_RATE_SHARE < track.period_s:
                change_s = period_s - track.period_s
                if abs(next_s - period_s) < 0.1 * change_s:
                    track.period_s = period_s

    @staticmethod
    def _implied_period_s(window: Window, before_s: float, spread: int, run: Run) -> float | None:
        """The spacing that would lead from the stamp before to this run's without a hole."""
        samples = run.count if run.marks_last else spread
        if window.events or run.times is not None or samples < 2 or _stamp_s(run) <= before_s:
            return None
        return (_stamp_s(run) - before_s) / samples


def _stamp_s(run: Run) -> float:
    assert run.time_s is not None
    return run.time_s


def _times_s(track: Track, run: Run) -> Array:
    if run.times is not None:
        return np.frombuffer(run.times)
    offsets_s = track.offsets_s(run.values, run.count)
    times_s: Array = offsets_s + (_stamp_s(run) - offsets_s[-1] if run.marks_last else run.time_s)
    return times_s


def _first_step_s(track: Track, run: Run) -> float:
    steps_s = track.steps_s(run.values)
    return float(steps_s[0]) if isinstance(steps_s, np.ndarray) else steps_s


def _repeated(track: Track, run: Run, times_s: Array) -> int:
    """How many of the run's first samples the track has had, judged by those that it still has."""
    same_s = min(_SAME_TIME_S, track.period_s / 4)
    own = int(times_s.searchsorted(track.times[0] - same_s))
    if own == run.count:
        return 0
    index = bisect_left(track.times, times_s[own] - same_s)
    if index == len(track.times) or track.times[index] > times_s[own] + same_s:
        return 0
    overlap, size = min(run.count - own, len(track.times) - index), 4 * len(track.channels)
    theirs = track.values[index * size : (index + overlap) * size]
    return own + overlap if run.values[own * size : (own + overlap) * size] == theirs else 0


def _respace(track: Track, count: int, next_s: float, period_s: float) -> None:
    """Space the newest samples so that they lead evenly to `next_s`."""
    count = min(count, len(track.times))
    times_s = next_s - np.arange(count, 0, -1) * period_s
    track.times[-count:] = array("d", times_s.tobytes())
