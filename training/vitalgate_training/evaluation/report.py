"""An evaluation as one HTML page, with no script and nothing to fetch."""

import re
from collections.abc import Callable, Iterable
from html import escape
from importlib import resources

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation import charts, tables
from vitalgate_training.evaluation.scoring import Evaluation
from vitalgate_training.evaluation.tables import Scores, Table

_MOST_FEATURES = 15
_MOST_SUBJECTS = 200
_OPEN_CLASSES = 4
_METHODS_IN_A_LINE = 3


def render_report(evaluation: Evaluation, title: str) -> str:
    methods = evaluation.scores
    stacked = "stacked" if len(methods) > _METHODS_IN_A_LINE else ""
    scores, paired, episodes, classes, curves, confusion, features, subjects = [
        _section(
            "Scores",
            "Labels follow the decision rule, whatever the status. The last column is a model "
            "that always gives the commonest answer.",
            _text_table(tables.measures_table(methods), stacked),
        ),
        _section(
            "Paired tests",
            "Each method less the first, on the same resamples. The p-values are two-sided, with "
            "Holm's correction for the number of methods. A lower log loss is better.",
            _text_table(tables.differences_table(methods), stacked),
        ),
        _section(
            "Episodes",
            "The answers, smoothed by the gateway's default rule. An episode is found if an alarm "
            "is open during it; an alarm that overlaps no episode is false.",
            _text_table(tables.alarms_table(methods)),
        ),
        _section(
            "Each class",
            "Against all the others.",
            "".join(_text_table(tables.classes_table(each)) for each in methods),
        ),
        _section(
            "Curves",
            "On the ROC and precision-recall curves, the dot is the decision rule and the dashed "
            "line is chance. A calibrated model follows the diagonal.",
            _curves(evaluation),
        ),
        _section(
            "Confusion matrix",
            "Shaded by the share of each true class.",
            _panels(_confusion(each, index) for index, each in enumerate(methods)),
        ),
        _section(
            "The features that matter",
            "How much the log loss on unseen rows rises when one feature is shuffled (for "
            "signals, in every channel). Features that say the same thing hide each other.",
            _panels(_importance(evaluation, index) for index in range(len(methods))),
        ),
        _section(
            f"Each {evaluation.dataset.grouped_by}",
            f"The share of rows labelled correctly, worst first, for at most {_MOST_SUBJECTS}.",
            _subjects(evaluation),
        ),
    ]
    columns = (scores, paired + episodes + classes + confusion, curves, features, subjects)
    body = "".join(f"<div>{column}</div>" for column in columns if column)
    style = resources.files(__package__).joinpath("report.css").read_text()
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Evaluation of {escape(title)}</title><style>{style}</style></head><body>"
        f"<h1>Evaluation of {escape(title)}</h1><p>{escape(tables.describe(methods[0]))}</p>"
        f"<main>{body}</main></body></html>\n"
    )


def _section(heading: str, note: str, body: str) -> str:
    return body and f"<section><h2>{escape(heading)}</h2><p>{escape(note)}</p>{body}</section>"


def _panels(parts: Iterable[str]) -> str:
    return f'<div class="panels">{"".join(f"<div>{part}</div>" for part in parts)}</div>'


def _table(table: Table, kind: str = "") -> str:
    """The header and the rows' names are text; the other cells are already HTML."""
    if not table:
        return ""
    header, *rows = table
    head = "".join(f"<th>{escape(cell)}</th>" for cell in header)
    body = "".join(
        f"<tr><th>{escape(name)}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _text_table(table: Table, kind: str = "") -> str:
    """With each interval in smaller type."""
    rows = [
        [name, *(re.sub(r"\(.*", r"<small>\g<0></small>", escape(cell)) for cell in cells)]
        for name, *cells in table[1:]
    ]
    return _table(table[:1] + rows, kind)


def _bar(share: float, index: int, text: str) -> str:
    fill = f'<i style="width:{share:.0%};background:{charts.colour(index)}"></i>'
    return f'<span class="bar">{fill}</span>{text}'


def _curves(evaluation: Evaluation) -> str:
    truth, positive = evaluation.trials[0].outcomes.truth, evaluation.positive
    present = np.unique(truth).tolist()
    labels = [label for label in present if positive in (None, label) and len(present) > 1]
    keys = "".join(
        f'<span class="key"><i style="background:{charts.colour(index)}"></i>'
        f"{escape(trial.method)}</span>"
        for index, trial in enumerate(evaluation.trials)
    )
    panels = "".join(
        f"<details{' open' * (len(labels) <= _OPEN_CLASSES or label == labels[0])}>"
        f"<summary>{escape(evaluation.classes[label])} against the rest</summary>"
        f'<div class="charts">{_class_charts(evaluation, label)}</div></details>'
        for label in labels
    )
    return panels and f"<p>{keys}</p>{panels}"


def _class_charts(evaluation: Evaluation, label: int) -> str:
    outcomes = [trial.outcomes for trial in evaluation.trials]
    truth = outcomes[0].truth == label
    kinds: list[
        tuple[str, str, str, Callable[[Array, Array, Array], charts.Curve], charts.Point]
    ] = [
        ("ROC", "false positive rate", "sensitivity", charts.roc, (0, 1)),
        ("Precision-recall", "recall", "precision", charts.precision_recall, (truth.mean(),) * 2),
        ("Calibration", "probability given", "share observed", charts.calibration, (0, 1)),
    ]
    parts = []
    for heading, x_title, y_title, trace, chance in kinds:
        curves = [trace(truth, o.probabilities[:, label], o.labels == label) for o in outcomes]
        parts.append(
            f"<div><h3>{heading}</h3>{charts.chart(x_title, y_title, curves, chance)}</div>"
        )
    return "".join(parts)


def _confusion(scores: Scores, index: int) -> str:
    header, *rows = tables.confusion_table(scores)
    counts = np.array(scores["confusion_matrix"])
    opacities = (150 * counts / np.maximum(counts.sum(1, keepdims=True), 1)).astype(int)
    shaded = [
        [
            name,
            *(
                f'<span style="background:{charts.colour(index)}{opacity:02x}">{cell}</span>'
                for cell, opacity in zip(cells, row, strict=True)
            ),
        ]
        for (name, *cells), row in zip(rows, opacities, strict=True)
    ]
    return _table([header, *shaded], "matrix")


def _importance(evaluation: Evaluation, index: int) -> str:
    trial = evaluation.trials[index]
    top = list(trial.importance.items())[:_MOST_FEATURES]
    most = max(top[0][1], 1e-3)
    rows = [[name, _bar(max(loss, 0) / most, index, f"{loss:.4f}")] for name, loss in top]
    return _table([[trial.method, ""], *rows])


def _subjects(evaluation: Evaluation) -> str:
    """Empty where each row stands alone."""
    dataset, trials = evaluation.dataset, evaluation.trials
    if dataset.grouped_by == "row":
        return ""
    _, firsts, members, sizes = np.unique(dataset.groups, True, True, True)
    named = {"subject": dataset.subjects, "recording": dataset.recordings}.get(dataset.grouped_by)
    names = np.arange(1, len(sizes) + 1) if named is None else named[firsts]
    truth = trials[0].outcomes.truth
    right = [np.bincount(members, trial.outcomes.labels == truth) / sizes for trial in trials]

    def row(group: int) -> list[str]:
        labels, counts = np.unique(truth[members == group], return_counts=True)
        held = (f"{n:,} {evaluation.classes[c]}" for c, n in zip(labels, counts, strict=True))
        bars = (_bar(shares[group], i, f"{shares[group]:.0%}") for i, shares in enumerate(right))
        return [str(names[group]), escape(", ".join(held)), *bars]

    worst_first = np.argsort(right[0], kind="stable")[:_MOST_SUBJECTS]
    header = [dataset.grouped_by, "true labels", *(trial.method for trial in trials)]
    return _table([header, *map(row, worst_first)])
