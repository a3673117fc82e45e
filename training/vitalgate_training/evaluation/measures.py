"""Measures of a classifier, for the rows as they are and for resamples of the subjects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr, stdtrit

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.decision import Status
from vitalgate_training.evaluation.outcomes import Outcomes

# A class that is never answered scores 0. Leaving it out would raise the mean over classes.
_IF_NEVER_ANSWERED = {"precision": 0.0, "npv": 0.0, "fdr": 1.0}
_LEAST_PROBABILITY = 1e-15
TAIL = 0.025
_WEIGHTS_AT_ONCE = 500_000


def _ratio(part: Array, whole: Array) -> Array:
    """NaN where the measure is undefined."""
    return np.asarray(part / np.where(whole > 0, whole, np.nan))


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


class Metrics:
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
        self.by_class = {k: v[0] for k, v in self._per_class(np.ones((1, len(rows)))).items()}
        """[classes]: each class against the rest, on the rows as they are."""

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

    def _per_class(self, weights: Array) -> dict[str, Array]:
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

    def _mean(self, name: str, values: Array) -> Array:
        """Over the same classes in each sample: one that a resample lacks keeps its usual value.

        Without it, resamples would lose the rare classes, which tend to score worst.
        """
        usual = np.nan_to_num(self.by_class[name], nan=_IF_NEVER_ANSWERED.get(name, np.nan))
        occurs = ~np.isnan(self.by_class["f1"])  # in the truth or among the answers
        counted = occurs & ~np.isnan(usual)
        return _ratio(np.where(np.isnan(values), usual, values)[:, counted].sum(1), counted.sum())

    def overall(self, weights: Array) -> dict[str, Array]:
        """[samples]: for the positive class, or else the mean over the classes."""
        confusion, per_class = self._confusion(weights), self._per_class(weights)
        hits, actual, called = confusion.trace(0, 1, 2), confusion.sum(2), confusion.sum(1)
        total = actual.sum(1)
        spread = np.sqrt((total**2 - (actual**2).sum(1)) * (total**2 - (called**2).sum(1)))
        right, ok = (
            self._outcomes.labels == self._outcomes.truth,
            self._outcomes.has_status(Status.OK),
        )
        return {
            "accuracy": hits / total,
            "balanced_accuracy": self._mean("sensitivity", per_class["sensitivity"]),
            **{
                name: self._mean(name, values)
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

    n_groups: int

    @classmethod
    def of(cls, value: float, resampled: Array, n_groups: int) -> Self:
        """Resamples of few groups vary too little, so the percentiles widen as Student's t does.

        This is the expanded percentile interval (Hesterberg, The American Statistician, 2015).
        """
        defined, freedom = resampled[~np.isnan(resampled)], max(n_groups - 1, 1)
        tail = ndtr(stdtrit(freedom, TAIL) * np.sqrt(n_groups / freedom))
        low, high = np.quantile(defined, [tail, 1 - tail]) if len(defined) else [np.nan] * 2
        # The resamples of a few unequal subjects can nearly all fall on one side of the value.
        return cls(value, resampled, (min(float(low), value), max(float(high), value)), n_groups)

    def minus(self, other: Self) -> Self:
        """The paired difference: both must come from the same rows and seed."""
        return self.of(self.value - other.value, self.resampled - other.resampled, self.n_groups)


def in_batches(n_samples: int, n_rows: int) -> list[Array]:
    """The samples' numbers, in batches whose weights take little memory."""
    batches = np.array_split(range(n_samples), 1 + n_samples * n_rows // _WEIGHTS_AT_ONCE)
    return [batch for batch in batches if len(batch)]


def samples_for(n_rows: int) -> int:
    return 1000 if n_rows <= 10_000 else 200


def resampled(
    measure: Callable[[Array], dict[str, Array]], groups: Array, seed: int
) -> dict[str, Estimate]:
    """`measure` takes weights [samples, rows]. Whole groups are drawn: their rows err together."""
    members, random = np.unique(groups, return_inverse=True)[1], np.random.default_rng(seed)
    n_rows, n_groups = len(members), members.max() + 1
    batches = []
    for batch in in_batches(samples_for(n_rows), n_rows):
        draws = random.integers(n_groups, size=(len(batch), n_groups))
        counts = np.array([np.bincount(row, minlength=n_groups) for row in draws], float)
        batches.append(measure(counts[:, members]))
    return {
        name: Estimate.of(float(value[0]), np.concatenate([b[name] for b in batches]), n_groups)
        for name, value in measure(np.ones((1, n_rows))).items()
    }


def bootstrap(outcomes: Outcomes, positive: int | None, seed: int) -> dict[str, Estimate]:
    """Every overall measure."""
    estimates = resampled(Metrics(outcomes, positive).overall, outcomes.groups, seed)
    bounds = _flawless_bounds(outcomes, positive)
    return estimates | {name: _opened(estimates[name], bound) for name, bound in bounds.items()}


def _flawless_bounds(outcomes: Outcomes, positive: int | None) -> dict[str, float]:
    """For each share, the exact binomial bound if all the groups that it counts are right."""

    def bound(rows: Array | slice) -> float:
        n_groups = len(np.unique(outcomes.groups[rows]))
        return float(TAIL ** (1 / n_groups)) if n_groups else 0.0

    def of_class(label: int) -> dict[str, float]:
        actual, called = outcomes.truth == label, outcomes.labels == label
        return {
            **dict.fromkeys(("sensitivity", "fnr"), bound(actual)),
            **dict.fromkeys(("specificity", "fpr"), bound(~actual)),
            **dict.fromkeys(("precision", "fdr"), bound(called)),
            "npv": bound(~called),
            "f1": bound(actual | called),
            "auroc": min(bound(actual), bound(~actual)),
        }

    classes = [of_class(label) for label in np.unique(outcomes.truth)]
    means = {name: float(np.mean([each[name] for each in classes])) for name in classes[0]}
    of_all = ("accuracy", "coverage", "uncertain", "unfamiliar", "poor_signal")
    return {
        **(means if positive is None else of_class(positive)),
        **dict.fromkeys(of_all, bound(slice(None))),
        "balanced_accuracy": means["sensitivity"],
        "accuracy_when_ok": bound(outcomes.has_status(Status.OK)),
    }


def _opened(share: Estimate, bound: float) -> Estimate:
    """No resample of flawless answers has a flaw, yet a few subjects prove little."""
    opened = {(1.0, 1.0): (bound, 1.0), (0.0, 0.0): (0.0, 1 - bound)}
    return replace(share, interval=opened.get(share.interval, share.interval))
