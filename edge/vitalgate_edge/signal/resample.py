"""Change the number of samples in a window without aliasing."""

import numpy as np

from vitalgate_edge.arrays import Array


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
    mirrored = np.concatenate([values, values[:, -2:0:-1]], 1) - level
    spectrum = np.fft.rfft(mirrored, norm="forward")
    spectrum[:, min(count, samples) - 1] *= 0.5 if count < samples else 0
    resampled: Array = np.fft.irfft(spectrum, 2 * samples - 2, norm="forward")[:, :samples] + level
    return resampled.astype(np.float32)


def _bridged(values: Array) -> Array:
    """Missing samples replaced by straight lines, so that they do not spread."""
    bridged = np.zeros_like(values)
    for channel, target in zip(values, bridged, strict=True):
        if (known := np.flatnonzero(~np.isnan(channel))).size:
            target[:] = np.interp(np.arange(len(channel)), known, channel[known])
    return bridged
