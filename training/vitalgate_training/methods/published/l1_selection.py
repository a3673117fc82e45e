"""Select columns by the lasso."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Lasso

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.published.base import Selector
from vitalgate_training.methods.settings import COUNT, PROPER_SHARE, setting


class L1Selector(Selector):
    """The columns with a weight in the lasso of any class against the rest.

    `l1` is the penalty, as a share of the least that would leave no column. If fewer than
    `min_features` have a weight, those that came nearest to one are added.
    """

    l1: float = setting(0.01, PROPER_SHARE)
    min_features: int = setting(8, COUNT)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        x = x - x.mean(0)
        targets = np.eye(len(self.classes_))[y]
        if len(self.classes_) == 2:  # the other class's lasso is this one's negative
            targets = targets[:, 1:]
        targets = (targets - targets.mean(0)) / targets.std(0)
        self.alpha_ = self.l1 * np.abs(x.T @ targets).max() / len(x) or 1.0
        lasso = Lasso(self.alpha_, fit_intercept=False, precompute=len(x) > x.shape[1], tol=1e-3)
        # Deep features are nearly collinear: their weights settle late, but the choice early.
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            weights = lasso.fit(x, targets).coef_.reshape(-1, x.shape[1])
        strength = np.abs(weights).max(0)
        pull = np.abs(x.T @ (targets - x @ weights.T)).max(1) / len(x)
        ranking = np.where(strength > 0, strength, np.minimum(pull - self.alpha_, 0))
        count = max(np.count_nonzero(strength), self.min_features)
        self._select(np.argsort(-ranking, kind="stable")[:count], ranking)
