"""An evaluation as text for a terminal."""

from collections.abc import Sequence

from vitalgate_training.evaluation import tables
from vitalgate_training.evaluation.alarm_tables import (
    alarms_table,
    how_to_set_threshold,
    thresholds_table,
)
from vitalgate_training.evaluation.number_tables import errors_table
from vitalgate_training.evaluation.subgroup_tables import subgroup_tables
from vitalgate_training.evaluation.tables import Scores, Table
from vitalgate_training.evaluation.verdicts import cautions, describe, verdict


def as_text(methods: Sequence[Scores]) -> str:
    first, parts = methods[0], list[str | Table]()
    subgroups = [table for scores in methods for table in subgroup_tables(scores)]
    parts += [verdict(methods), *cautions(methods), describe(first)]
    if "mae" in first:
        parts += [errors_table(first), *subgroups, alarms_table(methods)]
    else:
        parts += [tables.measures_table(methods), tables.differences_table(methods), *subgroups]
        parts += [tables.recordings_table(methods), alarms_table(methods)]
        parts += [*map(thresholds_table, methods), how_to_set_threshold(first)]
        for table in (tables.classes_table, tables.confusion_table, tables.chosen_table):
            parts += map(table, methods)
    return "\n\n".join(part if isinstance(part, str) else _aligned(part) for part in parts if part)


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in table)
