"""Boosted trees whose splits are soft, so that rounding cannot send a row down another branch.

Each tree asks the same few questions of every row, and a leaf holds a logit for every class. No
library fits such trees, and they make a small graph: one product for each level.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csc_array
from scipy.special import expit, softmax

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat

# Columns are scaled to about a standard normal, so one grid serves all, and holds no one's value.
_THRESHOLDS = np.linspace(-2.4, 2.4, 25, dtype=np.float32)
_STEEPNESS = 8
_COLUMNS_TRIED = 32
_ROWS_TRIED = 3000
_LEARNING_RATE = 0.06
_PENALTY = 3


@dataclass(frozen=True)
class SoftTrees:
    columns: Array
    """[levels, trees]."""
    thresholds: Array
    """[levels, trees]."""
    leaves: Array
    """[leaves, trees, classes]."""

    @classmethod
    def fit(cls, x: Array, y: Array, weights: Array, trees: int, levels: int, seed: int) -> Self:
        """Newton boosting of the log loss. A row's weight is its worth in independent rows."""
        random = np.random.default_rng(seed)
        truth = np.eye(y.max() + 1, dtype=np.float32)[y]
        weights = weights.astype(np.float32)[:, None]
        x = np.ascontiguousarray(x.T, np.float32)
        bins = np.searchsorted(_THRESHOLDS, x).astype(np.uint8)
        start = np.log((weights * truth).sum(0))
        logits, grown = np.tile(start, (len(y), 1)), []
        for _ in range(trees):
            p = softmax(logits, axis=1)
            slopes = np.hstack([truth - p, p * (1 - p)]) * weights
            columns, thresholds = _best_splits(bins, slopes, levels, random)
            shares = _leaf_shares(x[columns], thresholds[:, None])
            gradient, curvature = np.hsplit(shares @ slopes, 2)
            leaves = _LEARNING_RATE * gradient / (curvature + _PENALTY)
            logits += shares.T @ leaves
            grown.append((columns, thresholds, leaves + start / trees))
        return cls(*(np.stack(part, axis=1) for part in zip(*grown, strict=True)))

    def logits(self, filled: Array, scaled: Array) -> Array:
        x, total = np.ascontiguousarray(scaled.T, np.float32), 0.0
        for tree in range(self.columns.shape[1]):
            shares = _leaf_shares(x[self.columns[:, tree]], self.thresholds[:, tree, None])
            total += (shares.T @ self.leaves[:, tree]).astype(float)
        return np.asarray(total)

    def to_graph(self, filled: Tensor, scaled: Tensor) -> Tensor:
        levels, trees = self.columns.shape
        excess = scaled.take(self.columns.ravel(), axis=-1) - self.thresholds.ravel()
        above = (excess * _STEEPNESS).op("Sigmoid").reshape(0, levels, trees)
        first = above.slice(0, 1, axis=1)
        shares = concat([1 - first, first])
        for level in range(1, levels):
            high = shares * above.slice(level, level + 1, axis=1)
            shares = concat([shares - high, high])
        return shares.reshape(0, -1) @ self.leaves.reshape(-1, self.leaves.shape[2])


def _leaf_shares(values: Array, thresholds: Array) -> Array:
    """[levels, rows] to [leaves, rows]: how much of each row reaches each leaf."""
    shares = np.ones((1, values.shape[1]), np.float32)
    for above in expit((values - thresholds) * _STEEPNESS):
        high = shares * above
        shares = np.vstack([shares - high, high])
    return shares


def _best_splits(
    bins: Array, slopes: Array, levels: int, random: np.random.Generator
) -> tuple[Array, Array]:
    """A column and a threshold for each level, judged as hard splits of a sample of the rows."""
    # Rows that are already answered well have small gradients, so only a sample of them is used.
    need = np.abs(slopes).sum(1) + 1e-12
    chance = np.minimum(need * (min(_ROWS_TRIED, len(need) / 2) / need.sum()), 1)
    rows = np.flatnonzero(random.random(len(need)) < chance)
    slopes, leaf = slopes[rows] / chance[rows, None], np.zeros(len(rows), np.int32)
    count, width, chosen = min(_COLUMNS_TRIED, len(bins)), len(_THRESHOLDS) + 1, []
    ones, starts = np.ones(len(rows) * count, np.float32), np.arange(len(rows) + 1) * count
    for level in range(levels):
        columns = random.choice(len(bins), count, replace=False)
        tried = bins[columns][:, rows].T.astype(np.int32)
        cells = (tried * count + np.arange(count, dtype=np.int32)) * 2**level + leaf[:, None]
        members = csc_array((ones, cells.ravel(), starts), (width * count * 2**level, len(rows)))
        below = (members @ slopes).reshape(width, count, 2**level, 2, -1).cumsum(0)
        sides = np.stack([below[:-1], below[-1] - below[:-1]])
        gains = (
            (sides[..., 0, :] ** 2 / (sides[..., 1, :] + _PENALTY))
            .reshape(2, width - 1, count, -1)
            .sum((0, 3))
        )
        threshold, best = np.unravel_index(gains.argmax(), gains.shape)
        leaf += (tried[:, best] > threshold).astype(np.int32) * 2**level
        chosen.append((columns[best], threshold))
    columns, thresholds = np.transpose(chosen)
    return columns, _THRESHOLDS[thresholds]
