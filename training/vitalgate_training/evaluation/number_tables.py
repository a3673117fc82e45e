"""The scores of a number as rows of text, which the terminal and the report both show."""

from vitalgate_training.evaluation.tables import Scores, Table, form_for, number, with_interval

_IN_UNITS = {
    "mae": "mean absolute error",
    "rmse": "root mean square error",
    "bias": "bias",
    "interval_width": "width of the interval",
}
_SHARES = {
    "r2": "R²",
    "coverage": "truth within the interval",
    "sensitivity": "sensitivity, {limits}",
    "specificity": "specificity, {limits}",
    "unfamiliar": "share unfamiliar",
    "poor_signal": "share poor_signal",
}


def number_columns(scores: Scores) -> dict[str, tuple[str, str]]:
    """Each measure's title, and the format of its numbers."""
    limits, form = scores["alarm_limits"], form_for(scores["mae"])
    return {name: (title, form) for name, title in _IN_UNITS.items()} | {
        name: (title.format(limits=limits), ".3f") for name, title in _SHARES.items()
    }


def errors_table(scores: Scores) -> Table:
    baseline, columns = scores["baseline"], number_columns(scores)
    limits = (number(limit, columns["bias"][1]) for limit in scores["limits_of_agreement"])
    return [
        ["", scores["method"], "the best constant"],
        *(
            [title, with_interval(scores, name, form), number(baseline.get(name), form)]
            for name, (title, form) in columns.items()
            if scores[name] is not None
        ),
        ["limits of agreement", " to ".join(limits), "-"],
    ]
