"""Which features a selector chose, and how alike its choices are from fold to fold."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.encoding import encoding_for


def chosen_features(
    dataset: Dataset, supports: Sequence[Array], rankings: Sequence[Array]
) -> list[dict[str, Any]]:
    """Those that most fits chose come first, and then by their mean place in the rankings.

    Empty for a method that kept every feature.
    """
    if not rankings or all(support.all() for support in supports):
        return []
    names, counts = encoding_for(dataset).get_feature_names_out(), np.sum(supports, 0)
    places = rankdata(-np.nan_to_num(rankings, nan=-np.inf), axis=1).mean(0)
    order = np.lexsort((places, -counts))[: np.count_nonzero(counts)]
    return [
        {"name": str(names[at]), "rank": rank, "chosen_in": int(counts[at])}
        for rank, at in enumerate(order, 1)
    ]


def stability(supports: Sequence[Array], rankings: Sequence[Array]) -> dict[str, float]:
    """Means over every pair of folds; NaN for a method that kept every feature."""
    measured = dict.fromkeys(("jaccard", "spearman", "features_kept"), np.nan)
    if all(support.all() for support in supports):
        return measured
    if len(supports) > 1:
        pairs = itertools.combinations(supports, 2)
        measured["jaccard"] = float(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]))
        measured["features_kept"] = float(np.mean([support.sum() for support in supports]))
    if len(rankings) > 1:
        with np.errstate(invalid="ignore"):  # a ranking that is all ties correlates with nothing
            correlations = np.corrcoef(rankdata(rankings, axis=1))
        measured["spearman"] = float(correlations[np.triu_indices(len(rankings), 1)].mean())
    return measured
