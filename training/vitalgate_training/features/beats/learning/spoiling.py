"""The random drifts, noise and holes in the examples of both detectors."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.conditioning import Grid, band_passed, levelled
from vitalgate_training.features.beats.learning.simulated import log_uniform
from vitalgate_training.features.beats.learning.sources import RATE_HZ
from vitalgate_training.features.running import run_graph


def sampled(leads: Array, rate_hz: float, times_s: Array) -> Array:
    """[leads, samples] at other times. Past their end, the last sample is held."""
    at = (times_s * rate_hz).astype(int)
    before, after = leads.take(at, 1, mode="clip"), leads.take(at + 1, 1, mode="clip")
    return np.asarray(before + (times_s * rate_hz - at) * (after - before))


class Spoiler:
    """What a maker of examples is built on."""

    def __init__(self, grid: Grid, noise: Array, seed: int) -> None:
        self._grid, self._noise, self._random = grid, noise, np.random.default_rng(seed)
        self._times_s = np.arange(grid.samples) / grid.rate_hz

    def _band_passed(self, signals: Array) -> Array:
        return run_graph(lambda x: band_passed(x, self._grid), signals[:, None])[:, 0]

    def _as_read(self, signals: Array) -> Array:
        """[examples, 1, samples], as the network gets them."""
        grid = self._grid
        return run_graph(lambda x: levelled(band_passed(x, grid), grid), signals[:, None])

    def _stretch(self, leads: Array, rate_hz: float, speed: float) -> tuple[Array, float]:
        """A random stretch of [leads, samples] at the detector's rate, and its start."""
        times_s = self._times_s * speed
        start_s = self._random.uniform(0, (leads.shape[1] - 2) / rate_hz - times_s[-1])
        return sampled(leads, rate_hz, start_s + times_s), start_s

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

    def _recorded_noise(self, slowest: float = 0.7, fastest: float = 1.6) -> Array:
        lead = self._noise[self._random.integers(len(self._noise))]
        speed = log_uniform(self._random, slowest, fastest)
        noise = self._stretch(lead[None], RATE_HZ["ecg"], speed)[0][0]
        return np.asarray((noise - noise.mean()) * self._random.choice([-1, 1]))

    def _lose_samples(self, signal: Array) -> Array:
        """Bridge a few holes in place, as the model file does. Returns the frames in them."""
        random, lost = self._random, np.zeros(len(signal), bool)
        if random.random() < 0.15:
            for start in random.integers(len(signal), size=random.integers(1, 4)):
                lost[start + 1 : start + int(len(signal) * log_uniform(random, 0.005, 0.4))] = True
            signal[:] = np.interp(self._times_s, self._times_s[~lost], signal[~lost])
        return lost[:: self._grid.kind.stride]
