"""How alike a selector's choices are from fold to fold."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from vitalgate_edge.arrays import Array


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
