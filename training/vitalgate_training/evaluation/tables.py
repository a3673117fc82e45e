"""Scores as rows of text, which the terminal and the report both show."""

import math
from collections.abc import Sequence
from typing import Any

Scores = dict[str, Any]
Table = list[list[str]]
"""The first row is the header, and the first cell of a row is its name."""

TITLES = {
    "auroc": "AUROC",
    "log_loss": "log loss",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "precision": "precision",
    "npv": "NPV",
    "f1": "F1",
    "mcc": "MCC",
    "fpr": "FPR",
    "fnr": "FNR",
    "fdr": "FDR",
    "coverage": "true class not ruled out",
    "uncertain": "share uncertain",
    "unfamiliar": "share unfamiliar",
    "poor_signal": "share poor_signal",
    "accuracy_when_ok": "accuracy when ok",
    "jaccard": "selection stability, Jaccard",
    "spearman": "ranking stability, Spearman",
}


_LOWER_IS_BETTER = {"log_loss", "fpr", "fnr", "fdr"}
# More of these is neither better nor worse.
_UNRANKED = {"coverage", "uncertain", "unfamiliar", "poor_signal"}
SIGNIFICANT = 0.05
_MOST_CHOSEN = 30


class Marked(str):
    """A cell that the report shows in bold."""


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def form_for(error: float) -> str:
    """Three digits of an error of this size."""
    power = math.floor(math.log10(error or 1))
    return f".{max(0, 2 - power)}f" if -5 < power < 7 else ".3g"


def with_interval(scores: Scores, name: str, form: str = ".3f") -> str:
    low, high = scores["intervals"].get(name, (None, None))
    interval = "" if low is None else f" ({number(low, form)} to {number(high, form)})"
    return number(scores[name], form) + interval


def _compared(methods: Sequence[Scores], name: str) -> list[str]:
    """Each method's score, with the best marked unless all show the same."""
    cells = [with_interval(each, name) for each in methods]
    shown = [None if each[name] is None else round(each[name], 3) for each in methods]
    if len(known := {value for value in shown if value is not None}) < 2 or name in _UNRANKED:
        return cells
    best = min(known) if name in _LOWER_IS_BETTER else max(known)
    return [Marked(c) if value == best else c for c, value in zip(cells, shown, strict=True)]


def _difference(difference: Scores, name: str) -> str:
    p_value = difference["p_values"][name]
    cell = f"{with_interval(difference, name, '+.3f')}, p {p_value:.3f}"
    return Marked(f"{cell} *") if p_value < SIGNIFICANT else cell


def measures_table(methods: Sequence[Scores]) -> Table:
    baseline = methods[0]["baseline"]
    return [
        ["", *(scores["method"] for scores in methods), f"always {baseline['label']}"],
        *(
            [title, *_compared(methods, name), number(baseline.get(name))]
            for name, title in TITLES.items()
            if any(each[name] is not None for each in methods)
        ),
    ]


def differences_table(methods: Sequence[Scores]) -> Table:
    """Empty for a single method."""
    later = [(scores["method"], scores["difference"]) for scores in methods[1:]]
    if not later:
        return []
    return [
        [f"difference from {methods[0]['method']}", *(method for method, _ in later)],
        *(
            [title, *(_difference(difference, name) for _, difference in later)]
            for name, title in TITLES.items()
            if name in later[0][1]
        ),
    ]


def recordings_table(methods: Sequence[Scores]) -> Table:
    """Empty unless each recording has one label."""
    wholes = [scores["by_recording"] for scores in methods]
    if not (first := wholes[0]):
        return []
    return [
        [f"{first['count']:,} whole {first['unit']}s", *(scores["method"] for scores in methods)],
        *([title, *_compared(wholes, name)] for name, title in TITLES.items() if name in first),
    ]


def classes_table(scores: Scores) -> Table:
    shown = ("sensitivity", "specificity", "precision", "npv", "f1", "auroc")
    return [
        [f"{scores['method']}, by class", *(TITLES[name] for name in shown), "rows"],
        *(
            [label, *(number(own[name]) for name in shown), f"{own['rows']:,}"]
            for label, own in scores["per_class"].items()
        ),
    ]


def confusion_table(scores: Scores) -> Table:
    rows = zip(scores["classes"], scores["confusion_matrix"], strict=True)
    return [
        [f"{scores['method']} answered", *scores["classes"]],
        *([f"truly {name}", *(f"{count:,}" for count in counts)] for name, counts in rows),
    ]


def chosen_table(scores: Scores) -> Table:
    """Empty unless the method selects features."""
    if not (chosen := scores["chosen_features"]):
        return []
    some = f", the first {_MOST_CHOSEN} of {len(chosen):,}" * (len(chosen) > _MOST_CHOSEN)
    return [
        [f"{scores['method']}, chosen features{some}", "rank", "folds that chose it"],
        *([one["name"], str(one["rank"]), str(one["chosen_in"])] for one in chosen[:_MOST_CHOSEN]),
    ]
