"""Simulated hearts, for the shapes and rhythms that a few dozen real people do not show."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.learning.sources import RATE_HZ, Source

LENGTH_S = 24
_USUAL_BPM = (32, 200)


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def simulated_rhythm(
    random: Generator, bpm: tuple[float, float] = _USUAL_BPM
) -> tuple[Array, Array, bool]:
    """The beats' times, which of them are early, and whether the atria fibrillate."""
    usual_s = 60 / log_uniform(random, *bpm)
    count = int(2 * LENGTH_S / usual_s)
    fibrillates = random.random() < 0.25
    breathing = np.sin(np.arange(count) * usual_s * random.uniform(0.6, 2.5))
    scatter = random.uniform(0.1, 0.3) if fibrillates else 0.01
    swing = log_uniform(random, 0.01, 0.15) * min(usual_s, 1) * breathing
    intervals_s = usual_s * np.exp(swing + random.normal(0, scatter, count))
    early = random.random(count) < random.choice([0, 0, 0.05, 0.2])
    if random.random() < 0.1:
        early = np.arange(count) % random.integers(2, 4) == 0
    lead = random.uniform(0.2, 0.45)
    intervals_s *= 1 - lead * early + lead * random.uniform(0.3, 1) * np.roll(early, 1)
    dropped = random.random(count) < random.choice([0, 0, 0, 0.1])
    intervals_s *= 1 + dropped * random.choice([1, random.uniform(0.5, 3)])
    beats_s = np.cumsum(np.maximum(intervals_s, 0.27)) - usual_s
    kept = beats_s < LENGTH_S + 1
    return beats_s[kept], early[kept], fibrillates


def bells(rate_hz: float, centres_s: Array, sizes: Array, rise_s: float, fall_s: float) -> Array:
    """The sum of a lopsided bell at each centre."""
    samples, reach = (
        int(LENGTH_S * rate_hz),
        np.arange(-4 * rise_s * rate_hz, 4 * fall_s * rate_hz),
    )
    at = (centres_s[:, None] * rate_hz + reach).astype(int)
    lags_s = at / rate_hz - centres_s[:, None]
    heights = sizes[:, None] * np.exp(-0.5 * (lags_s / np.where(lags_s < 0, rise_s, fall_s)) ** 2)
    inside = (at >= 0) & (at < samples)
    return np.bincount(at[inside], heights[inside], samples)


def simulated_ppg(
    random: Generator, bpm: tuple[float, float] = _USUAL_BPM, shortening: float = 0.5
) -> Source:
    """The length of a pulse's waves follows that of a beat, to the power `shortening`."""
    rate_hz, uniform = RATE_HZ["ppg"], random.uniform
    beats_s, _, _ = simulated_rhythm(random, bpm)
    usual_s = float(np.median(np.diff(beats_s)))
    pace = min(usual_s, 1.1) ** shortening
    if random.random() < 0.15:  # a run of tachycardia
        run_s = uniform(2, 14) + np.arange(random.integers(3, 20)) * uniform(0.3, 0.5)
        outside = (beats_s < run_s[0] - 0.35) | (beats_s > run_s[-1] + 0.6)
        beats_s = np.sort(np.append(beats_s[outside], run_s))
    sizes = _pulse_sizes(random, beats_s, usual_s)
    rise_s = uniform(0.05, 0.11) * pace
    peaks_s = beats_s + rise_s
    ppg = bells(rate_hz, peaks_s, sizes, rise_s, rise_s * uniform(1.1, 2.5))
    strokes = bells(rate_hz, beats_s, sizes, 0.6 * rise_s, 0.8 * rise_s)
    echo_s = peaks_s + uniform(0.2, 0.38) * pace
    ppg += bells(rate_hz, echo_s, sizes * uniform(0, 0.65), 0.08 * pace, uniform(0.1, 0.4) * pace)
    if random.random() < 0.5:  # the arteries store each stroke, and drain slowly
        stored = lfilter([1], [1, -np.exp(-1 / rate_hz / log_uniform(random, 0.3, 1.5))], strokes)
        ppg = ppg * uniform(0, 0.5) + stored * uniform(0.4, 0.8) / (rise_s * rate_hz)
    return Source(ppg[None], beats_s)


def dicrotic_ppg(random: Generator, bpm: tuple[float, float]) -> Source:
    """A pulse whose diastolic wave stands apart, as in supple arteries or a fever."""
    rate_hz, uniform = RATE_HZ["ppg"], random.uniform
    beats_s, _, _ = simulated_rhythm(random, bpm)
    usual_s = float(np.median(np.diff(beats_s)))
    sizes = _pulse_sizes(random, beats_s, usual_s)
    rise_s, lag_s = uniform(0.04, 0.08), uniform(0.25, 0.44) * min(usual_s, 1.1) ** 0.25
    # Each wave's delay in lags, and its height. A sensor's own filter adds the troughs.
    trough = max(0, uniform(-0.3, 0.5))
    waves = {0: 1, 0.5: -trough, 1: uniform(0.2, 0.72), 1.5: -trough * uniform(0.2, 1)}
    ppg = np.zeros(int(LENGTH_S * rate_hz))
    for lags, height in waves.items():
        width_s = rise_s * (uniform(0.9, 1.5) if lags else 1)
        centres_s = beats_s + rise_s + lags * lag_s
        ppg += bells(rate_hz, centres_s, sizes * height, width_s, width_s * uniform(1, 1.5))
    return Source(ppg[None], beats_s)


def _pulse_sizes(random: Generator, beats_s: Array, usual_s: float) -> Array:
    """A heart that has had less time to fill gives a smaller pulse."""
    filled = np.minimum(np.diff(beats_s, prepend=beats_s[0] - usual_s) / usual_s, 1.3)
    sizes = filled ** random.uniform(0.3, 3)
    return np.asarray(sizes * random.normal(1, random.uniform(0.02, 0.15), len(beats_s)))
