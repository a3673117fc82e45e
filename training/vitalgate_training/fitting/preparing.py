"""What `train` and `evaluate` both do before any fitting: load, check, and choose the methods."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tell
from vitalgate_training.datasets.classes import UNUSUAL
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.given import Data, load, paths_of
from vitalgate_training.datasets.groups import of_copies
from vitalgate_training.datasets.loading import (
    DataOptions,
)
from vitalgate_training.datasets.subsets import varying_inputs, with_inputs, with_rows
from vitalgate_training.datasets.usual import with_usual_labels
from vitalgate_training.features.beats.channels import with_signals
from vitalgate_training.fitting.decision_rule import Aims
from vitalgate_training.fitting.episodes import TrueEpisodes
from vitalgate_training.fitting.hops import with_choice_of_hop
from vitalgate_training.fitting.pipeline import FitSpec
from vitalgate_training.methods import DEFAULT_METHOD, NORMAL, apply_settings, make_method


def read_options(given: Mapping[str, Any]) -> tuple[DataOptions, Aims]:
    """Keywords, sorted into what is said of the data and what is asked of the decision rule."""
    asked = {each.name: given[each.name] for each in fields(Aims) if each.name in given}
    said = given.keys() - asked.keys() | given.keys() & {"detect", "regress"}
    options = DataOptions(**{name: given[name] for name in said})
    asked["detect"] = options.detect
    return options, Aims(**asked)


def training_data(data: Data, options: DataOptions) -> Dataset:
    """The labelled rows, without the inputs that never change."""
    if options.normal:
        # An input that never changes in the healthy may be the one that tells the ill.
        dataset = labelled_rows(with_usual_labels(load(data, options), options.detect, False))
        return _with_copies_grouped(with_signals(dataset, options.signal))
    dataset = labelled_rows(load(data, options))
    assert dataset.labels is not None
    classes = np.unique(dataset.labels)
    if len(classes) < 2:
        needs = "different numbers" if dataset.quantity else "at least two classes"
        raise UserError(f"training needs {needs}, and every row has the same label")
    if NO_LABEL in classes:
        raise UserError(f"the class name {NO_LABEL!r} is reserved; rename that class")
    if options.hop is None and options.window and paths_of(data) and not dataset.quantity:
        detect = class_named(options.detect, classes.tolist())
        dataset = with_choice_of_hop(
            dataset, detect, lambda hop: load(data, replace(options, hop=hop))
        )
    if not len(varying := varying_inputs(dataset)):
        raise UserError("there is nothing to learn from: every input is constant")
    return _with_copies_grouped(with_signals(with_inputs(dataset, varying), options.signal))


def _with_copies_grouped(dataset: Dataset) -> Dataset:
    if dataset.grouped_by == "row" and (groups := of_copies(dataset.x)) is not None:
        n_copies = len(groups) - groups.max() - 1
        tell(f"{n_copies:,} rows are copies of others; each stays in the fold of its original")
        return replace(dataset, groups=groups)
    return dataset


def labelled_rows(dataset: Dataset) -> Dataset:
    if dataset.labels is None or not (labelled := dataset.labels != "").any():
        raise UserError("the data has no labels; name their column with --target")
    return dataset if labelled.all() else with_rows(dataset, labelled)


def class_named(name: str | None, classes: Sequence[str]) -> str | None:
    """The class as the data spells it."""
    if name is None or name in classes:
        return name
    for candidate in classes:
        if text_key(candidate) == text_key(name):
            return candidate
    raise UserError(f"there is no class {name!r} to detect; the classes are {', '.join(classes)}")


def methods_for(options: DataOptions, named: Sequence[str], aims: Aims) -> Sequence[str]:
    """`--normal` is a method of its own, whose limit needs no ill rows."""
    if not options.normal:
        if NORMAL in named:
            raise UserError("to learn from healthy data alone, give --normal in place of --method")
        return named
    if set(named) != {DEFAULT_METHOD} or aims != Aims(aims.detect):
        raise UserError(
            "--normal takes no --method, --min-sensitivity, --max-false-alarms or --coverage; "
            "move its limit with --set usual_share=0.99"
        )
    return [NORMAL]


def make_specs(
    methods: Sequence[str], dataset: Dataset, settings: Mapping[str, Any], aims: Aims, seed: int
) -> list[FitSpec]:
    if not 0 <= seed < 2**32:
        raise UserError(f"--seed must be from 0 to {2**32 - 1}")
    assert dataset.labels is not None
    classes = np.unique(dataset.labels).tolist()
    aims = replace(aims, detect=UNUSUAL if NORMAL in methods else class_named(aims.detect, classes))
    if aims.max_false_alarms is not None and not TrueEpisodes.of(dataset, str(aims.detect)):
        raise UserError("--max-false-alarms needs recordings that are longer than one --window")
    classifiers = {name: make_method(name, dataset, seed) for name in methods}
    apply_settings(classifiers, settings)
    return [FitSpec(name, classifier, aims, seed) for name, classifier in classifiers.items()]
