"""Simulated ECGs. They show the plumbing, and say nothing about accuracy on people."""

import numpy as np
from numpy.random import Generator

from vitalgate_edge.arrays import Array
from vitalgate_training.readers.recording import EvenChannel, Recording, group_channels

_RATE_HZ = 130.0
_SECONDS = 3600
# For each wave: its delay in seconds, its height in mV, and its width in seconds.
_P_WAVE = [(-0.17, 0.13, 0.024)]
_QRST = [(-0.028, -0.1, 0.009), (0, 1.1, 0.011), (0.03, -0.25, 0.01), (0.25, 0.28, 0.048)]
_VENTRICULAR = [(0, -1.3, 0.032), (0.27, 0.45, 0.065)]
# Fibrillation starts at the first time, lasts the second, and comes again after the third.
_ONSET_S, _SPELL_S, _PERIOD_S = 40, 260, 480


def simulated_wearers() -> list[Recording]:
    """A steady heart, one with frequent premature beats, and one with spells of fibrillation."""
    random = np.random.default_rng(0)
    ecgs = {
        "simulated-steady": _ecg(random, 62),
        "simulated-early-beats": _ecg(random, 74, premature=0.15),
        "simulated-fibrillation": _ecg(random, 70, has_spells=True),
    }
    return [
        Recording(name, group_channels([EvenChannel("ecg", "mV", _RATE_HZ, ecg.round(3))]))
        for name, ecg in ecgs.items()
    ]


def _ecg(random: Generator, bpm: float, premature: float = 0, has_spells: bool = False) -> Array:
    def fibrillates(time_s: Array | float) -> Array:
        return np.asarray((time_s - _ONSET_S) % _PERIOD_S < _SPELL_S * has_spells)

    times_s = np.arange(round(_SECONDS * _RATE_HZ)) / _RATE_HZ
    ecg = 0.08 * np.sin(1.5 * times_s) + random.normal(0, 0.01, len(times_s))
    f_waves_hz = 6 + random.normal(0, 8, len(times_s))
    ecg += 0.04 * np.sin(2 * np.pi * f_waves_hz.cumsum() / _RATE_HZ) * fibrillates(times_s)
    beat_s, due_s = 0.0, 0.0
    while due_s < _SECONDS:
        usual_s = 60 / bpm * (1 + 0.03 * np.sin(1.5 * due_s) + 0.05 * np.sin(due_s / 40))
        was_early, due_s = beat_s < due_s, due_s + usual_s
        if fibrillates(beat_s):
            beat_s = due_s = beat_s + 0.65 * usual_s * random.lognormal(0, 0.22)
            waves = _QRST
        elif not was_early and random.random() < premature:
            beat_s, waves = beat_s + 0.62 * usual_s, _VENTRICULAR
        else:
            beat_s, waves = due_s, _P_WAVE + _QRST
        near = slice(*times_s.searchsorted([beat_s - 0.3, beat_s + 0.5]))
        for delay_s, height, width_s in waves:
            ecg[near] += height * np.exp(-0.5 * ((times_s[near] - beat_s - delay_s) / width_s) ** 2)
    return np.asarray(ecg)
