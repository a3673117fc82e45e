"""Put premature beats into a real ECG, by cutting it into beats and laying them out anew."""

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, sosfiltfilt

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.learning.simulated import log_uniform
from vitalgate_training.ready_made.rhythms import with_premature_beats

# A beat's piece ends this far into the next interval, between its T wave and the next P wave.
_CUT = 0.6
_FADE_S = 0.06


def with_ectopy(
    ecg: Array, beats_s: Array, rate_hz: float, is_ventricular: bool, random: Generator
) -> Array:
    """As many samples. `beats_s` has at least four beats."""
    times_s = np.arange(len(ecg)) / rate_hz
    level = sosfiltfilt(butter(2, 0.8, "high", fs=rate_hz, output="sos"), ecg)
    cuts_s = beats_s[:-1] + _CUT * np.diff(beats_s)
    level -= np.median(level)
    # Twice through, since premature beats shorten the whole.
    order = np.tile(np.arange(1, len(beats_s) - 1), 2)
    intervals_s, premature = with_premature_beats(
        np.diff(beats_s)[order - 1], is_ventricular, random
    )
    placed_s = np.cumsum(intervals_s) - random.uniform(0, 1)
    ventricular = premature & is_ventricular
    laid_out = random.normal(0, 0.5 * np.median(np.abs(np.diff(level))), len(ecg))
    for beat, at_s in zip(order[~ventricular], placed_s[~ventricular], strict=True):
        source_s = times_s - at_s + beats_s[beat]
        inside_s = np.minimum(source_s - cuts_s[beat - 1], cuts_s[beat] - source_s)
        near = inside_s > -_FADE_S / 2
        fade = np.minimum(inside_s[near] / _FADE_S + 0.5, 1)
        # A whole number of samples keeps the R wave's peak.
        places = np.clip((source_s[near] * rate_hz).round().astype(int), 0, len(ecg) - 1)
        laid_out[near] += fade * level[places]
    height = np.median(np.abs(np.interp(beats_s, times_s, level)))
    lags_s = times_s - placed_s[ventricular, None]
    laid_out += height * _ventricular_beats(lags_s, random)
    return np.asarray(laid_out + ecg - level, np.float32)


def _ventricular_beats(lags_s: Array, random: Generator) -> Array:
    """Wide, with no P wave, and with a T wave that points the other way."""
    width_s, uniform = random.uniform(0.02, 0.04), random.uniform
    waves = [
        (0.0, 1.0, width_s),
        (random.choice([-2.4, 2.4]) * width_s, -0.7 * random.random() ** 2, width_s),
        (uniform(0.22, 0.32), uniform(-0.5, -0.2), uniform(0.05, 0.08)),
    ]
    shape = sum(size * np.exp(-0.5 * ((lags_s - at_s) / s) ** 2) for at_s, size, s in waves)
    sizes = (
        random.choice([-1, 1]) * log_uniform(random, 0.6, 2.5) * random.normal(1, 0.08, len(lags_s))
    )
    return np.asarray(sizes @ shape)
