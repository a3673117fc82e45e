"""Change the number of samples in a window without aliasing."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from vitalgate_edge.arrays import Array

# Of the slower rate, to each side.
_FILTER_SAMPLES = 5


def stretch(values: Array, samples: int) -> Array:
    """Resample [channels, n] to [channels, samples], keeping the first and last in place.

    The spectrum is cut at the lower of the two Nyquist frequencies. Mirroring the window first
    keeps its two ends from ringing into each other.
    """
    count = values.shape[1]
    if count == samples:
        return values
    if count == 1:
        return values.repeat(samples, 1)
    missing = np.isnan(values)
    if missing.any():
        nearest = np.linspace(0, count - 1, samples).round().astype(int)
        return np.where(missing[:, nearest], np.nan, stretch(_bridged(values), samples))
    # Without its level a flat line stays exactly flat, which is how it is recognised later.
    level = values[:, :1].astype(np.float64)
    mirrored = np.concatenate([values, values[:, -2:0:-1]], 1, dtype=np.float64)
    mirrored -= level
    spectrum = np.fft.rfft(mirrored, norm="forward")
    spectrum[:, min(count, samples) - 1] *= 0.5 if count < samples else 0
    resampled: Array = np.fft.irfft(spectrum, 2 * samples - 2, norm="forward")[:, :samples] + level
    return resampled.astype(np.float32)


def stretch_steadily(values: Array, samples: int, taken: int, given: int) -> Array:
    """Resample to [channels, samples], giving `given` for every `taken`.

    Windows that start `taken` apart agree exactly where they overlap, but for a few samples at
    their ends. So a model can know a piece again, as it never could after `stretch`.
    """
    nearest, weights = _filter(taken, given, min(given, samples))
    starts = np.arange(math.ceil(samples / given))[:, None] * taken + nearest
    starts, reach = starts.clip(max=values.shape[1] - 1), weights.shape[1] // 2
    whole = _bridged(values) if np.isnan(values).any() else values
    held = np.concatenate([whole[:, :1].repeat(reach, 1), whole, whole[:, -1:].repeat(reach, 1)], 1)
    around = sliding_window_view(held, 2 * reach + 1, axis=1)[:, starts]
    # As changes from the nearest sample, a flat line stays exactly flat and a hole stays a hole.
    around -= whole[:, starts, None]
    resampled: Array = values[:, starts] + np.einsum("chst,st->chs", around, weights)
    return resampled.reshape(len(values), -1)[:, :samples]


@lru_cache(maxsize=16)
def _filter(taken: int, given: int, count: int) -> tuple[Array, Array]:
    """For each of the first samples given: the nearest taken, and a windowed sinc around that."""
    places, slower = np.arange(count) * taken / given, max(1, taken / given)
    nearest, reach = places.round().astype(int), math.ceil(_FILTER_SAMPLES * slower)
    lags = ((nearest - places)[:, None] + np.arange(-reach, reach + 1)) / slower
    weights = np.sinc(lags) * (1 + np.cos(np.pi * (lags / _FILTER_SAMPLES).clip(-1, 1)))
    return nearest, (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _bridged(values: Array) -> Array:
    """Missing samples replaced by straight lines, so that they do not spread."""
    bridged = np.zeros_like(values)
    for channel, target in zip(values, bridged, strict=True):
        if (known := np.flatnonzero(~np.isnan(channel))).size:
            target[:] = np.interp(np.arange(len(channel)), known, channel[known])
    return bridged
