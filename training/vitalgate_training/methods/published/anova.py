"""One-way analysis of variance, column by column."""

import warnings

import numpy as np
from sklearn.feature_selection import f_classif

from vitalgate_edge.arrays import Array


def f_scores(x: Array, y: Array) -> Array:
    """Each column's F between the groups `y`; 0 for a constant column."""
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(np.abs(np.nan_to_num(f_classif(x, y)[0], posinf=1e300, neginf=1e300)))
