"""The scores of a number as rows of text, which the terminal and the report both show."""

import math

from vitalgate_edge.model.card import NO_SKILL
from vitalgate_training.evaluation.tables import (
    Scores,
    Table,
    alarms_table,
    aligned,
    describe_validation,
    number,
    training_data_warning,
    with_interval,
)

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


def form_for(error: float) -> str:
    """Three digits of an error of this size."""
    return f".{max(0, 2 - math.floor(math.log10(error or 1)))}f"


def describe_number(scores: Scores) -> str:
    unit = f", in {scores['unit']}" if scores["unit"] else ""
    return f"{describe_validation(scores)} It estimates {scores['target']}{unit}."


def verdict(scores: Scores) -> str:
    """What a reader must know before the figures; empty where all is well."""
    no_skill = "" if scores["has_skill"] else f"This model has {NO_SKILL}."
    return f"{no_skill} {training_data_warning(scores)}".strip()


def errors_table(scores: Scores) -> Table:
    forms = dict.fromkeys(_IN_UNITS, form_for(scores["mae"])) | dict.fromkeys(_SHARES, ".3f")
    titles, baseline = _IN_UNITS | _SHARES, scores["baseline"]
    return [
        ["", scores["method"], "the best constant"],
        *(
            [
                titles[name].format(limits=scores["alarm_limits"]),
                with_interval(scores, name, form),
                number(baseline.get(name), form),
            ]
            for name, form in forms.items()
            if scores[name] is not None
        ),
    ]


def number_as_text(scores: Scores) -> str:
    tables = errors_table(scores), alarms_table([scores])
    parts = verdict(scores), describe_number(scores), *map(aligned, tables)
    return "\n\n".join(filter(None, parts))
