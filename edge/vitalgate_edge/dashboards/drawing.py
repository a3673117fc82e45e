"""Stored signal as a page can draw it. Every point is a sample, in the order of the samples."""

import math
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import queries
from vitalgate_edge.history.packing import as_written
from vitalgate_edge.history.queries import StoredSignal
from vitalgate_edge.model.card import Input

LONGEST_ON_PAPER_S = 300
"""Up to this length an ECG is drawn with all its samples, and beats are marked."""
_LIVE_S, _LIVE_SAMPLES = 10.0, 60
_MOST_POINTS, _MOST_ECG_POINTS = 8000, 300_000
_MOST_CHANNELS = _MOST_RECORDS = 200


def newest(signal: StoredSignal) -> StoredSignal:
    layout, times_s, values = signal
    first = min(int(np.searchsorted(times_s, times_s[-1] - _LIVE_S)), len(times_s) - _LIVE_SAMPLES)
    first = len(times_s) - 1 if layout.is_table else max(0, first)
    return StoredSignal(layout, times_s[first:], as_written(values[first:, :_MOST_CHANNELS]))


def drawn(signal: StoredSignal) -> dict[str, Any]:
    layout, times_s, values = signal
    if layout.is_table:
        times_s, values = times_s[-_MOST_RECORDS:], values[-_MOST_RECORDS:]
    gaps_s = np.zeros(0) if layout.is_table else _gaps_s(times_s)
    columns = zip(layout.inputs[:_MOST_CHANNELS], values.T, strict=False)
    channels = [_channel(column, times_s, own, gaps_s) for column, own in columns]
    left_out = len(layout.inputs) - len(channels)
    return {"channels": channels, "channels_left_out": left_out, "is_table": layout.is_table}


def _channel(column: Input, times_s: Array, values: Array, gaps_s: Array) -> dict[str, Any]:
    # A stream with no model says what a channel is only by its name.
    kind = column.signal or ("ecg" if column.name.casefold() == "ecg" else None)
    is_on_paper = kind == "ecg" and times_s[-1] - times_s[0] <= LONGEST_ON_PAPER_S
    kept = _extremes(values, _MOST_ECG_POINTS if is_on_paper else _MOST_POINTS)
    # An empty sample in each gap keeps a line from being drawn across it.
    at = np.searchsorted(times_s[kept], gaps_s, "right")
    times_s, values = (
        np.insert(times_s[kept], at, gaps_s + 1e-4),
        np.insert(values[kept], at, np.nan),
    )
    return {
        "name": column.name,
        "unit": column.unit,
        "signal": kind,
        "times_s": times_s.round(4).tolist(),
        "values": (queries.as_categories(column, values) if column.categories else values).tolist(),
    }


def _extremes(values: Array, most: int) -> Array:
    """The indices of the lowest and highest sample of each stretch, so that no spike is lost."""
    if len(values) <= most:
        return np.arange(len(values))
    size = math.ceil(2 * len(values) / most)
    rows = np.pad(values, (0, -len(values) % size), constant_values=np.nan).reshape(-1, size)
    lowest, highest = np.fmin(rows, np.inf).argmin(1), np.fmax(rows, -np.inf).argmax(1)
    return np.unique(np.stack([lowest, highest]) + size * np.arange(len(rows)))


def _gaps_s(times_s: Array) -> Array:
    """The time of the last sample before each gap. A line across a short one would hide a beat."""
    steps_s = np.diff(times_s)
    return (
        times_s[:-1][steps_s > max(0.04, 5 * float(np.median(steps_s)))]
        if len(steps_s)
        else steps_s
    )
