"""Runs that wait for their place in a track, and how they compare with it."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from operator import attrgetter

import numpy as np
from msgspec import Struct

from vitalgate_edge.arrays import Array
from vitalgate_edge.signal.clock import Stamps
from vitalgate_edge.signal.floor import highest, lowest
from vitalgate_edge.signal.rates import ROUNDING_S
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track

BY_ARRIVAL = -1
by_stamp = attrgetter("stamp_s")


class Held(Struct, gc=False):
    run: Run
    stamp_s: float
    lasts_s: float
    since_s: float
    """When it came."""
    sender: int
    """Tells apart the topics that runs come on; `BY_ARRIVAL` where the stamp is ours."""


def times_of(track: Track, run: Run) -> Array:
    """The time of each sample, if the run's stamps are right."""
    if run.times is not None:
        return np.frombuffer(run.times)
    assert run.time_s is not None
    offsets_s = track.offsets_s(run.values, run.count)
    times_s: Array = offsets_s + (run.time_s - offsets_s[-1] if run.marks_last else run.time_s)
    return times_s


def lasts_s(track: Track, run: Run) -> float:
    if track.spec.interval:
        return float(np.sum(track.steps_s(run.values)))
    return run.count * track.period_s


def continues(track: Track, run: Run, times_s: Array) -> bool:
    """Whether each sample comes when it is due, the first of them next in the track."""
    if track.spec.is_irregular:
        taken_s = np.diff(times_s, prepend=track.times[-1])
        return bool(taken_s[0] > 0 and taken_s.max() <= track.period_s + track.slack_s)
    exact_s, steps_s = track.exact_s, track.steps_s(run.values)
    first_step_s = steps_s if isinstance(steps_s, float) else steps_s.item(0)
    if not abs(times_s.item(0) - track.times[-1] - first_step_s) < exact_s:
        return False
    if run.times is None:
        return True
    taken_s = times_s[1:] - times_s[:-1]
    if not isinstance(steps_s, float):
        taken_s, steps_s = taken_s - steps_s[1:], 0.0
    return steps_s - lowest(taken_s) < exact_s and highest(taken_s) - steps_s < exact_s


def without_repeats(track: Track, run: Run, times_s: Array) -> Run | None:
    """The run less any first samples that the track has had, judged by what it still has."""
    track.bring_back()
    same_s = min(ROUNDING_S, track.period_s / 4)
    own = int(times_s.searchsorted(track.times[0] - same_s))
    index = bisect_left(track.times, times_s[own] - same_s) if own < run.count else len(track.times)
    if index == len(track.times) or track.times[index] > times_s[own] + same_s:
        return run
    overlap, size = min(run.count - own, len(track.times) - index), 4 * len(track.spec.channels)
    known = own + overlap
    if (
        run.values[own * size : known * size]
        != track.values[index * size : (index + overlap) * size]
    ):
        return run
    if known == run.count:
        return None
    return Run.stamped(run.track, run.values[known * size :], times_s[known:], are_ordered=True)


def all_times_of(track: Track, held: Sequence[Held]) -> Array:
    parts = [one.run.times or times_of(track, one.run).tobytes() for one in held]
    return np.frombuffer(b"".join(parts))


def stamps_of(track: Track, held: Sequence[Held]) -> Stamps:
    runs = [one.run for one in held]
    counts = [run.count for run in runs]
    ends = np.array(list(accumulate(counts)))
    if track.spec.is_irregular:
        stamps_s = all_times_of(track, held)
        steps_s = np.diff(stamps_s, prepend=track.times[-1] if track.times else stamps_s[0])
        steps_s = steps_s.clip(ROUNDING_S / 1000, track.period_s + track.slack_s)
        return Stamps.of_each(stamps_s, steps_s, ends)
    steps_s = np.empty(sum(counts))
    steps_s[:] = track.steps_s(values_of(held) if track.spec.interval else b"")
    if runs[0].times or any(run.times for run in runs):
        return Stamps.of_each(all_times_of(track, held), steps_s, ends)
    firsts = ends - counts
    stamped = np.where([run.marks_last for run in runs], ends - 1, firsts)
    stamps_s, stops = np.array([one.stamp_s for one in held]), np.arange(1, len(runs) + 1)
    return Stamps(steps_s, stamps_s, stamped, firsts, stops)


def values_of(held: Sequence[Held]) -> bytes:
    return b"".join([one.run.values for one in held])
