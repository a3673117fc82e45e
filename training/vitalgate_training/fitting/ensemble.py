"""Average the committee's logits with those of boosted trees and of a convolutional network.

The three err on different windows. Their votes are fixed: votes fitted to held-out subjects did
worse on new ones.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import Fold, at_most, split
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.convolution import fit_convolution
from vitalgate_training.fitting.convolution.network import Convolution
from vitalgate_training.fitting.convolution.views import Views
from vitalgate_training.fitting.held_out import HeldOut
from vitalgate_training.fitting.loss import LossySample
from vitalgate_training.methods.arithmetic import Values, log, softmax
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.scaling import Scaling
from vitalgate_training.methods.auto.training_set import Preprocessing
from vitalgate_training.methods.auto.windows import (
    LEAST_SPREAD,
    AutoWindowClassifier,
    balanced,
)
from vitalgate_training.methods.parallel import run_all

_FEWEST_WINDOWS, _FEWEST_SAMPLES, _FOLDS = 1500, 32, 3
_TREES, _LEVELS, _MOST_ROWS = 300, 5, 12_000
# From so few people, trees and a network learn the person. With more, the committee's vote
# falls from 1, and they share the rest.
_FEW_SUBJECTS, _LEAST_VOTE = 4, 0.2
_FLOOR = 1e-7


@dataclass(frozen=True)
class Boosting:
    """Soft trees on what the committee reads of `width` features, and on the views' outlines."""

    preprocessing: Preprocessing
    width: int
    views: Views
    scaling: Scaling
    trees: SoftTrees

    def logits(self, features: Array, x: Array) -> Array:
        outlines = self.scaling.apply(run_graph(self.views.outlines, x))
        scaled = np.hstack([self.preprocessing.apply(features)[1], outlines])
        return self.trees.logits(scaled, scaled)

    def to_graph(self, features: Tensor, x: Tensor) -> Tensor:
        outlines = self.scaling.to_graph(self.views.outlines(x))
        scaled = concat([self.preprocessing.to_graph(features, self.width)[1], outlines])
        return self.trees.to_graph(scaled, scaled)


@dataclass(frozen=True)
class Ensemble:
    """softmax(start + the committee's evidence and each member's logits, times their votes)."""

    members: list[Boosting | Convolution]
    """Each gives logits as if all classes were equally common."""
    start: Array
    votes: Array

    def apply(self, probabilities: Array, features: Array, x: Array) -> Array:
        return self.joined(probabilities, [each.logits(features, x) for each in self.members])

    def to_graph(self, probabilities: Tensor, features: Tensor, x: Tensor) -> Tensor:
        logits = [each.to_graph(features, x) for each in self.members]
        return self.joined(probabilities.cast(np.float32), logits)

    def joined(self, probabilities: Values, others: list[Values]) -> Values:
        total: Values = (log(probabilities + _FLOOR) - self.start) * self.votes[0] + self.start
        for logits, vote in zip(others, self.votes[1:], strict=True):
            total = total + logits * vote
        return softmax(total)


def fit_ensemble(
    dataset: Dataset,
    features: Array,
    lossy: LossySample,
    committee: AutoWindowClassifier,
    either_way: bool,
    rows: HeldOut,
    jobs: int | None,
) -> tuple[Ensemble | None, HeldOut]:
    """The ensemble and its held-out answers. `either_way` hides the sensors' direction."""
    subjects = len(np.unique(rows.groups))
    if len(rows.y) < _FEWEST_WINDOWS or subjects <= _FEW_SUBJECTS:
        return None, rows
    # A heart channel has trees in its committee, and a network of its own that finds its beats.
    if any(channel.signal for channel in dataset.inputs):
        return None, rows
    folds = split(rows.y, rows.groups, _FOLDS, rows.seed)
    if any(len(np.unique(rows.y[train])) < len(rows.start) for train, _ in folds):
        return None, rows
    views, x = Views.of(dataset, committee.uses_gain_, either_way), dataset.x.copy()
    x[lossy.rows] = lossy.x
    fitted: list[tuple[Boosting | Convolution, Array]] = []
    if committee.boosting:
        fitted.append(_fit_boosting(features, x, views, committee, rows, folds, jobs))
    if committee.network and x.shape[2] >= _FEWEST_SAMPLES:
        fitted.append(fit_convolution(dataset, x, views, rows, folds, jobs))
    if not fitted:
        return None, rows
    members, logits = zip(*fitted, strict=True)
    own = max((_FEW_SUBJECTS / subjects) ** 2, _LEAST_VOTE)
    votes = np.array([own, *[(1 - own) / len(members)] * len(members)])
    ensemble = Ensemble(list(members), rows.start, votes)
    return ensemble, rows.after(ensemble.joined(rows.probabilities, list(logits)))


def _fit_boosting(
    features: Array,
    x: Array,
    views: Views,
    committee: AutoWindowClassifier,
    rows: HeldOut,
    folds: list[Fold],
    jobs: int | None,
) -> tuple[Boosting, Array]:
    """The trees of all rows, and each row's logits by trees that had not seen its subject."""
    preprocessing, outlines = committee.preprocessing_, run_graph(views.outlines, x)
    scaling = Scaling.fit(outlines, LEAST_SPREAD)
    scaled = np.hstack([preprocessing.apply(features)[1], scaling.apply(outlines)], dtype="f4")
    sides = [np.arange(len(scaled)), *(train for train, _ in folds)]
    samples = (at_most(_MOST_ROWS, side, rows.y, rows.seed) for side in sides)
    tasks = [partial(_grow, scaled[at], rows.y[at], rows.groups[at], rows.seed) for at in samples]
    final, *grown = run_all(tasks, "boosting", jobs)
    logits = np.empty_like(rows.probabilities)
    for trees, (_, test) in zip(grown, folds, strict=True):
        logits[test] = trees.logits(scaled[test], scaled[test])
    return Boosting(preprocessing, features.shape[1], views, scaling, final), logits


def _grow(scaled: Array, y: Array, groups: Array, seed: int) -> SoftTrees:
    return SoftTrees.fit(scaled, y, balanced(y, groups) * len(y), _TREES, _LEVELS, seed)
