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
from vitalgate_training.evaluation.numbers import NumberEvaluation
from vitalgate_training.evaluation.page import figure, panels, section, text_table
from vitalgate_training.evaluation.report import features_section, groups_section, report
from vitalgate_training.evaluation.tables import alarms_table

_MOST_DOTS = 1000


def render_number_report(evaluation: NumberEvaluation, title: str, command: str) -> str:
    (scores,) = evaluation.scores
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
            panels(_charts(evaluation)),
        ),
        features_section(evaluation, "mean absolute error") * scores["has_skill"],
        _groups(evaluation),
    ]
    return report(evaluation, title, command, describe_number(scores), verdict(scores), sections)


def _charts(evaluation: NumberEvaluation) -> list[str]:
    found, method = evaluation.outcomes.found, evaluation.trials[0].method
    rows = np.random.default_rng(evaluation.seed).permutation(len(found))[:_MOST_DOTS]
    truth, value, name = evaluation.dataset.values[rows], found[rows, 0], evaluation.quantity.title
    low, high = min(truth.min(), value.min()), max(truth.max(), value.max())
    errors, reach = value - truth, np.abs(value - truth).max()

    def scatter(title: str, x: Axis, y: Axis, points: Array, guide: list[charts.Point]) -> str:
        cloud = {method: Curve(np.empty(0), np.empty(0), points.tolist())}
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


def _groups(evaluation: NumberEvaluation) -> str:
    (scores,), truth = evaluation.scores, evaluation.dataset.values
    (value, low, high), form = evaluation.outcomes.found.T, form_for(scores["mae"])
    columns = {
        "mean truth": (truth, form),
        "mean absolute error": (np.abs(value - truth), form),
        "bias": (value - truth, f"+{form}"),
    }
    if scores["coverage"] is not None:
        columns["truth within the interval"] = (low <= truth) & (truth <= high), ".0%"

    def cells(group: int, rows: Array) -> list[str]:
        means = (format(each[rows].mean(), form) for each, form in columns.values())
        return [f"{rows.sum():,}", *means]

    return groups_section(evaluation.dataset, ["rows", *columns], cells, np.abs(value - truth))
