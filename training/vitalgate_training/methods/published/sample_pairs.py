"""Join each row with its nearest training row, found without any label."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.methods.arithmetic import Values, join, reveals_rows, squared_distances
from vitalgate_training.methods.published.base import BATCH_ROWS, Seeded, Transformer
from vitalgate_training.methods.published.svm import MAX_ROWS
from vitalgate_training.methods.settings import SEVERAL, setting

# These are shares of a row's mean squared length.
SAME_ROW = 1e-10
TIE_BREAK = 1e-11
"""Coded columns tie often. Each later row seems this much farther, which outweighs rounding, so
every runtime and every batch size takes the first."""
BARRED = 1e4


class SamplePairs(Transformer, Seeded):
    """[row, partner]. The nearest row on a neighbour graph is the nearest by Euclid.

    A partner is never the row itself or a copy of it, and in training never of the row's subject,
    since a new patient has no such row either. At most `max_rows` rows are kept as partners.
    """

    max_rows: int = setting(MAX_ROWS, SEVERAL)

    _reads_labels = False

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        self.rows_ = np.sort(self._rng().permutation(len(x))[: self.max_rows])
        self.partners_ = x[self.rows_]
        self.unit_ = np.mean(np.sum(x * x, axis=1)) or 1.0

    def fit_transform(self, X: ArrayLike, y: Any = None, groups: ArrayLike | None = None) -> Array:
        self.fit(X, y, groups)
        if groups is None:
            return self.transform(X)
        x, subjects = self._checked(X, reset=False), np.asarray(groups)
        nearest = []
        for batch in np.array_split(np.arange(len(x)), len(x) // BATCH_ROWS + 1):
            own = subjects[batch, None] == subjects[self.rows_]
            nearest.append((self._distances(x[batch]) + own * BARRED * self.unit_).argmin(1))
        return np.hstack([x, self.partners_[np.concatenate(nearest)]])

    def _distances(self, x: Values) -> Values:
        distances = squared_distances(x, self.partners_, x @ self.partners_.T)
        same = distances < SAME_ROW * self.unit_
        barred = same.cast(np.float64) if isinstance(same, Tensor) else same
        order = np.arange(len(self.partners_)) * (TIE_BREAK * self.unit_)
        adjusted: Values = distances + barred * (BARRED * self.unit_) + order
        return adjusted

    def _apply(self, x: Values) -> Values:
        reveals_rows(x)
        if isinstance(x, Tensor):
            nearest = self._distances(x).op("ArgMin", dtype=np.int64, axis=1, keepdims=0)
            return join([x, x.like(self.partners_).op("Gather", nearest, axis=0)])
        return join([x, self.partners_[self._distances(x).argmin(1)]])
