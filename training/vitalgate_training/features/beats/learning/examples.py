"""Stretches of signal at random speeds, spoilt as a wearable would spoil them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import lfilter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.conditioning import Grid, band_passed, levelled
from vitalgate_training.features.beats.kinds import ECG, Kind
from vitalgate_training.features.beats.learning.simulated import (
    log_uniform,
    simulated_ecg,
    simulated_ppg,
)
from vitalgate_training.features.beats.learning.sources import RATE_HZ, Source
from vitalgate_training.features.running import run_graph

_FRAMES = 320
_SIMULATED_SHARE = {"ecg": 0.25, "ppg": 0.4}
_NO_HEART_SHARE = 0.05
_EXERCISE_SHARE = 0.27
_EXERCISE_BPM = (95, 190)


class Examples(NamedTuple):
    """The network's input, [examples, 1, samples], and its targets, [examples, frames]."""

    wave: Array
    offset: Array
    """From each frame to the nearest beat, in frames."""
    ventricular: Array
    """Of the nearest beat."""
    noise: Array
    """The share of the power nearby that is noise."""
    known: Array
    """False in a hole."""


class ExampleMaker:
    def __init__(self, kind: Kind, sources: Sequence[Source], noise: Array, seed: int) -> None:
        self._kind, self._real, self._noise = kind, sources, noise
        self._random = np.random.default_rng(seed)
        simulate = simulated_ecg if kind is ECG else simulated_ppg
        self._simulated = [simulate(self._random) for _ in range(2000)]
        self._grid = Grid(kind, _FRAMES * kind.stride, kind.rate_hz)
        self._times_s = np.arange(self._grid.samples) / kind.rate_hz

    def make(self, count: int) -> Examples:
        random = self._random
        # Someone whose arms swing has a fast pulse, and the faster the harder they run.
        exercise_bpm = np.zeros(count)
        if self._kind is not ECG:
            exercise_bpm = random.uniform(*_EXERCISE_BPM, count)
            exercise_bpm *= random.random(count) < _EXERCISE_SHARE
        heart, offset, ventricular = map(
            np.array, zip(*map(self._heart, exercise_bpm), strict=True)
        )
        absent = random.random(count) < _NO_HEART_SHARE
        if self._kind is ECG:
            noise = np.array([self._ecg_noise(alone) for alone in absent])
        else:
            noise = np.array([self._ppg_noise(bpm) for bpm in exercise_bpm * ~absent])
        return self._mixed(heart, offset, ventricular, noise, absent)

    def _mixed(
        self, heart: Array, offset: Array, ventricular: Array, noise: Array, absent: Array
    ) -> Examples:
        """Each heart, brought to unit size, under its noise; or where `absent`, the noise alone."""
        grid, size = self._grid, self._band_passed(heart).std(1, keepdims=True) + 1e-9
        noise_power = uniform_filter1d(self._band_passed(noise) ** 2, round(grid.rate_hz))
        noise_power = noise_power[:, :: grid.kind.stride]
        noise_share = np.where(absent[:, None], 1, noise_power / (noise_power + 1))
        offset[absent] = _FRAMES
        signal = heart / size * ~absent[:, None] + noise
        known = np.array([self._lose_samples(row) for row in signal])
        wave = run_graph(lambda x: levelled(band_passed(x, grid), grid), signal[:, None])
        return Examples(wave, offset, ventricular, noise_share, known[:, :: grid.kind.stride])

    def _band_passed(self, signals: Array) -> Array:
        return run_graph(lambda x: band_passed(x, self._grid), signals[:, None])[:, 0]

    def _heart(self, exercise_bpm: float) -> tuple[Array, Array, Array]:
        random, is_ecg = self._random, self._kind is ECG
        real = random.random() > _SIMULATED_SHARE[self._kind.name] or exercise_bpm > 0
        sources = self._real if real else self._simulated
        source = sources[int(random.integers(len(sources)))]
        speed = log_uniform(random, 0.75, 1.5) if real and random.random() < 0.6 else 1
        if exercise_bpm:
            speed = min(exercise_bpm / 60 * float(np.median(np.diff(source.beats_s))), 4)
        leads, start_s = self._stretch(source.leads, RATE_HZ[self._kind.name], speed)
        mix = random.normal(size=len(leads))
        if random.random() < 0.6:
            mix = np.eye(len(leads))[random.integers(len(leads))]
        signal = np.asarray(mix @ leads) if is_ecg else self._as_worn(leads[0], exercise_bpm)
        signal = (signal - signal.mean()) * np.exp(self._drift(0.5) * random.uniform(0, 0.4))
        return signal, *self._targets(source, start_s, speed)

    def _targets(self, source: Source, start_s: float, speed: float) -> tuple[Array, Array]:
        """For each frame: its offset to the nearest beat, and whether that is ventricular."""
        beats = (source.beats_s - start_s) / speed / self._kind.frame_s
        frames = np.arange(_FRAMES)
        nearest = np.searchsorted((beats[1:] + beats[:-1]) / 2, frames)
        return beats[nearest] - frames, source.ventricular[nearest]

    def _as_worn(self, pulse: Array, exercise_bpm: float) -> Array:
        """A finger's pulse as another site and another device might show it."""
        random, rate_hz = self._random, self._kind.rate_hz
        if exercise_bpm or random.random() < 0.3:  # a fast pulse at the wrist is nearly a sine
            pulse = gaussian_filter1d(pulse, random.uniform(0.02, 0.075) * rate_hz)
        if random.random() < 0.3:  # a device's own high-pass filter bends it
            keep = np.exp(-2 * np.pi * log_uniform(random, 0.2, 1) / rate_hz)
            pulse = lfilter([1, -1], [1, -keep], pulse - pulse[0])
        # Raw light falls as the blood comes in.
        return -pulse if random.random() < (0.05 if exercise_bpm else 0.18) else pulse

    def _stretch(self, leads: Array, rate_hz: float, speed: float) -> tuple[Array, float]:
        """A random stretch of [leads, samples] at the detector's rate, and its start."""
        steps = self._times_s * speed * rate_hz
        start = self._random.uniform(0, leads.shape[1] - steps[-1] - 2)
        at, part = np.divmod(start + steps, 1)
        before, after = leads.take(at.astype(int), 1), leads.take(at.astype(int) + 1, 1)
        return before + part * (after - before), start / rate_hz

    def _drift(self, rate_hz: float) -> Array:
        """A line through random points, `rate_hz` of them a second."""
        knots = self._random.normal(size=int(self._times_s[-1] * rate_hz) + 3)
        at = self._times_s * rate_hz + self._random.random()
        return np.asarray(np.interp(at, np.arange(len(knots)), knots))

    def _bursts(self) -> Array | float:
        """Noise is steady, or it comes and goes."""
        if self._random.random() < 0.4:
            return 1.0
        return np.asarray(np.clip(2 * self._drift(log_uniform(self._random, 0.3, 1.5)), 0, 2))

    def _recorded_noise(self, slowest: float, fastest: float) -> Array:
        lead = self._noise[self._random.integers(len(self._noise))]
        speed = log_uniform(self._random, slowest, fastest)
        noise = self._stretch(lead[None], RATE_HZ["ecg"], speed)[0][0]
        return np.asarray((noise - noise.mean()) * self._random.choice([-1, 1]))

    def _ecg_noise(self, alone: bool) -> Array:
        """For a heart of unit size."""
        random, samples = self._random, len(self._times_s)
        noise = random.normal(0, log_uniform(random, 0.005, 0.25), samples)
        if random.random() < 0.65:
            noise += self._recorded_noise(0.7, 1.6) * self._bursts() * log_uniform(random, 0.2, 4)
        if random.random() < (0.5 if alone else 0.15):
            noise += self._drift(log_uniform(random, 3, 128)) * self._bursts() * random.random()
        if random.random() < 0.2:  # mains hum, or what a slow sampler folds it to
            hum = np.sin(2 * np.pi * random.uniform(38, 62) * self._times_s)
            noise += hum * log_uniform(random, 0.1, 10)
        if random.random() < 0.2:  # an electrode pops, and the amplifier recovers
            pops = random.normal(0, 8, samples) * (random.random(samples) < 3 / samples)
            noise += lfilter([1], [1, log_uniform(random, 0.005, 1) - 1], pops)
        return noise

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
            phase = (
                2 * np.pi * np.cumsum(stride_hz * (1 + 0.04 * self._drift(1))) / self._kind.rate_hz
            )
            sizes = random.normal(size=3) * [1, 0.8, 0.2] * log_uniform(random, 0.4, 1.8)
            swing = sizes @ np.sin(np.outer([1, 2, 3], phase) + random.uniform(0, 7, (3, 1)))
            noise += swing * np.exp(0.3 * self._drift(1))
        return noise

    def _lose_samples(self, signal: Array) -> Array:
        """Bridge a few holes in place, as the model file does. Returns what is left."""
        known = np.ones(len(signal), bool)
        if self._random.random() < 0.15:
            for start in self._random.integers(len(signal), size=self._random.integers(1, 4)):
                known[
                    start + 1 : start + int(len(signal) * log_uniform(self._random, 0.005, 0.4))
                ] = 0
            signal[:] = np.interp(self._times_s, self._times_s[known], signal[known])
        return known
