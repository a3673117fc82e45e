"""The time of each row of a table, in seconds."""

import re
from datetime import UTC, datetime

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.signal.clock import JITTER_S
from vitalgate_edge.signal.tracks import JITTER_PERIODS
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.numbers import distinct
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.table import Table

_SPELLED_UNITS = {"sec": "s", "seconds": "s", "msec": "ms", "milliseconds": "ms", "μs": "us"}
_UNIT_ENDING = re.compile(rf"(.*?) ?[ (\[]({'|'.join([*SECONDS_IN, *_SPELLED_UNITS])})[)\]]?")
_CLOCK_NAMES = ("time", "timestamp", "datetime")
_YEAR_2100_S = 4_102_444_800
# Rows this far out of order are a logger's jitter; any further, and its clock was reset.
_MAX_DISORDER_S = 1.0
# Rows further apart than this are visits or records, not the samples of a signal.
_SLOWEST_STEP_S = 3.0


def split_unit(name: str) -> tuple[str, str | None]:
    """`rr_ms` and `RR (ms)` are both ("rr", "ms")."""
    if match := _UNIT_ENDING.fullmatch(key := name_key(name)):
        return match[1], _SPELLED_UNITS.get(match[2], match[2])
    return key, None


def find_clock(table: Table, options: DataOptions) -> int | None:
    if options.clock is not None:
        return table.names.one(options.clock, "--clock")
    stems = [split_unit(name)[0] if "time" in name.lower() else "" for name in table.names.all]
    return next((stems.index(name) for name in _CLOCK_NAMES if name in stems), None)


def running_clock(table: Table, options: DataOptions) -> int | None:
    """The column that ticks like a recorder's clock, as `time` in days of follow-up does not."""
    column = find_clock(table, options)
    if column is None or len(table) < 10:
        return None
    times, words = table.parse(column)
    if words is None:
        steps_s = np.diff(times) * (unit_s(table, column, options) or 1.0)
    else:
        steps_s = np.diff(_read_dates(table, column))
    first, low, middle, high = np.quantile(np.nan_to_num(steps_s), [0.05, 0.2, 0.5, 0.8])
    ticks = first >= 0 and 0 < middle < _SLOWEST_STEP_S and high - low < middle
    return column if ticks else None


def unit_s(table: Table, column: int, options: DataOptions) -> float | None:
    """As the options, the column's name or a row of units state it; it is never guessed."""
    under = split_unit(f"time {table.units.get(column)}")[1]
    return SECONDS_IN.get(options.clock_unit or split_unit(table.names[column])[1] or under or "")


def read_clock(table: Table, column: int, options: DataOptions) -> Array:
    """Numbers or ISO 8601, as they stand in the file."""
    _, words = table.parse(column)
    if words is not None and 2 * words.sum() > len(words):
        times_s = _read_dates(table, column)
    else:
        times_s = table.numbers(column) * (unit_s(table, column, options) or 1.0)
    if (absent := np.isnan(times_s)).any():
        problem = "is not a time; write a number, or ISO 8601 as in 2026-01-31T14:05:09.250Z"
        raise table.fault(int(absent.argmax()), column, problem)
    if (late := np.abs(times_s) > _YEAR_2100_S).any():
        problem = "is after the year 2100; give the clock's unit with --clock-unit"
        raise table.fault(int(late.argmax()), column, problem)
    return times_s


def time_order(table: Table, column: int, times_s: Array) -> Array | slice:
    """The rows in order of time."""
    behind_s = np.maximum.accumulate(times_s) - times_s
    if (reset := behind_s > _MAX_DISORDER_S).any():
        problem = (
            "is before an earlier row's time; sort the rows, tell recordings apart with a "
            "`subject` or `recording` column, or name the real clock with --clock"
        )
        raise table.fault(int(reset.argmax()), column, problem)
    return np.argsort(times_s, kind="stable") if behind_s.any() else slice(None)


def usual_steps(times_s: Array) -> tuple[float, Array]:
    """The usual time between samples, and which steps are no gap."""
    steps_s = np.diff(times_s)
    usual_s = float(np.median(steps_s[steps_s > 0])) if steps_s.any() else 1.0
    return usual_s, steps_s <= usual_s + max(JITTER_S, JITTER_PERIODS * usual_s)


def _read_dates(table: Table, column: int) -> Array:
    """Unix seconds, or NaN. A time without a zone is taken as UTC."""

    def seconds(cell: str) -> float:
        cell = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", cell.strip())
        try:
            moment = datetime.fromisoformat(f"1970-01-01T{cell}" if cell[2:3] == ":" else cell)
        except ValueError:
            return np.nan
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()

    cells, codes = distinct(table.cells[column].take(table.rows))
    times_s: Array = np.array([seconds(cell) for cell in cells])[codes]
    return times_s
