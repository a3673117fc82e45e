"""`evaluate`: cross-validate methods, or score a finished file on new data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card
from vitalgate_export.writing import check_writable
from vitalgate_training.console import tell
from vitalgate_training.datasets.classes import UNUSUAL, USUAL, positive_class
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.fingerprint import was_trained_on
from vitalgate_training.datasets.folds import split, strata
from vitalgate_training.datasets.given import Data, load, paths_of
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.datasets.usual import with_usual_labels
from vitalgate_training.evaluation.class_report import render_class_report
from vitalgate_training.evaluation.number_report import render_number_report
from vitalgate_training.evaluation.numbers import NumberEvaluation
from vitalgate_training.evaluation.provenance import command_for, flag_for
from vitalgate_training.evaluation.scoring import ClassEvaluation
from vitalgate_training.evaluation.subgroups import column_in, subgroups_of
from vitalgate_training.evaluation.trials import cross_validate, try_model
from vitalgate_training.features.encoding import encode
from vitalgate_training.fitting.decision_rule import Aims
from vitalgate_training.fitting.estimates import described
from vitalgate_training.fitting.preparing import (
    class_named,
    make_specs,
    methods_for,
    read_options,
    training_data,
)
from vitalgate_training.methods import DEFAULT_METHOD, METHODS, why_unfit
from vitalgate_training.methods.parallel import on_cluster

DEFAULT_FOLDS = 5
_OF_FITTING = (
    *("method", "settings", "min_sensitivity", "coverage"),
    *("max_false_alarms", "alarm_above", "alarm_below"),
)


def evaluate(
    data: Data,
    *,
    method: str | Sequence[str] | None = None,
    model: str | os.PathLike[str] | Model | None = None,
    report: str | os.PathLike[str] | None = None,
    folds: int = DEFAULT_FOLDS,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> list[dict[str, Any]]:
    """The scores of each method, as `vitalgate evaluate --json` prints them.

    The arguments are that command's options; `keywords` are fields of `DataOptions` and `Aims`.
    """
    given = _given(locals())
    if model is not None and (misplaced := [flag_for(n) for n in _OF_FITTING if n in given]):
        raise UserError(f"--model scores a file as it is: leave out {', '.join(misplaced)}")
    (options, aims), explain = read_options(keywords), report is not None
    by, options = options.by, replace(options, by=[column_in(each) for each in options.by])
    if report is not None:
        file = None if isinstance(model, Model) else model
        check_writable(Path(report), sources=[*paths_of(data), options.labels, file])
    if model is None:
        with on_cluster(scheduler):
            named = [method] if isinstance(method, str) else method or [DEFAULT_METHOD]
            named, dataset = methods_for(options, named, aims), training_data(data, options)
            if options.normal and len(np.unique(np.asarray(dataset.labels))) < 2:
                raise UserError("to score --normal, the data needs labels, and some ill rows")
            subgroups = subgroups_of(dataset, by)
            evaluation = _of_methods(
                dataset, named, settings or {}, aims, folds, seed, jobs, explain
            )
    else:
        if isinstance(model, Model):
            given["model"] = "MODEL.onnx"
        else:
            model = Model.load(Path(model))
        evaluation = _of_model(model, data, options, seed, explain)
        subgroups = subgroups_of(evaluation.dataset, by)
    evaluation = replace(evaluation, subgroups=subgroups)
    if report is not None:
        title = " and ".join(path.resolve().name for path in paths_of(data)) or "data"
        command = command_for(paths_of(data), given)
        write_atomically(Path(report), _rendered(evaluation, title, command).encode())
    return evaluation.scores


def _rendered(evaluation: ClassEvaluation | NumberEvaluation, title: str, command: str) -> str:
    if isinstance(evaluation, NumberEvaluation):
        return render_number_report(evaluation, title, command)
    return render_class_report(evaluation, title, command)


def _given(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The options of `evaluate` that can change a score, where they are not the default."""
    defaults = evaluate.__kwdefaults__ or {}
    given = arguments["keywords"] | {name: arguments[name] for name in defaults}
    usual = defaults | asdict(Aims())
    return {
        name: value
        for name, value in given.items()
        if value not in ({}, usual.get(name)) and name not in ("jobs", "scheduler")
    }


def _of_methods(
    dataset: Dataset,
    named: Sequence[str],
    settings: Mapping[str, Any],
    aims: Aims,
    n_folds: int,
    seed: int,
    jobs: int | None,
    explain: bool,
) -> ClassEvaluation | NumberEvaluation:
    every = [name for name in METHODS if not why_unfit(name, dataset)]
    if "all" in named and len(every) < len(METHODS):
        tell(f"left out the published methods: {why_unfit(METHODS[-1], dataset)}")
    methods = [each for name in named for each in (every if name == "all" else [name])]
    specs = make_specs(methods, dataset, settings, aims, seed)
    y = strata(dataset.values) if dataset.quantity else np.asarray(dataset.labels)
    folds = split(y, dataset.groups, n_folds, seed)
    features, trials = encode(dataset), []
    for spec in specs:
        try:
            trials.append(
                cross_validate(dataset, features, spec, folds, explain=explain, jobs=jobs)
            )
        except UserError as refusal:
            # `all` means all that can take this data.
            if spec.method in named or not trials:
                raise
            tell(f"left out {spec.method}: {refusal}")
    validation = f"{len(folds)}-fold cross-validation by {dataset.grouped_by}"
    if dataset.quantity:
        quantity = described(dataset.quantity, dataset.values, aims)
        return NumberEvaluation(trials, validation, seed, quantity=quantity)
    positive = positive_class(trials[0].classes, specs[0].aims.detect)
    return ClassEvaluation(
        trials, validation, seed, positive=positive, max_false_alarms=aims.max_false_alarms
    )


def _of_model(
    model: Model, data: Data, options: DataOptions, seed: int, explain: bool
) -> ClassEvaluation | NumberEvaluation:
    card, validation = model.card, f"model file {model.digest}"
    dataset = load(data, options, card)
    if card.classes == (UNUSUAL, USUAL):
        dataset = with_usual_labels(dataset, options.detect, scored=True)
        options = replace(options, detect=None)
    trial = try_model(model, dataset, explain=explain, seed=seed)
    seen, sources = was_trained_on(card.fingerprint, trial.dataset.x), _sources(card)
    if card.about and not seen:
        seen = None  # such a model learnt from altered copies, which its fingerprint cannot match
    if card.quantity:
        return NumberEvaluation([trial], validation, seed, seen, sources, quantity=card.quantity)
    detect = class_named(options.detect or card.decision.detect, card.classes)
    positive = positive_class(card.classes, detect)
    return ClassEvaluation([trial], validation, seed, seen, sources, positive=positive)


def _sources(card: Card) -> list[str]:
    """The data that a file learnt from. An exported file's scores are of other rows."""
    if card.about:
        return list(card.about.data)
    scores = card.performance
    if "cross-validated" not in str(scores.get("validation")) or "rows" not in scores:
        return []
    return [
        f"{scores['rows']} rows in {scores.get('groups')} groups, of data that it does not name"
    ]
