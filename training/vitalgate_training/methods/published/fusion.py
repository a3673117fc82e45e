"""The weighted fusion of two classifiers."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.utils import get_tags

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import split
from vitalgate_training.methods.arithmetic import Values, through
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.sampling import fitted, out_of_fold
from vitalgate_training.methods.settings import CLASSIFIER, SEVERAL, setting


def fusion_weight(first: Array, second: Array, y: Array) -> float:
    """The first's weight, from 0 to 1, in the mixture of least squared error."""
    gap, error = first - second, np.eye(first.shape[1])[y] - second
    # The small terms settle on equal weights where the two agree.
    return float(np.clip((np.sum(gap * error) + 0.5e-9) / (np.sum(gap * gap) + 1e-9), 0, 1))


class WeightedFusion(Classifier):
    """`weight_` * first + (1 - `weight_`) * second, weighed on out-of-fold answers.

    In `out_of_fold_proba_`, a fold's answers are fused with the weight that the other folds give.
    """

    first: Any = setting(None, CLASSIFIER)
    second: Any = setting(None, CLASSIFIER)
    folds: int = setting(3, SEVERAL)

    def _pair(self) -> list[Any]:
        return [LogisticRegression() if one is None else one for one in (self.first, self.second)]

    @property
    def _takes_missing(self) -> bool:  # type: ignore[override]
        return all(get_tags(one).input_tags.allow_nan for one in self._pair())

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        folds = split(y, groups, self.folds, int(self._rng().integers(2**31)))
        first, second = (out_of_fold(one, x, y, groups, folds) for one in self._pair())
        self.weight_ = fusion_weight(first, second, y)
        self.out_of_fold_proba_ = np.empty_like(first)
        for train, test in folds:
            weight = fusion_weight(first[train], second[train], y[train])
            self.out_of_fold_proba_[test] = weight * first[test] + (1 - weight) * second[test]
        self.first_, self.second_ = (fitted(one, x, y, groups) for one in self._pair())

    def _apply(self, x: Values) -> Values:
        first, second = through(self.first_, x), through(self.second_, x)
        return first * self.weight_ + second * (1 - self.weight_)
