"""Classifiers on random subsets of the rows and columns, each behind its own projection."""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import draw_share
from vitalgate_training.methods.arithmetic import Values, columns, through
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.elm import ExtremeLearningMachine
from vitalgate_training.methods.published.svm import KernelSvm
from vitalgate_training.methods.published.wlppd import Wlppd
from vitalgate_training.methods.settings import (
    BOOLEAN,
    COUNT,
    SEVERAL,
    SHARE,
    one_of,
    setting,
)

FOREST_TREES = 15
"""For each subset, so that the bag as a whole has over a hundred."""


class SubspaceBagging(Classifier):
    """The mean answer of `subsets` classifiers. With `reduction`, each sees a `Wlppd` projection.

    A subset has the share `row_share` of the rows, but no more than `subset_rows`.
    """

    classifier: str = setting("svm", one_of("svm", "rf", "elm"))
    reduction: bool = setting(True, BOOLEAN)
    subsets: int = setting(8, COUNT)
    row_share: float = setting(0.7, SHARE)
    feature_share: float = setting(0.5, SHARE)
    subset_rows: int = setting(1500, SEVERAL)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, width = self._rng(), x.shape[1]
        self.members_: list[tuple[Array, list[Any]]] = []
        for seed in rng.integers(2**31, size=self.subsets).tolist():
            rows = draw_share(y, min(self.row_share, self.subset_rows / len(y)), rng)
            kept = np.sort(rng.permutation(width)[: int(np.ceil(self.feature_share * width))])
            subset, stages = x[np.ix_(rows, kept)], []
            if self.reduction:
                stages.append(Wlppd(random_state=seed))
                subset = stages[0].fit_transform(subset, y[rows])
            self.members_.append((kept, [*stages, self._classifier(seed).fit(subset, y[rows])]))

    def _classifier(self, seed: int) -> Any:
        if self.classifier == "rf":
            return RandomForestClassifier(FOREST_TREES, min_samples_leaf=2, random_state=seed)
        if self.classifier == "elm":
            return ExtremeLearningMachine(random_state=seed)
        return KernelSvm(sharpness=0.3, folds=None, max_rows=self.subset_rows, random_state=seed)

    def _apply(self, x: Values) -> Values:
        answers = []
        for kept, stages in self.members_:
            values = columns(x, kept)
            for stage in stages:
                values = through(stage, values)
            answers.append(values)
        return sum(answers[1:], answers[0]) / len(answers)
