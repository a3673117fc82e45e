"""An evaluation of a model of a number as one HTML page."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation import charts
from vitalgate_training.evaluation.charts import Axis, Curve
from vitalgate_training.evaluation.number_tables import (
    describe_number,
    errors_table,
    form_for,
    verdict,
)
from vitalgate_training.evaluation.numbers import NumberTrial
from vitalgate_training.evaluation.page import figure, page, panels, section, table, text_table
from vitalgate_training.evaluation.provenance import facts
from vitalgate_training.evaluation.report import MOST_SUBJECTS, group_names, importance_figure
from vitalgate_training.evaluation.tables import alarms_table
from vitalgate_training.evaluation.terms import terms_in

_MOST_DOTS = 1000


def render_number_report(trial: NumberTrial, title: str, command: str) -> str:
    scores, dataset = trial.scores, trial.dataset
    sections = [
        section(
            "Scores",
            "Every row counts, whatever its status. The last column is the best that a model "
            "could do by always giving one value."
            + " The class is the rows beyond an alarm limit."
            * bool(scores["alarm_limits"]),
            text_table(errors_table(scores)),
        ),
        section(
            "Episodes",
            f"The answers, played through the alarm rule: {scores['alarm_limits']}.",
            text_table(alarms_table([scores])),
        ),
        section(
            "Estimates against the truth",
            f"A dot for each row, or for a random {_MOST_DOTS:,}. A perfect model follows the "
            "thin dashed line.",
            panels(_charts(trial)),
        ),
        section(
            "The features that matter",
            "How much the mean absolute error rises when one feature is shuffled (for signals, "
            "in every channel). Features that say the same thing hide each other.",
            importance_figure(trial.method, trial.importance, 0) * scores["has_skill"],
        ),
        section(
            f"Each {dataset.grouped_by}",
            f"Worst first, for at most {MOST_SUBJECTS}.",
            _subjects(trial),
        ),
    ]
    about = {"Scored": describe_number(scores), **facts(command, dataset, trial.seed)}
    return page(title, about, sections, terms_in([about["Scored"], *sections]), verdict(scores))


def _charts(trial: NumberTrial) -> list[str]:
    rows = np.random.default_rng(trial.seed).permutation(len(trial.found))[:_MOST_DOTS]
    truth, value, name = trial.dataset.values[rows], trial.found[rows, 0], trial.quantity.title
    low, high = min(truth.min(), value.min()), max(truth.max(), value.max())
    errors, reach = value - truth, np.abs(value - truth).max()

    def scatter(title: str, x: Axis, y: Axis, points: Array, guide: list[charts.Point]) -> str:
        cloud = {trial.method: Curve(np.empty(0), np.empty(0), points.tolist())}
        return figure(charts.chart(title, x, y, cloud, guide), title)

    return [
        scatter(
            f"Estimates of {name}",
            Axis("truth", low, high),
            Axis("estimate", low, high),
            np.c_[truth, value],
            [(low, low), (high, high)],
        ),
        scatter(
            f"Bland-Altman plot of {name}",
            Axis("mean of estimate and truth", low, high),
            Axis("estimate less truth", -reach, reach),
            np.c_[(truth + value) / 2, errors],
            [(low, 0), (high, 0)],
        ),
    ]


def _subjects(trial: NumberTrial) -> str:
    """Empty where each row stands alone."""
    dataset, (value, low, high) = trial.dataset, trial.found.T
    if dataset.grouped_by == "row":
        return ""
    _, members, sizes = np.unique(dataset.groups, return_inverse=True, return_counts=True)
    truth, form = dataset.values, form_for(trial.scores["mae"])
    columns = {
        "mean truth": (truth, form),
        "mean absolute error": (np.abs(value - truth), form),
        "bias": (value - truth, f"+{form}"),
    }
    if trial.scores["coverage"] is not None:
        columns["truth within the interval"] = (low <= truth) & (truth <= high), ".0%"
    means = [(np.bincount(members, each) / sizes, form) for each, form in columns.values()]
    names, worst_first = group_names(dataset), np.argsort(-means[1][0], kind="stable")
    rows = (
        [names[group], f"{sizes[group]:,}", *(format(each[group], form) for each, form in means)]
        for group in worst_first[:MOST_SUBJECTS]
    )
    return table([[dataset.grouped_by, "rows", *columns], *rows], "long")
