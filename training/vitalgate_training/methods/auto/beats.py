"""`auto` for windows with heartbeats, whose features mean the same in everyone."""

from dataclasses import replace
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.committee import Learners
from vitalgate_training.methods.auto.stacking import stack
from vitalgate_training.methods.auto.training_set import TrainingSet
from vitalgate_training.methods.auto.windows import AutoWindowClassifier, balanced, linear

_MOST_TREES = 500
_MANY_SUBJECTS = 200
_USUAL_VOTES = np.array([0.5, 0.5])
# It takes about this many subjects to move the votes far from the usual.
_VOTE_PENALTY = 10


class AutoBeatClassifier(AutoWindowClassifier):
    """A linear model, which a few subjects are enough for, beside boosted trees.

    A rhythm is often told by one of several signs, each past its own limit, and trees find those.
    """

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        levels = 5 if len(np.unique(groups)) >= _MANY_SUBJECTS else 4
        return {
            "linear": partial(linear, np.ones(len(self.features), bool), 3000),
            "boosted trees": partial(_boosted, min(_MOST_TREES, 50 + len(y) // 16), levels),
        }

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        worth = balanced(y, groups) * len(np.unique(groups))
        return stack(evidence, offset, y, worth, _USUAL_VOTES, _VOTE_PENALTY)


def _boosted(trees: int, levels: int, data: TrainingSet) -> SoftTrees:
    """Fitted at the classes' true shares, which wastes no splits on a rare class's outliers."""
    counts = np.bincount(data.y)
    weights = data.weights * counts[data.y]
    fitted = SoftTrees.fit(data.scaled, data.y, weights / weights.mean(), trees, levels, data.seed)
    return replace(fitted, leaves=fitted.leaves - np.log(counts).astype(np.float32) / trees)
