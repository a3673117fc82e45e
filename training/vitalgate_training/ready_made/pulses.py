"""Simulate the PPG of a given rhythm, since the shippable PPG shows few kinds of rhythm.

Shape and noise are drawn alike for every rhythm, so only the rhythm can be learnt from them.
"""

import numpy as np
from numpy.random import Generator
from scipy.signal import butter, lfilter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.learning.simulated import log_uniform

# The filters settle in this time, which is then cut off.
_SETTLING_S = 4


def simulated_pulse(
    intervals_s: Array, weak: Array, samples: int, rate_hz: float, random: Generator
) -> Array:
    """`weak` marks the beats that pump less than their interval would suggest."""
    uniform = random.uniform
    times_s = np.arange(-round(_SETTLING_S * rate_hz), samples) / rate_hz
    beats_s = np.cumsum(intervals_s) - _SETTLING_S - uniform(0, 2)
    seen = beats_s < times_s[-1] + 0.3
    sizes = _stroke_sizes(intervals_s, weak, random)[seen]
    # A weak pulse travels more slowly.
    delays_s = uniform(0, 0.07) * (1 - sizes) + random.normal(0, uniform(0.001, 0.005), len(sizes))
    # It is also over sooner.
    lengths = np.maximum(sizes, 0.2) ** uniform(0.05, 0.4)
    lags_s = (times_s - (beats_s[seen] + delays_s)[:, None]) / lengths[:, None]
    pace = np.sqrt(min(float(np.median(intervals_s[seen])), 1.1))
    rise_s = uniform(0.05, 0.11) * pace

    def bells(after_s: float, rise_s: float, fall_s: float) -> Array:
        widths_s = np.where(lags_s < after_s, rise_s, fall_s)
        return np.asarray(sizes @ np.exp(-0.5 * ((lags_s - after_s) / widths_s) ** 2))

    pulse = bells(rise_s, rise_s, rise_s * uniform(1.1, 2.5))
    # In stiff arteries the reflected wave comes early, and may be the taller.
    lag = uniform(0.14, 0.36)
    echo = bells(rise_s + lag * pace, 0.09 * pace, uniform(0.08, 0.3) * pace)
    pulse += uniform(0, 1.5 - 2.7 * lag) * echo
    if random.random() < 0.6:  # the arteries store each stroke, and drain slowly
        kept = np.exp(-1 / rate_hz / log_uniform(random, 0.2, 1.2))
        stored = lfilter([1], [1, -kept], bells(0, 0.6 * rise_s, 0.8 * rise_s))
        pulse = pulse * uniform(0, 0.6) + stored * uniform(0.4, 0.8) / (rise_s * rate_hz)
    high_pass = butter(random.integers(1, 3), log_uniform(random, 0.15, 0.9), "high", fs=rate_hz)
    pulse = lfilter(*high_pass, pulse - pulse.mean())[-samples:]
    if random.random() < 0.15:  # raw light falls as the blood comes in
        pulse = -pulse
    return np.asarray(pulse / pulse.std() + _noise(samples, rate_hz, random), np.float32)


def _stroke_sizes(intervals_s: Array, weak: Array, random: Generator) -> Array:
    """A heart that has had less time to fill gives a smaller pulse, and may give none."""
    least_s = random.uniform(0.15, 0.3) * np.sqrt(np.median(intervals_s) / 0.7)
    filling_s = np.maximum(intervals_s - min(least_s, 0.7 * np.median(intervals_s)), 0.01)
    sizes = (1 - np.exp(-filling_s / log_uniform(random, 0.15, 1))) ** random.uniform(0.6, 1.8)
    sizes *= np.where(weak, random.uniform(0.15, 1), 1)
    breath = np.sin(np.cumsum(intervals_s) * random.uniform(1, 2.5) + random.uniform(0, 7))
    sizes *= np.exp(random.uniform(0, 0.15) * breath)
    sizes *= random.lognormal(0, random.uniform(0.02, 0.1), len(sizes))
    return np.asarray(np.minimum(sizes / np.quantile(sizes, 0.7), 1.8))


def _noise(samples: int, rate_hz: float, random: Generator) -> Array:
    """The sensor's own hiss, the breath's swing and, in some windows, movement."""
    hz = np.fft.rfftfreq(samples, 1 / rate_hz)

    def band(middle_hz: float) -> Array:
        gains = np.exp(-(np.log((hz + 0.01) / middle_hz) ** 2))
        noise = np.fft.irfft(np.fft.rfft(random.normal(size=samples)) * gains, samples)
        return np.asarray(noise / noise.std())

    noise = random.normal(0, log_uniform(random, 0.003, 0.06), samples)
    noise += band(0.25) * log_uniform(random, 0.02, 0.5)
    if random.random() < 0.35:
        bursts = np.exp(random.uniform(0, 1.2) * band(0.15))
        noise += band(log_uniform(random, 0.6, 3)) * bursts * log_uniform(random, 0.05, 0.5)
    return np.asarray(noise)
