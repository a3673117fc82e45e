"""Get answers to unseen rows: by cross-validating a method, or from a finished model file."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import UNSEEN_CATEGORY
from vitalgate_edge.model.decision import Answers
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
from vitalgate_training.features.encoding import TableEncoding, encoding_for
from vitalgate_training.fitting.memory import recall_of
from vitalgate_training.fitting.pipeline import FitSpec, FittedPipeline, fit_pipeline
from vitalgate_training.fitting.playback import Plan
from vitalgate_training.methods.parallel import run_all

_BLOCKS_OF_ONE_GROUP = 6


@dataclass(frozen=True)
class MethodTrial:
    """One method's answers, and what each of its fits chose."""

    method: str
    outcomes: Outcomes
    importance: dict[str, float]
    """Empty unless it was asked for."""
    supports: list[Array] = field(default_factory=list)
    rankings: list[Array] = field(default_factory=list)
    plans: list[tuple[Array, Plan]] = field(default_factory=list)
    """For each fit, the rows that it answered and how it alarms."""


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
    trials = run_all(tasks, spec.method, jobs)
    return MethodTrial(
        spec.method,
        Outcomes.pooled([trial.outcomes for trial in trials], [test for _, test in folds]),
        mean_losses([trial.importance for trial in trials]),
        [support for trial in trials for support in trial.supports],
        [ranking for trial in trials for ranking in trial.rankings],
        [plan for trial in trials for plan in trial.plans],
    )


def answer_fold(
    dataset: Dataset, features: Array, spec: FitSpec, fold: Fold
) -> tuple[FittedPipeline, Answers]:
    """A fit to the fold's training rows, and its answers to the test rows."""
    train, test = fold
    fitted = fit_pipeline(_splittable(with_rows(dataset, train)), features[train], spec)
    recall = recall_of(with_rows(dataset, test))
    return fitted, fitted.diagnose(_as_a_file_sees(dataset, fold), features[test], recall)


def _try_fold(
    dataset: Dataset, features: Array, spec: FitSpec, fold: Fold, explain: bool
) -> MethodTrial:
    train, test = fold
    classes, y = np.unique(np.asarray(dataset.labels), return_inverse=True)
    learnt = np.unique(y[train])
    if len(learnt) < 2:
        raise UserError(
            f"cannot cross-validate: without one {dataset.grouped_by}, only the class "
            f"{str(classes[learnt[0]])!r} is left; two classes must each occur in at least two"
        )
    fitted, answers = answer_fold(dataset, features, spec, fold)
    own = Outcomes.decided(
        y[test],
        dataset.groups[test],
        answers.probabilities,
        fitted.card.decision,
        answers.status_index,
    )
    # A class that lay wholly in the test fold was not learnt, and is never the answer.
    widen = np.eye(len(classes), dtype=bool)[learnt]
    outcomes = replace(
        own,
        probabilities=own.probabilities @ widen,
        labels=learnt[own.labels],
        plausible=own.plausible @ widen,
    )
    importance = {}
    if explain:
        columns = likeliest(features[train], y[train], columns_read(dataset, fitted))
        importance = shuffling_losses(
            lambda rows: fitted.probabilities(rows) @ widen,
            features[test],
            y[test],
            columns,
            spec.seed,
        )
    supports, rankings = (
        [getattr(fitted.classifier, name)] if hasattr(fitted.classifier, name) else []
        for name in ("support_", "feature_ranking_")
    )
    chosen, cut = fitted.card.window, dataset.window
    plan = Plan(chosen.hop // cut.hop if chosen and cut else 1, fitted.card.episode)
    return MethodTrial(spec.method, outcomes, importance, supports, rankings, [(test, plan)])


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


def columns_read(dataset: Dataset, fitted: FittedPipeline) -> dict[str, Array]:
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


def try_model(
    model: Model, dataset: Dataset, *, explain: bool, seed: int
) -> tuple[Dataset, MethodTrial]:
    """The labelled rows for which the file gives probabilities, and its answers to them."""
    card = model.card
    # A gateway remembers the windows without a label too.
    answers = model.diagnose(dataset.x, recall_of(dataset))
    is_scored = np.isfinite(answers.probabilities).all(1) & (dataset.labels != "")
    if not len(rows := np.flatnonzero(is_scored)):
        raise UserError("the model gives no probabilities for any row of this data")
    dataset = with_rows(dataset, rows)
    y = label_indices(dataset, card.classes)
    probabilities = answers.probabilities[rows].astype(float)
    outcomes = Outcomes.decided(
        y, dataset.groups, probabilities, card.decision, answers.status_index[rows]
    )
    importance = losses_of_inputs(model, dataset.x, y, seed) if explain else {}
    plans = [(np.arange(len(y)), Plan(1, card.episode))]
    return dataset, MethodTrial(card.method, outcomes, importance, plans=plans)
