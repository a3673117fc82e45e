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
from vitalgate_training.datasets.folds import pooled, split, strata
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.evaluation.alarm_scores import AlarmScores
from vitalgate_training.evaluation.counts import share_interval
from vitalgate_training.evaluation.measures import resampled
from vitalgate_training.evaluation.outcomes import is_answer
from vitalgate_training.evaluation.summary import plain, with_intervals
from vitalgate_training.evaluation.trials import Evaluation
from vitalgate_training.fitting.episodes import TrueEpisodes
from vitalgate_training.fitting.estimates import beats_a_constant, margin_for
from vitalgate_training.fitting.playback import alarms_of_labels

_MARGIN_FOLDS = 5
_IN_CARD = ("mae", "rmse", "r2", "coverage")
_OF_SUBGROUPS = ("mae", "bias", "coverage", "sensitivity", "specificity")
# Bland and Altman's limits of agreement hold 95% of errors that are normal.
_AGREEMENT_SDS = 1.96


@dataclass(frozen=True, kw_only=True)
class NumberEvaluation(Evaluation):
    """Of one trial, since only one method learns a number."""

    quantity: Quantity

    @cached_property
    def outcomes(self) -> "NumberOutcomes":
        (trial,) = self.trials
        rows = [fit.rows for fit in trial.fits]
        found = pooled((fit.values for fit in trial.fits), rows)
        statuses = pooled((fit.statuses for fit in trial.fits), rows)
        card = msgspec.structs.replace(trial.fits[0].card, quantity=self.quantity)
        return NumberOutcomes(self.dataset, self.quantity, found, statuses, card)

    def _scores(self) -> list[dict[str, Any]]:
        outcomes, alarms = self.outcomes, self.outcomes.alarms

        def of_subgroup(rows: Array) -> dict[str, Any]:
            part = NumberOutcomes(
                with_rows(self.dataset, rows), self.quantity, outcomes.found[rows]
            )
            own = part.estimates(self.seed)
            return {
                **{name: own[name] for name in _OF_SUBGROUPS},
                "intervals": {name: own["intervals"][name] for name in _OF_SUBGROUPS},
                "alarms": alarms and alarms.of(rows),
            }

        return [outcomes.scores(self.seed) | outcomes.plain({"by": self._by(of_subgroup)})]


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
        median, errors = np.median(truth), self.found[:, 0] - truth
        scores = {
            "target": self.quantity.name,
            "unit": self.quantity.unit,
            **self.estimates(seed),
            "limits_of_agreement": errors.mean() + _AGREEMENT_SDS * errors.std() * np.r_[-1, 1],
            "has_skill": beats_a_constant(truth, self.found[:, 0], groups),
            "alarm_limits": self.quantity.alarm_text or None,
            "alarms": self.alarms and self.alarms.of(),
            # The median has the least mean error of any constant, and the mean the least squares.
            "baseline": {"mae": np.abs(truth - median).mean(), "rmse": truth.std(), "r2": 0.0},
        }
        return self.plain(scores)

    def plain(self, scores: dict[str, Any]) -> Any:
        return plain(scores, max(6, self.quantity.decimals + 4))

    def estimates(self, seed: int) -> dict[str, Any]:
        """Each measure with its interval. A share may rest on few rows, so it is not resampled."""
        groups = self.dataset.groups
        scores = with_intervals(resampled(self._errors, groups, seed))
        scores.update(self.values())
        members = np.unique(groups, return_inverse=True)[1]
        for name, (is_hit, counts) in self._shares().items():
            hits, totals = np.bincount(members, is_hit & counts), np.bincount(members, counts)
            scores["intervals"][name] = share_interval(hits, totals)
        return scores

    def values(self) -> dict[str, float]:
        """Each measure, on the rows as they are."""
        errors = self._errors(np.ones((1, len(self.found))))
        return {name: value[0] for name, value in errors.items()} | {
            name: is_hit[counts].mean() if counts.any() else np.nan
            for name, (is_hit, counts) in self._shares().items()
        }

    def _is_beyond(self, values: Array) -> Array:
        below, above = self.quantity.limits
        return (values < below) | (values > above)

    @cached_property
    def alarms(self) -> AlarmScores | None:
        """For a stream with limits. An episode is a run of windows whose truth is beyond one."""
        if self.statuses is None or self.card is None or not self.quantity.alarm_sides:
            return None
        labels = np.where(self._is_beyond(self.dataset.values), "beyond", "within")
        if (truth := TrueEpisodes.of(replace(self.dataset, labels=labels), "beyond")) is None:
            return None
        rows = np.flatnonzero(is_answer(self.statuses))
        sides, _ = sides_of(self.quantity, self.found[rows])
        return AlarmScores(truth, alarms_of_labels(truth, rows, sides, self.card))

    def _shares(self) -> dict[str, tuple[Array, Array]]:
        """For each share, masks of the rows that are hits and of those that count."""
        truth, (value, low, high) = self.dataset.values, self.found.T
        is_beyond, is_called = self._is_beyond(truth), self._is_beyond(value)
        every, has_limit = np.ones(len(truth), bool), bool(self.quantity.alarm_sides)
        refusals = () if self.statuses is None else (Status.UNFAMILIAR, Status.POOR_SIGNAL)
        return {
            "coverage": ((low <= truth) & (truth <= high), ~np.isnan(low)),
            "sensitivity": (is_called, is_beyond),
            "specificity": (~is_called, ~is_beyond & has_limit),
            **{str(s): (np.asarray(self.statuses) == STATUSES.index(s), every) for s in refusals},
        }

    def _errors(self, weights: Array) -> dict[str, Array]:
        """[samples] of each, for `weights` [samples, rows]."""
        truth, (value, low, high) = self.dataset.values, self.found.T
        errors, excess = value - truth, truth - truth.mean()

        def mean(each: Array) -> Array:
            return np.asarray(weights @ each / weights.sum(1))

        variance = mean(excess**2) - mean(excess) ** 2
        varies = variance > 1e-9 * np.mean(excess**2)
        return {
            "mae": mean(np.abs(errors)),
            "rmse": np.sqrt(mean(errors**2)),
            "r2": 1 - mean(errors**2) / np.where(varies, variance, np.nan),
            "bias": mean(errors),
            "interval_width": mean(high - low),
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
