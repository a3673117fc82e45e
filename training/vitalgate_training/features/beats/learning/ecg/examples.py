"""Stretches of ECG at random speeds, with pauses and runs cut in, and a wearable's noise."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d
from scipy.signal import lfilter

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.learning.ecg.altering import (
    ARREST,
    ATRIAL,
    FIBRILLATION,
    FRAMES_S,
    GRID,
    LENGTH_S,
    MARKED,
    RUN,
    SUPRAVENTRICULAR,
    TIMES_S,
    VENTRICULAR,
    Heart,
    add_waves,
    cut_in_pause,
    cut_in_run,
    mark_pauses,
    mark_runs,
)
from vitalgate_training.features.beats.learning.ecg.simulated import simulated_ecg
from vitalgate_training.features.beats.learning.ecg.sources import (
    ECG_HZ,
    EVENT_S,
    FACTS,
    FACTS_HZ,
    LONG_AGO_S,
    Ecg,
)
from vitalgate_training.features.beats.learning.simulated import log_uniform
from vitalgate_training.features.beats.learning.sources import nearest_beat
from vitalgate_training.features.beats.learning.spoiling import Spoiler, sampled

_SHARES = {
    "mitdb": 0.18,
    "svdb": 0.32,
    "vfdb": 0.06,
    "cudb": 0.04,
    "cinc2015-alarms": 0.1,
    "cinc2017": 0.22,
    "simulated": 0.06,
    "no heart": 0.02,
}
_FULLY_MARKED = ("mitdb", "svdb", "simulated")


class Examples(NamedTuple):
    """The network's input, [examples, 1, samples], and its targets, NaN where not known."""

    wave: Array
    offset: Array
    """[examples, frames]: from each frame to the nearest beat, in frames."""
    noise: Array
    """[examples, frames]: the share of the power nearby that is noise."""
    facts: Array
    """[examples, facts, frames]."""
    event: Array
    """[examples, facts]: 1 for a fact that holds somewhere in the example."""


class ExampleMaker(Spoiler):
    def __init__(self, sets: Mapping[str, Sequence[Ecg]], noise: Array, seed: int) -> None:
        super().__init__(GRID, noise, seed)
        self._sets = {**sets, "simulated": [simulated_ecg(self._random) for _ in range(4000)]}
        self._chances = {name: _chances(ecgs) for name, ecgs in self._sets.items()}
        self._rare_s = {id(ecg): _rare_times_s(ecg) for ecgs in sets.values() for ecg in ecgs}

    def make(self, count: int) -> Examples:
        names = self._random.choice(list(_SHARES), count, p=list(_SHARES.values()))
        hearts = [self._heart(name) for name in names]
        signal = np.array([heart.signal for heart in hearts], np.float32)
        facts = np.array([heart.facts for heart in hearts], np.float32)
        offset = np.array([_offsets(heart.beats_s) for heart in hearts])
        absent = names == "no heart"
        # A pause must not make the beats around it louder against the noise.
        beating = (facts[:, ARREST] != 1).mean(1, keepdims=True)
        signal /= self._band_passed(signal).std(1, keepdims=True) / np.sqrt(beating + 0.02) + 1e-9
        noise = np.array([self._ecg_noise(name) for name in names], np.float32)
        noise[beating[:, 0] < 0.05] *= 0.02
        power = uniform_filter1d(self._band_passed(noise)[:, :: ECG.stride] ** 2, 32)
        share = np.where(absent[:, None] | (beating < 0.05), 1, power / (power + 1))
        # Loud noise may hide beats, so it is never a pause.
        loud = uniform_filter1d(power, 64)
        facts[:, ARREST][(facts[:, ARREST] == 1) & (loud > 0.25)] = np.nan
        facts[:, ARREST][loud > 0.8] = 0
        # A record's own noise is known to be slight only where its beats are marked.
        share[np.isnan(facts[:, MARKED]) & (share < 0.6)] = np.nan
        signal += noise
        for row in range(count):
            lost = self._lose_samples(signal[row])
            facts[row, :, lost], share[row, lost] = np.nan, np.nan
        wave = self._as_read(signal)
        event = np.array([[heart.event == fact for fact in FACTS] for heart in hearts])
        return Examples(wave, offset, share, facts, event)

    def _heart(self, name: str) -> Heart:
        random = self._random
        if name == "no heart":
            facts = np.zeros((len(FACTS), len(FRAMES_S)))
            facts[MARKED], facts[ATRIAL] = 1, np.nan
            return Heart(self._no_heart(), np.array([LONG_AGO_S]), facts)
        ecgs = self._sets[name]
        heart = self._played(ecgs[int(np.searchsorted(self._chances[name], random.random()))], name)
        if name in _FULLY_MARKED:
            if random.random() < 0.04:  # a tall, narrow T wave
                add_waves(heart, random, (0.22, 0.34), (0.024, 0.055), 3.5)
            elif random.random() < 0.07:  # a tall P wave, which may come long before its beat
                add_waves(heart, random, (-0.34, -0.13), (0.016, 0.04), 0.6)
            if random.random() < 0.12:
                cut_in_run(heart, random)
            mark_runs(heart)
        if heart.event is None and random.random() < 0.08:
            cut_in_pause(heart, random, self._drift(log_uniform(random, 1, 8)))
        if name in _FULLY_MARKED:
            mark_pauses(heart)
        if random.random() < 0.25:  # a monitor's own filters bend the waves
            keep = np.exp(-2 * np.pi * log_uniform(random, 0.3, 2.5) / ECG.rate_hz)
            heart.signal = lfilter([1, -1], [1, -keep], heart.signal - heart.signal[0])
        if random.random() < 0.15:
            heart.signal = gaussian_filter1d(heart.signal, random.uniform(0.5, 1.3))
        heart.signal = heart.signal * np.exp(self._drift(0.5) * random.uniform(0, 0.55) ** 2)
        return heart

    def _played(self, ecg: Ecg, name: str) -> Heart:
        random, rare_s = self._random, self._rare_s.get(id(ecg))
        speed = pace = log_uniform(random, 0.85, 1.18)
        if name in _FULLY_MARKED[:2] and random.random() < 0.5:
            speed, pace = log_uniform(random, 0.7, 1.25), log_uniform(random, 0.55, 2.2)
        span_s = LENGTH_S * max(speed, pace) + 0.1
        start_s = random.uniform(0, max(0, ecg.length_s - span_s))
        at_alarm = name == "cinc2015-alarms" and random.random() < 0.7
        if at_alarm:
            speed = pace = random.uniform(EVENT_S / LENGTH_S - 0.03, 1.08)
            start_s = ecg.length_s - LENGTH_S * speed - random.uniform(0.02, 0.5)
        elif rare_s and random.random() < 0.5:
            times_s = rare_s[random.integers(len(rare_s))]
            start_s = times_s[random.integers(len(times_s))] - random.random() * span_s
            start_s = np.clip(start_s, 0, max(0, ecg.length_s - span_s))
        # A heart that changes its rate keeps the width of its QRS.
        knots_s = start_s + np.arange(0, span_s, 0.02)
        from_beat_s = ecg.beats_s[nearest_beat(ecg.beats_s, knots_s)] - knots_s
        speeds = pace + (speed - pace) / (1 + (from_beat_s / 0.1) ** 4)
        played_s = np.cumsum(0.02 / speeds) - 0.02 / speeds[0]
        source_s = np.interp(TIMES_S, played_s, knots_s)
        mix = np.eye(len(ecg.leads))[0 if random.random() < 0.6 else -1]
        if random.random() < 0.35:
            mix = random.normal(size=len(mix))
        facts = ecg.facts.take((source_s[:: ECG.stride] * FACTS_HZ).astype(int), 1, mode="clip")
        facts = facts.astype(np.float32)
        facts[:, source_s[:: ECG.stride] > ecg.length_s] = np.nan
        if pace < 0.8:  # so slow, a flutter is another rhythm
            facts[FIBRILLATION, facts[FIBRILLATION] == 1] = np.nan
        beats_s = ecg.beats_s[slice(*np.searchsorted(ecg.beats_s, knots_s[[0, -1]]))]
        beats_s = np.append(LONG_AGO_S, np.interp(beats_s, knots_s, played_s))
        signal = mix @ sampled(ecg.leads, ECG_HZ, source_s)
        return Heart(signal - signal.mean(), beats_s, facts, ecg.event if at_alarm else None)

    def _no_heart(self) -> Array:
        """Movement with a lead off, or a test signal."""
        random = self._random
        if random.random() < 0.55:
            return self._recorded_noise() * (self._bursts() + 0.2)
        phase = (TIMES_S * log_uniform(random, 0.3, 2.2) + random.random()) % 1
        duty = 0.5 if random.random() < 0.5 else random.uniform(0.2, 0.8)
        shapes = [
            phase < duty,
            phase < duty,
            np.sin(2 * np.pi * phase),
            np.interp(phase, [0, duty, 1], [0, 1, 0]),
            phase,
        ]
        return np.asarray(shapes[random.integers(len(shapes))], float)

    def _ecg_noise(self, name: str) -> Array:
        """For a heart of unit size."""
        random, samples = self._random, len(TIMES_S)
        noise = random.normal(0, log_uniform(random, 0.002, 0.2), samples)
        if random.random() < (0.5 if name in _FULLY_MARKED else 0.3):
            noise += self._recorded_noise() * self._bursts() * log_uniform(random, 0.15, 4)
        if random.random() < 0.1:
            noise += self._drift(log_uniform(random, 3, 128)) * self._bursts() * random.random()
        if random.random() < 0.1:  # mains hum, or what a slow sampler folds it to
            hum = np.sin(2 * np.pi * random.uniform(38, 62) * TIMES_S)
            noise += hum * log_uniform(random, 0.1, 10)
        if random.random() < 0.12:  # an electrode pops, and the amplifier recovers
            pops = random.normal(0, 8, samples) * (random.random(samples) < 3 / samples)
            noise += lfilter([1], [1, log_uniform(random, 0.005, 1) - 1], pops)
        return noise


def _chances(ecgs: Sequence[Ecg]) -> Array:
    """Cumulative. A record with a true alarm, or with atrial fibrillation, is drawn more often."""
    weights = [1 + 2 * (bool(ecg.event) or (ecg.facts[ATRIAL] == 1).all()) for ecg in ecgs]
    return np.asarray(np.cumsum(weights) / sum(weights))


def _rare_times_s(ecg: Ecg) -> list[Array]:
    """For each rare fact that a record shows in part, the times at which it does."""
    rare = ecg.facts[[VENTRICULAR, SUPRAVENTRICULAR, RUN, FIBRILLATION]] == 1
    return [ecg.times_s[holds] for holds in rare if holds.any()]


def _offsets(beats_s: Array) -> Array:
    return np.asarray((beats_s[nearest_beat(beats_s, FRAMES_S)] - FRAMES_S) / ECG.frame_s)
