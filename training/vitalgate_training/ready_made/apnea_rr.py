"""`apnea-rr`: sleep apnea, from the swings that it gives the heart rate."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from vitalgate_edge.model.card import MAX_LOST, About, EpisodeRule, Window
from vitalgate_training.ready_made.recipe import Recipe
from vitalgate_training.ready_made.rhythms import as_misdetected, closed_up
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import APNEA_ECG, RR_MS, Examples, interval_windows

_APNEA = "apnea"
# About five minutes, which hold several cycles of stopping and gasping.
_WINDOW = Window(samples=320, hop=64, rate_hz=1.0, events=True)


def _examples(recordings: Path, random: Generator) -> Examples:
    folder = recordings / "apnea-ecg"
    intervals_s, labels, people = interval_windows(folder, _WINDOW.samples, 160, MAX_LOST)
    intervals_s = intervals_s * random.lognormal(0, 0.06, (len(intervals_s), 1))
    for row in np.flatnonzero(random.random(len(labels)) < 0.05):
        intervals_s[row] = as_misdetected(closed_up(intervals_s[row]), random)
    return Examples(intervals_s * 1000, np.where(labels == _APNEA, _APNEA, "normal"), people)


RECIPE = Recipe(
    About(
        purpose="Sleep apnea in most of the last five minutes, from a chest strap's intervals.",
        limits=(
            "Only for someone asleep: it does not know sleep from waking. It counts no single "
            "apneas, gives no apnea-hypopnea index, and is too slow to warn that breathing has "
            "stopped.",
            "Not for children, atrial fibrillation, frequent premature beats or a pacemaker.",
            "It learnt from 22 people, and has been tested on no other database.",
        ),
        data=(APNEA_ECG,),
    ),
    (RR_MS,),
    _WINDOW,
    _examples,
    tests=(Test("Apnea-ECG, each person unseen", "apnea-ecg", folds=3),),
    detect=_APNEA,
    episode=EpisodeRule(start_after=8, end_after=10),
)
