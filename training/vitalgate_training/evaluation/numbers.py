"""Score a model's estimates of a number."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, Quantity
from vitalgate_edge.model.decision import STATUSES, Status, estimates, sides_of
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import split, strata
from vitalgate_training.evaluation.measures import resampled
from vitalgate_training.evaluation.outcomes import is_answer
from vitalgate_training.evaluation.summary import plain, with_intervals
from vitalgate_training.evaluation.trials import Evaluation
from vitalgate_training.fitting.episodes import TrueEpisodes
from vitalgate_training.fitting.estimates import beats_a_constant, margin_for
from vitalgate_training.fitting.playback import alarms_of_labels

_MARGIN_FOLDS = 5
_IN_CARD = ("mae", "rmse", "r2", "coverage")


@dataclass(frozen=True, kw_only=True)
class NumberEvaluation(Evaluation):
    """Of one trial, since only one method learns a number."""

    quantity: Quantity

    @cached_property
    def outcomes(self) -> "NumberOutcomes":
        (trial,) = self.trials
        found = trial.pooled(fit.values for fit in trial.fits)
        statuses = trial.pooled(fit.statuses for fit in trial.fits)
        card = msgspec.structs.replace(trial.fits[0].card, quantity=self.quantity)
        return NumberOutcomes(self.dataset, self.quantity, found, statuses, card)

    def _scores(self) -> list[dict[str, Any]]:
        return [self.outcomes.scores(self.seed)]


@dataclass(frozen=True)
class NumberOutcomes:
    """Every row counts, whatever its status."""

    dataset: Dataset
    quantity: Quantity
    found: Array
    """[rows, 3]: each value, and the two ends of its interval."""
    statuses: Array | None = None
    card: Card | None = None
    """With the statuses, it gives the alarms."""

    def scores(self, seed: int) -> Any:
        truth, groups = self.dataset.values, self.dataset.groups
        median = np.median(truth)
        scores = {
            "target": self.quantity.name,
            "unit": self.quantity.unit,
            **with_intervals(resampled(self.measures, groups, seed)),
            "has_skill": beats_a_constant(truth, self.found[:, 0], groups),
            "alarm_limits": self.quantity.alarm_text or None,
            "alarms": self._alarms(),
            # The median has the least mean error of any constant, and the mean the least squares.
            "baseline": {"mae": np.abs(truth - median).mean(), "rmse": truth.std(), "r2": 0.0},
        }
        return plain(scores, max(6, self.quantity.decimals + 4))

    def _is_beyond(self, values: Array) -> Array:
        below, above = self.quantity.limits
        return (values < below) | (values > above)

    def _alarms(self) -> dict[str, Any] | None:
        """For a stream with limits. An episode is a run of windows whose truth is beyond one."""
        if self.statuses is None or self.card is None or not self.quantity.alarm_sides:
            return None
        labels = np.where(self._is_beyond(self.dataset.values), "beyond", "within")
        if (truth := TrueEpisodes.of(replace(self.dataset, labels=labels), "beyond")) is None:
            return None
        rows = np.flatnonzero(is_answer(self.statuses))
        sides, _ = sides_of(self.quantity, self.found[rows])
        return truth.score(alarms_of_labels(truth, rows, sides, self.card))

    def measures(self, weights: Array) -> dict[str, Array]:
        """[samples] of each, for `weights` [samples, rows]."""
        truth, (value, low, high) = self.dataset.values, self.found.T
        errors, excess = value - truth, truth - truth.mean()

        def mean(each: Array) -> Array:
            return np.asarray(weights @ each / weights.sum(1))

        def share(part: Array, whole: Array) -> Array:
            total = mean(whole) if self.quantity.alarm_sides else np.zeros(len(weights))
            return mean(part & whole) / np.where(total > 0, total, np.nan)

        is_beyond, is_called = self._is_beyond(truth), self._is_beyond(value)
        variance = mean(excess**2) - mean(excess) ** 2
        varies = variance > 1e-9 * np.mean(excess**2)
        refusals = () if self.statuses is None else (Status.UNFAMILIAR, Status.POOR_SIGNAL)
        return {
            "mae": mean(np.abs(errors)),
            "rmse": np.sqrt(mean(errors**2)),
            "r2": 1 - mean(errors**2) / np.where(varies, variance, np.nan),
            "bias": mean(errors),
            "coverage": mean(np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))),
            "interval_width": mean(high - low),
            "sensitivity": share(is_called, is_beyond),
            "specificity": share(~is_called, ~is_beyond),
            **{str(s): mean(np.asarray(self.statuses) == STATUSES.index(s)) for s in refusals},
        }


def number_performance(
    dataset: Dataset, held_out: Array, quantity: Quantity, coverage: float, validation: str
) -> dict[str, Any]:
    """For a card, from a column of held-out values. Each interval is set without its own group."""
    truth, groups, found = dataset.values, dataset.groups, estimates(quantity, held_out)
    folds = split(strata(truth), groups, _MARGIN_FOLDS, 0) if np.ptp(groups) else []
    for others, rows in folds:
        margin = margin_for(held_out[others, 0] - truth[others], groups[others], coverage)
        found[rows] = estimates(msgspec.structs.replace(quantity, margin=margin), held_out[rows])
    scores = NumberOutcomes(dataset, quantity, found).scores(seed=0)
    return {
        "validation": validation,
        "rows": len(truth),
        "groups": len(np.unique(groups)),
        **{name: scores[name] for name in _IN_CARD},
        "constant_mae": scores["baseline"]["mae"],
        "intervals": {name: scores["intervals"][name] for name in _IN_CARD},
    }
