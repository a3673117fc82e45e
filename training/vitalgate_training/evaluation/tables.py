"""Scores as rows of text, which the terminal and the report both show."""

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


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def with_interval(scores: Scores, name: str, form: str = ".3f") -> str:
    low, high = scores["intervals"].get(name, (None, None))
    interval = "" if low is None else f" ({number(low, form)} to {number(high, form)})"
    return number(scores[name], form) + interval


def describe(scores: Scores) -> str:
    """How the scores were obtained, and how to read them."""
    positive, rows, groups = scores["positive_class"], scores["rows"], scores["groups"]
    grouping = f" in {groups:,} groups" if groups < rows else ""
    means = "are means over the classes, unless --detect names one"
    refers = means if positive is None else f"refer to the class {positive}"
    return (
        f"{scores['validation'].capitalize()}: {rows:,} rows{grouping}, with 95% intervals from "
        f"resampling {'the groups' if grouping else 'them'}. Measures such as sensitivity {refers}."
    )


def measures_table(methods: Sequence[Scores]) -> Table:
    baseline = methods[0]["baseline"]
    return [
        ["", *(scores["method"] for scores in methods), f"always {baseline['label']}"],
        *(
            [title, *(with_interval(each, name) for each in methods), number(baseline.get(name))]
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
            [
                title,
                *(
                    f"{with_interval(d, name, '+.3f')}, p {d['p_values'][name]:.3f}"
                    for _, d in later
                ),
            ]
            for name, title in TITLES.items()
            if name in later[0][1]
        ),
    ]


def alarms_table(methods: Sequence[Scores]) -> Table:
    """Empty unless the data is a stream."""
    alarms = [scores["alarms"] for scores in methods]
    if not alarms[0]:
        return []
    return [
        [f"alarms in {alarms[0]['hours']:,.1f} hours", *(scores["method"] for scores in methods)],
        ["episodes found", *(f"{each['found']:,} of {each['episodes']:,}" for each in alarms)],
        ["median delay, seconds", *(number(each["median_delay_s"], ".1f") for each in alarms)],
        ["false alarms", *(f"{each['false_alarms']:,}" for each in alarms)],
        ["false alarms an hour", *(f"{each['false_alarms_per_hour']:.2f}" for each in alarms)],
        ["false alarms a day", *(f"{each['false_alarms_per_day']:,.1f}" for each in alarms)],
    ]


def classes_table(scores: Scores) -> Table:
    """Empty where the measures already refer to one class."""
    if scores["positive_class"] is not None:
        return []
    shown = ("sensitivity", "specificity", "precision", "npv", "auroc")
    return [
        [f"{scores['method']}, by class", *(TITLES[name] for name in shown)],
        *(
            [label, *(number(own[name]) for name in shown)]
            for label, own in scores["per_class"].items()
        ),
    ]


def confusion_table(scores: Scores) -> Table:
    rows = zip(scores["classes"], scores["confusion_matrix"], strict=True)
    return [
        [f"{scores['method']} answered", *scores["classes"]],
        *([f"truly {name}", *(f"{count:,}" for count in counts)] for name, counts in rows),
    ]


def as_text(methods: Sequence[Scores]) -> str:
    tables = [measures_table(methods), differences_table(methods), alarms_table(methods)]
    tables += [*map(classes_table, methods), *map(confusion_table, methods)]
    return "\n\n".join([describe(methods[0]), *(aligned(table) for table in tables if table)])


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)
