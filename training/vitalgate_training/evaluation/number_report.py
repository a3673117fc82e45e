"""An evaluation of a model of a number as one HTML page."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation import charts
from vitalgate_training.evaluation.alarm_tables import alarms_table
from vitalgate_training.evaluation.charts import Axis, Curve
from vitalgate_training.evaluation.number_tables import errors_table
from vitalgate_training.evaluation.numbers import NumberEvaluation
from vitalgate_training.evaluation.page import figure, panels, section, text_table
from vitalgate_training.evaluation.report import (
    features_section,
    groups_section,
    groups_table,
    report,
    subgroups_section,
)
from vitalgate_training.evaluation.tables import form_for

_MOST_DOTS = 1000
_LIMITS = ("lower limit", "upper limit")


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
        subgroups_section(evaluation),
        section(
            "Episodes",
            f"The answers, played through the alarm rule: {scores['alarm_limits']}.",
            text_table(alarms_table([scores])),
        ),
        section(
            "Estimates against the truth",
            f"A dot for each row, or for a random {_MOST_DOTS:,}. A perfect model follows the "
            "diagonal. The Bland-Altman plot marks the bias and the limits of agreement.",
            panels(_charts(evaluation)),
        ),
        features_section(evaluation, "mean absolute error", scores["mae"] / 1000)
        * scores["has_skill"],
        _groups(evaluation),
    ]
    return report(evaluation, title, command, sections)


def _charts(evaluation: NumberEvaluation) -> list[str]:
    found, method = evaluation.outcomes.found, evaluation.trials[0].method
    rows = np.random.default_rng(evaluation.seed).permutation(len(found))[:_MOST_DOTS]
    truth, value, name = evaluation.dataset.values[rows], found[rows, 0], evaluation.quantity.title
    low, high = min(truth.min(), value.min()), max(truth.max(), value.max())
    (scores,), errors = evaluation.scores, value - truth
    levels = {
        "bias": scores["bias"],
        **dict(zip(_LIMITS, scores["limits_of_agreement"], strict=True)),
    }
    reach, form = np.abs([*errors, *levels.values()]).max(), form_for(scores["mae"])

    def cloud(x: Array, y: Array) -> dict[str, Curve]:
        return {method: Curve(np.empty(0), np.empty(0), np.c_[x, y].tolist())}

    means = Axis("mean of estimate and truth", low, high)
    left, right = means.ticks()[[0, -1]]
    drawn = {
        (title := f"Estimates of {name}"): charts.chart(
            title,
            Axis("truth", low, high),
            Axis("estimate", low, high),
            cloud(truth, value),
            [[(low, low), (high, high)]],
        ),
        (title := f"Bland-Altman plot of {name}"): charts.chart(
            title,
            means,
            Axis("estimate less truth", -reach, reach),
            cloud((truth + value) / 2, errors),
            [[(left, level), (right, level)] for level in levels.values()],
            {f"{what} {level:{form}}": (right, level) for what, level in levels.items()},
        ),
    }
    return [figure(svg, title) for title, svg in drawn.items()]


def _groups(evaluation: NumberEvaluation) -> str:
    (scores,), dataset, outcomes = evaluation.scores, evaluation.dataset, evaluation.outcomes
    (value, low, high), truth, form = outcomes.found.T, dataset.values, form_for(scores["mae"])
    columns = {
        "mean absolute error": (errors := np.abs(value - truth), form),
        "bias": (value - truth, f"+{form}"),
        "mean truth": (truth, form),
    }
    if scores["coverage"] is not None:
        columns["truth within the interval"] = (low <= truth) & (truth <= high), ".0%"

    def cells(rows: Array) -> dict[str, str]:
        means = {title: format(each[rows].mean(), form) for title, (each, form) in columns.items()}
        return means | {"rows": f"{rows.sum():,}"}

    shown = groups_table(dataset, "", cells, errors, outcomes.alarms)
    return groups_section(dataset, shown, "mean absolute error", bool(outcomes.alarms))
