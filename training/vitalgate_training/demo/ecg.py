"""Simulated ECGs. They show the plumbing, and say nothing about accuracy on people."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array

RATE_HZ = 130.0
# For each wave: its delay in seconds, its height in mV, and its width in seconds.
_Waves = list[tuple[float, float, float]]
_P_WAVE: _Waves = [(-0.17, 0.13, 0.024)]
_QRST = [(-0.028, -0.1, 0.009), (0.0, 1.1, 0.011), (0.03, -0.25, 0.01), (0.25, 0.28, 0.048)]
_VENTRICULAR = [(0.0, -1.3, 0.032), (0.27, 0.45, 0.065)]
_FIRST_SPELL_S = 40
# In a spell: an interval, as a share of the usual one; and the share of premature beats.
_SPELL_STEP, _EARLY_SHARE = 0.65, 0.7


class Heart(NamedTuple):
    name: str
    """It also seeds the simulation."""
    bpm: float
    ventricular_share: float = 0
    """The chance that a beat is premature and wide."""
    spell_s: float = 0
    """A spell of a fast, uneven rhythm lasts this long, and comes again after as long without."""
    is_fibrillation: bool = True
    """Otherwise a spell is sinus rhythm with many premature beats."""

    def has_spell(self, times_s: Array | float) -> Array:
        if not self.spell_s:
            return np.zeros_like(times_s, bool)
        since_s = np.asarray(times_s) - _FIRST_SPELL_S
        return np.asarray(since_s % (2 * self.spell_s) < self.spell_s)

    def fibrillates(self, times_s: Array) -> Array:
        return self.has_spell(times_s) & self.is_fibrillation

    def simulate(self, seconds: float) -> tuple[Array, Array]:
        """The samples' times, and their values in mV."""
        random = np.random.default_rng(zlib.crc32(self.name.encode()))
        times_s = np.arange(round(seconds * RATE_HZ)) / RATE_HZ
        ecg = 0.08 * np.sin(1.5 * times_s) + random.normal(0, 0.01, len(times_s))
        f_waves_hz = 6 + random.normal(0, 8, len(times_s))
        ecg += 0.04 * np.sin(2 * np.pi * f_waves_hz.cumsum() / RATE_HZ) * self.fibrillates(times_s)
        for beat_s, waves in self._beats(seconds, random):
            near = slice(*times_s.searchsorted([beat_s - 0.3, beat_s + 0.5]))
            for delay_s, height, width_s in waves:
                away = (times_s[near] - beat_s - delay_s) / width_s
                ecg[near] += height * np.exp(-0.5 * away**2)
        return times_s, ecg.round(3)

    def _beats(self, seconds: float, random: np.random.Generator) -> Iterator[tuple[float, _Waves]]:
        beat_s = 0.0
        while beat_s < seconds:
            usual_s = 60 / self.bpm * (1 + 0.03 * np.sin(1.5 * beat_s) + 0.05 * np.sin(beat_s / 40))
            if not self.has_spell(beat_s):
                if random.random() < self.ventricular_share:
                    yield beat_s + 0.62 * usual_s, _VENTRICULAR
                    beat_s += usual_s  # it takes the next usual beat's turn
                step, waves = 1.0, _P_WAVE + _QRST
            elif self.is_fibrillation:
                step, waves = _SPELL_STEP * random.lognormal(0, 0.22), _QRST
            elif random.random() < _EARLY_SHARE:
                step, waves = _SPELL_STEP * random.uniform(0.55, 0.9), _QRST
            else:
                step, waves = _SPELL_STEP, _P_WAVE + _QRST
            beat_s += step * usual_s
            yield beat_s, waves
