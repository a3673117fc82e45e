"""Put into a stretch of ECG what the recordings seldom show: pauses, runs and tall waves."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.conditioning import Grid
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.learning.ecg.sources import (
    FACTS,
    LONG_AGO_S,
)
from vitalgate_training.features.beats.learning.simulated import log_uniform

GRID = Grid(ECG, 2048, ECG.rate_hz)
TIMES_S = np.arange(GRID.samples) / ECG.rate_hz
FRAMES_S = TIMES_S[:: ECG.stride]
LENGTH_S = GRID.samples / ECG.rate_hz
MARKED, VENTRICULAR, SUPRAVENTRICULAR, ATRIAL, RUN, FIBRILLATION, ARREST = range(len(FACTS))
_PAUSE_S = 2.2
_RUN_INTERVAL_S = 0.62


@dataclass
class Heart:
    """One example before its noise."""

    signal: Array
    beats_s: Array
    facts: Array
    event: str | None = None

    @property
    def height(self) -> float:
        """Of its beats."""
        return float(np.ptp(self.signal - uniform_filter1d(self.signal, 24)))


def add_waves(
    heart: Heart,
    random: Generator,
    lag_s: tuple[float, float],
    width_s: tuple[float, float],
    most: float,
) -> None:
    """A bell beside each beat, up to `most` times as tall as the beats."""
    beats_s = heart.beats_s[1:]
    if len(beats_s) < 4 or (usual_s := np.median(np.diff(beats_s))) < 0.55:
        return
    lags_s = TIMES_S - beats_s[:, None] - random.uniform(*lag_s) * min(usual_s, 1.1) ** 0.5
    height = heart.height * most * random.uniform(0.12, 1)
    bells = np.exp(-0.5 * np.minimum((lags_s / log_uniform(random, *width_s)) ** 2, 50))
    heart.signal += height * random.choice([-1, 1]) * bells.sum(0)


def _clear(heart: Heart, random: Generator, length_s: float) -> tuple[float, float] | None:
    """Take out the beats of about so long a span, and return the beats' times either side."""
    beats_s = heart.beats_s
    start_s = random.uniform(min(1, 4 - length_s), LENGTH_S - 2)
    first, last = np.searchsorted(beats_s, [start_s, start_s + length_s])
    edges_s = np.append(beats_s, [1e3, 1e3])
    before_s, after_s = edges_s[first - 1], edges_s[max(last, first + 1)]
    from_s = before_s + np.clip(0.65 * (edges_s[first] - before_s), 0.1, 0.6)
    to_s = after_s - np.clip(0.35 * (after_s - edges_s[max(last, first + 1) - 1]), 0.1, 0.3)
    frames = (before_s < FRAMES_S) & (after_s > FRAMES_S)
    if not frames.any() or (heart.facts[MARKED, frames] != 1).any():
        return None
    if (heart.facts[FIBRILLATION] == 1).any():
        return None
    gone = (from_s < TIMES_S) & (to_s > TIMES_S)
    heart.signal[gone] = (
        np.interp(TIMES_S[gone], TIMES_S[~gone], heart.signal[~gone]) if not gone.all() else 0
    )
    heart.beats_s = np.append(
        LONG_AGO_S, beats_s[1:][(beats_s[1:] <= before_s) | (beats_s[1:] >= after_s)]
    )
    heart.facts[ATRIAL], heart.facts[RUN, frames] = np.nan, 0
    # The beats at a cut's edges came early or late only by our doing.
    heart.facts[SUPRAVENTRICULAR, np.abs(FRAMES_S - after_s) < 0.2] = np.nan
    return float(before_s), float(after_s)


def cut_in_pause(heart: Heart, random: Generator, drift: Array) -> None:
    height = heart.height
    if not (span := _clear(heart, random, log_uniform(random, 1.5, 30))):
        return
    inside = (span[0] + 0.5 < TIMES_S) & (span[1] - 0.3 > TIMES_S)
    if random.random() < 0.35:  # in a block, the P waves go on
        phase = (TIMES_S + random.random()) % random.uniform(0.5, 1.1) - 0.2
        bells = np.exp(-0.5 * (phase / random.uniform(0.02, 0.04)) ** 2)
        heart.signal += inside * bells * height * random.normal(0, 0.08)
    elif random.random() < 0.3:  # a lead that comes off may jump to another level
        heart.signal += inside * height * random.normal(0, 1)
    heart.signal += inside * drift * height * random.uniform(0, 0.015)
    is_long = min(span[1], LENGTH_S) - max(span[0], 0) > _PAUSE_S
    heart.facts[ARREST, (span[0] < FRAMES_S) & (span[1] > FRAMES_S)] = 1 if is_long else np.nan


def cut_in_run(heart: Heart, random: Generator) -> None:
    """One of the stretch's own beats, repeated fast: a ventricular one, if it has any."""
    beats_s = heart.beats_s[(heart.beats_s > 0.5) & (heart.beats_s < LENGTH_S - 0.7)]
    kinds = heart.facts[VENTRICULAR, (beats_s / ECG.frame_s).astype(int)]
    is_ventricular = bool((kinds == 1).any())
    if not len(models_s := beats_s[kinds == is_ventricular]) or (
        not is_ventricular and random.random() < 0.5
    ):
        return
    model_s, interval_s = random.choice(models_s), random.uniform(0.28, 0.58)
    source = heart.signal - uniform_filter1d(heart.signal, 128)
    if not (span := _clear(heart, random, log_uniform(random, 1.2, 20))):
        return
    run_s = max(span[0], -1) + np.cumsum(interval_s * random.normal(1, random.uniform(0, 0.07), 64))
    run_s = run_s[run_s < min(span[1] - 0.5, LENGTH_S + 0.3)]
    reach = np.arange(-0.2, 0.5, 1 / ECG.rate_hz)
    squeeze = min(1, (interval_s / 0.6) ** 0.5)
    shape = np.interp(model_s + reach, TIMES_S, source) * np.interp(
        reach, [-0.2, -0.1, 0.33, 0.5], [0, 1, 1, 0]
    )
    for at_s in run_s:
        lags_s = np.where(reach > 0.08, 0.08 + (reach - 0.08) * squeeze, reach)
        heart.signal += random.normal(1, 0.08) * np.interp(TIMES_S, at_s + lags_s, shape)
    if len(run_s):
        frames = (run_s[0] - 0.14 < FRAMES_S) & (run_s[-1] + 0.2 > FRAMES_S)
        heart.facts[VENTRICULAR, frames] = is_ventricular
        heart.facts[SUPRAVENTRICULAR, frames] = 0 if is_ventricular else np.nan
        # A run of narrow beats is early only against a slower rhythm that can be seen.
        slower = len(beats_s) > 3 and np.median(np.diff(beats_s)) > 1.35 * interval_s
        if not is_ventricular and slower and len(heart.beats_s) > 4:
            heart.facts[SUPRAVENTRICULAR, frames] = 1
        heart.beats_s = np.sort(np.append(heart.beats_s, run_s))


def mark_runs(heart: Heart) -> None:
    """Four fast ventricular beats are a run. Three, or a slower four, may count either way."""
    beats_s = heart.beats_s[(heart.beats_s >= 0) & (heart.beats_s < LENGTH_S)]
    is_wide = heart.facts[VENTRICULAR, (beats_s / ECG.frame_s).astype(int)] == 1
    edges = np.flatnonzero(np.diff(is_wide, prepend=False, append=False)).reshape(-1, 2)
    for first, end in edges[np.diff(edges)[:, 0] >= 3]:
        run_s = beats_s[first:end]
        interval_s = np.diff(run_s).mean()
        if interval_s < 1.15 * _RUN_INTERVAL_S:
            frames = (run_s[0] - 0.15 < FRAMES_S) & (run_s[-1] + 0.15 > FRAMES_S)
            heart.facts[RUN, frames] = (
                1 if len(run_s) > 3 and interval_s < _RUN_INTERVAL_S else np.nan
            )


def mark_pauses(heart: Heart) -> None:
    edges_s = np.r_[0, heart.beats_s[(heart.beats_s > 0) & (heart.beats_s < LENGTH_S)], LENGTH_S]
    gaps_s = np.diff(edges_s)[np.searchsorted(edges_s, FRAMES_S, "right") - 1]
    if not (heart.facts[FIBRILLATION] != 0).any():
        heart.facts[ARREST, gaps_s > 0.85 * _PAUSE_S] = np.nan
        heart.facts[ARREST, gaps_s > _PAUSE_S] = 1
