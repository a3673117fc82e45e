"""An evaluation of classifiers as one HTML page."""

from collections.abc import Callable
from html import escape

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation import charts, curves, tables
from vitalgate_training.evaluation.charts import Axis, Curve
from vitalgate_training.evaluation.page import (
    figure,
    panels,
    saving,
    section,
    table,
    text_table,
)
from vitalgate_training.evaluation.report import features_section, groups_section, report
from vitalgate_training.evaluation.scoring import ClassEvaluation
from vitalgate_training.evaluation.tables import Scores


def render_class_report(evaluation: ClassEvaluation, title: str, command: str) -> str:
    methods = evaluation.scores
    first, best = methods[0], " The best of each row is bold." * (len(methods) > 1)
    unit = first["by_recording"] and first["by_recording"]["unit"]
    sections = [
        section(
            "Scores",
            "Labels follow the decision rule, whatever the status. The last column is a model "
            f"that always gives the commonest answer.{best}",
            text_table(tables.measures_table(methods)),
        ),
        section(
            "Paired tests",
            "Each method less the first, on the same resamples. The p-values are two-sided, with "
            "Holm's correction for the number of methods. A significant difference (p < 0.05) is "
            "bold and has a star. A lower log loss is better.",
            text_table(tables.differences_table(methods)),
        ),
        section(
            f"One answer for each {unit}",
            f"Each {unit} has one label. Its answer is the commonest label of its rows, and its "
            f"probabilities are their mean.{best}",
            text_table(tables.recordings_table(methods)),
        ),
        section(
            "Episodes",
            "The answers, played through the alarm rule of the model that gave them. On the "
            "chart, the dot is that rule, and the line shows it with other thresholds.",
            _episodes(evaluation),
        ),
        section(
            "Each class",
            "Against all the others.",
            "".join(text_table(tables.classes_table(each)) for each in methods),
        ),
        section(
            "Confusion matrix",
            "Shaded by the share of each true class.",
            panels(_confusion(each, index) for index, each in enumerate(methods)),
        ),
        section(
            "Curves",
            "On the ROC and precision-recall curves, the dot is the decision rule and the thin "
            "dashed line is chance. A calibrated model follows the diagonal.",
            _curves(evaluation),
        ),
        features_section(evaluation, "log loss"),
        _groups(evaluation),
    ]
    warning = tables.training_data_warning(first)
    return report(evaluation, title, command, tables.describe(first), warning, sections)


def _episodes(evaluation: ClassEvaluation) -> str:
    methods = evaluation.scores
    if not evaluation.alarms:
        return ""
    scores = text_table(tables.alarms_table(methods))
    rules = panels(text_table(tables.rules_table(each)) for each in methods)
    if not (n_episodes := methods[0]["alarms"]["episodes"]):
        return scores + rules
    lines = {}
    for each in methods:
        dot, *points = (
            (point["false_alarms_per_day"], point["found"] / n_episodes)
            for point in (each["alarms"], *each["alarms"]["curve"])
        )
        false_a_day, found = np.array(points).T
        lines[each["method"]] = Curve(false_a_day, found, [dot])
    x = Axis("false alarms a day", 0, max(line.x.max() for line in lines.values()))
    svg = charts.chart("Episodes found against false alarms", x, Axis("share found"), lines)
    return panels([scores + rules, figure(svg, "episodes")])


def _curves(evaluation: ClassEvaluation) -> str:
    present = np.unique(evaluation.trials[0].outcomes.truth).tolist()
    labels = [label for label in present if evaluation.positive in (None, label)]
    return "".join(_class_charts(evaluation, label) for label in labels if len(present) > 1)


def _class_charts(evaluation: ClassEvaluation, label: int) -> str:
    truth = evaluation.trials[0].outcomes.truth == label
    kinds: list[tuple[str, str, str, Callable[[Array, Array, Array], Curve], charts.Point]] = [
        ("ROC", "false positive rate", "sensitivity", curves.roc, (0, 1)),
        ("Precision-recall", "recall", "precision", curves.precision_recall, (truth.mean(),) * 2),
        ("Calibration", "probability given", "share observed", curves.calibration, (0, 1)),
    ]
    figures = []
    for kind, x_title, y_title, trace, chance in kinds:
        lines = {
            trial.method: trace(truth, own.probabilities[:, label], own.labels == label)
            for trial in evaluation.trials
            for own in [trial.outcomes]
        }
        title = f"{kind}: {evaluation.classes[label]}"
        svg = charts.chart(title, Axis(x_title), Axis(y_title), lines, list(enumerate(chance)))
        figures.append(figure(svg, title))
    return panels(figures)


def _confusion(scores: Scores, index: int) -> str:
    header, *rows = tables.confusion_table(scores)
    counts, colour = np.array(scores["confusion_matrix"]), charts.colour(index)
    shaded = [
        [
            name,
            *(
                f'<span style="background:{colour}{int(255 * shade):02x}">{cell}</span>'
                for cell, shade in zip(cells, charts.shades(own), strict=True)
            ),
        ]
        for (name, *cells), own in zip(rows, counts, strict=True)
    ]
    title = f"Confusion matrix: {scores['method']}"
    svg = charts.matrix(title, scores["classes"], counts, index)
    return table([header, *shaded], "matrix") + saving(svg, title)


def _groups(evaluation: ClassEvaluation) -> str:
    trials, truth = evaluation.trials, evaluation.trials[0].outcomes.truth
    episodes = {method: alarms.by_group() for method, alarms in evaluation.alarms.items()}

    def cells(group: int, rows: Array) -> list[str]:
        labels, counts = np.unique(truth[rows], return_counts=True)
        held = (f"{n:,} {evaluation.classes[c]}" for c, n in zip(labels, counts, strict=True))
        line = [escape(", ".join(held))]
        for index, trial in enumerate(trials):
            share = f"{np.mean(trial.outcomes.labels[rows] == truth[rows]):.0%}"
            fill = f'<i style="width:{share};background:{charts.colour(index)}"></i>'
            line.append(f'<span class="bar">{fill}</span>{share}')
            if episodes:
                n_episodes, found, false = episodes[trial.method][:, group]
                line += [f"{found:,} of {n_episodes:,}", f"{false:,}"]
        return line

    kinds = ["labelled correctly", *(["episodes found", "false alarms"] if episodes else [])]
    of_method = [f"{trial.method}: " * (len(trials) > 1) for trial in trials]
    header = ["true labels", *(method + kind for method in of_method for kind in kinds)]
    return groups_section(evaluation.dataset, header, cells, trials[0].outcomes.labels != truth)
