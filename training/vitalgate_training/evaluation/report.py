"""What the reports on classes and on numbers share."""

from collections.abc import Callable

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation import charts
from vitalgate_training.evaluation.alarm_scores import AlarmScores
from vitalgate_training.evaluation.alarm_tables import alarm_cells
from vitalgate_training.evaluation.page import figure, page, panels, section, table, text_table
from vitalgate_training.evaluation.provenance import facts
from vitalgate_training.evaluation.subgroup_tables import subgroup_tables
from vitalgate_training.evaluation.summary import plain
from vitalgate_training.evaluation.tables import Table
from vitalgate_training.evaluation.terms import terms_in
from vitalgate_training.evaluation.trials import Evaluation
from vitalgate_training.evaluation.verdicts import cautions, describe, verdict

_MOST_FEATURES = 15
_MOST_GROUPS = 200
_OF_ALARMS = (
    "hours",
    "episodes found",
    "median delay, s",
    "false alarms a day",
    "time in false alarm",
)


def report(evaluation: Evaluation, title: str, command: str, sections: list[str]) -> str:
    methods = evaluation.scores
    about = {"Scored": describe(methods[0]), **facts(command, evaluation.dataset, evaluation.seed)}
    terms = terms_in([about["Scored"], *sections])
    return page(title, about, sections, terms, verdict(methods), cautions(methods))


def subgroups_section(evaluation: Evaluation) -> str:
    return section(
        f"By {' and by '.join(evaluation.subgroups)}",
        "The same answers, scored for each part of the data. Small parts differ by chance, so "
        "compare their intervals.",
        "".join(text_table(each) for own in evaluation.scores for each in subgroup_tables(own)),
    )


def features_section(evaluation: Evaluation, loss: str, slight: float) -> str:
    """A rise in the loss that is less than `slight` gets no full bar."""
    figures = []
    for index, trial in enumerate(evaluation.trials):
        title = f"Features: {trial.method}"
        if top := dict(list(trial.importance.items())[:_MOST_FEATURES]):
            figures.append(figure(charts.bars(title, top, index, slight), title))
    return section(
        "The features that matter",
        f"How much the {loss} on the scored rows rises when one feature is shuffled (for "
        "signals, in every channel). Features that say the same thing hide each other.",
        panels(figures),
    )


def groups_table(
    dataset: Dataset,
    name: str,
    cells: Callable[[Array], dict[str, str]],
    errors: Array,
    alarms: AlarmScores | None,
) -> str:
    """A line for each group, the worst first: by its alarms, and then by the mean of `errors`.

    `cells` takes a mask of a group's rows, and gives HTML by title. `name` leads the header.
    """
    if dataset.grouped_by == "row":
        return ""
    _, firsts, members = np.unique(dataset.groups, return_index=True, return_inverse=True)
    named = {"subject": dataset.subjects, "recording": dataset.recordings}.get(dataset.grouped_by)
    names = np.arange(1, len(firsts) + 1) if named is None else named[firsts]
    keys = [np.bincount(members, errors) / np.bincount(members)]
    keys += [alarms.errors_per_hour()] if alarms else []
    lines: Table = []
    for group in np.lexsort(np.negative(keys))[:_MOST_GROUPS]:
        own = cells(rows := members == group)
        if alarms:
            every = alarm_cells(plain(alarms.of(rows)) | {"intervals": {}})
            own = {title: every[title] for title in _OF_ALARMS} | own
        lines.append([str(names[group]), *own.values()])
    return table([[name + dataset.grouped_by, *own], *lines], "long")


def groups_section(dataset: Dataset, tables: str, errors: str, has_alarms: bool) -> str:
    by_alarms = "missed episodes, false alarms and time in false alarm for each hour, and then by "
    note = f"Worst first, by {by_alarms * has_alarms}{errors}. At most {_MOST_GROUPS} are shown."
    return section(f"Each {dataset.grouped_by}", note, tables)
