"""Stretches of PPG at random speeds, spoilt as a wearable would spoil them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import lfilter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.conditioning import Grid
from vitalgate_training.features.beats.kinds import PPG
from vitalgate_training.features.beats.learning.simulated import log_uniform, simulated_ppg
from vitalgate_training.features.beats.learning.sources import RATE_HZ, Source, nearest_beat
from vitalgate_training.features.beats.learning.spoiling import Spoiler

_FRAMES = 320
_SIMULATED_SHARE = 0.4
_NO_HEART_SHARE = 0.05
_EXERCISE_SHARE = 0.27
_EXERCISE_BPM = (95, 190)


class Examples(NamedTuple):
    """The network's input, [examples, 1, samples], and its targets, [examples, frames]."""

    wave: Array
    offset: Array
    """From each frame to the nearest beat, in frames."""
    noise: Array
    """The share of the power nearby that is noise."""
    known: Array
    """False in a hole."""


class ExampleMaker(Spoiler):
    def __init__(self, sources: Sequence[Source], noise: Array, seed: int) -> None:
        super().__init__(Grid(PPG, _FRAMES * PPG.stride, PPG.rate_hz), noise, seed)
        self._real = sources
        self._simulated = [simulated_ppg(self._random) for _ in range(2000)]

    def make(self, count: int) -> Examples:
        random = self._random
        # Someone whose arms swing has a fast pulse, and the faster the harder they run.
        exercise_bpm = random.uniform(*_EXERCISE_BPM, count)
        exercise_bpm *= random.random(count) < _EXERCISE_SHARE
        heart, offset = map(np.array, zip(*map(self._heart, exercise_bpm), strict=True))
        absent = random.random(count) < _NO_HEART_SHARE
        noise = np.array([self._ppg_noise(bpm) for bpm in exercise_bpm * ~absent])
        return self._mixed(heart, offset, noise, absent)

    def _mixed(self, heart: Array, offset: Array, noise: Array, absent: Array) -> Examples:
        """Each heart, brought to unit size, under its noise; or where `absent`, the noise alone."""
        grid, size = self._grid, self._band_passed(heart).std(1, keepdims=True) + 1e-9
        noise_power = uniform_filter1d(self._band_passed(noise) ** 2, round(grid.rate_hz))
        noise_power = noise_power[:, :: grid.kind.stride]
        noise_share = np.where(absent[:, None], 1, noise_power / (noise_power + 1))
        offset[absent] = _FRAMES
        signal = heart / size * ~absent[:, None] + noise
        lost = np.array([self._lose_samples(row) for row in signal])
        return Examples(self._as_read(signal), offset, noise_share, ~lost)

    def _heart(self, exercise_bpm: float) -> tuple[Array, Array]:
        random = self._random
        real = random.random() > _SIMULATED_SHARE or exercise_bpm > 0
        sources = self._real if real else self._simulated
        source = sources[int(random.integers(len(sources)))]
        speed = log_uniform(random, 0.75, 1.5) if real and random.random() < 0.6 else 1
        if exercise_bpm:
            speed = min(exercise_bpm / 60 * float(np.median(np.diff(source.beats_s))), 4)
        leads, start_s = self._stretch(source.leads, RATE_HZ["ppg"], speed)
        signal = self._as_worn(leads[0], exercise_bpm)
        signal = (signal - signal.mean()) * np.exp(self._drift(0.5) * random.uniform(0, 0.4))
        return signal, self._offsets(source, start_s, speed)

    def _offsets(self, source: Source, start_s: float, speed: float) -> Array:
        """From each frame to the nearest beat."""
        beats = (source.beats_s - start_s) / speed / PPG.frame_s
        frames = np.arange(_FRAMES)
        return np.asarray(beats[nearest_beat(beats, frames)] - frames)

    def _as_worn(self, pulse: Array, exercise_bpm: float) -> Array:
        """A finger's pulse as another site and another device might show it."""
        random, rate_hz = self._random, PPG.rate_hz
        if exercise_bpm or random.random() < 0.3:  # a fast pulse at the wrist is nearly a sine
            pulse = gaussian_filter1d(pulse, random.uniform(0.02, 0.075) * rate_hz)
        if random.random() < 0.3:  # a device's own high-pass filter bends it
            keep = np.exp(-2 * np.pi * log_uniform(random, 0.2, 1) / rate_hz)
            pulse = lfilter([1, -1], [1, -keep], pulse - pulse[0])
        # Raw light falls as the blood comes in.
        return -pulse if random.random() < (0.05 if exercise_bpm else 0.18) else pulse

    def _ppg_noise(self, exercise_bpm: float) -> Array:
        random = self._random
        noise = random.normal(0, log_uniform(random, 0.003, 0.3), len(self._times_s))
        noise += self._drift(0.5) * log_uniform(random, 0.05, 2)
        if random.random() < 0.25:
            noise += self._recorded_noise(0.15, 1) * self._bursts() * log_uniform(random, 0.3, 5)
        if random.random() < 0.35:
            shaking = sum(self._drift(log_uniform(random, 1.5, 12)) for _ in range(2))
            noise += shaking * self._bursts() * log_uniform(random, 0.15, 3)
        if random.random() < (0.8 if exercise_bpm else 0.04):  # an arm swings once in two steps
            stride_hz = np.interp(exercise_bpm, _EXERCISE_BPM, (0.9, 1.5)) + random.normal(0, 0.15)
            phase = 2 * np.pi * np.cumsum(stride_hz * (1 + 0.04 * self._drift(1))) / PPG.rate_hz
            sizes = random.normal(size=3) * [1, 0.8, 0.2] * log_uniform(random, 0.4, 1.8)
            swing = sizes @ np.sin(np.outer([1, 2, 3], phase) + random.uniform(0, 7, (3, 1)))
            noise += swing * np.exp(0.3 * self._drift(1))
        return noise
