"""`af-ppg`: atrial fibrillation, from a pulse."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import About, EpisodeRule, Input, Window
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.split import split_channels
from vitalgate_training.features.running import run_graph
from vitalgate_training.ready_made import rhythms, sources
from vitalgate_training.ready_made.pulses import simulated_pulse
from vitalgate_training.ready_made.real_pulses import real_pulses
from vitalgate_training.ready_made.recipe import Recipe
from vitalgate_training.ready_made.rhythms import AF, NOT_AF
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import Examples, interval_windows, joined

# Just under 10 s, so that a recording of 10 s fills it at any rate.
_WINDOW = Window(samples=248, hop=125, rate_hz=25.0)
_INPUTS = (Input("ppg", signal="ppg"),)
_BEATS = 64
_MOST_UNREADABLE = 0.25


def _lively(intervals_s: Array, random: Generator) -> Array:
    """A healthy heart swings with the breath, and also varies a little at random."""
    jitter = random.lognormal(0, random.uniform(0, 0.04), len(intervals_s))
    return np.asarray(rhythms.with_breathing(intervals_s, random) * jitter)


def _pulse(intervals_s: Array, is_af: bool, random: Generator) -> Array:
    intervals_s, weak = intervals_s * random.lognormal(0, 0.12), np.zeros(_BEATS, bool)
    if random.random() < 0.3:
        intervals_s = (rhythms.steadier if is_af else _lively)(intervals_s, random)
    if (draw := random.random()) < (0.1 if is_af else 0.4):
        is_ventricular = is_af or random.random() < 0.55
        intervals_s, premature = rhythms.with_premature_beats(intervals_s, is_ventricular, random)
        weak = premature & is_ventricular
    elif not is_af and draw < 0.6:
        intervals_s, weak = rhythms.with_tachycardia(intervals_s, random)
    return simulated_pulse(intervals_s, weak, _WINDOW.samples, _WINDOW.rate_hz, random)


def _unreadable(x: Tensor) -> Tensor:
    return split_channels(x, _WINDOW, _INPUTS).hearts[0].unreadable.reshape(0, 1)


def _examples(recordings: Path, random: Generator) -> Examples:
    """Only clean pulse, since a model refuses what is much less clear than its examples."""
    intervals_s, labels, people = joined(
        interval_windows(recordings / "afdb", _BEATS, 72),
        interval_windows(recordings / "mitdb", _BEATS, 24),
    )
    x = np.array([_pulse(*each, random) for each in zip(intervals_s, labels == AF, strict=True)])
    simulated = Examples(x, np.where(labels == AF, AF, NOT_AF), people)
    examples = joined(simulated, real_pulses(recordings, _WINDOW, random))
    return examples.only(run_graph(_unreadable, examples.x[:, None])[:, 0] < _MOST_UNREADABLE)


RECIPE = Recipe(
    About(
        purpose="Atrial fibrillation and heart rate, from a still finger's or wrist's PPG.",
        limits=(
            rhythms.ONLY_AF,
            "One window's label is a hint: healthy wrists give some. Go by the alarm, and confirm "
            "that with an ECG.",
            "It has been tested on fibrillation only at the finger and in excerpts of 10 s, so the "
            "share of real episodes that its alarm finds is not known. It is untested across skin "
            "tones.",
        ),
        data=(
            "Simulated pulses, on the real rhythms of the next two sets",
            sources.AFDB,
            sources.MITDB,
            f"Real pulses, model-labelled by af-rr from the ECG beside them: {sources.FINGER_PPG}",
        ),
    ),
    _INPUTS,
    _WINDOW,
    _examples,
    tests=(
        Test(
            "Liu et al., J Am Heart Assoc 11(7):e023555, 2022: six rhythms at the finger, never "
            "learnt from (it guided the simulation's design)",
            "ppg-rhythms",
            is_continuous=False,
        ),
        Test(
            "Hongn et al., PhysioNet, 2025: Empatica E4 wrists, presumed healthy, never learnt "
            "from (they guided the alarm rule)",
            "e4-wrist-ppg",
            presumed=NOT_AF,
        ),
    ),
    detect=AF,
    episode=EpisodeRule(start_after=12, end_after=12, min_probability=0.6),
    # A simulated pulse's shape is not true enough to learn from, and fibrillation can be slow.
    settings={"without": ["typical beat", "beats' shapes", "oddest beats", "normal beats", "rate"]},
)
