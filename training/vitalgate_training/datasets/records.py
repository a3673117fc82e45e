"""A table's rows as a `Dataset`."""

from collections.abc import Callable

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, Input
from vitalgate_edge.model.categories import Categories
from vitalgate_training.console import tell
from vitalgate_training.datasets import groups
from vitalgate_training.datasets.channels import scale_for
from vitalgate_training.datasets.classes import USUAL, Classes, check_classes, quantity_named
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import strata
from vitalgate_training.datasets.leaks import (
    stop_at,
    why_not_a_feature,
    why_not_for_number,
    why_not_healthy,
)
from vitalgate_training.readers.categories import Texts, differing_by_case
from vitalgate_training.readers.names import listed, names_a_person
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.roles import Roles, relabel
from vitalgate_training.readers.table import ParsedColumn, Table

_MAX_NAME_LENGTH = 256


def for_training(table: Table, options: DataOptions, columns: list[int] | None = None) -> Dataset:
    """`columns` take the place of the features that the options pick."""
    table, labels, classes = rows_with_classes(table, options)
    roles = Roles(table, options)
    columns = columns or roles.features()
    why_not = _leak_test(roles, labels, classes, len(columns))
    vouched = set(table.names.select(options.keep, "--keep"))
    x = np.empty((len(table), len(columns)), np.float32, order="F")
    inputs: list[Input] = []
    empty, faults = [], {}
    for column in columns:
        name, feature = table.names[column], roles.feature(column)
        if np.isnan(feature.numbers).all():
            empty.append(name)
            continue
        if alike := differing_by_case(feature.categories or ()):
            tell(f"{name!r} has categories that differ only by case: {listed(alike)}")
        if table.names.find(name) != column or len(name) > _MAX_NAME_LENGTH:
            raise UserError(f"{table.source}: give column {column + 1} a name with --rename")
        if column not in vouched:
            faults[name] = why_not(name, feature)
        x[:, len(inputs)] = feature.numbers
        inputs.append(Input(name, table.units.get(column), feature.categories))
    stop_at(faults, table.source)
    if not inputs:
        raise UserError(f"{table.source} has no feature with a value; check --ignore and --columns")
    if empty:
        tell(f"left out the columns that have no value: {listed(empty)}")
    if notes := sorted(table.notes.intersection(roles.others()).difference(columns)):
        names = listed([table.names[at] for at in notes])
        tell(f"left out {names}, which describe the rows; --columns can pick them")
    for column in set(roles.others()).difference(columns) if roles.subject is None else ():
        name = table.names[column]
        if names_a_person(name) and len(table.texts(column).names) < len(table):
            tell(f"{name!r} repeats, so the scores may be too good; give --subject {name!r}")
    return as_dataset(np.ascontiguousarray(x[:, : len(inputs)]), tuple(inputs), classes, roles)


def _leak_test(
    roles: Roles, labels: Texts, classes: Texts, columns: int
) -> Callable[[str, ParsedColumn], str | None]:
    """What says why a feature, one of so many `columns`, would give the label away."""
    subjects = people.codes if (people := roles.subjects) else None
    if not roles.options.regress:
        labelings = [labels.codes, classes.codes] if roles.options.detect else [labels.codes]
        return lambda name, feature: (
            why_not_a_feature(name, *feature, labelings, subjects, columns)
            or (why_not_healthy(name) if roles.target is None else None)
        )
    bands = [strata(targets := classes.spelled().astype(float))]
    return lambda name, feature: (
        why_not_a_feature(name, *feature, bands, subjects, columns)
        or why_not_for_number(name, feature.numbers, targets)
    )


def for_model(table: Table, card: Card, options: DataOptions) -> Dataset:
    columns = [table.names.find(wanted.name) for wanted in card.inputs]
    absent = [wanted.name for wanted, at in zip(card.inputs, columns, strict=True) if at is None]
    if absent and not (table.sparse and all(name.startswith("feature_") for name in absent)):
        raise UserError(
            f"{table.names.lacks(absent)}, which the model needs; see --rename and --names"
        )
    x = np.zeros((len(table), len(columns)), np.float32)
    for place, (wanted, column) in enumerate(zip(card.inputs, columns, strict=True)):
        if column is not None and wanted.categories:
            x[:, place] = _category_indices(table.texts(column, keep_case=True), wanted.categories)
        elif column is not None:
            scale = scale_for(table.units.get(column), wanted, table.source)
            x[:, place] = table.numbers(column) * scale
    roles = Roles(table, options)
    return as_dataset(x, card.inputs, model_classes(roles, card), roles)


def rows_with_classes(table: Table, options: DataOptions) -> tuple[Table, Texts, Texts]:
    """The rows that have a label; those labels; and their classes after `--detect`."""
    roles = Roles(table, options)
    if options.normal and roles.target is None:
        usual = Texts((USUAL,), np.zeros(len(table), int))
        return table, usual, usual
    if (labels := roles.labels()) is None:
        raise UserError(f"{table.names.lacks(['label'])}; name the labels' column with --target")
    if roles.subject == roles.target and not options.subject_pattern:
        raise UserError("one column cannot be both the label and the subject; check --subject")
    if not labels.names:
        raise UserError(f"no row of {table.source} has a label; check --target")
    _check_one_header(table, labels, roles.target)
    if not (known := labels.codes >= 0).all():
        tell(f"left out {np.count_nonzero(~known):,} of {len(table):,} rows, which have no label")
        table, labels = table.taking(known), labels._replace(codes=labels.codes[known])
    namer = Classes.for_training(options)
    namer.keep_apart(labels.alike())
    classes = labels.mapped(namer.of)
    final = namer.final_names()
    classes = classes.mapped(lambda name: final.get(name, name))
    check_classes(classes.names, len(table), table.source, options)
    return table, labels, classes


def _check_one_header(table: Table, labels: Texts, target: int | None) -> None:
    """Where files of text alone were joined, the second header would pass for a row."""
    if target is not None and (name := table.names[target]) in labels.names:
        row = int((labels.codes == labels.names.index(name)).argmax())
        if all(table.cell(row, column) == own for column, own in enumerate(table.names.all)):
            raise table.fault(row, target, "is in a second header; delete that row")


def model_classes(roles: Roles, card: Card) -> Texts | None:
    if (labels := roles.labels()) is None or roles.target is None:
        return None
    if differing_by_case(card.classes):
        labels = relabel(roles.table.texts(roles.target, keep_case=True), roles.options)
    return labels._replace(names=tuple(map(Classes.of_card(card).of, labels.names)))


def as_dataset(x: Array, inputs: tuple[Input, ...], classes: Texts | None, roles: Roles) -> Dataset:
    """One entry for each row of the roles' table."""
    subjects = texts.spelled() if (texts := roles.subjects) else None
    rows = np.arange(len(x))
    people = groups.by_subject(subjects, rows)
    labels = classes.spelled() if classes else None
    group, grouped_by = (rows, "row") if people is None else (people, "subject")
    quantity, table, target = None, roles.table, roles.target
    if roles.options.regress and target is not None:
        quantity = quantity_named(table.names[target], table.units.get(target))
    return Dataset(
        x,
        inputs,
        None,
        labels,
        group,
        grouped_by,
        subjects,
        traits=roles.traits(),
        quantity=quantity,
    )


def _category_indices(texts: Texts, categories: tuple[str, ...]) -> Array:
    known = map(Categories(categories).code, texts.names)
    indices: Array = np.array([*known, np.nan])[texts.codes]
    return indices
