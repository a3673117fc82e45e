"""Try boosted trees and a network beside the committee, and keep those that prove their worth.

The committee's members are kept from learning how people differ, which is the safe course with a
few subjects. These learn from all windows alike, which pays with many. Held-out subjects decide.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import Fold, split
from vitalgate_training.fitting.convolution import fit_convolution
from vitalgate_training.fitting.evidence import (
    VoteFit,
    errors_for_rich_models,
    evidence_in,
)
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.methods.arithmetic import Values, softmax
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.training_set import Preprocessing
from vitalgate_training.methods.auto.windows import AutoWindowClassifier, at_most
from vitalgate_training.methods.parallel import run_all

_FEWEST_WINDOWS, _FEWEST_SUBJECTS, _FEWEST_SAMPLES = 3000, 4, 32
_FOLDS, _LEAST_VOTE = 3, 0.1
# When one minus the AUROC is below this, another model has too little to gain.
_SOLVED = 0.001
_TREES, _LEVELS, _MOST_ROWS = 200, 4, 10_000


class EnsembleMember(Protocol):
    """Gives logits from a window's features or samples, as if all classes were equally common."""

    def logits(self, features: Array, x: Array) -> Array: ...

    def to_graph(self, features: Tensor, x: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Boosting:
    """Soft trees on the columns that the committee reads, of `width` features in all."""

    preprocessing: Preprocessing
    width: int
    trees: SoftTrees

    def logits(self, features: Array, x: Array) -> Array:
        return self.trees.logits(*self.preprocessing.apply(features))

    def to_graph(self, features: Tensor, x: Tensor) -> Tensor:
        return self.trees.to_graph(*self.preprocessing.to_graph(features, self.width))


@dataclass(frozen=True)
class Ensemble:
    """softmax(start + the committee's evidence and each member's logits, times their votes)."""

    members: list[EnsembleMember]
    start: Array
    votes: Array

    def apply(self, probabilities: Array, features: Array, x: Array) -> Array:
        return self._joined(probabilities, [each.logits(features, x) for each in self.members])

    def to_graph(self, probabilities: Tensor, features: Tensor, x: Tensor) -> Tensor:
        logits = [each.to_graph(features, x) for each in self.members]
        return self._joined(probabilities.cast(np.float32), logits)

    def _joined(self, probabilities: Values, others: list[Values]) -> Values:
        total: Values = evidence_in(probabilities, self.start) * self.votes[0] + self.start
        for logits, vote in zip(others, self.votes[1:], strict=True):
            total = total + logits * vote
        return softmax(total)


def fit_ensemble(
    dataset: Dataset,
    features: Array,
    lossy: LossySample,
    committee: AutoWindowClassifier,
    rows: HeldOut,
    jobs: int | None,
) -> tuple[Ensemble | None, HeldOut]:
    """The ensemble of the models that get a vote, and its held-out answers."""
    if len(rows.y) < _FEWEST_WINDOWS or len(np.unique(rows.groups)) < _FEWEST_SUBJECTS:
        return None, rows
    # A heart channel has trees in its committee, and a network of its own that finds its beats.
    if any(channel.signal for channel in dataset.inputs):
        return None, rows
    folds = split(rows.y, rows.groups, _FOLDS, rows.seed)
    if any(len(np.unique(rows.y[train])) < len(rows.start) for train, _ in folds):
        return None, rows

    # The cheaper one comes first, so that the costlier one must add something to it.
    candidates: list[Callable[[], tuple[EnsembleMember, Array]]] = []
    if committee.boosting:
        candidates.append(partial(_fit_boosting, features, committee, rows, folds, jobs))
    if committee.network and dataset.x.shape[2] >= _FEWEST_SAMPLES:
        use_gain = committee.uses_gain_
        candidates.append(partial(fit_convolution, dataset, lossy, use_gain, rows, folds, jobs))
    if not candidates:
        return None, rows

    errors = errors_for_rich_models(rows.groups)
    members: list[EnsembleMember] = []
    evidence, weights = [evidence_in(rows.probabilities, rows.start)], np.ones(len(rows.y))
    best = VoteFit.of(np.stack(evidence), rows, weights)
    # Weighing the committee again can itself cost more than a new member then gains.
    as_it_is = VoteFit.scoring(np.ones(1), rows.probabilities, rows, weights).losses.sum()
    for fit in candidates:
        if min(as_it_is, best.losses.sum()) < _SOLVED:
            break
        member, logits = fit()
        joined = VoteFit.of(np.stack([*evidence, logits]), rows, weights)
        counts = joined.votes[-1] >= _LEAST_VOTE and joined.losses.sum() < as_it_is
        if counts and joined.beats(best, errors):
            members, evidence, best = [*members, member], [*evidence, logits], joined
    if not members:
        return None, rows
    # The network may have left the trees with no vote, and then the file need not run them.
    voting = np.flatnonzero(best.votes[1:])
    ensemble = Ensemble([members[at] for at in voting], rows.start, best.votes[[0, *voting + 1]])
    return ensemble, rows.after(best.probabilities)


def _fit_boosting(
    features: Array,
    committee: AutoWindowClassifier,
    rows: HeldOut,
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
