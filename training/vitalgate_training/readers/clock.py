"""The time of each row of a table, in seconds."""

import math

import numpy as np
import pyarrow.compute as pc

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.payloads.stamps import LATEST_S
from vitalgate_edge.signal.floor import JITTER_S
from vitalgate_edge.signal.tracks import JITTER_PERIODS
from vitalgate_training.console import tally
from vitalgate_training.readers import dates
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.time_columns import (
    date_beside,
    find_clock,
    holds_text_times,
    stated_unit_s,
)
from vitalgate_training.readers.zones import UnclearZone

# Rows this far out of order are a logger's jitter; any further, and its clock was reset.
_MAX_DISORDER_S = 1.0
# Rows further apart than this are visits or records, not the samples of a signal.
_SLOWEST_STEP_S = 3.0
# A rate is judged over spans of this many rows. A short one seldom holds a gap, and in a long one
# bursts of stamps even out.
_SPANS = (32, 512)
_MAX_RATE_ERROR = 0.3
_ABSURD_RATE_ERROR = 100
FASTEST_SENSOR_HZ = 20_000
# More stamps would tell a rate no better, and working on a day's at once takes gigabytes.
ROWS_JUDGED = 250_000
# Excel counts days from 1900. These are the years 1995 to 2064, and the start of 1970.
_EXCEL_DAYS, _EXCEL_1970_DAYS = (35_000, 60_000), 25_569
_MINUTE_DAYS = 7e-4


def running_clock(table: Table, options: DataOptions) -> int | None:
    """The column that ticks like a recorder's clock, as `time` in days of follow-up does not."""
    column = find_clock(table, options)
    if column is None or len(table) < 10:
        return None
    try:
        stamps = read_stamps(table, column, options)
        unit_s = stated_unit_s(table, column, options) or SECONDS_IN[_only_unit(stamps) or "s"]
        times_s = stamps * unit_s
    except UserError:
        return column if holds_text_times(table, column) and _has_seconds(table, column) else None

    # Sorted whole numbers, such as months of follow-up, would pass for stamps in bursts.
    is_stamp = holds_text_times(table, column) or times_s[0] > dates.DATED_FROM_S
    may_burst = is_stamp or (times_s % 1 > 0).any()
    spans = [1, _spans(len(table))[-1]] if may_burst else [1]
    return column if any(_ticks(times_s, span) for span in spans) else None


def read_stamps(table: Table, column: int, options: DataOptions) -> Array:
    """Numbers as they stand, or dates and times in seconds. An empty cell is NaN."""
    if not holds_text_times(table, column):
        values, words = table.parse(column)
        if words is not None and 2 * words.sum() > len(words):
            raise _no_time(table, int(words.argmax()), column)
        return table.checked(column, values, words)
    cells = table.cells[column].take(table.rows)
    if (day := date_beside(table, column, options)) is not None:
        days = pc.replace_substring_regex(table.cells[day].take(table.rows), "[ T]00:00:00$", "")
        cells = pc.binary_join_element_wise(days, cells, " ")
    try:
        times_s = dates.read_times(cells, options.dates or table.preamble.date_order, options.zone)
    except UnclearZone as zone:
        row = pc.index(pc.match_substring(cells, str(zone)), True).as_py()
        problem = f"is in the zone {zone}, which is unclear; give its offset, as in --zone UTC-6"
        raise table.fault(row, column, problem) from None
    except dates.AmbiguousDates:
        problem = "could have the day or the month first; give --dates dmy or --dates mdy"
        raise table.fault(0, column if day is None else day, problem) from None
    if day is not None or np.isnan(times_s).any():
        empty = table.texts(column).codes < 0
        if (bad := np.isnan(times_s) & ~empty).any():
            raise _no_time(table, int(bad.argmax()), column)
        times_s = np.where(empty, np.nan, times_s)
    return times_s


def read_clock(
    table: Table, column: int, options: DataOptions, rate_hz: float | None, rows: Array
) -> Array:
    """Every row's time. `rate_hz` is what is expected of the `rows` of one recording."""
    stamps = read_stamps(table, column, options)
    if (absent := np.isnan(stamps)).any():
        raise _no_time(table, int(absent.argmax()), column)
    stated_s = stated_unit_s(table, column, options)
    if _EXCEL_DAYS[0] < stamps[0] < _EXCEL_DAYS[1]:
        if stated_s == dates.DAY_S:
            return np.asarray(((stamps - _EXCEL_1970_DAYS) * dates.DAY_S).round(3))
        if stated_s is None and 0 < max(_mean_steps_s(stamps), default=0) < _MINUTE_DAYS:
            problem = "may be Excel's count of days; give --clock-unit d, or s if it is not"
            raise table.fault(0, column, problem)
    times_s = stamps * (stated_s or 1.0)
    if rate_hz and len(rows) > 1:
        times_s = times_s * _unit_that_fits(table, column, times_s[rows], rate_hz, stated_s)
    if stated_s is None and (unit := _only_unit(times_s[rows])):
        tally(table.source, f"took {table.names[column]!r} to be in {unit}, as no other unit fits")
        times_s = times_s * SECONDS_IN[unit]
    if (late := np.abs(times_s) > LATEST_S).any():
        problem = "is after the year 2100; give the clock's unit with --clock-unit"
        raise table.fault(int(late.argmax()), column, problem)
    return times_s


def keeps_rate(times_s: Array, rate_hz: float) -> bool:
    errors = [abs(step_s * rate_hz - 1) for step_s in _mean_steps_s(times_s)]
    return len(times_s) <= _SPANS[0] or min(errors) <= _MAX_RATE_ERROR


def in_order(table: Table, column: int, times_s: Array) -> tuple[Array | slice, Array]:
    """The rows of one recording in order of time, and their times."""
    if holds_text_times(table, column) and times_s.max() < dates.DAY_S:
        # A time of day starts again at midnight, and Excel's mm:ss.0 on the hour.
        period_s = 3600 if table.cell(0, column).count(":") == 1 and times_s.max() < 3600 else 86400
        times_s = times_s + period_s * np.cumsum(np.diff(times_s, prepend=0) < -0.75 * period_s)
    behind_s = np.maximum.accumulate(times_s) - times_s
    if (reset := behind_s > _MAX_DISORDER_S).any():
        problem = (
            "is before an earlier row's time; sort the rows, tell recordings apart with --subject "
            "or a `recording` column, name the real clock with --clock, or drop this one with "
            "--ignore and give --rate"
        )
        raise table.fault(int(reset.argmax()), column, problem)
    order = np.argsort(times_s, kind="stable") if behind_s.any() else slice(None)
    return order, times_s[order]


def step_over_s(times_s: Array, span: int) -> float:
    """The time from one sample to the next, in the typical run of `span` of them."""
    return float(np.median(times_s[span:] - times_s[:-span])) / span


def usual_steps(times_s: Array) -> tuple[float, Array]:
    """The usual time between samples, and which steps are no gap."""
    steps_s = np.diff(times_s[:ROWS_JUDGED])
    usual_s = float(np.median(steps_s[steps_s > 0])) if steps_s.any() else 1.0
    longest_s = usual_s + max(JITTER_S, JITTER_PERIODS * usual_s)
    is_usual = np.empty(max(0, len(times_s) - 1), bool)
    for at in range(0, len(is_usual), ROWS_JUDGED):
        is_usual[at : at + ROWS_JUDGED] = np.diff(times_s[at : at + ROWS_JUDGED + 1]) <= longest_s
    return usual_s, is_usual


def _unit_that_fits(
    table: Table, column: int, times_s: Array, rate_hz: float, stated_s: float | None
) -> float:
    """Bare numbers that step 1,000 times too far for the rate are milliseconds."""
    if not (steps_s := [step_s for step_s in _mean_steps_s(times_s) if step_s > 0]):
        return 1.0
    step_s = min(steps_s, key=lambda step_s: abs(math.log(step_s * rate_hz)))
    shortest_s = min(1 / rate_hz / _ABSURD_RATE_ERROR, 1 / FASTEST_SENSOR_HZ)
    if shortest_s < step_s < _ABSURD_RATE_ERROR / rate_hz:
        return 1.0
    name = table.names[column]
    for unit in ("ms", "us", "ns") if stated_s is None else ():
        if any(abs(s * SECONDS_IN[unit] * rate_hz - 1) <= _MAX_RATE_ERROR for s in steps_s):
            tally(table.source, f"took {name!r} to be in {unit}, which fits {rate_hz:g} Hz")
            return SECONDS_IN[unit]
    raise UserError(
        f"{table.source}: {name!r} steps by {step_s:.3g} s, which is far from "
        f"{rate_hz:g} Hz; give the clock's unit with --clock-unit, or drop it with --ignore"
    )


def _only_unit(stamps: Array) -> str | None:
    """For stamps too large to be seconds: the one unit that gives a possible time and rate."""
    if not (largest := np.fmax.reduce(np.abs(stamps))) > LATEST_S:
        return None
    step = max(_mean_steps_s(stamps), default=0)
    fitting = [
        unit
        for unit in ("ms", "us", "ns")
        if largest * SECONDS_IN[unit] <= LATEST_S
        and step * SECONDS_IN[unit] * FASTEST_SENSOR_HZ >= 1
    ]
    return fitting[0] if len(fitting) == 1 else None


def _ticks(times_s: Array, span: int) -> bool:
    """Whether runs of `span` rows go forward at a signal's pace, and take about equally long."""
    steps_s = np.nan_to_num(times_s[span:] - times_s[:-span]) / span
    least, low, middle, high = np.quantile(steps_s, [0.05, 0.2, 0.5, 0.8])
    return bool(least >= 0 and 0 < middle < _SLOWEST_STEP_S and high - low < middle)


def _spans(rows: int) -> list[int]:
    return [max(1, min(span, rows // 2)) for span in _SPANS]


def _mean_steps_s(times_s: Array) -> list[float]:
    times_s = times_s[:100_000]
    spans = _spans(len(times_s)) if len(times_s) > 1 else []
    return [step_over_s(times_s, span) for span in spans]


def _has_seconds(table: Table, column: int) -> bool:
    """Whether neighbouring rows are within a minute, whichever way their dates are read."""
    minutes = [table.cell(row, column).rpartition(":")[0] for row in range(10)]
    return all(minutes) and len(set(minutes)) <= 2


def _no_time(table: Table, row: int, column: int) -> UserError:
    problem = "is not a time, such as 12.5, 14:05:09 or 2026-01-31 14:05:09.250"
    return table.fault(row, column, f"{problem}; see --clock and --dates")
