"""Draw rows, and split them into folds that keep each group on one side, with care for classes."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError

Fold = tuple[Array, Array]
_STRATA = 4


def is_number(y: Array) -> bool:
    """Targets are floats for a number, and indices or names for classes."""
    return y.dtype.kind == "f"


def strata(y: Array) -> Array:
    """Classes as they are; for a number, a few bands of its values, which can stand in for them."""
    if not is_number(y):
        return y
    edges = np.quantile(y, np.arange(1, _STRATA) / _STRATA)
    # A value that fills a band by itself, such as a score of 0, gets one of its own.
    bands = np.searchsorted(edges, y) + np.searchsorted(edges, y, "right")
    return np.unique(bands, return_inverse=True)[1]


def split(y: ArrayLike, groups: ArrayLike | None, n_folds: int, seed: int | None) -> list[Fold]:
    """(train, test) row numbers. Every row is tested once, and no side is empty.

    With fewer groups than `n_folds`, each group is a fold. A class that lies within one group is
    missing from one training side. scikit-learn's StratifiedGroupKFold refuses such tiny classes,
    can leave a fold empty, and takes seconds for tens of thousands of groups.
    """
    if n_folds < 2:
        raise UserError(f"cross-validation needs at least 2 folds, not {n_folds}")
    labels = np.unique(np.asarray(y), return_inverse=True)[1]
    rows = np.arange(len(labels))
    members = rows if groups is None else np.unique(np.asarray(groups), return_inverse=True)[1]
    n_groups = int(members.max(initial=-1)) + 1
    if n_groups < 2:
        raise UserError("cross-validation needs at least two subjects, recordings or rows")
    n_folds = min(n_folds, n_groups)
    shuffled = np.random.default_rng(seed).permutation(n_groups)
    if n_groups == len(rows):
        fold_of_row = np.empty_like(rows)
        fold_of_row[shuffled[np.argsort(labels[shuffled], kind="stable")]] = rows % n_folds
    else:
        counts = np.zeros((n_groups, labels.max() + 1))
        np.add.at(counts, (members, labels), 1)
        fold_of_row = _deal_groups(counts / counts.sum(0), shuffled, n_folds)[members]
    return [(rows[fold_of_row != fold], rows[fold_of_row == fold]) for fold in range(n_folds)]


def _deal_groups(shares: Array, shuffled: Array, n_folds: int) -> Array:
    """Largest first, each group joins the fold with least of its classes, then the emptiest.

    `shares` is [groups, classes]: how much of each class a group holds.
    """
    # Sizes within a factor of two count as equal, so that the seed can change the order.
    size = np.floor(np.log2(shares.max(1)))
    held = np.zeros((n_folds, shares.shape[1]))
    fold_of_group = np.empty(len(shares), int)
    for group in shuffled[np.argsort(-size[shuffled], kind="stable")]:
        fold = fold_of_group[group] = np.lexsort((held.sum(1), held @ shares[group]))[0]
        held[fold] += shares[group]
    return fold_of_group


def pooled(parts: Iterable[Array], rows: Iterable[Array]) -> Array:
    """An array for each fold's `rows`, joined in the order of the data."""
    return np.asarray(np.concatenate([*parts])[np.argsort(np.concatenate([*rows]))])


def fold_answers(
    fit: Callable[[Array, Array, Any], Any], x: Array, y: Array, groups: Array | None, fold: Fold
) -> Array:
    """The test rows' probabilities from a fit to the others: 0 for a class that those lack."""
    train, test = fold
    answers, learnt = np.zeros((len(test), y.max() + 1)), np.unique(y[train])
    if len(learnt) == 1:
        answers[:, learnt] = 1
    else:
        classifier = fit(x[train], y[train], None if groups is None else groups[train])
        answers[:, learnt] = classifier.predict_proba(x[test])
    return answers


def draw(y: Array, counts: Array, rng: np.random.Generator) -> Array:
    """The indices, in order, of `counts[c]` random rows of each class c."""
    drawn = [rng.permutation(np.flatnonzero(y == c))[:count] for c, count in enumerate(counts)]
    return np.sort(np.concatenate(drawn))


def draw_share(y: Array, share: float, rng: np.random.Generator) -> Array:
    """A stratified sample in which every class appears."""
    return draw(y, np.ceil(share * np.bincount(y)).astype(int), rng)


def at_most(count: int, rows: Array, y: Array, seed: int) -> Array:
    """A sample of `rows` that thins the largest classes first."""
    shuffled = np.random.default_rng(seed).permutation(rows)
    place = np.empty(len(rows), int)
    for label in np.unique(y):
        own = y[shuffled] == label
        place[own] = np.arange(own.sum())
    return np.sort(shuffled[np.argsort(place, kind="stable")[:count]])


def effective_count(groups: Array) -> float:
    """How many groups of equal size would say as much as these (Kish's formula)."""
    sizes = np.unique(groups, return_counts=True)[1]
    return float(sizes.sum() ** 2 / max(1, (sizes**2).sum()))


def independent_units(groups: Array) -> Array:
    """Each row's group, numbered from 0. One group can speak only for itself, row by row."""
    members = np.unique(groups, return_inverse=True)[1]
    return members if members.any() else np.arange(len(members))
