"""Measures of a classifier, for the rows as they are and for resamples of the subjects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.decision import Status
from vitalgate_training.evaluation.outcomes import Outcomes

_PER_CLASS = ("sensitivity", "specificity", "precision", "npv", "f1", "fpr", "fnr", "fdr", "auroc")
_LEAST_PROBABILITY = 1e-15
_TAIL = 0.025
_WEIGHTS_AT_ONCE = 500_000


def _ratio(part: Array, whole: Array) -> Array:
    """NaN where the measure is undefined."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


def _mean_of_defined(values: Array) -> Array:
    return _ratio(np.nansum(values, 1), (~np.isnan(values)).sum(1))


def _totals(weights: Array, bins: Array, n_bins: int) -> Array:
    """[samples, bins]: the weight of the rows in each bin."""
    membership = sparse.csr_array(
        (np.ones(len(bins)), (bins, np.arange(len(bins)))), shape=(n_bins, len(bins))
    )
    return np.asarray(membership @ weights.T).T


def confusion_matrix(outcomes: Outcomes) -> Array:
    """[true class, label]."""
    n = outcomes.probabilities.shape[1]
    return np.bincount(outcomes.truth * n + outcomes.labels, minlength=n * n).reshape(n, n)


class Measures:
    """Each measure for many weightings of the rows at once; `weights` is [samples, rows]."""

    def __init__(self, outcomes: Outcomes, positive: int | None) -> None:
        self._outcomes, self._positive = outcomes, positive
        self._n_classes = outcomes.probabilities.shape[1]
        self._ranks = [np.unique(p, return_inverse=True)[1] for p in outcomes.probabilities.T]
        rows = np.arange(len(outcomes.truth))
        own = outcomes.probabilities[rows, outcomes.truth]
        self._averaged = {
            "log_loss": -np.log(np.maximum(own, _LEAST_PROBABILITY)),
            "coverage": outcomes.plausible[rows, outcomes.truth],
            "uncertain": outcomes.has_status(Status.UNCERTAIN),
            "unfamiliar": outcomes.has_status(Status.UNFAMILIAR),
            "poor_signal": outcomes.has_status(Status.POOR_SIGNAL),
        }

    def _confusion(self, weights: Array) -> Array:
        n, outcomes = self._n_classes, self._outcomes
        return _totals(weights, outcomes.truth * n + outcomes.labels, n * n).reshape(-1, n, n)

    def _auroc(self, weights: Array, label: int) -> Array:
        """The chance that a row of the class outranks another, a tie counting half."""
        ranks = self._ranks[label]
        totals = _totals(weights, 2 * ranks + (self._outcomes.truth == label), 2 * ranks.max() + 2)
        others, own = totals[:, 0::2], totals[:, 1::2]
        wins = (own * (others.cumsum(1) - others / 2)).sum(1)
        return _ratio(wins, own.sum(1) * others.sum(1))

    def per_class(self, weights: Array) -> dict[str, Array]:
        """[samples, classes]: each class against the rest."""
        confusion = self._confusion(weights)
        hits, actual, called = confusion.diagonal(0, 1, 2), confusion.sum(2), confusion.sum(1)
        total = actual.sum(1, keepdims=True)
        rejections = total - actual - called + hits
        if self._n_classes == 2:
            auroc = self._auroc(weights, 1)[:, None].repeat(2, axis=1)
        else:
            auroc = np.column_stack([self._auroc(weights, c) for c in range(self._n_classes)])
        return {
            "sensitivity": _ratio(hits, actual),
            "specificity": _ratio(rejections, total - actual),
            "precision": _ratio(hits, called),
            "npv": _ratio(rejections, total - called),
            "f1": _ratio(2 * hits, actual + called),
            "fpr": _ratio(called - hits, total - actual),
            "fnr": _ratio(actual - hits, actual),
            "fdr": _ratio(called - hits, called),
            "auroc": auroc,
        }

    def overall(self, weights: Array) -> dict[str, Array]:
        """[samples]: for the positive class, or else the mean over the classes."""
        confusion, per_class = self._confusion(weights), self.per_class(weights)
        hits, actual, called = confusion.trace(0, 1, 2), confusion.sum(2), confusion.sum(1)
        total = actual.sum(1)
        spread = np.sqrt((total**2 - (actual**2).sum(1)) * (total**2 - (called**2).sum(1)))
        right, ok = (
            self._outcomes.labels == self._outcomes.truth,
            self._outcomes.has_status(Status.OK),
        )
        return {
            "accuracy": hits / total,
            "balanced_accuracy": _mean_of_defined(per_class["sensitivity"]),
            **{
                name: _mean_of_defined(values)
                if self._positive is None
                else values[:, self._positive]
                for name, values in per_class.items()
            },
            "mcc": np.nan_to_num(_ratio(hits * total - (actual * called).sum(1), spread)),
            **{name: weights @ values / total for name, values in self._averaged.items()},
            "accuracy_when_ok": _ratio(weights @ (right & ok), weights @ ok),
        }


@dataclass(frozen=True)
class Estimate:
    """A measure, and its value in each resample of the groups."""

    value: float
    resampled: Array
    interval: tuple[float, float]
    """95%; NaN, like the value, where the measure is undefined."""

    @classmethod
    def of(cls, value: float, resampled: Array) -> Self:
        defined = resampled[~np.isnan(resampled)]
        low, high = np.quantile(defined, [_TAIL, 1 - _TAIL]) if len(defined) else [np.nan] * 2
        return cls(value, resampled, (float(low), float(high)))

    def minus(self, other: Self) -> Self:
        """The paired difference: both must come from the same rows and seed."""
        return self.of(self.value - other.value, self.resampled - other.resampled)

    def p_value(self) -> float:
        """Two-sided, against a true value of zero."""
        defined = self.resampled[~np.isnan(self.resampled)]
        beyond = min(np.count_nonzero(defined <= 0), np.count_nonzero(defined >= 0))
        return min(1.0, 2 * (int(beyond) + 1) / (len(defined) + 1))


def bootstrap(outcomes: Outcomes, positive: int | None, seed: int) -> dict[str, Estimate]:
    """Every overall measure. Whole groups are resampled, since a subject's rows err together."""
    measures, random = Measures(outcomes, positive), np.random.default_rng(seed)
    members = np.unique(outcomes.groups, return_inverse=True)[1]
    n_rows, n_groups = len(members), members.max() + 1
    n_resamples = 1000 if n_rows <= 10_000 else 200
    batches = []
    for batch in np.array_split(range(n_resamples), 1 + n_resamples * n_rows // _WEIGHTS_AT_ONCE):
        draws = random.integers(n_groups, size=(len(batch), n_groups))
        counts = np.array([np.bincount(row, minlength=n_groups) for row in draws], float)
        batches += [measures.overall(counts[:, members])] if len(batch) else []
    estimates = {
        name: Estimate.of(float(value[0]), np.concatenate([batch[name] for batch in batches]))
        for name, value in measures.overall(np.ones((1, n_rows))).items()
    }
    fewest = min(len(np.unique(members[outcomes.truth == c])) for c in np.unique(outcomes.truth))
    counted = dict.fromkeys((*_PER_CLASS, "balanced_accuracy"), fewest)
    counted |= dict.fromkeys(("accuracy", "coverage"), n_groups)
    counted["accuracy_when_ok"] = max(1, len(np.unique(members[outcomes.has_status(Status.OK)])))
    return estimates | {name: _opened(estimates[name], n) for name, n in counted.items()}


def _opened(share: Estimate, n_groups: int) -> Estimate:
    """No resample of flawless answers has a flaw, yet a few subjects prove little.

    So a share of 0 or 1 gets the exact binomial bound for that many groups.
    """
    bound = _TAIL ** (1 / n_groups)
    opened = {(1.0, 1.0): (bound, 1.0), (0.0, 0.0): (0.0, 1 - bound)}
    return Estimate(share.value, share.resampled, opened.get(share.interval, share.interval))
