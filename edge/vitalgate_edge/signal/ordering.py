"""Put one track's messages in order: drop repeats, mend disorder, and tell a gap from a stray.

A run that continues the track is added at once. Any other is held. If the hole before it fills,
it was early. If the track goes on without it, it was a stray. If neither happens, it is settled:
the track goes on from it, after a gap, at another rate, or on a clock that was set back.
Whatever is hard to undo takes a second run that agrees.
"""

import math
from array import array
from bisect import bisect_left, insort
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track

# How far out of order a message may come: in sample time, and then on the gateway's clock.
REORDER_S = 2.0
REORDER_RUNS = 3
# A hole too small to be a gap is usually jitter, so it gets a shorter wait.
JITTER_WAIT_S = 0.25
# A stamp taken at sending may be this early. One that is may as well be twice that late.
_EARLY_S = 0.1
_FAR_FUTURE_S = 3600.0
_MAX_HELD_RUNS = 4096
# Two stamps of one sample differ by no more than their rounding.
_SAME_TIME_S = 0.0015


class _Held(NamedTuple):
    stamp_s: float
    run: Run
    since_s: float
    progress: int
    after_s: float
    """These two are the sequencer's `progress` and `stamp_s` when the run came."""


_by_stamp = attrgetter("stamp_s")


@dataclass(slots=True)
class Sequencer:
    held: list[_Held] = field(default_factory=list)
    """In order of time."""
    stamp_s: float = -math.inf
    """The stamp of the newest run in the track."""
    spread: int = 0
    """That run's length, if the times of its samples were assumed from the rate."""
    progress: int = 0
    """How many runs continued the track as they came."""
    progress_s: float = 0.0
    every_s: float = 0.0
    """When the newest run in the track came, and how long after the one before."""
    strays: int = 0
    """Runs dropped, and not yet reported."""

    def add(self, window: Window, track: Track, run: Run, now_s: float) -> None:
        before_s, stamp_s = self.stamp_s, _stamp_s(run)
        # At twice the rate, every second run would seem to fit: none may pass one that is held.
        next_held = bisect_left(self.held, before_s, key=_by_stamp)
        passes = next_held < len(self.held) and self.held[next_held].stamp_s < stamp_s
        if passes or not self._place(window, track, run):
            if stamp_s > before_s:
                self._drop_up_to(before_s)
            insort(self.held, _Held(stamp_s, run, now_s, self.progress, before_s), key=_by_stamp)
        elif self.stamp_s > before_s:
            self.progress += 1
            self.progress_s, self.every_s = now_s, now_s - (self.progress_s or now_s)
            if self.held:
                self._drop_up_to(before_s)
                self._drain(window, track)
            while self.held and self._is_left_behind(self.held[-1]):
                self.held.pop()
                self.strays += 1

    def start_earlier(self, track: Track, run: Run, now_s: float) -> None:
        """If the very first message was out of order, take all back to go after this one."""
        times_s = _times_s(track, run)
        reach_s = max(REORDER_S, REORDER_RUNS * _duration_s(track, times_s))
        if times_s[0] < track.times[0] <= times_s[-1] + reach_s:
            values = np.frombuffer(bytes(track.values), np.float32).reshape(len(track.times), -1)
            later = Run.stamped(0, values, np.array(track.times))
            self.held.insert(0, _Held(track.times[0], later, now_s, self.progress, self.stamp_s))
            track.drop(len(track.times))
            self.stamp_s = -math.inf

    def settle(self, window: Window, track: Track, now_s: float) -> float | None:
        """Stop waiting where that is due. A time that is returned means that the clock went back
        to it: empty the track, and call this again."""
        while self.held:
            first = self.held[0]
            if track.times:
                if not self._is_due(track, now_s):
                    break
                self._learn_rate(window, track)
                hole_s = _hole_s(track, first.run, _times_s(track, first.run))
                if first.stamp_s < self.stamp_s or hole_s < -max(track.jitter_s, _EARLY_S):
                    return first.stamp_s
            self._release(0)
            self._append(window, track, first.run, _times_s(track, first.run))
            self._drain(window, track)
        return None

    def _place(self, window: Window, track: Track, run: Run) -> bool:
        """Add the run if it continues the track, or drop it if it is there. False if neither."""
        times_s = _times_s(track, run)
        if track.times:
            overlaps = times_s[0] <= track.times[-1] + _SAME_TIME_S
            if overlaps and (known := _repeated(track, run, times_s)):
                if known == run.count:
                    return True
                values = np.frombuffer(run.values, np.float32).reshape(run.count, -1)
                return self._place(window, track, Run.stamped(0, values[known:], times_s[known:]))
            hole_s = _hole_s(track, run, times_s)
            fits = -max(track.jitter_s, _EARLY_S) <= hole_s <= track.period_s / 2
            if not fits or _stamp_s(run) < self.stamp_s:
                return False
        self._append(window, track, run, times_s)
        return True

    def _append(self, window: Window, track: Track, run: Run, times_s: Array) -> None:
        assumed = run.times is None and not window.events
        hole_s = _hole_s(track, run, times_s) if track.times else 0
        if assumed and abs(hole_s) <= _SAME_TIME_S:
            track.append(times_s, run.values)
        else:
            period_s = _implied_period_s(window, self.stamp_s, self.spread, run)
            if period_s and track.times and hole_s <= track.jitter_s:
                # A little early or late: the samples between two stamps share the difference.
                track.jitter_s = max(track.jitter_s, 2 * min(-hole_s, _EARLY_S))
                if run.marks_last:
                    times_s = self.stamp_s + np.arange(1, run.count + 1) * period_s
                else:
                    _respace(track, self.spread, float(times_s[0]), period_s)
            track.extend(
                np.maximum(times_s, track.times[-1]) if track.times else times_s, run.values
            )
        self.stamp_s, self.spread = _stamp_s(run), run.count if assumed else 0

    def _drain(self, window: Window, track: Track) -> None:
        """Add the held runs that now fit."""
        index = bisect_left(self.held, self.stamp_s, key=_by_stamp)
        while index < len(self.held) and self._place(window, track, self.held[index].run):
            self._release(index)

    def _release(self, index: int) -> None:
        self.progress_s = max(self.progress_s, self.held.pop(index).since_s)

    def _drop_up_to(self, stamp_s: float) -> None:
        """The clock goes on as before, so what lies behind it came too late."""
        late = bisect_left(self.held, stamp_s, key=_by_stamp)
        del self.held[:late]
        self.strays += late

    def _is_left_behind(self, held: _Held) -> bool:
        """The track went on for longer than any disorder, and is still not near this run."""
        return (
            self.progress - held.progress > REORDER_RUNS
            and held.after_s + REORDER_S < self.stamp_s < held.stamp_s - REORDER_S
        )

    def _is_due(self, track: Track, now_s: float) -> bool:
        first, count = self.held[0], len(self.held)
        times_s = _times_s(track, first.run)
        hole_s, duration_s = _hole_s(track, first.run, times_s), _duration_s(track, times_s)
        if first.stamp_s < self.stamp_s:
            if count == 1 or self.held[1].stamp_s >= self.stamp_s:
                return False
        elif count == 1 and min(hole_s, first.stamp_s - now_s) > _FAR_FUTURE_S:
            return False
        span_s = self.held[-1].stamp_s - first.stamp_s
        if count >= _MAX_HELD_RUNS or (count > REORDER_RUNS and span_s >= REORDER_S):
            return True
        is_jitter = 0 < hole_s <= track.jitter_s
        wait_s = JITTER_WAIT_S if is_jitter else REORDER_S
        if not is_jitter or hole_s > duration_s / 2:
            # A device that sends seldom, and is not in a backlog, gets time for its next message.
            every_s = max(self.every_s, first.since_s - self.progress_s)
            wait_s = max(wait_s, min(2 * duration_s, 1.5 * every_s))
        return now_s - max(first.since_s, self.progress_s) >= wait_s

    def _learn_rate(self, window: Window, track: Track) -> None:
        """The same hole or overlap after two runs in a row is neither: it is another rate."""
        if len(self.held) > 1:
            one, two = self.held[0].run, self.held[1].run
            period_s = _implied_period_s(window, self.stamp_s, self.spread, one)
            next_s = _implied_period_s(window, _stamp_s(one), one.count, two)
            if period_s and next_s and track.could_have_period(period_s):
                samples = one.count if one.marks_last else self.spread
                change_s = abs(period_s - track.period_s)
                if abs(next_s - period_s) < 0.05 * change_s + _SAME_TIME_S / samples:
                    track.period_s = period_s
                    if not one.marks_last:
                        _respace(track, self.spread, _stamp_s(one), period_s)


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


def _duration_s(track: Track, times_s: Array) -> float:
    return float(times_s[-1] - times_s[0]) + track.period_s


def _hole_s(track: Track, run: Run, times_s: Array) -> float:
    """How much later than expected the run starts."""
    steps_s = track.steps_s(run.values)
    step_s = float(steps_s[0]) if isinstance(steps_s, np.ndarray) else steps_s
    return float(times_s[0]) - track.times[-1] - step_s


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
