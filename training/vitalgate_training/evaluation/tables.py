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


_LOWER_IS_BETTER = {"log_loss", "fpr", "fnr", "fdr"}
# More of these is neither better nor worse.
_UNRANKED = {"coverage", "uncertain", "unfamiliar", "poor_signal"}
_SIGNIFICANT = 0.05


class Marked(str):
    """A cell that the report shows in bold."""


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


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
    return Marked(f"{cell} *") if p_value < _SIGNIFICANT else cell


def training_data_warning(scores: Scores) -> str:
    if not scores["on_training_data"]:
        return ""
    return (
        "This model is scored on its own training data: some or all of these rows are ones that "
        "it learnt from. The scores flatter it, and say little of new people."
    )


def describe_validation(scores: Scores) -> str:
    rows, groups = scores["rows"], scores["groups"]
    grouping = f" in {groups:,} groups" if groups < rows else ""
    return (
        f"{scores['validation'].capitalize()}: {rows:,} rows{grouping}, with 95% intervals from "
        f"resampling {'the groups' if grouping else 'them'}."
    )


def describe(scores: Scores) -> str:
    """How the scores were obtained, and how to read them."""
    positive = scores["positive_class"]
    means = "are means over the classes, unless --detect names one"
    refers = means if positive is None else f"refer to the class {positive}"
    text = f"{describe_validation(scores)} Measures such as sensitivity {refers}."
    if scores["on_training_data"] is None:
        text += " The file does not say whether it learnt from these rows."
    return text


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


def rules_table(scores: Scores) -> Table:
    """The alarm rule of each fold's model, or of the one file."""
    rules = scores["alarms"]["rules"]
    keys = {"hop": "hop", "start_after": "start after", "end_after": "end after"}
    keys["min_probability"] = "threshold"
    return [
        [f"{scores['method']}, alarm rule", *keys.values()],
        *(
            [f"fold {fold}" if len(rules) > 1 else "the file's", *(f"{rule[k]:g}" for k in keys)]
            for fold, rule in enumerate(rules, 1)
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


def as_text(methods: Sequence[Scores]) -> str:
    tables = [measures_table(methods), differences_table(methods), recordings_table(methods)]
    tables += [alarms_table(methods), *map(classes_table, methods), *map(confusion_table, methods)]
    notes = [training_data_warning(methods[0]), describe(methods[0])]
    return "\n\n".join(filter(None, [*notes, *map(aligned, tables)]))


def aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)
