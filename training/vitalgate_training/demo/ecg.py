"""Simulated ECGs. They show the plumbing, and say nothing about accuracy on people."""

import zlib
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array

RATE_HZ = 130.0
# For each wave: its delay in seconds, its height in mV, and its width in seconds.
_P_WAVE = [(-0.17, 0.13, 0.024)]
_QRST = [(-0.028, -0.1, 0.009), (0, 1.1, 0.011), (0.03, -0.25, 0.01), (0.25, 0.28, 0.048)]
_VENTRICULAR = [(0, -1.3, 0.032), (0.27, 0.45, 0.065)]
_FIRST_SPELL_S = 40


class Heart(NamedTuple):
    name: str
    """It also seeds the simulation."""
    bpm: float
    early_share: float = 0
    """The chance that a beat is premature."""
    is_ventricular: bool = False
    """Its premature beats are wide, and a full pause follows. Otherwise they only come early."""
    spell_s: float = 0
    """Fibrillation lasts this long, and comes again after as long without."""

    def fibrillates(self, times_s: Array | float) -> Array:
        if not self.spell_s:
            return np.zeros_like(times_s, bool)
        since_s = np.asarray(times_s) - _FIRST_SPELL_S
        return np.asarray(since_s % (2 * self.spell_s) < self.spell_s)

    def simulate(self, seconds: float) -> tuple[Array, Array]:
        """The samples' times, and their values in mV."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        times_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
        ecg = 0.08 * np.sin(1.5 * times_s) + random.normal(0, 0.01, len(times_s))
        f_waves_hz = 6 + random.normal(0, 8, len(times_s))
        ecg += 0.04 * np.sin(2 * np.pi * f_waves_hz.cumsum() / RATE_HZ) * self.fibrillates(times_s)
        beat_s, due_s = 0.0, 0.0
        while due_s < seconds:
            usual_s = 60 / self.bpm * (1 + 0.03 * np.sin(1.5 * due_s) + 0.05 * np.sin(due_s / 40))
            is_pausing, due_s = beat_s < due_s, due_s + usual_s
            is_early = not is_pausing and random.random() < self.early_share
            if self.fibrillates(beat_s):
                beat_s = due_s = beat_s + 0.65 * usual_s * random.lognormal(0, 0.22)
                waves = _QRST
            elif is_early and self.is_ventricular:
                beat_s, waves = beat_s + 0.62 * usual_s, _VENTRICULAR
            elif is_early:
                beat_s = due_s = beat_s + random.uniform(0.5, 0.85) * usual_s
                waves = _QRST
            else:
                beat_s, waves = due_s, _P_WAVE + _QRST
            near = slice(*times_s.searchsorted([beat_s - 0.3, beat_s + 0.5]))
            for delay_s, height, width_s in waves:
                away = (times_s[near] - beat_s - delay_s) / width_s
                ecg[near] += height * np.exp(-0.5 * away**2)
        return times_s, ecg.round(3)
