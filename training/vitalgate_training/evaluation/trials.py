"""Get answers to unseen rows: by cross-validating a method, or from a finished model file."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import UNSEEN_CATEGORY, Card
from vitalgate_training.console import tell
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import Fold
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.evaluation.importance import (
    likeliest,
    losses_of_inputs,
    mean_losses,
    shuffling_losses,
)
from vitalgate_training.evaluation.outcomes import Outcomes, label_indices
from vitalgate_training.evaluation.subgroups import Subgroups
from vitalgate_training.features.encoding import TableEncoding, encoding_for
from vitalgate_training.fitting.memory import recall_of
from vitalgate_training.fitting.pipeline import FitSpec, FittedPipeline, fit_pipeline
from vitalgate_training.fitting.preparing import labelled_rows
from vitalgate_training.methods.parallel import run_all

_BLOCKS_OF_ONE_GROUP = 6


@dataclass(frozen=True)
class Fit:
    """One model's answers to rows that it did not learn from: a fold's model, or a file."""

    rows: Array
    card: Card
    values: Array
    """The probabilities of the card's classes, or a number and the two ends of its interval."""
    statuses: Array
    importance: dict[str, float]
    """Empty unless it was asked for."""
    stride: int = 1
    """The card's hop, as a multiple of the data's."""
    support: Array | None = None
    ranking: Array | None = None


@dataclass(frozen=True)
class MethodTrial:
    """One method's answers, for classes or for a number. Its fits answer each row once."""

    dataset: Dataset
    fits: list[Fit]

    @property
    def method(self) -> str:
        return self.fits[0].card.method

    @property
    def importance(self) -> dict[str, float]:
        return mean_losses([fit.importance for fit in self.fits])

    @cached_property
    def classes(self) -> list[str]:
        """A file's own, in its order, or all those of the data."""
        if len(self.fits) == 1:
            return list(self.fits[0].card.classes)
        return list(np.unique(np.asarray(self.dataset.labels)).tolist())

    @cached_property
    def outcomes(self) -> Outcomes:
        """For classes."""
        truth, parts = label_indices(self.dataset, self.classes), []
        for fit in self.fits:
            rows, values = fit.rows, fit.values.astype(float)
            own = Outcomes.decided(
                truth[rows], self.dataset.groups[rows], values, fit.card.decision, fit.statuses
            )
            parts.append(own.widened(np.equal.outer(fit.card.classes, self.classes)))
        return Outcomes.pooled(parts, [fit.rows for fit in self.fits])


@dataclass(frozen=True)
class Evaluation:
    """Trials on the same rows. A subclass scores them, as classes or as a number."""

    trials: list[MethodTrial]
    validation: str
    """In words, how the rows were kept unseen."""
    seed: int
    on_training_data: bool | None = False
    """Whether a file is known to have learnt from these rows; None if it does not say."""
    learnt_from: list[str] | None = None
    """For a file: its training data, as far as its card tells."""
    subgroups: Subgroups = field(default_factory=dict)

    @property
    def dataset(self) -> Dataset:
        return self.trials[0].dataset

    @cached_property
    def scores(self) -> list[dict[str, Any]]:
        """An object for each method, as `--json` prints it."""
        about = {
            "validation": self.validation,
            "on_training_data": self.on_training_data,
            "learnt_from": self.learnt_from,
            **self._sizes(slice(None)),
            "coverage_aim": self.trials[0].fits[0].card.decision.coverage,
        }
        scored = zip(self.trials, self._scores(), strict=True)
        return [{"method": trial.method, **about, **scores} for trial, scores in scored]

    def _scores(self) -> list[dict[str, Any]]:
        raise NotImplementedError

    def _by(self, score: Callable[[Array], dict[str, Any]]) -> dict[str, Any]:
        """For each subgroup, what `score` gives for the mask of its rows."""
        return {
            column: {value: self._sizes(rows) | score(rows) for value, rows in masks.items()}
            for column, masks in self.subgroups.items()
        }

    def _sizes(self, rows: Array | slice) -> dict[str, Any]:
        groups = self.dataset.groups[rows]
        return {"rows": len(groups), "groups": len(np.unique(groups))}


def cross_validate(
    dataset: Dataset,
    features: Array,
    spec: FitSpec,
    folds: list[Fold],
    *,
    explain: bool,
    jobs: int | None,
) -> MethodTrial:
    """Everything that `train` fits is fitted afresh in each fold."""
    tasks = [partial(_try_fold, dataset, features, spec, fold, explain) for fold in folds]
    return MethodTrial(dataset, run_all(tasks, f"{spec.method}, folds", jobs))


def _try_fold(dataset: Dataset, features: Array, spec: FitSpec, fold: Fold, explain: bool) -> Fit:
    (train, test), labels = fold, np.asarray(dataset.labels)
    if not dataset.quantity and len(learnt := np.unique(labels[train])) < 2:
        raise UserError(
            f"cannot cross-validate: without one {dataset.grouped_by}, only the class "
            f"{str(learnt[0])!r} is left; two classes must each occur in at least two"
        )
    fitted = fit_pipeline(_splittable(with_rows(dataset, train)), features[train], spec)
    recall = recall_of(with_rows(dataset, test))
    answers = fitted.diagnose(_as_a_file_sees(dataset, fold), features[test], recall)
    chosen, cut = fitted.card.window, dataset.window
    return Fit(
        test,
        fitted.card,
        answers.values,
        answers.status_index,
        _importance(dataset, features, fitted, fold, spec.seed) if explain else {},
        chosen.hop // cut.hop if chosen and cut else 1,
        getattr(fitted.classifier, "support_", None),
        getattr(fitted.classifier, "feature_ranking_", None),
    )


def _importance(
    dataset: Dataset, features: Array, fitted: FittedPipeline, fold: Fold, seed: int
) -> dict[str, float]:
    train, test = fold
    classes, y = np.unique(np.asarray(dataset.labels), return_inverse=True)
    if dataset.quantity:
        y, places = dataset.values, np.eye(1)
    else:
        places = np.equal.outer(fitted.card.classes, classes)
    columns = likeliest(features[train], y[train], _columns_read(dataset, fitted))
    return shuffling_losses(
        lambda rows: fitted.probabilities(rows) @ places, features[test], y[test], columns, seed
    )


def _splittable(training: Dataset) -> Dataset:
    """With two subjects, a fold trains on one, whose inner folds can only be runs of its rows."""
    if len(np.unique(training.groups)) > 1:
        return training
    n_rows = len(training.groups)
    return replace(training, groups=np.arange(n_rows) * _BLOCKS_OF_ONE_GROUP // n_rows)


def _as_a_file_sees(dataset: Dataset, fold: Fold) -> Array:
    """The test rows, in which a category that the training rows lack is unseen."""
    train, test = fold
    x: Array = dataset.x[test]
    for i, column in enumerate(dataset.inputs):
        if column.categories:
            x[~np.isin(x[:, i], dataset.x[train, i]) & ~np.isnan(x[:, i]), i] = UNSEEN_CATEGORY
    return x


def _columns_read(dataset: Dataset, fitted: FittedPipeline) -> dict[str, Array]:
    """By name, where each thing that the model reads lies among the features."""
    if dataset.window is None:
        sources = TableEncoding(dataset.inputs).sources
        starts = np.searchsorted(sources, np.arange(len(dataset.inputs) + 1))
        return {dataset.inputs[i].name: np.arange(*starts[i : i + 2]) for i in fitted.kept_inputs}
    names = encoding_for(dataset).get_feature_names_out()
    # A feature is shuffled in all channels at once, since in any one it repeats the others.
    kinds = np.array([name.rpartition(": ")[2] for name in names])
    read = kinds[getattr(fitted.classifier, "support_", slice(None))]
    return {kind: np.flatnonzero(kinds == kind) for kind in dict.fromkeys(read.tolist())}


def try_model(model: Model, dataset: Dataset, *, explain: bool, seed: int) -> MethodTrial:
    """On the labelled rows that the file can answer."""
    card, n_labelled = model.card, len(labelled_rows(dataset).x)
    # A gateway remembers the windows without a label too.
    answers = model.diagnose(dataset.x, recall_of(dataset))
    has_answer = np.isfinite(answers.values[:, : len(card.classes) or 1]).all(1)
    if not len(rows := np.flatnonzero(has_answer & (dataset.labels != ""))):
        raise UserError(f"the model gives no {card.output} for any row of this data")
    if n_left_out := n_labelled - len(rows):
        tell(f"left out {n_left_out:,} rows, for which the model gives no {card.output}")
    dataset = with_rows(dataset, rows)
    y = dataset.values if card.quantity else label_indices(dataset, card.classes)
    importance = losses_of_inputs(model, dataset.x, y, seed) if explain else {}
    values, statuses = answers.values[rows], answers.status_index[rows]
    return MethodTrial(dataset, [Fit(np.arange(len(y)), card, values, statuses, importance)])
