"""The first half of IHEGS: keep the genes that pruned extra trees favour in every partition."""

import warnings

import numpy as np
from scipy.stats import f_oneway
from sklearn.ensemble import ExtraTreesClassifier

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import draw_share
from vitalgate_training.methods.published.anova import f_scores
from vitalgate_training.methods.published.base import Seeded, Selector
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.settings import (
    COUNT,
    NOT_NEGATIVE,
    PROPER_SHARE,
    SHARE,
    setting,
)

PARTITION_ROWS = 1000
SPLIT_CANDIDATES = 200
"""A split tries at most this many columns, and at most a third of them."""


def distinct_partitions(samples: list[Array], significance: float, minimum: int) -> list[int]:
    """Which samples to keep: one is redundant unless ANOVA tells it from each kept one.

    Random partitions rarely differ, so the least redundant stay until there are `minimum`.
    """
    kept, left = [0], list(range(1, len(samples)))
    while left:
        with warnings.catch_warnings(action="ignore"):  # constant samples give NaN
            p_values = [[f_oneway(samples[i], samples[j]).pvalue for j in kept] for i in left]
        likeness = np.nan_to_num(p_values, nan=1.0).max(1)
        if len(kept) >= minimum and likeness.min() >= significance:
            break
        kept.append(left.pop(likeness.argmin()))
    return kept


def common_top(ranks: Array, count: int) -> Array:
    """The intersection of the rankings' tops, widened until it has `count` columns.

    `ranks` is [rankings, columns], with 0 for the best. A column enters at its worst rank.
    """
    return np.lexsort((ranks.sum(0), ranks.max(0)))[:count]


class PartitionSelector(Seeded, Selector):
    """Stratified partitions, less the redundant ones; a forest ranks the columns of each.

    The trees split by entropy and are pruned by cost-complexity with the parameter `pruning`.
    `feature_ranking_` is a column's mean place, from 1 for always first down to 0.
    """

    initial_features: int = setting(64, COUNT)
    partitions: int = setting(8, COUNT)
    min_partitions: int = setting(4, COUNT)
    partition_share: float = setting(0.85, SHARE)
    significance: float = setting(0.05, PROPER_SHARE)
    trees: int = setting(150, COUNT)
    pruning: float = setting(0.01, NOT_NEGATIVE)

    _takes_missing = True

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng, width = self._rng(), x.shape[1]
        z = Standardizer().fit_transform(x)
        share = min(self.partition_share, PARTITION_ROWS / len(y))
        partitions = [draw_share(y, share, rng) for _ in range(self.partitions)]
        levels = [z[rows].mean(1) for rows in partitions]
        kept = distinct_partitions(levels, self.significance, self.min_partitions)
        self.partitions_ = [partitions[index] for index in kept]
        ranks = np.empty((len(kept), width))
        for rank, rows in zip(ranks, self.partitions_, strict=True):
            forest = ExtraTreesClassifier(
                self.trees,
                criterion="entropy",
                max_features=min(SPLIT_CANDIDATES, width // 3 + 1),
                ccp_alpha=self.pruning,
                random_state=int(rng.integers(2**31)),
            ).fit(z[rows], y[rows])
            # Most genes are in no tree; among those, F decides.
            order = np.lexsort((-f_scores(z[rows], y[rows]), -forest.feature_importances_))
            rank[order] = np.arange(width)
        self._select(common_top(ranks, self.initial_features), 1 - ranks.mean(0) / width)
