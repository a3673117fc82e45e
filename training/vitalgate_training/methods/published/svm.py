"""A support vector machine on a mixture of kernels. LIBSVM solves it; the graph is ours."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.converters.svm import class_pairs, pair_weights
from vitalgate_training.methods.arithmetic import Values, clip, exp, log, reveals_rows
from vitalgate_training.methods.calibration import Calibration
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.kernels import SINGLE, Kernel
from vitalgate_training.methods.published.sampling import Folds, inner_folds, subjects_of, thin
from vitalgate_training.methods.settings import (
    COUNT,
    NOT_NEGATIVE,
    POSITIVE,
    SEVERAL,
    list_of,
    setting,
)

MAX_ROWS = 4000
"""Their Gram matrix takes 128 MB, and a gateway meets each support vector for every answer."""
MARGIN_LOG_ODDS = 2.0
"""A row on the margin wins its pair at these log odds, before calibration."""
MAX_LOG_ODDS = 200.0


def solve(gram: Array, y: Array, classes: int, penalty: float | Array) -> tuple[Array, Array]:
    """One-against-one weights [rows, pairs] and intercepts: above 0, the first class wins.

    Each class may have a penalty of its own.
    """
    first, second = class_pairs(classes)
    seen = np.bincount(y, minlength=classes) > 0
    # A class that is missing from a fold loses to every other.
    weights, intercepts = np.zeros((len(y), len(first))), (first - second) @ seen
    if seen.sum() == 1:
        return weights, intercepts
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svc = SVC(kernel="precomputed").fit(gram, y, np.broadcast_to(penalty, classes)[y])
    sign = -1 if seen.sum() == 2 else 1  # scikit-learn flips LIBSVM's sign for two classes
    solved = np.flatnonzero((first + second) @ seen == 2)
    weights[np.ix_(svc.support_, solved)] = sign * pair_weights(svc)
    intercepts[solved] = sign * svc.intercept_
    return weights, intercepts


def votes(margins: Values, classes: int) -> Values:
    """Soft one-against-one votes as log scores [rows, classes], by Price and others' coupling.

    A class's chance is one over one plus the odds against it in each pair of classes.
    """
    first, second = class_pairs(classes)
    odds = exp(clip(margins * MARGIN_LOG_ODDS, -MAX_LOG_ODDS, MAX_LOG_ODDS))
    scores: Values = -log((1.0 / odds) @ first + odds @ second + 1.0)
    return scores


def fold_blocks(gram: Array, folds: Folds) -> Iterator[Array]:
    """For each fold, the kernel of its training rows, then its test rows, on its training rows."""
    return (gram.take(np.r_[train, test], 0).take(train, 1) for train, test in folds)


def held_out_votes(
    blocks: Iterable[Array], y: Array, folds: Folds, penalty: float | Array
) -> Array:
    classes = int(y.max()) + 1
    margins = np.zeros((len(y), len(class_pairs(classes)[0])))
    for block, (train, test) in zip(blocks, folds, strict=True):
        weights, intercepts = solve(block[: len(train)], y[train], classes, penalty)
        margins[test] = block[len(train) :] @ weights + intercepts
    return votes(margins, classes)


class KernelSvm(Classifier):
    """An SVM on `mix`, the weights of the RBF, linear and polynomial kernels.

    Its votes are calibrated on `folds` inner folds, or not at all if that is None. Beyond
    `max_rows` it trains on a sample that spares the rare classes, and restores their frequencies
    in the probabilities. With `shares`, the classes weigh in those proportions while it learns.
    """

    C: float = setting(1.0, POSITIVE)
    mix: Sequence[float] = setting(SINGLE["rbf"], list_of(NOT_NEGATIVE))
    sharpness: float = setting(1.0, POSITIVE)
    degree: int = setting(3, COUNT)
    shares: Sequence[float] | None = setting(None, list_of(POSITIVE))
    folds: int | None = setting(5, SEVERAL, optional=True)
    max_rows: int = setting(MAX_ROWS, SEVERAL)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        if len(self.mix) != 3 or not any(self.mix):
            raise UserError("mix needs three weights of 0 or more, not all 0: rbf, linear, poly")
        rng, classes = self._rng(), len(self.classes_)
        if self.shares is not None and len(self.shares) != classes:
            raise UserError(f"shares needs a number for each of the {classes} classes")
        rows = thin(y, self.max_rows, rng)
        thinning = np.log(np.bincount(y) / np.bincount(y[rows]))
        x, y = x[rows], y[rows]
        counts = np.bincount(y)
        shares = counts if self.shares is None else np.asarray(self.shares)
        emphasis = shares / shares.sum() / (counts / len(y))
        penalties = self.C * emphasis
        self.kernel_ = Kernel.scaled_to(x, self.mix, self.sharpness, self.degree)
        gram = self.kernel_.gram(x)
        weights, self.intercepts_ = solve(gram, y, classes, penalties)
        supports = weights.any(axis=1)
        self.support_vectors_, self.weights_ = x[supports], weights[supports]
        fitted = Calibration(1.0, -np.log(emphasis))
        if self.folds:
            folds = inner_folds(y, subjects_of(rows, groups), self.folds, rng)
            fitted = Calibration.fit_scores(
                held_out_votes(fold_blocks(gram, folds), y, folds, penalties), y
            )
        self.calibration_ = Calibration(fitted.slope, fitted.bias + thinning)

    def _apply(self, x: Values) -> Values:
        reveals_rows(x)
        margins: Values = self.kernel_(x, self.support_vectors_) @ self.weights_ + self.intercepts_
        return self.calibration_.of_scores(votes(margins, len(self.classes_)))
