"""StoredSignal as a page can draw it: few enough points, with its spikes and its gaps."""

import math
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import queries
from vitalgate_edge.history.packing import as_written
from vitalgate_edge.history.queries import StoredSignal

_LIVE_S, _LIVE_SAMPLES = 10.0, 60
_MOST_POINTS = 8000
_MOST_CHANNELS = 200


def newest(signal: StoredSignal) -> StoredSignal:
    layout, times_s, values = signal
    first = min(int(np.searchsorted(times_s, times_s[-1] - _LIVE_S)), len(times_s) - _LIVE_SAMPLES)
    first = len(times_s) - 1 if layout.is_table else max(0, first)
    return StoredSignal(layout, times_s[first:], as_written(values[first:, :_MOST_CHANNELS]))


def drawn(signal: StoredSignal) -> dict[str, Any]:
    layout, times_s, values = signal
    values = values[:, :_MOST_CHANNELS]
    if layout.is_table:
        times_s, values = times_s[-_MOST_CHANNELS:], values[-_MOST_CHANNELS:]
    else:
        times_s, values = _with_gaps(*_thinned(times_s, values), times_s)
    channels = [
        {
            "name": column.name,
            "unit": column.unit,
            "signal": column.signal,
            "values": (queries.as_categories(column, v) if column.categories else v).tolist(),
        }
        for column, v in zip(layout.inputs, values.T, strict=False)
    ]
    left_out = len(layout.inputs) - len(channels)
    shown = {"times_s": times_s.tolist(), "channels": channels, "channels_left_out": left_out}
    return shown | {"is_table": layout.is_table}


def _thinned(times_s: Array, values: Array) -> tuple[Array, Array]:
    """The lowest and highest of each stretch, so that no spike goes missing."""
    if len(times_s) <= _MOST_POINTS:
        return times_s, values
    firsts = np.arange(0, len(times_s), math.ceil(2 * len(times_s) / _MOST_POINTS))
    ends_s = [times_s[firsts], times_s[np.append(firsts[1:], len(times_s)) - 1]]
    extremes = [np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)]
    return np.stack(ends_s, 1).ravel(), np.stack(extremes, 1).reshape(-1, values.shape[1])


def _with_gaps(times_s: Array, values: Array, all_times_s: Array) -> tuple[Array, Array]:
    """An empty sample in each gap, so that no line is drawn across it."""
    if len(steps_s := np.diff(all_times_s)) == 0:
        return times_s, values
    gaps_s = all_times_s[:-1][steps_s > max(0.25, 5 * float(np.median(steps_s)))]
    at = np.searchsorted(times_s, gaps_s, "right")
    return np.insert(times_s, at, gaps_s + 1e-4), np.insert(values, at, math.nan, 0)
