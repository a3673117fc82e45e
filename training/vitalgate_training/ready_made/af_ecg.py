"""`af-ecg`: atrial fibrillation, from any single lead."""

from pathlib import Path

import numpy as np
from numpy.random import Generator

from vitalgate_edge.model.card import About, EpisodeRule, Input, Window
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.features.beats.vitals import vital_outputs
from vitalgate_training.features.running import run_graph
from vitalgate_training.ready_made import sources
from vitalgate_training.ready_made.ectopy import with_ectopy
from vitalgate_training.ready_made.recipe import Recipe
from vitalgate_training.ready_made.rhythms import AF, NOT_AF, ONLY_AF
from vitalgate_training.ready_made.scores import Test
from vitalgate_training.ready_made.sources import Examples, joined

# A Polar H10's rate, so that its samples pass untouched. The heart rate is a mean over the window
# and an alarm waits for minutes, so a shorter hop would add cost and little else. The hop is under
# a third of the window, so that its three pieces overlap and no beat is cut in two.
_WINDOW = Window(samples=3900, hop=1248, rate_hz=130.0, pieces=(8, 1256, 2504))
_INPUTS = (Input("ecg", "mV", signal="ecg"),)
_ECTOPIC_COPIES = {"normal": 1400, AF: 150}
_FEWEST_BEATS = 12


def _examples(recordings: Path, random: Generator) -> Examples:
    options = DataOptions(window="30s", hop="30s", rate=_WINDOW.rate_hz, relabel="noisy=")
    dataset = load_for_training(recordings / "cinc2017", options)
    real = Examples(dataset.x[:, 0], np.asarray(dataset.labels), np.asarray(dataset.subjects))
    x, labels, people = joined(real, _ectopic_copies(real, random))
    return Examples(x, np.where(labels == AF, AF, NOT_AF), people)


def _ectopic_copies(real: Examples, random: Generator) -> Examples:
    """Some are of fibrillation, so that the marks of the cutting tell nothing of the class."""
    is_whole = ~np.isnan(real.x).any(1)
    rows = np.concatenate(
        [
            random.choice(np.flatnonzero(is_whole & (real.labels == label)), count, replace=False)
            for label, count in _ECTOPIC_COPIES.items()
        ]
    )
    slots_s = run_graph(lambda x: vital_outputs(x, _WINDOW, _INPUTS)["beats"], real.x[rows, None])
    enough = np.isfinite(slots_s).sum(1) >= _FEWEST_BEATS
    rows, copies = rows[enough], []
    for row, beats_s in zip(rows, slots_s[enough].astype(float), strict=True):
        is_ventricular = real.labels[row] == AF or random.random() < 0.5
        beats_s = beats_s[np.isfinite(beats_s)]
        copies.append(with_ectopy(real.x[row], beats_s, _WINDOW.rate_hz, is_ventricular, random))
    return Examples(np.array(copies), real.labels[rows], real.people[rows])


RECIPE = Recipe(
    About(
        purpose="Atrial fibrillation and heart rate, from one ECG lead at 100 Hz or more.",
        limits=(
            ONLY_AF,
            "Episodes under about two minutes raise no alarm. Flutter may count either way.",
            "It learnt from handheld recordings at rest, and is untested in exercise and children.",
            "Its beat detector learnt from three quarters of its examples, so its cross-validated "
            "scores are somewhat high.",
        ),
        data=(
            sources.CINC2017,
            "Copies of those recordings with simulated premature beats",
            *(f"For its beat detector: {source}" for source in sources.ECG_DETECTOR),
        ),
    ),
    _INPUTS,
    _WINDOW,
    _examples,
    tests=(
        Test(
            "MIT-BIH Arrhythmia, lead MLII (it guided the alarm rule, and the beat detector learnt "
            "the beats and rhythms of three quarters of these people)",
            "mitdb",
            DataOptions(columns="MLII", where="channels=*MLII*", relabel=sources.MITDB_AF),
        ),
    ),
    detect=AF,
    episode=EpisodeRule(start_after=9, end_after=6, min_probability=0.55),
    min_sensitivity=0.9,
)
