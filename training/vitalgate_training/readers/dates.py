"""Dates, times of day and durations as people write them, in seconds.

A column has few different days and many different times. So Arrow takes the time of day out of
every cell, and only the different texts around it go through Python. dateutil reads those
with a month's name. It cannot take the rest: it swaps an impossible day and month without a word,
and reads GMT-5 as five hours ahead.
"""

import re
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_edge.arrays import Array
from vitalgate_training.readers.numbers import as_numpy, distinct
from vitalgate_training.readers.zones import UnclearZone, without_zone

DAY_S = 86_400.0
# A time past this, in 1973, is a date and not the length of any recording.
DATED_FROM_S = 1e8

_TIME_OF_DAY = (
    r"^(?P<before>.*?)(?P<first>\d{1,6}):(?P<second>[0-5]?\d)(?::(?P<third>[0-6]?\d))?"
    r"(?:[.,:](?P<fraction>\d+))?(?P<after>(?:\D.*)?)$"
)
_NUMERIC_DATE = re.compile(r"(\d{1,4})([./-]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_LOOKS_LIKE_TIME = re.compile(
    rf"\d:\d\d|^\W*\d{{1,4}}([./-])\d\d?\1\d{{2}}|^\d{{8}}T\d{{4}}"
    rf"|\d[ .-]*{_MONTH}[a-z]*[ .,-]*\d|{_MONTH}[a-z]*[ .]+\d\d?,? \d{{4}}",
    re.IGNORECASE,
)
_MERIDIEM = re.compile(r"(?<![a-z])([ap])\.?\s?m\b\.?", re.IGNORECASE)
_ELAPSED_DAYS = re.compile(r"(\d+) days?")
_EXCEL_ZERO_S = datetime(1899, 12, 31, tzinfo=UTC).timestamp()
_NO_DATE = datetime(1970, 1, 1)


class AmbiguousDates(ValueError):
    """Day and month could be either way round."""


def looks_like_time(cell: str) -> bool:
    """A quick look, for telling a column's kind."""
    is_decimal = cell.removeprefix("-").replace(".", "", 1).isdecimal()
    if is_decimal or len(cell) > 60 or not _LOOKS_LIKE_TIME.search(cell):
        return False
    words = re.findall(r"[^\W\d]{4,}", without_zone(cell, "UTC+0")[0])
    return all(re.match(rf"{_MONTH}|.*days?$", word, re.IGNORECASE) for word in words)


def read_times(cells: pa.Array, order: str | None = None, zone: str | None = None) -> Array:
    """Unix seconds, or seconds alone where there is no date; NaN for anything else.

    A time without a zone is taken as UTC. `order` is that of day, month and year, such as "dmy".
    `zone` is the offset of an abbreviation that would otherwise raise `UnclearZone`.
    """
    for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        try:
            # A cast that fails takes as long for each cell as the general way does.
            cells[:1].cast(kind)
            whole_s, rest_ns = np.divmod(as_numpy(cells.cast(kind).cast(pa.int64())), 10**9)
            return np.asarray(whole_s + rest_ns / 1e9)
        except pa.ArrowInvalid:
            pass
    around, codes, hours, rest_s = _split(cells)
    marks = [_MERIDIEM.search(text) for text in around]
    afternoon = np.array([np.nan if m is None else m[1] in "pP" for m in marks])[codes]
    within_s = np.where(np.isnan(afternoon), hours, hours % 12 + 12 * afternoon) * 3600 + rest_s
    within_s[as_numpy(pc.binary_length(pc.utf8_trim_whitespace(cells))) == 0] = np.nan
    days = [_day_and_zone(_MERIDIEM.sub("", text), zone) for text in around]

    def reading(order: str) -> Array:
        midnights_s = np.array([_midnight_s(day, order) - zone_s for day, zone_s in days])
        return np.asarray(midnights_s[codes] + within_s)

    orders = [order] if order else _possible_orders([day for day, _ in days])
    return _only_sensible([reading(each) for each in orders])


def read_time(text: str, order: str | None = None, zone: str | None = None) -> float | None:
    """As `read_times`; None for a text that is no time, or is ambiguous."""
    try:
        time_s = float(read_times(pa.array([text]), order, zone)[0])
    except (AmbiguousDates, UnclearZone):
        return None
    return None if np.isnan(time_s) else time_s


def _split(cells: pa.Array) -> tuple[list[str], Array, Array, Array]:
    """The different texts around the time of day, each row's index into them, its hour, and the
    seconds past that."""
    if ":" not in cells[0].as_py():
        cells = pc.replace_substring_regex(cells, r"([ T]\d\d?)\.(\d\d)\.(\d\d)\b", r"\1:\2:\3")
    parts = pc.extract_regex(cells, _TIME_OF_DAY)
    # Where nothing matches, the fields are empty, and the whole cell is left to be read as a date.
    before, first, second, third, fraction, after = map(parts.field, range(6))
    before = pc.if_else(parts.is_valid(), before, cells)
    around, codes = distinct(_joined(before, "\n", after))
    hours, minutes, seconds = (_joined("0", p).cast(pa.float64()) for p in (first, second, third))
    hours, minutes, seconds = as_numpy(hours), as_numpy(minutes), as_numpy(seconds)
    fraction_s = as_numpy(_joined("0.", fraction, "0").cast(pa.float64()))
    # 12:34.5 is minutes and seconds.
    has_third, has_fraction = (as_numpy(pc.binary_length(p)) > 0 for p in (third, fraction))
    if has_fraction.any() and not has_third.any():
        return around, codes, np.zeros(len(codes)), hours * 60 + minutes + fraction_s
    return around, codes, hours, minutes * 60 + seconds + fraction_s


def _joined(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _day_and_zone(around: str, zone: str | None) -> tuple[str, float]:
    """The text of the date, and the zone's seconds ahead of UTC."""
    before, _, after = around.rpartition("\n")
    after, zone_s = without_zone(after, zone)
    before = re.sub(r"(?<=\d)T$| at $", "", before)
    return " ".join(f"{before} {after}".split()).strip("[]'\",_ "), zone_s


def _possible_orders(days: list[str]) -> list[str]:
    first = next(filter(None, map(_NUMERIC_DATE.fullmatch, days)), None)
    if first is None or len(first[1]) == 4:
        return ["ymd"]
    if first[2] == ".":
        return ["dmy"]
    return ["dmy", "mdy", "ymd"] if first[2] == "-" and len(first[4]) == 2 else ["dmy", "mdy"]


def _only_sensible(readings: list[Array]) -> Array:
    """The reading in which every date exists, or else the one in which the clock never leaps."""
    failures = [np.count_nonzero(np.isnan(times_s)) for times_s in readings]
    left = [r for r, failed in zip(readings, failures, strict=True) if failed == min(failures)]
    if all(np.array_equal(left[0], other, equal_nan=True) for other in left[1:]):
        return left[0]
    steady = [times_s for times_s in left if not (np.abs(np.diff(times_s)) >= DAY_S).any()]
    if len(steady) != 1:
        raise AmbiguousDates
    return steady[0]


def _midnight_s(day: str, order: str) -> float:
    if not day:
        return 0.0
    if elapsed := _ELAPSED_DAYS.fullmatch(day):
        return int(elapsed[1]) * DAY_S
    try:
        moment = _date(day, order)
    except (ValueError, OverflowError):
        return np.nan
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    # Excel shows a time past 24 hours as a day of January 1900.
    return seconds - _EXCEL_ZERO_S if moment.year == 1900 else seconds


def _date(day: str, order: str) -> datetime:
    if numeric := _NUMERIC_DATE.fullmatch(day):
        order = "ymd" if len(numeric[1]) == 4 else order
        part = dict(zip(order, map(int, numeric.group(1, 3, 4)), strict=True))
        century = 0 if part["y"] > 99 else 1900 if part["y"] >= 69 else 2000
        return datetime(century + part["y"], part["m"], part["d"])
    if not re.search(_MONTH, day, re.IGNORECASE):
        return datetime.fromisoformat(day)
    import dateutil.parser

    moment: datetime = dateutil.parser.parse(day, default=_NO_DATE, ignoretz=True)
    return moment
