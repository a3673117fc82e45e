"""An evaluation of classifiers as one HTML page."""

from collections.abc import Callable
from html import escape

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation import alarm_tables, charts, curves, tables
from vitalgate_training.evaluation.charts import Axis, Curve
from vitalgate_training.evaluation.page import (
    figure,
    panels,
    saving,
    section,
    table,
    text_table,
)
from vitalgate_training.evaluation.report import (
    features_section,
    groups_section,
    groups_table,
    report,
    subgroups_section,
)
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
            "Each method less the first. The p-values come from swapping the two methods' answers "
            "within groups. They are two-sided, with Holm's correction for the number of methods. "
            "A significant difference (p < 0.05) is bold and has a star. A lower log loss is "
            "better.",
            text_table(tables.differences_table(methods)),
        ),
        subgroups_section(evaluation),
        section(
            f"One answer for each {unit}",
            f"Each {unit} has one label. Its answer is the commonest label of its rows, and its "
            f"probabilities are their mean.{best}",
            text_table(tables.recordings_table(methods)),
        ),
        section(
            "Episodes",
            "The answers, played through the alarm rule of the model that gave them.",
            _episodes(methods),
        ),
        section(
            "Choosing a threshold",
            "An answer starts an alarm only if its probability reaches the threshold. On the "
            "chart, the dot is the model's own rule, and the line shows it with other thresholds. "
            + alarm_tables.how_to_set_threshold(first),
            _trade_off(methods),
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
        section(
            "The features that were chosen",
            "Those that most folds chose come first, and then by the method's own ranking.",
            panels(text_table(tables.chosen_table(each)) for each in methods),
        ),
        features_section(evaluation, "log loss", 1e-3),
        _groups(evaluation),
    ]
    return report(evaluation, title, command, sections)


def _episodes(methods: list[Scores]) -> str:
    if not methods[0]["alarms"]:
        return ""
    shown = [alarm_tables.alarms_table(methods), *map(alarm_tables.rules_table, methods)]
    return panels(map(text_table, shown))


def _trade_off(methods: list[Scores]) -> str:
    choices = [text_table(alarm_tables.thresholds_table(each)) for each in methods]
    if not (alarms := methods[0]["alarms"]) or not alarms["episodes"]:
        return panels(choices)

    def place(point: Scores) -> charts.Point:
        return point["false_alarms_per_day"], point["found"] / alarms["episodes"]

    lines = {}
    for each in methods:
        own = each["alarms"]
        false_a_day, found = np.array([*map(place, own["curve"])]).T
        lines[each["method"]] = Curve(false_a_day, found, [place(own)])
    named = alarm_tables.choices(alarms) if len(methods) == 1 else []
    notes = {f"{point['min_probability']:g}": place(point) for point in named}
    most = max(max(line.x.max(), line.dots[0][0]) for line in lines.values())
    x, y = Axis("false alarms a day", 0, most), Axis("share found")
    svg = charts.chart("Episodes found against false alarms", x, y, lines, notes=notes)
    return panels([figure(svg, "episodes"), *choices])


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
    name, figures = evaluation.classes[label], []
    aurocs = [
        f"{s['method']}, AUROC {s['per_class'][name]['auroc']:.3f}" for s in evaluation.scores
    ]
    for kind, x_title, y_title, trace, chance in kinds:
        lines = {
            (with_auroc if trace is curves.roc else trial.method): trace(
                truth, own.probabilities[:, label], own.labels == label
            )
            for trial, with_auroc in zip(evaluation.trials, aurocs, strict=True)
            for own in [trial.outcomes]
        }
        title = f"{kind}: {name}"
        svg = charts.chart(title, Axis(x_title), Axis(y_title), lines, [list(enumerate(chance))])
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
    """A table for each method, since each has its own worst groups."""
    trials, truth = evaluation.trials, evaluation.trials[0].outcomes.truth

    def of_method(index: int) -> str:
        method, is_right = trials[index].method, trials[index].outcomes.labels == truth

        def cells(rows: Array) -> dict[str, str]:
            labels, counts = np.unique(truth[rows], return_counts=True)
            held = (f"{n:,} {evaluation.classes[c]}" for c, n in zip(labels, counts, strict=True))
            share = f"{is_right[rows].mean():.0%}"
            fill = f'<i style="width:{share};background:{charts.colour(index)}"></i>'
            return {
                "labelled correctly": f'<span class="bar">{fill}</span>{share}',
                "true labels": escape(", ".join(held)),
            }

        alarms = evaluation.alarms[method].scored if evaluation.alarms else None
        name = f"{method}, " * (len(trials) > 1)
        return groups_table(evaluation.dataset, name, cells, ~is_right, alarms)

    shown = panels(map(of_method, range(len(trials))))
    return groups_section(evaluation.dataset, shown, "wrong labels", bool(evaluation.alarms))
