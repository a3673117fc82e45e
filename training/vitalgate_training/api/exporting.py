"""`export`: from a user's own fitted model to one verified model file."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy.optimize import linear_sum_assignment

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, Decision, Quantity
from vitalgate_export.adapters import Adapter, adapt
from vitalgate_export.adapters.onnx_graph import OnnxAdapter
from vitalgate_export.adapters.outputs import Outputs
from vitalgate_export.graph import Graph
from vitalgate_export.writing import check_writable, write_model
from vitalgate_training.api.export_data import example_rows
from vitalgate_training.api.plausibility import (
    check_not_below_chance,
    check_own_labels,
    check_same_scale,
)
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.fingerprint import fingerprint
from vitalgate_training.datasets.folds import strata
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.evaluation.numbers import number_performance
from vitalgate_training.evaluation.outcomes import Outcomes, label_indices
from vitalgate_training.evaluation.summary import card_performance
from vitalgate_training.evaluation.verifying import verified
from vitalgate_training.fitting.decision_rule import (
    DEFAULT_COVERAGE,
    Aims,
    fit_rule,
    max_missing,
    rule_without_evidence,
)
from vitalgate_training.fitting.estimates import described, validated
from vitalgate_training.fitting.familiarity import Familiarity
from vitalgate_training.fitting.preparing import class_named, labelled_rows, read_options
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.numbers import parse_number


def export(
    model: Any,
    data: Any,
    output: str | os.PathLike[str],
    *,
    classes: Sequence[str] | None = None,
    outputs: str | None = None,
    held_out: bool = False,
    allow_pickle: bool = False,
    **keywords: Any,
) -> Card:
    """Wrap a model, prove the graph on `data`, write it, and return its card.

    `model` is an estimator of scikit-learn, XGBoost or LightGBM, a torch module, an ONNX model, or
    the path of one. `data` is a path, a frame, an array or a `Dataset`. The rest are the options of
    `vitalgate export`.
    """
    options, aims = read_options(keywords)
    if aims.max_false_alarms is not None:
        raise UserError("`max_false_alarms` is for `train`, which learns an alarm rule")
    if not held_out and (aims.min_sensitivity or aims.coverage != DEFAULT_COVERAGE):
        raise UserError(
            "--min-sensitivity and --coverage need rows that the model never saw; "
            "give such DATA, and say --held-out"
        )
    check_writable(Path(output), sources=[model, data])
    adapter = adapt(model, allow_pickle, options.regress)
    if options.regress and (adapter.classes or classes or outputs):
        raise UserError("--regress takes a model of a number, with no classes and no --outputs")
    # The model's classes are fixed, so --detect only names the one that alarms.
    options = replace(
        options, detect=None, categorical=[*options.categorical, *adapter.text_columns]
    )
    dataset = example_rows(data, adapter.columns, options)
    dataset = labelled_rows(dataset) if held_out else dataset
    x = (graph := Graph(dataset.x.shape[1:])).x
    # The file takes a marker for a missing value too, since its devices will send the same.
    for marker in _missing_markers(adapter, dataset, options):
        dataset = replace(dataset, x=np.where(dataset.x == marker, np.nan, dataset.x))
        x = x.like(np.nan).where(x.op("Equal", marker, dtype=bool), x)
    answers = _answers(adapter, dataset.x, dataset)
    dataset = replace(dataset, x=dataset.x.astype(np.float32))
    if options.regress:
        card, kinds = _number_card(dataset, answers, aims, held_out), strata(answers[:, 0])
        answer = adapter.to_graph(x, dataset.inputs).reshape(-1, 1)
    else:
        form = Outputs.judged(answers, "probabilities" if adapter.transparent else outputs)
        answers, names, order = _by_class(adapter, dataset, form, answers, classes)
        aims = replace(aims, detect=class_named(aims.detect, names))
        card, kinds = _class_card(dataset, answers, names, aims, held_out), answers.argmax(1)
        answer = form.to_graph(adapter.to_graph(x, dataset.inputs)).take(order)
    familiarity = Familiarity(dataset.window, dataset.inputs).fit(dataset.x, kinds, dataset.groups)
    tensors = {card.output: answer.cast(np.float32), **familiarity.outputs(x)}
    proto = graph.to_model(tensors, ranks=[1 if name == "novelty" else 2 for name in tensors])
    card = msgspec.structs.replace(
        card,
        decision=msgspec.structs.replace(card.decision, max_missing=_max_missing(adapter, dataset)),
        checks=familiarity.checks_,
        method=adapter.name,
        holds_training_rows=graph.holds_training_rows,
        fingerprint=None if held_out else fingerprint(dataset.x),
    )
    novelty = familiarity.novelty(dataset.x)
    revise = partial(verified, dataset)
    return write_model(
        Path(output), proto, card, dataset.x, answers, novelty, revise=revise, people=dataset.people
    )


def _missing_markers(adapter: Adapter, dataset: Dataset, options: DataOptions) -> list[Array]:
    """Each number that stands for a missing value, as a row with NaN for each category."""
    if dataset.window:
        return []
    parsed = (parse_number(str(marker), ".") for marker in options.missing)
    numbers = [number for number in parsed if number is not None]
    if hasattr(adapter, "recover"):
        names = Names([each.name for each in dataset.inputs], "DATA")
        stated = {i for pattern in options.categorical for i in names.matching(pattern)}
        numbers = adapter.recover(dataset.x, dataset.inputs, numbers, stated)
    is_text = [bool(each.categories) for each in dataset.inputs]
    return [np.where(is_text, np.nan, number) for number in numbers if not np.isnan(number)]


def _by_class(
    adapter: Adapter, dataset: Dataset, form: Outputs, answers: Array, given: Sequence[str] | None
) -> tuple[Array, list[str], Array]:
    """The probabilities and the names of the sorted classes, and the outputs that those are."""
    unsorted = form.probabilities(answers)
    if isinstance(adapter, OnnxAdapter):
        chosen = adapter.own_choices(dataset.x, dataset.inputs, form.n_classes)
        if chosen is not None:
            check_own_labels(unsorted, chosen)
    names = _class_names(given, adapter.classes, dataset.labels, unsorted)
    order = np.argsort(names)
    probabilities, names = unsorted[:, order], sorted(names)
    if dataset.labels is not None:
        check_not_below_chance(probabilities, dataset.labels, names)
    return probabilities, names, order


def _answers(adapter: Adapter, x: Array, dataset: Dataset) -> Array:
    try:
        return adapter.answer(x, dataset.inputs).astype(float).reshape(len(x), -1)
    except Exception as error:  # the user's model can raise anything
        raise UserError(
            f"the model cannot answer this data: {error}\nIt was given the shape {x.shape}, from "
            f"{listed([column.name for column in dataset.inputs])}; see --columns and --ignore"
        ) from error


def _class_names(
    given: Sequence[str] | None, own: list[str] | None, labels: Array | None, probabilities: Array
) -> list[str]:
    """A name for each output: those given, or the model's own, or else the data's."""
    n_classes = probabilities.shape[1]
    numbers = [str(number) for number in range(n_classes)]
    known = [] if labels is None else sorted(set(labels.tolist()) - {""})
    if given is not None:
        if len(given) != n_classes:
            raise UserError(f"--classes has {len(given)} names, and the model {n_classes} classes")
        return [str(name) for name in given]
    if own not in (None, numbers) or set(known) <= set(numbers):
        return own or numbers
    # The outputs are only numbered. Encoders number labels in sorted order, but that is a guess,
    # so it must also be the pairing that agrees best with the data.
    if len(known) == n_classes:
        agreement = [probabilities[labels == name].mean(0) for name in known]
        if (linear_sum_assignment(agreement, maximize=True)[1] == np.arange(n_classes)).all():
            return known
    raise UserError(
        f"the model's {n_classes} outputs have no names, and do not follow the sorted labels "
        f"({listed(known)}); name them in order with --classes"
    )


def _class_card(
    dataset: Dataset, probabilities: Array, classes: list[str], aims: Aims, held_out: bool
) -> Card:
    """With the decision rule and the scores. Rows that the model has seen give no scores."""
    # The class shares as the model sees them: even ones, if it was trained to weigh them equally.
    priors = np.ones(len(classes)) if dataset.labels is None else probabilities.mean(0) + 1e-6
    rule, scores = rule_without_evidence(priors, aims.detect), {}
    if held_out:
        y = label_indices(dataset, classes)
        rule = fit_rule(probabilities, y, dataset.groups, priors, classes, aims)
        outcomes = Outcomes.decided(y, dataset.groups, probabilities, rule)
        validation = "on held-out rows, which also set the decision rule"
        scores = card_performance(outcomes, classes, aims.detect, validation, seed=0)
    return _card(dataset, classes=tuple(classes), decision=rule, performance=scores)


def _number_card(dataset: Dataset, values: Array, aims: Aims, held_out: bool) -> Card:
    """Rows that the model has seen give no interval: it would be too narrow."""
    if values.shape[1] != 1 or not np.isfinite(values).all():
        raise UserError("--regress needs a model that gives one finite number for each row")
    named = dataset.quantity or Quantity("value")
    if dataset.labels is not None and (labelled := dataset.labels != "").any():
        check_same_scale(values[labelled, 0], labelled_rows(dataset).values)
    quantity = (
        validated(named, dataset.values, values[:, 0], dataset.groups, aims)
        if held_out
        else described(named, values, aims)
    )
    # The user's own answers stay as they are.
    quantity, rule, scores = (
        msgspec.structs.replace(quantity, never_negative=False),
        Decision(()),
        {},
    )
    if held_out:
        rule = Decision((), coverage=aims.coverage)
        scores = number_performance(dataset, values, quantity, aims.coverage, "on held-out rows")
    return _card(dataset, classes=(), quantity=quantity, decision=rule, performance=scores)


def _card(dataset: Dataset, **fields: Any) -> Card:
    return Card(inputs=dataset.inputs, window=dataset.window, method="", **fields)


def _max_missing(adapter: Adapter, dataset: Dataset) -> float:
    """A model that is not known to cope with a missing value is never trusted with one."""
    if np.isnan(dataset.x).any():
        return max_missing(dataset.x)
    try:
        blank = _answers(adapter, np.full_like(dataset.x[:1], np.nan), dataset)
    except UserError:
        return 0
    return max_missing(dataset.x) if adapter.transparent and np.isfinite(blank).all() else 0
