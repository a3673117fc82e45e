"""Try boosted trees and a network beside the committee, and keep those that prove their worth.

The committee's members are kept from learning how people differ, which is the safe course with a
few subjects. These learn from all windows alike, which pays with many. Held-out subjects decide.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import Fold, split
from vitalgate_training.fitting.convolution import fit_convolution
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.evidence import (
    Answered,
    Weighing,
    errors_for_rich_models,
    evidence_in,
)
from vitalgate_training.methods.auto.opinions import Boosting, Opinion, Opinions
from vitalgate_training.methods.auto.windows import AutoWindowClassifier, at_most
from vitalgate_training.methods.parallel import run_all

_FEWEST_WINDOWS, _FEWEST_SUBJECTS, _FEWEST_SAMPLES = 3000, 4, 32
_FOLDS, _LEAST_VOTE = 3, 0.1
# Of one minus the AUROC. Below this, the little that is left is not worth the time of a fit.
_SOLVED = 0.001
_TREES, _LEVELS, _MOST_ROWS = 200, 4, 10_000


def fit_opinions(
    dataset: Dataset,
    features: Array,
    lossy: LossySample,
    committee: AutoWindowClassifier,
    rows: Answered,
    jobs: int | None,
) -> tuple[Opinions | None, Answered]:
    """Those that get a vote, and the held-out answers after them."""
    if len(rows.y) < _FEWEST_WINDOWS or len(np.unique(rows.groups)) < _FEWEST_SUBJECTS:
        return None, rows
    # A heart channel has trees in its committee, and a network of its own that finds its beats.
    if any(channel.signal for channel in dataset.inputs):
        return None, rows
    folds = split(rows.y, rows.groups, _FOLDS, rows.seed)
    if any(len(np.unique(rows.y[train])) < len(rows.start) for train, _ in folds):
        return None, rows

    # The cheaper one comes first, so that the dearer must add something to it.
    candidates: list[Callable[[], tuple[Opinion, Array]]] = []
    if committee.boosting:
        candidates.append(partial(_fit_boosting, features, committee, rows, folds, jobs))
    if committee.network and dataset.x.shape[2] >= _FEWEST_SAMPLES:
        use_gain = committee.uses_gain_
        candidates.append(partial(fit_convolution, dataset, lossy, use_gain, rows, folds, jobs))
    if not candidates:
        return None, rows

    errors = errors_for_rich_models(rows.groups)
    members: list[Opinion] = []
    evidence, weights = [evidence_in(rows.probabilities, rows.start)], np.ones(len(rows.y))
    best = Weighing.of(np.stack(evidence), rows, weights)
    # Weighing the committee again can itself cost more than an opinion then wins back.
    as_it_is = Weighing.scoring(np.ones(1), rows.probabilities, rows, weights).losses.sum()
    for fit in candidates:
        if min(as_it_is, best.losses.sum()) < _SOLVED:
            break
        member, logits = fit()
        joined = Weighing.of(np.stack([*evidence, logits]), rows, weights)
        counts = joined.votes[-1] >= _LEAST_VOTE and joined.losses.sum() < as_it_is
        if counts and joined.beats(best, errors):
            members, evidence, best = [*members, member], [*evidence, logits], joined
    if not members:
        return None, rows
    # The network may have left the trees with no vote, and then the file need not run them.
    heard = np.flatnonzero(best.votes[1:])
    opinions = Opinions([members[at] for at in heard], rows.start, best.votes[[0, *heard + 1]])
    return opinions, rows.after(best.probabilities)


def _fit_boosting(
    features: Array,
    committee: AutoWindowClassifier,
    rows: Answered,
    folds: list[Fold],
    jobs: int | None,
) -> tuple[Boosting, Array]:
    """The trees of all rows, and each row's logits by trees that had not seen its subject."""
    scaled = committee.preprocessing_.apply(features)[1].astype(np.float32)
    sides = [np.arange(len(scaled)), *(train for train, _ in folds)]
    samples = (at_most(_MOST_ROWS, side, rows.y, rows.seed) for side in sides)
    tasks = [partial(_grow, scaled[some], rows.y[some], rows.seed) for some in samples]
    final, *grown = run_all(tasks, "boosting", jobs)
    logits = np.empty_like(rows.probabilities)
    for trees, (_, test) in zip(grown, folds, strict=True):
        logits[test] = trees.logits(scaled[test], scaled[test])
    return Boosting(committee.preprocessing_, features.shape[1], final), logits


def _grow(scaled: Array, y: Array, seed: int) -> SoftTrees:
    weights = 1 / np.bincount(y)[y]
    return SoftTrees.fit(scaled, y, weights / weights.mean(), _TREES, _LEVELS, seed)
