"""`af-rr`: atrial fibrillation, from the intervals between heartbeats."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import MAX_LOST, About, EpisodeRule, Window
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.ready_made import rhythms, sources
from vitalgate_training.ready_made.recipe import Recipe
from vitalgate_training.ready_made.rhythms import AF, NOT_AF
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import Examples, interval_windows, joined

_WINDOW = Window(samples=96, hop=16, rate_hz=1.3, events=True)


def _varied(intervals_s: Array, is_af: bool, random: Generator) -> Array:
    intervals_s = rhythms.closed_up(intervals_s) * random.lognormal(0, 0.12)
    if not is_af and (draw := random.random()) < 0.2:
        vary = rhythms.in_exercise if draw < 0.06 else rhythms.with_breathing
        intervals_s = vary(intervals_s, random)
    if random.random() < (0.1 if is_af else 0.4):
        is_ventricular = is_af or random.random() < 0.55
        intervals_s, _ = rhythms.with_premature_beats(intervals_s, is_ventricular, random)
    return rhythms.as_misdetected(intervals_s, random) if random.random() < 0.15 else intervals_s


def _examples(recordings: Path, random: Generator) -> Examples:
    """Everyone in afdb has fibrillation at times, so sleepers are added for other hearts."""
    intervals_s, labels, people = joined(
        interval_windows(recordings / "afdb", _WINDOW.samples, 80),
        interval_windows(recordings / "apnea-ecg", _WINDOW.samples, 768, MAX_LOST),
    )
    varied_s = [_varied(*each, random) for each in zip(intervals_s, labels == AF, strict=True)]
    return Examples((np.array(varied_s) * 1000).round(), np.where(labels == AF, AF, NOT_AF), people)


RECIPE = Recipe(
    About(
        purpose="Atrial fibrillation and heart rate, from a chest strap's intervals.",
        limits=(
            rhythms.ONLY_AF,
            "Episodes under about three minutes raise no alarm.",
            "Intervals alone cannot always tell it from very frequent premature beats: where the "
            "strap gives an ECG, use af-ecg. Not for smoothed intervals, or those from a wrist.",
            "A faulty strap's random intervals are refused only if they scatter more widely than "
            "fibrillation does.",
        ),
        data=(sources.AFDB, sources.APNEA_ECG, "Simulated premature, missed and false beats"),
    ),
    (sources.RR_MS,),
    _WINDOW,
    _examples,
    tests=(
        Test("MIT-BIH Atrial Fibrillation, each person unseen", "afdb", folds=3),
        Test("MIT-BIH Arrhythmia, never seen", "mitdb", DataOptions(relabel=sources.MITDB_AF)),
    ),
    detect=AF,
    episode=EpisodeRule(start_after=12, end_after=12),
)
