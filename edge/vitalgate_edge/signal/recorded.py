"""Time and cut a recording as the gateway would, had it come live."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.clock import BACKLOG_S, Stamps
from vitalgate_edge.signal.rates import ROUNDING_S, fit_rate
from vitalgate_edge.signal.tracks import Track, TrackSpec
from vitalgate_edge.signal.windows import Cut, Windower

_SAMPLES_PER_STEP = 8192
_SAMPLES_FOR_RATE = 100_000
# Samples further apart than this do not come in bursts, so their stamps are taken as they are.
_SLOWEST_BURSTS_S = 0.5


class RecordedTrack(NamedTuple):
    """Recorded channels that share a clock."""

    channels: tuple[int, ...]
    """Indices into the model's inputs."""
    times_s: Array
    values: Array
    """[samples, channels]."""


def cut_recording(
    window: Window, inputs: Sequence[Input], signals: Sequence[RecordedTrack]
) -> Iterator[Cut]:
    """The windows that the daemon would cut from these samples, whose times must not decrease."""
    tracks = [Track.of(TrackSpec.of(window, inputs, tuple(sorted(s.channels)))) for s in signals]
    windower, order = Windower.of(tracks), [np.argsort(signal.channels) for signal in signals]
    times = [_retimed(*each) for each in zip(tracks, signals, order, strict=True)]
    # Step through time, so that the buffers stay small.
    limits_s = [*times[windower.lead][_SAMPLES_PER_STEP::_SAMPLES_PER_STEP], math.inf]
    edges = [[0, *np.searchsorted(times_s, limits_s)] for times_s in times]
    for step in range(len(limits_s)):
        for index, (signal, edge) in enumerate(zip(signals, edges, strict=True)):
            if edge[step] < edge[step + 1]:
                part = slice(edge[step], edge[step + 1])
                values = np.asarray(signal.values[part][:, order[index]], np.float32)
                tracks[index].extend(times[index][part], values.tobytes())
        yield from windower.cut()


def _retimed(track: Track, signal: RecordedTrack, columns: Array) -> Array:
    """Set the track's rate, and give each sample's time: its stamp, unless stamps jitter."""
    stamps_s, spec, clock = np.asarray(signal.times_s, float), track.spec, track.clock
    if len(stamps_s) < 3 or spec.is_irregular:
        return stamps_s
    values = np.asarray(signal.values, np.float32)[:, columns].tobytes() if spec.interval else b""
    sample_s = stamps_s[:_SAMPLES_FOR_RATE]
    steps_s = np.broadcast_to(track.steps_s(values), len(stamps_s))
    # Most files are stamped at just the expected rate, which leaves nothing to measure.
    if all(np.ptp(late_s.cumsum()) < ROUNDING_S / 100 for late_s in _lateness_s(stamps_s, steps_s)):
        return stamps_s
    ratio = fit_rate(sample_s, np.cumsum(steps_s[: len(sample_s)])).significant(spec.window.events)
    clock.rescale(ratio)
    steps_s = np.broadcast_to(track.steps_s(values), len(stamps_s))
    is_slow = not spec.interval and clock.period_s > _SLOWEST_BURSTS_S
    if is_slow or min(map(np.min, _lateness_s(stamps_s, steps_s))) > -track.tolerance.exact_s:
        return stamps_s
    period_s, block = clock.period_s, max(32, round(2 * BACKLOG_S / clock.period_s))
    times_s, done, head_s = stamps_s.copy(), 0, None
    while done < len(stamps_s):
        part = slice(done, done + block)
        stamps = Stamps.of_each(stamps_s[part], steps_s[part] * (clock.period_s / period_s))
        head_s = clock.start(stamps) if head_s is None else head_s
        is_final = part.stop >= len(stamps_s)
        placed_s, anomaly, _ = clock.place(stamps, head_s, track.tolerance, is_final)
        times_s[done : done + len(placed_s)] = placed_s
        # Where the clock can make nothing of them, the stamps stand.
        done += len(placed_s) or block // 4
        head_s = placed_s[-1] if len(placed_s) and not anomaly else None
    clock.rescale(period_s / clock.period_s)
    ordered_s: Array = np.maximum.accumulate(times_s, out=times_s)
    return ordered_s


def _lateness_s(stamps_s: Array, steps_s: Array) -> Iterator[Array]:
    """How much longer each step is than it should be. It comes in blocks, to spare memory."""
    for start in range(0, len(stamps_s) - 1, _SAMPLES_FOR_RATE):
        part = slice(start, start + _SAMPLES_FOR_RATE + 1)
        yield np.diff(stamps_s[part], prepend=stamps_s[start]) - np.append(0, steps_s[part][1:])
