"""Get a model's estimates of a number for unseen rows, and score them."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import EpisodeRule, Quantity
from vitalgate_edge.model.decision import STATUSES, Status, estimates
from vitalgate_training.console import tell
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.fingerprint import was_trained_on
from vitalgate_training.datasets.folds import Fold, split, strata
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.evaluation.importance import (
    likeliest,
    losses_of_inputs,
    mean_losses,
    shuffling_losses,
)
from vitalgate_training.evaluation.measures import resampled
from vitalgate_training.evaluation.outcomes import is_answer
from vitalgate_training.evaluation.summary import plain, with_intervals
from vitalgate_training.evaluation.trials import answer_fold, columns_read
from vitalgate_training.features.encoding import encode
from vitalgate_training.fitting.estimates import beats_a_constant, described, margin_for
from vitalgate_training.fitting.pipeline import FitSpec
from vitalgate_training.fitting.playback import Playback
from vitalgate_training.fitting.timeline import Timeline
from vitalgate_training.methods.parallel import run_all

_MARGIN_FOLDS = 5
_IN_CARD = ("mae", "rmse", "r2", "coverage")


@dataclass(frozen=True)
class NumberTrial:
    """Every row counts, whatever its status."""

    method: str
    validation: str
    dataset: Dataset
    quantity: Quantity
    found: Array
    """[rows, 3]: each value, and the two ends of its interval."""
    statuses: Array | None = None
    importance: dict[str, float] = field(default_factory=dict)
    seed: int = 0
    episode: EpisodeRule = field(default_factory=EpisodeRule)
    on_training_data: bool | None = False

    @cached_property
    def scores(self) -> Any:
        """As `evaluate --json` prints them."""
        truth, groups = self.dataset.values, self.dataset.groups
        median = np.median(truth)
        measured = resampled(self._measures, groups, self.seed)
        scores = {
            "method": self.method,
            "validation": self.validation,
            "on_training_data": self.on_training_data,
            "rows": len(truth),
            "groups": len(np.unique(groups)),
            "target": self.quantity.name,
            "unit": self.quantity.unit,
            **with_intervals(measured),
            "has_skill": beats_a_constant(truth, self.found[:, 0], groups),
            "alarm_limits": self.quantity.alarm_text or None,
            "alarms": self._alarms(),
            # The median has the least mean error of any constant, and the mean the least squares.
            "baseline": {"mae": np.abs(truth - median).mean(), "rmse": truth.std(), "r2": 0.0},
        }
        return plain(scores, max(6, self.quantity.decimals + 4))

    def in_card(self) -> dict[str, Any]:
        scores = self.scores
        return {
            **{name: scores[name] for name in ("validation", "rows", "groups", *_IN_CARD)},
            "constant_mae": scores["baseline"]["mae"],
            "intervals": {name: scores["intervals"][name] for name in _IN_CARD},
        }

    def _is_beyond(self, values: Array) -> Array:
        below, above = self.quantity.limits
        return (values < below) | (values > above)

    def _alarms(self) -> dict[str, Any] | None:
        """For a stream with limits. An episode is a run of windows whose truth is beyond one."""
        if self.statuses is None or not self.quantity.alarm_sides:
            return None
        labels = np.where(self._is_beyond(self.dataset.values), "beyond", "within")
        if (timeline := Timeline.of(replace(self.dataset, labels=labels), "beyond")) is None:
            return None
        rows = np.flatnonzero(is_answer(self.statuses))
        evidence = np.where(self._is_beyond(self.found[rows, 0]), 1, -1)
        return timeline.score(Playback(timeline, rows, evidence, 1).alarms(self.episode))

    def _measures(self, weights: Array) -> dict[str, Array]:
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


def cross_validate_number(
    dataset: Dataset, spec: FitSpec, n_folds: int, *, explain: bool, jobs: int | None
) -> NumberTrial:
    """Everything that `train` fits is fitted afresh in each fold."""
    assert dataset.quantity
    folds = split(strata(dataset.values), dataset.groups, n_folds, spec.seed)
    try_fold = partial(_try_fold, dataset, encode(dataset), spec, explain)
    parts = run_all([partial(try_fold, fold) for fold in folds], spec.method, jobs)
    found, statuses, losses = zip(*parts, strict=True)
    order = np.argsort(np.concatenate([test for _, test in folds]))
    return NumberTrial(
        spec.method,
        f"{len(folds)}-fold cross-validation by {dataset.grouped_by}",
        dataset,
        described(dataset.quantity, dataset.values, spec.aims),
        np.concatenate(found)[order],
        np.concatenate(statuses)[order],
        mean_losses(losses),
        spec.seed,
    )


def _try_fold(
    dataset: Dataset, features: Array, spec: FitSpec, explain: bool, fold: Fold
) -> tuple[Array, Array, dict[str, float]]:
    (train, test), y, losses = fold, dataset.values, {}
    fitted, answers = answer_fold(dataset, features, spec, fold)
    if explain:
        columns = likeliest(features[train], y[train], columns_read(dataset, fitted))
        predict = fitted.probabilities
        losses = shuffling_losses(predict, features[test], y[test], columns, spec.seed)
    return answers.probabilities, answers.status_index, losses


def try_number_model(model: Model, dataset: Dataset, *, explain: bool, seed: int) -> NumberTrial:
    """On the rows for which the file gives a value."""
    card, answers = model.card, model.diagnose(dataset.x)
    assert card.quantity
    if not len(rows := np.flatnonzero(np.isfinite(answers.probabilities[:, 0]))):
        raise UserError("the model gives no value for any row of this data")
    if n_left_out := len(dataset.x) - len(rows):
        tell(f"left out {n_left_out:,} rows, for which the model gives no value")
    dataset = with_rows(dataset, rows)
    losses = losses_of_inputs(model, dataset.x, dataset.values, seed) if explain else {}
    found, statuses = answers.probabilities[rows], answers.status_index[rows]
    validation = f"model file {model.digest}"
    trial = NumberTrial(card.method, validation, dataset, card.quantity, found, statuses, losses)
    seen = was_trained_on(card.fingerprint, dataset.x)
    return replace(trial, seed=seed, episode=card.episode, on_training_data=seen)


def number_performance(
    dataset: Dataset, held_out: Array, quantity: Quantity, coverage: float, validation: str
) -> dict[str, Any]:
    """For a card, from a column of held-out values. Each interval is set without its own group."""
    truth, groups, found = dataset.values, dataset.groups, estimates(quantity, held_out)
    folds = split(strata(truth), groups, _MARGIN_FOLDS, 0) if np.ptp(groups) else []
    for others, rows in folds:
        margin = margin_for(held_out[others, 0] - truth[others], groups[others], coverage)
        found[rows] = estimates(msgspec.structs.replace(quantity, margin=margin), held_out[rows])
    return NumberTrial("", validation, dataset, quantity, found).in_card()
