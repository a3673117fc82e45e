"""The scores of `--by` as rows of text."""

from vitalgate_training.evaluation.alarm_tables import alarm_cells
from vitalgate_training.evaluation.number_tables import number_columns
from vitalgate_training.evaluation.tables import TITLES, Scores, Table, with_interval

_OF_ALARMS = ("episodes found", "false alarms a day")


def subgroup_tables(scores: Scores) -> list[Table]:
    """One for each column of `--by`."""
    columns = (
        number_columns(scores) if "mae" in scores else {n: (t, ".3f") for n, t in TITLES.items()}
    )

    def cells(own: Scores) -> dict[str, str]:
        found = {"rows": f"{own['rows']:,}"}
        if scores["groups"] < scores["rows"]:
            found["groups"] = f"{own['groups']:,}"
        for name, (title, form) in columns.items():
            if name in own and scores[name] is not None:
                found[title] = with_interval(own, name, form)
        alarms = alarm_cells(own["alarms"]) if own["alarms"] else {}
        return found | {title: cell for title, cell in alarms.items() if title in _OF_ALARMS}

    tables = []
    for column, parts in scores["by"].items():
        lines = {value: cells(own) for value, own in parts.items()}
        header = [f"{scores['method']}, by {column}", *next(iter(lines.values()))]
        tables.append([header, *([value, *line.values()] for value, line in lines.items())])
    return tables
