"""What the reports on classes and on numbers share."""

from collections.abc import Callable

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.evaluation import charts
from vitalgate_training.evaluation.page import figure, page, panels, section, table
from vitalgate_training.evaluation.provenance import facts
from vitalgate_training.evaluation.terms import terms_in
from vitalgate_training.evaluation.trials import Evaluation

_MOST_FEATURES = 15
_MOST_GROUPS = 200


def report(
    evaluation: Evaluation, title: str, command: str, scored: str, warning: str, sections: list[str]
) -> str:
    """`scored` says in words what was scored, and how."""
    about = {"Scored": scored, **facts(command, evaluation.dataset, evaluation.seed)}
    return page(title, about, sections, terms_in([scored, *sections]), warning)


def features_section(evaluation: Evaluation, loss: str) -> str:
    figures = []
    for index, trial in enumerate(evaluation.trials):
        title = f"Features: {trial.method}"
        if top := dict(list(trial.importance.items())[:_MOST_FEATURES]):
            figures.append(figure(charts.bars(title, top, index), title))
    return section(
        "The features that matter",
        f"How much the {loss} on the scored rows rises when one feature is shuffled (for "
        "signals, in every channel). Features that say the same thing hide each other.",
        panels(figures),
    )


def groups_section(
    dataset: Dataset, header: list[str], cells: Callable[[int, Array], list[str]], errors: Array
) -> str:
    """A line for each group, the one with the largest mean of `errors` first.

    `cells` takes a group's number and a mask of its rows. Empty where each row stands alone.
    """
    if dataset.grouped_by == "row":
        return ""
    _, firsts, members = np.unique(dataset.groups, return_index=True, return_inverse=True)
    named = {"subject": dataset.subjects, "recording": dataset.recordings}.get(dataset.grouped_by)
    names = np.arange(1, len(firsts) + 1) if named is None else named[firsts]
    means = np.bincount(members, errors) / np.bincount(members)
    worst = np.argsort(-means, kind="stable")[:_MOST_GROUPS]
    lines = ([str(names[group]), *cells(group, members == group)] for group in worst)
    return section(
        f"Each {dataset.grouped_by}",
        f"Worst first, for at most {_MOST_GROUPS}.",
        table([[dataset.grouped_by, *header], *lines], "long"),
    )
