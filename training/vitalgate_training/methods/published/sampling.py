"""Draw rows and make inner folds, with care for rare classes and for subjects."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.folds import draw, fold_answers, pooled, split

Folds = Sequence[tuple[Array, Array]]


def inner_folds(y: Array, groups: Array | None, count: int, rng: np.random.Generator) -> Folds:
    """Folds by subject, for choosing settings.

    A class that only one subject has is split by row. Held out whole, it would always be missed,
    and a stage would learn never to answer it.
    """
    if groups is not None:
        subjects = np.bincount(np.unique(np.c_[y, groups], axis=0)[:, 0])
        groups = np.where(subjects[y] > 1, groups, groups.max() + 1 + np.arange(len(y)))
    return split(y, groups, count, int(rng.integers(2**31)))


def subjects_of(rows: Array, groups: Array | None) -> Array | None:
    return None if groups is None else groups[rows]


def thin(y: Array, max_rows: int, rng: np.random.Generator) -> Array:
    """At most `max_rows` rows (but one of each class), taken away from the largest classes."""
    counts = np.bincount(y)
    caps = np.arange(1, counts.max() + 1)
    fitting = np.minimum(counts, caps[:, None]).sum(1) <= max_rows
    return draw(y, np.minimum(counts, caps[fitting].max(initial=1)), rng)


def fitted(estimator: Any, x: Array, y: Array, groups: Array | None) -> Any:
    """A fitted clone, told of the subjects if it can use them."""
    options = {"groups": groups} if has_fit_parameter(estimator, "groups") else {}
    return clone(estimator).fit(x, y, **options)


def out_of_fold(estimator: Any, x: Array, y: Array, groups: Array | None, folds: Folds) -> Array:
    """Each row's probabilities from a clone that never saw it."""
    answers = (fold_answers(partial(fitted, estimator), x, y, groups, fold) for fold in folds)
    return pooled(answers, (test for _, test in folds))
