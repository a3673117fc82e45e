"""Simulated PPG that misleads a detector: rare pulses, and signals that only look like one."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter, sawtooth, square

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.learning.ppg.examples import ExampleMaker, Examples
from vitalgate_training.features.beats.learning.simulated import (
    dicrotic_ppg,
    log_uniform,
    simulated_ppg,
)
from vitalgate_training.features.beats.learning.sources import RATE_HZ, Source

_NO_PULSE_SHARE = 0.3
_SLOW_BPM, _FAST_BPM = (15, 32), (160, 225)


class HardExampleMaker(ExampleMaker):
    def make(self, count: int) -> Examples:
        random = self._random
        heart, offset = map(np.array, zip(*(self._rare_heart() for _ in range(count)), strict=True))
        noise = np.array([self._ppg_noise(0) * log_uniform(random, 0.1, 1) for _ in range(count)])
        absent = random.random(count) < _NO_PULSE_SHARE
        for row in np.flatnonzero(absent):
            noise[row] = noise[row] / 2 + self._filtered(_false_pulse(self._times_s, random))
        return self._mixed(heart, offset, noise, absent)

    def _rare_heart(self) -> tuple[Array, Array]:
        source = _rare_pulse(self._random)
        (pulse,), start_s = self._stretch(source.leads, RATE_HZ["ppg"], 1)
        return self._filtered(pulse), self._offsets(source, start_s, 1)

    def _filtered(self, signal: Array) -> Array:
        """Of unit size, and at times high-passed or upside down, as a device might show it."""
        random = self._random
        if random.random() < 0.3:
            signal = lfilter([1, -1], [1, -random.uniform(0.88, 0.98)], signal - signal[0])
        sign = -1 if random.random() < 0.07 else 1
        return np.asarray((signal - signal.mean()) / (signal.std() + 1e-9) * sign)


def _rare_pulse(random: Generator) -> Source:
    if (draw := random.random()) < 0.55:
        return dicrotic_ppg(random, _SLOW_BPM if draw < 0.04 else (45, 125))
    # A fast pulse's waves do not always shorten with it, and then they merge into a ripple.
    return simulated_ppg(random, _SLOW_BPM if draw < 0.7 else _FAST_BPM, random.uniform(0.05, 0.5))


def _false_pulse(times_s: Array, random: Generator) -> Array:
    return (_taps if random.random() < 0.75 else _switching)(times_s, random)


def _switching(times_s: Array, random: Generator) -> Array:
    """A blinking light, or a device's test signal."""
    phase = 2 * np.pi * (times_s * log_uniform(random, 0.3, 2.3) + random.random())
    if random.random() < 0.7:
        return np.asarray(square(phase, random.choice([0.5, random.uniform(0.1, 0.9)])))
    return np.asarray(sawtooth(phase, random.choice([0, 1])))


def _taps(times_s: Array, random: Generator) -> Array:
    """Knocks on the sensor. Unlike a pulse, each is alone, and no smaller for coming early."""
    uniform, count = random.uniform, 60
    waits = random.exponential(size=count) if random.random() < 0.5 else uniform(0, 2, count)
    taps_s = np.cumsum(uniform(0, 0.4) + waits * uniform(0.4, 1)) - 2
    lags_s = times_s - taps_s[taps_s < times_s[-1] + 1, None]
    after, width_s = lags_s > 0, log_uniform(random, 0.025, 0.13)
    shapes: Array
    match random.integers(5):
        case 0:
            shapes = after * np.exp(-np.abs(lags_s) / (2.5 * width_s))
        case 1:
            shapes = after * (lags_s < 3 * width_s) * 1.0
        case 2:
            shapes = np.sin(np.pi * np.clip(lags_s / (3 * width_s), 0, 1)) ** uniform(1, 2)
        case _:
            shapes = np.exp(-0.5 * (lags_s / width_s) ** 2)
    return np.asarray(random.lognormal(0, uniform(0, 0.5), len(shapes)) @ shapes)
