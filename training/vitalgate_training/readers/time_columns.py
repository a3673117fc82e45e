"""Tell which columns of a table hold times, and in what unit."""

import re
from functools import lru_cache

import numpy as np
import pyarrow as pa

from vitalgate_training.readers import dates
from vitalgate_training.readers.names import name_key, name_words
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.table import Table

_SPELLED_UNITS = {
    **dict.fromkeys(("sec", "secs", "seconds"), "s"),
    **dict.fromkeys(("msec", "millis", "milliseconds"), "ms"),
    **dict.fromkeys(("μs", "micros", "microseconds"), "us"),
    **{"nanoseconds": "ns", "minutes": "min", "hours": "h", "days": "d"},
}
_UNIT_ENDING = re.compile(rf"(.*?) ?[ (\[]({'|'.join([*SECONDS_IN, *_SPELLED_UNITS])})[)\]]?")
_CLOCK_NAMES = ("time", "timestamp", "datetime")
_NAMED_FOR_TIME = re.compile(r"timestamp|\b(?:time|elapsed|seconds|millis|micros)\b|^ts?$")
_COLUMNS_JUDGED = 100
_ROWS_JUDGED = 1000


@lru_cache(1024)
def split_unit(name: str) -> tuple[str, str | None]:
    """`rr_ms` and `RR (ms)` are both ("rr", "ms")."""
    if match := _UNIT_ENDING.fullmatch(key := name_key(name)):
        return match[1], _SPELLED_UNITS.get(match[2], match[2])
    return key, _SPELLED_UNITS.get(key)


def find_clock(table: Table, options: DataOptions) -> int | None:
    """The column that is named so; else the first that tells the time. `--ignore` drops it."""
    if options.clock is not None:
        return table.names.select([str(options.clock)], "--clock")[-1]
    stems = [split_unit(name)[0] if "time" in name.lower() else "" for name in table.names.all]
    column = next((stems.index(name) for name in _CLOCK_NAMES if name in stems), None)
    if column is None and (others := time_columns(table)):
        column = next((at for at in others if not _is_date_alone(table, at)), None)
    return None if column in _ignored(table, options) else column


def time_columns(table: Table) -> list[int]:
    """The columns of dates or times, and those that are named for time and keep rising."""

    def tells_time(column: int) -> bool:
        if holds_text_times(table, column):
            return True
        if not _NAMED_FOR_TIME.search(split_unit(name_words(table.names[column]))[0]):
            return False
        steps = np.diff(table.parse(column)[0][:_ROWS_JUDGED])
        return bool((steps > 0).any() and np.count_nonzero(steps >= 0) / len(steps) > 0.95)

    return list(filter(tells_time, range(min(len(table.names), _COLUMNS_JUDGED))))


def holds_text_times(table: Table, column: int) -> bool:
    if not pa.types.is_string(table.cells[column].type):
        return False
    rows = [(len(table) - 1) * quarter // 4 for quarter in range(5)]
    cells = [cell for row in rows if (cell := table.cell(row, column))]
    return 2 * sum(map(dates.looks_like_time, cells)) > len(cells)


def stated_unit_s(table: Table, column: int, options: DataOptions) -> float | None:
    """As the options, the column's name or a row of units state it."""
    if holds_text_times(table, column):
        return 1.0
    under = split_unit(f"time {table.units.get(column)}")[1]
    return SECONDS_IN.get(options.clock_unit or under or split_unit(table.names[column])[1] or "")


def date_beside(table: Table, column: int, options: DataOptions) -> int | None:
    """The column of dates that goes with a column of times of day."""
    if not re.fullmatch(
        r"\d\d?(?::|\.\d\d\.)[\d:.,]+\W*(?:[ap]\.?m\.?)?", table.cell(0, column), re.I
    ):
        return None
    ignored = _ignored(table, options)
    days = [at for at in time_columns(table) if _is_date_alone(table, at) and at not in ignored]
    return min(days, key=lambda at: (abs(at - column), at), default=None)


def _is_date_alone(table: Table, column: int) -> bool:
    cells = (re.sub("[ T]00:00:00$", "", table.cell(row, column)) for row in (0, len(table) // 2))
    timed = any(re.search(r":|[ T]\d\d?\.\d\d\.|T\d{4}", cell) for cell in cells)
    return holds_text_times(table, column) and not timed and table.cell(0, column) != "00:00:00"


def _ignored(table: Table, options: DataOptions) -> set[int]:
    return {at for pattern in options.ignore for at in table.names.matching(pattern)}
