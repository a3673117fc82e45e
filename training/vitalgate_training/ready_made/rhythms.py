"""Series of heartbeat intervals, with the faults that are mistaken for atrial fibrillation.

The shippable recordings hold few people with frequent premature beats, so those are simulated.
"""

import numpy as np
from numpy.random import Generator

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.learning.simulated import log_uniform

AF = "atrial_fibrillation"
NOT_AF = f"not_{AF}"
ONLY_AF = (
    "It looks for nothing else: no alarm does not mean a healthy heart. Never use it for chest "
    "pain, fainting or any emergency, to start or stop a medicine, or with a pacemaker."
)
_REFRACTORY_S = 0.27


def closed_up(intervals_s: Array) -> Array:
    """As many intervals, without the lost ones."""
    return np.resize(intervals_s[~np.isnan(intervals_s)], len(intervals_s))


def with_premature_beats(
    intervals_s: Array, is_ventricular: bool, random: Generator
) -> tuple[Array, Array]:
    """As many intervals, and which of them end in a premature beat."""
    count, usual_s = len(intervals_s), float(np.median(intervals_s))
    if random.random() < 0.35:  # every second, third or fourth beat, in spells
        in_spell = np.cumsum(random.random(count) < random.uniform(0, 0.15)) % 2 == 0
        due = in_spell & ((np.arange(count) + random.integers(4)) % random.integers(2, 5) == 0)
    else:
        due = random.random(count) < log_uniform(random, 0.04, 0.3)
    # Each focus fires at its own delay after a beat, and the ventricles' are the steadier.
    couplings = random.uniform(0.5, 0.85, random.choice([1, 1, 2])) * usual_s**0.7
    scatter = log_uniform(random, 0.01, 0.06 if is_ventricular else 0.1)
    goes_on = random.choice([0, 0, 0.15, 0.6])
    # A sick sinus node is slow to start again.
    reset = random.uniform(0.95, 1.3) if random.random() < 0.85 else random.uniform(1.3, 2.4)
    series_s, premature, owed_s = intervals_s.copy(), np.zeros(count, bool), 0.0
    for at, sinus_s in enumerate(intervals_s):
        follows = at > 0 and premature[at - 1]
        if random.random() < goes_on if follows else due[at]:
            coupling_s = random.choice(couplings) * random.lognormal(0, scatter)
            series_s[at], premature[at] = np.clip(coupling_s, _REFRACTORY_S, 0.92 * sinus_s), True
            owed_s = (owed_s + sinus_s - series_s[at]) % sinus_s
        elif follows:
            # A ventricular beat leaves the sinus node's time alone. An atrial one resets it.
            series_s[at], owed_s = sinus_s + owed_s if is_ventricular else sinus_s * reset, 0.0
    return series_s, premature


def with_tachycardia(intervals_s: Array, random: Generator) -> tuple[Array, Array]:
    """As many intervals, and which of them belong to a fast and steady run."""
    start, length = random.integers(20), round(log_uniform(random, 4, 40))
    in_run = np.isin(np.arange(len(intervals_s)), range(start, start + length))
    cycle_s = min(random.uniform(0.3, 0.58), 0.8 * float(np.median(intervals_s)))
    wander = np.cumsum(random.normal(0, log_uniform(random, 0.004, 0.03), len(intervals_s)))
    run_s = cycle_s * np.exp(wander - wander[start]) * random.lognormal(0, 0.012, len(wander))
    pause = np.where(np.roll(in_run, 1), random.uniform(1, 1.5), 1)
    return np.where(in_run, np.maximum(run_s, _REFRACTORY_S), intervals_s * pause), in_run


def steadier(intervals_s: Array, random: Generator) -> Array:
    """Fibrillation as it looks when the ventricles follow it more evenly."""
    usual_s = np.median(intervals_s)
    return np.asarray(usual_s * (intervals_s / usual_s) ** random.uniform(0.4, 1))


def with_breathing(intervals_s: Array, random: Generator) -> Array:
    """The deep swing of a young, rested heart."""
    breaths = np.cumsum(intervals_s * random.lognormal(0, 0.25, len(intervals_s)))
    phase = 2 * np.pi * (breaths / log_uniform(random, 3, 10) + random.random())
    depth = random.uniform(0.03, 0.16) * min(1, float(np.median(intervals_s))) ** 2
    return np.asarray(intervals_s * np.exp(depth * np.sin(phase)))


def in_exercise(intervals_s: Array, random: Generator) -> Array:
    """A fast heart varies little from beat to beat, and may be speeding up or slowing down."""
    swing = (intervals_s / np.median(intervals_s)) ** random.uniform(0.1, 0.5)
    drift = np.exp(np.linspace(-1, 1, len(swing)) * random.normal(0, 0.08))
    return np.asarray(60 / random.uniform(95, 195) * swing * drift)


def as_misdetected(intervals_s: Array, random: Generator) -> Array:
    """As many intervals, from a sensor that misses some beats and makes up others."""
    beats_s = np.cumsum(np.tile(intervals_s, 2))
    missed, false = random.random((2, len(beats_s))) < random.uniform(0, 0.06, (2, 1))
    made_up_s = beats_s[false] + random.uniform(0.3, 0.7, false.sum()) * np.median(intervals_s)
    return np.diff(np.sort(np.append(beats_s[~missed], made_up_s)))[: len(intervals_s)]
