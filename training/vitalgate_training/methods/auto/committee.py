"""What `auto` does for tables and windows alike: validate members, weigh them, and refit them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.folds import Fold, split, strata
from vitalgate_training.methods.auto.members import Member, merged
from vitalgate_training.methods.auto.training_set import TrainingSet
from vitalgate_training.methods.parallel import run_all
from vitalgate_training.methods.settings import COUNT, SEED, SEVERAL, Configurable, setting

Learners = dict[str, Callable[[TrainingSet], Member]]

# A member with less than this share of the votes is not worth its time in the graph.
_LEAST_VOTE = 0.02
_ROWS_AT_ONCE = 4096
# scikit-learn's checks of rows and settings take longer than a small member's fit.
_unchecked = partial(config_context, assume_finite=True, skip_parameter_validation=True)
_VALUES = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def tested_classes(y: Array, groups: Array, n_classes: int) -> Array:
    """A mask. A class within one group is never both learnt and tested, so tells nothing."""
    return np.array([len(np.unique(groups[y == label])) > 1 for label in range(n_classes)])


def _pruned(votes: Array) -> Array:
    """The smallest votes go to the other members. Dropping them would shrink every answer."""
    kept = np.where(votes >= _LEAST_VOTE * votes.sum(), votes, 0)
    return np.asarray(kept * votes.sum() / (kept.sum() or 1))


class BaseCommittee(Configurable):
    """The answer of a model that knows nothing, plus the members' evidence, each times its vote.

    A subclass names the members, prepares their training set, and sets their votes.
    """

    folds: int = setting(5, SEVERAL)
    """Of the validation that sets the votes."""
    random_state: int | None = setting(0, SEED, optional=True)
    n_jobs: int | None = setting(1, COUNT, optional=True)
    """The most cores that validation uses, or None for all. No answer depends on it."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _training_set(self, x: Array, y: Array, groups: Array, seed: int) -> TrainingSet:
        raise NotImplementedError

    def _fold_set(self, x: Array, y: Array, groups: Array, seed: int) -> TrainingSet:
        return replace(self._training_set(x, y, groups, seed), is_fold=True)

    def _learners(self, x: Array, y: Array, groups: Array) -> Learners:
        raise NotImplementedError

    def _votes(self, evidence: Array, offset: Array, y: Array, groups: Array) -> Array:
        raise NotImplementedError

    def _encoded(self, y: Array) -> Array:
        """The targets as the members learn them."""
        raise NotImplementedError

    def _start(self, y: Array, weights: Array | None = None) -> Array:
        """The logits of a model that knows only these targets."""
        raise NotImplementedError

    def _try_fold(
        self, x: Array, y: Array, groups: Array, learners: Learners, seed: int, fold: Fold
    ) -> tuple[Array, Array, Array]:
        """For the fold's test rows: the start, an offset with no vote, and each one's evidence."""
        raise NotImplementedError

    def _rows_to_validate(self, y: Array, seed: int) -> Array | slice:
        return slice(None)

    def _tested(self, y: Array, groups: Array) -> Array:
        """A mask of the rows whose held-out answers tell something."""
        return np.ones(len(y), bool)

    def _keep_held_out(self, logits: Array) -> None:
        raise NotImplementedError

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        X, y = validate_data(self, X, y, **_VALUES)
        y = self._encoded(y)
        groups = np.arange(len(y)) if groups is None else np.unique(groups, return_inverse=True)[1]
        seed = int(check_random_state(self.random_state).randint(2**31))
        learners = self._learners(X, y, groups)
        self.validated_rows_ = rows = self._rows_to_validate(y, seed)
        with _unchecked():
            votes = self._validate(X[rows], y[rows], groups[rows], learners, seed)
            self.votes_ = {
                name: float(vote)
                for name, vote in zip(learners, votes, strict=True)
                if vote > 0 or not votes.any()
            }
            data = self._training_set(X, y, groups, seed)
            members = [learners[name](data) for name in self.votes_]
        self.members_ = merged(members, list(self.votes_.values()))
        self.preprocessing_, self.rest_ = data.preprocessing, data.rest
        self.bias_ = self._start(y) - sum(self.votes_.values()) * self._start(data.y, data.weights)
        self.feature_ranking_ = data.ranking
        return self

    @property
    def support_(self) -> Array:
        read = [*self.preprocessing_.columns, *([self.rest_.column] if self.rest_ else [])]
        return np.isin(np.arange(self.n_features_in_), read)

    def _validate(self, x: Array, y: Array, groups: Array, learners: Learners, seed: int) -> Array:
        """The votes. Each fold of the held-out answers is weighed by the other folds alone."""
        shape = (len(y), len(self._start(y)))
        start, offset = np.zeros((2, *shape))
        evidence = np.zeros((len(learners), *shape))
        folds = split(strata(y), groups, self.folds, seed)
        tasks = [partial(self._try_fold_unchecked, x, y, groups, learners, seed, f) for f in folds]
        for (_, test), found in zip(folds, run_all(tasks, "validating", self.n_jobs), strict=True):
            start[test], offset[test], evidence[:, test] = found

        def votes_from(rows: Array) -> Array:
            return _pruned(self._votes(evidence[:, rows], offset[rows], y[rows], groups[rows]))

        self.out_of_fold_start_ = start
        tested, logits = self._tested(y, groups), start + offset
        for train, test in folds:
            logits[test] += np.tensordot(votes_from(train[tested[train]]), evidence[:, test], 1)
        self._keep_held_out(logits)
        return votes_from(np.flatnonzero(tested))

    def _try_fold_unchecked(self, *arguments: Any) -> tuple[Array, Array, Array]:
        """A worker process has settings of its own."""
        with _unchecked():
            return self._try_fold(*arguments)

    def _all_logits(self, X: Array) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_VALUES)
        parts = np.array_split(X, 1 + len(X) // _ROWS_AT_ONCE)
        return np.vstack([self._logits(part) for part in parts])

    def _logits(self, x: Array) -> Array:
        seen = self.preprocessing_.apply(x)
        logits = sum(member.logits(*seen) for member in self.members_)
        return np.asarray(logits + self.bias_ + (self.rest_.logits(x) if self.rest_ else 0))

    def _logits_graph(self, x: Tensor) -> Tensor:
        seen = self.preprocessing_.to_graph(x, self.n_features_in_)
        parts = [member.to_graph(*seen) for member in self.members_]
        if self.rest_:
            parts.append(self.rest_.to_graph(x))
        return parts[0].op("Sum", *parts[1:]) + self.bias_


class Committee(ClassifierMixin, BaseCommittee):
    """For classes: softmax(log(class shares) + the members' evidence, each times its vote)."""

    def _encoded(self, y: Array) -> Array:
        check_classification_targets(y)
        self.classes_, y = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("there is only one class")
        return y

    def _start(self, y: Array, weights: Array | None = None) -> Array:
        totals = np.bincount(y, weights)
        return np.asarray(np.log(totals / totals.sum()))

    def _try_fold(
        self, x: Array, y: Array, groups: Array, learners: Learners, seed: int, fold: Fold
    ) -> tuple[Array, Array, Array]:
        train, test = fold
        learnt, renumbered = np.unique(y[train], return_inverse=True)
        counts = np.bincount(y[train], minlength=len(self.classes_)) + 0.01
        offset = np.zeros((len(test), len(counts)))
        evidence = np.zeros((len(learners), *offset.shape))
        if len(learnt) > 1:
            data = self._fold_set(x[train], renumbered, groups[train], seed)
            seen = data.preprocessing.apply(x[test])
            if data.rest:
                offset[:, learnt] = data.rest.logits(x[test])
            for answers, learner in zip(evidence, learners.values(), strict=True):
                logits = learner(data).logits(*seen) - self._start(data.y, data.weights)
                answers[:, learnt] = logits - logits.mean(1, keepdims=True)
        return np.log(counts / counts.sum()), offset, evidence

    def _tested(self, y: Array, groups: Array) -> Array:
        return np.asarray(tested_classes(y, groups, len(self.classes_))[y])

    def _keep_held_out(self, logits: Array) -> None:
        self.out_of_fold_proba_ = softmax(logits, axis=1)

    def predict_proba(self, X: Array) -> Array:
        return np.asarray(softmax(self._all_logits(X), axis=1))

    def predict(self, X: Array) -> Array:
        chosen = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[chosen])

    def to_graph(self, x: Tensor) -> Tensor:
        return self._logits_graph(x).op("Softmax", axis=1)
