"""Simulated ECG and PPG, whose beats are known. They share no code with the detectors' training."""

import numpy as np

# For each wave of a beat: its delay in seconds, its height and its width.
_WAVES = {
    "ecg": [(-0.17, 0.12, 0.025), (0, 1, 0.011), (0.03, -0.25, 0.01), (0.26, 0.3, 0.05)],
    "ppg": [(0.08, 1, 0.08), (0.3, 0.45, 0.12)],
}


def beat_times(seconds, bpm=70, scatter=0.02, seed=0):
    steps_s = 60 / bpm * np.random.default_rng(seed).lognormal(0, scatter, int(seconds * bpm / 30))
    times_s = steps_s.cumsum() - 0.3 * 60 / bpm
    return times_s[times_s < seconds + 1]


def waveform(kind, beats_s, seconds, rate_hz, seed=0):
    """With a little noise, and the baseline's swing with the breath."""
    times_s = np.arange(round(seconds * rate_hz)) / rate_hz
    wave = 0.2 * np.sin(1.5 * times_s) + np.random.default_rng(seed).normal(0, 0.01, len(times_s))
    for beat_s in beats_s:
        near = slice(*np.searchsorted(times_s, [beat_s - 0.4, beat_s + 0.9]))
        for delay_s, height, width_s in _WAVES[kind]:
            wave[near] += height * np.exp(
                -0.5 * ((times_s[near] - beat_s - delay_s) / width_s) ** 2
            )
    return wave.astype(np.float32)
