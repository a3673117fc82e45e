"""`auto` for windows with heartbeats, whose features mean much the same in everyone."""

from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.features.bank import DETECTOR_FAMILY
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.committee import Learners
from vitalgate_training.methods.auto.members import Linear, logistic
from vitalgate_training.methods.auto.stacking import stack
from vitalgate_training.methods.auto.training_set import TrainingSet
from vitalgate_training.methods.auto.windows import AutoWindowClassifier, balanced

_MOST_TREES = 500
# With fewer subjects in a class, the detector's own units would tell the people apart.
_MANY_SUBJECTS = 20
_USUAL_VOTES = np.array([0.4, 0.6])
# It takes about this many subjects to move the votes far from the usual.
_VOTE_PENALTY = 10


class AutoBeatClassifier(AutoWindowClassifier):
    """A linear model, which a few subjects are enough for, beside boosted trees.

    A rhythm is often told by one of several signs, each past its own limit, and trees find those.
    Both learn at the classes' true shares, which wastes nothing on a rare class's outliers.
    """

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        subjects = np.arange(len(y)) if groups is None else groups
        fewest = min(len(np.unique(subjects[y == label])) for label in np.unique(y))
        self.has_many_subjects_ = fewest >= _MANY_SUBJECTS
        return super().fit(X, y, groups)

    def _allowed(self) -> list[int]:
        return [
            column
            for column in super()._allowed()
            if self.has_many_subjects_ or self.features[column].family != DETECTOR_FAMILY
        ]

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        trees, levels = min(_MOST_TREES, 50 + len(y) // 8), 5 if self.has_many_subjects_ else 4
        return {"linear": _linear, "boosted trees": partial(_boosted, trees, levels)}

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        worth = balanced(y, groups) * len(np.unique(groups))
        return stack(evidence, offset, y, worth, _USUAL_VOTES, _VOTE_PENALTY)


def _linear(data: TrainingSet) -> Linear:
    rows, columns = data.scaled.shape
    weights, bias = logistic(data.scaled, data.y, np.ones(rows), C=2 / columns)
    return Linear(None, weights, bias - np.log(np.bincount(data.y)))


def _boosted(trees: int, levels: int, data: TrainingSet) -> SoftTrees:
    counts = np.bincount(data.y)
    weights = data.weights * counts[data.y]
    fitted = SoftTrees.fit(data.scaled, data.y, weights / weights.mean(), trees, levels, data.seed)
    return replace(fitted, leaves=fitted.leaves - np.log(counts).astype(np.float32) / trees)
