"""Run a model file again on stored signal: to find its beats, and what moved an answer."""

import heapq
import math
import time
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.queries import StoredSignal
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card, Window

_SHOWN = 5
_GIVE_UP_S = 3.0
# Drift, gait, tremor and freezing, the QRS complex, and muscle
_BAND_EDGES_HZ = (0.0, 0.5, 3.0, 8.0, 20.0, math.inf)
_USUAL_OF = 9
# Of the log of the odds, or of a number's spread: a smaller move is not worth a line.
_LEAST_MOVE = 0.1


def beats_in(model: Model, signal: StoredSignal) -> list[tuple[float, float | None]]:
    """The time and, if the model tells it, the kind of each beat in its first ECG or PPG."""
    window, names = model.card.window, [column.name for column in signal.layout.inputs]
    if not window or not any(c.signal and c.name in names for c in model.card.inputs):
        return []
    times_s, lasts_s = signal.times_s, (window.samples - 1) / window.rate_hz
    room_s = max(0, times_s[-1] - times_s[0] - lasts_s)
    starts_s = times_s[0] + np.linspace(0, room_s, 1 + math.ceil(2 * room_s / lasts_s))
    if (beats_s := model.beats(x := windows_of(model.card, signal, starts_s))) is None:
        return []
    # The windows overlap, and each speaks for its middle.
    beats_s, turns_s = beats_s + starts_s[:, None], (starts_s[1:] + starts_s[:-1] + lasts_s) / 2
    is_ours = np.searchsorted(turns_s, beats_s) == np.arange(len(x))[:, None]
    is_ours &= beats_s <= times_s[-1]
    kinds = np.full(beats_s.shape, None) if (told := model.beat_kinds(x)) is None else told
    return sorted(zip(beats_s[is_ours].tolist(), kinds[is_ours].tolist(), strict=True))


def windows_of(card: Card, signal: StoredSignal, starts_s: Array) -> Array:
    """The model's input from each of those times on; NaN where no sample is near."""
    assert card.window
    (layout, times_s, values), rate_hz = signal, card.window.rate_hz
    names = [column.name for column in layout.inputs]
    wanted_s = starts_s[:, None] + np.arange(card.window.samples) / rate_hz
    after = np.searchsorted(times_s, wanted_s, "right")
    steps_s = np.diff(times_s, prepend=-math.inf, append=math.inf)
    is_lost = steps_s[after] > 2.5 * max(float(np.median(steps_s)), 1 / rate_hz)
    x = np.zeros((len(starts_s), *card.shape), np.float32)
    for at, column in enumerate(card.inputs):
        if column.name in names:
            found = np.interp(wanted_s, times_s, values[:, names.index(column.name)])
            x[:, at] = np.where(is_lost, math.nan, found)
    return x


def explain(model: Model, x: Array, label: str) -> dict[str, Any]:
    """Take one thing at a time out of a record, or out of a window of [channels, samples]."""
    quantity, deadline_s = model.card.quantity, time.monotonic() + _GIVE_UP_S
    index = 0 if quantity else model.card.classes.index(label)

    def answer(changed: Array) -> float:
        return float(model.run(changed[None].astype(np.float32))[0][0, index])

    def evidence(given: float) -> float:
        if quantity:
            return given / quantity.spread * (-1 if label == "below" else 1)
        return math.log((max(given, 0) + 1e-4) / (max(1 - given, 0) + 1e-4))

    whole, found, is_complete = answer(x), list[dict[str, Any]](), True
    beats_s = model.beats(x[None].astype(np.float32))
    beats_s = None if beats_s is None else np.sort(beats_s[np.isfinite(beats_s)])
    for name, changed in _variants(model.card, x, beats_s):
        without = answer(changed)
        if abs(move := evidence(whole) - evidence(without)) >= _LEAST_MOVE:
            found.append({"name": name, "without": without, "move": move})
        if not (is_complete := time.monotonic() < deadline_s):
            break
    most = heapq.nlargest(_SHOWN, found, key=lambda feature: abs(feature["move"]))
    return {"answer": whole, "features": most, "is_complete": is_complete}


def _variants(card: Card, x: Array, beats_s: Array | None) -> Iterator[tuple[str, Array]]:
    for at, column in enumerate(card.inputs):
        if np.isnan(x[at]).all():
            continue
        parts: Iterator[tuple[str, Any]] = iter([("", math.nan)])
        if card.window:
            parts = _parts(card.window, x[at], beats_s if column.signal else None)
        for part, rest in parts:
            changed = x.copy()
            changed[at] = np.where(np.isnan(x[at]), math.nan, rest)
            yield column.name + part, changed


def _parts(window: Window, values: Array, beats_s: Array | None) -> Iterator[tuple[str, Array]]:
    """A part of one channel, and what is left of the channel without it."""
    places, is_known = np.arange(len(values)), ~np.isnan(values)
    values = np.interp(places, places[is_known], values[is_known])
    if window.events:
        around = np.pad(values, _USUAL_OF // 2, "edge")
        usual = np.median(np.lib.stride_tricks.sliding_window_view(around, _USUAL_OF), 1)
        yield ": changes from one to the next", usual
        yield ": slow changes", values - usual + np.median(values)
        return
    if beats_s is not None and len(beats_s) > 2:
        beats = np.concatenate([[0], beats_s * window.rate_hz, places[-1:]])
        even = np.concatenate([[0], np.linspace(beats[1], beats[-2], len(beats_s)), places[-1:]])
        yield ": uneven spacing of beats", np.interp(np.interp(places, even, beats), places, values)
    spectrum, hertz = np.fft.rfft(values), np.fft.rfftfreq(len(values), 1 / window.rate_hz)
    for low, high in pairwise(_BAND_EDGES_HZ):
        if (band := (low < hertz) & (hertz <= high)).any():
            name = f"above {low:g}" if high >= hertz[-1] else f"from {low:g} to {high:g}"
            yield f": waves {name} Hz", np.fft.irfft(spectrum * ~band, len(values))
