"""A summary of each wearer's minutes, with a series of rows for each measure.

Time is kept as a bit for each second, and two summaries of a minute merge by joining their bits.
So an answer that comes late, or comes again after a kill, never makes a minute longer.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import format_1
from vitalgate_edge.history.changes import Points
from vitalgate_edge.model.measures import COUNTS, EVENTS

# The series that are no measure. The answer is a probability, or the model's number.
WORN, ANALYSABLE, ANSWER = "\0worn", "\0analysable", "\0answer"
MINUTE = np.dtype(
    [
        ("wearer", "<u4"),
        ("minute", "<i4"),  # since 1970
        ("known", "<u8"),
        ("seconds", "<f4"),  # the weight of the values in `total`
        ("total", "<f4"),  # for `COUNTS` and `EVENTS`, how many there were
        ("low", "<f4"),
        ("high", "<f4"),
    ]
)
NO_MINUTES = np.zeros(0, MINUTE)
# All the rows of a large ward at once would take more memory than the rest of the gateway.
_WEARERS_TOGETHER = 32
_JOINS: dict[str, np.ufunc] = {
    "known": np.bitwise_or,
    "seconds": np.add,
    "total": np.add,
    "low": np.fmin,
    "high": np.fmax,
}
_decode = msgspec.msgpack.Decoder(tuple[dict[str, int], bytes]).decode

# By series, a `MINUTE` for each wearer and minute in which it was known, in that order.
Minutes = dict[str, Array]


def summarise(filed: Iterable[tuple[int, Points]]) -> Minutes:
    """Takes each change with the number of its wearer."""
    alike = defaultdict(list)
    for wearer, points in filed:
        alike[points.series].append((wearer, points))
    return merged(
        merged(_rows(*zip(*parts[at : at + _WEARERS_TOGETHER], strict=True)))
        for parts in alike.values()
        for at in range(0, len(parts), _WEARERS_TOGETHER)
    )


def merged(parts: Iterable[Minutes]) -> Minutes:
    by_series = defaultdict(list)
    for part in parts:
        for name, rows in part.items():
            if len(rows):
                by_series[name].append(rows.tobytes())  # numpy is slow to join structured arrays
    return {
        name: _merged_rows(np.frombuffer(b"".join(contents), MINUTE))
        for name, contents in by_series.items()
    }


def by_wearers(minutes: Minutes) -> Iterator[Minutes]:
    """The rows of a few wearers at a time."""
    groups = {name: rows["wearer"] // _WEARERS_TOGETHER for name, rows in minutes.items()}
    for group in sorted({group for found in groups.values() for group in found.tolist()}):
        yield {
            name: minutes[name][found == group] for name, found in groups.items() if group in found
        }


def by_hour(minutes: Minutes) -> dict[tuple[int, int], Minutes]:
    """Under each wearer and hour since 1970."""
    hours: dict[tuple[int, int], Minutes] = defaultdict(dict)
    for name, rows in minutes.items():
        starts = np.flatnonzero(np.diff(rows["wearer"]) | np.diff(rows["minute"] // 60)) + 1
        for part in np.split(rows, starts):
            hours[int(part["wearer"][0]), int(part["minute"][0]) // 60][name] = part
    return hours


def pack_minutes(minutes: Minutes) -> bytes:
    """Byte by byte, since most bytes are the same in every row."""
    content = b"".join(rows.tobytes() for rows in minutes.values())
    planes = np.frombuffer(content, np.uint8).reshape(-1, MINUTE.itemsize).T
    counts = {name: len(rows) for name, rows in minutes.items()}
    return msgspec.msgpack.encode((counts, zlib.compress(planes.tobytes(), 1)))


def unpack_minutes(content: bytes) -> Minutes:
    """Empty if it is damaged."""
    with suppress(zlib.error, TypeError, ValueError):
        if content[:1] == b"x":  # zlib's own first byte
            return format_1.minutes(content, MINUTE)
        counts, body = _decode(content)
        planes = np.frombuffer(zlib.decompress(body), np.uint8).reshape(MINUTE.itemsize, -1)
        rest, minutes = np.frombuffer(planes.T.tobytes(), MINUTE), {}
        for name, count in counts.items():
            minutes[name], rest = rest[:count], rest[count:]
        return minutes
    return {}


def known_in_any(series: Iterable[Array]) -> Array:
    """Rows whose seconds are those in which any of the series was known."""
    return merged({"": rows} for rows in series).get("", NO_MINUTES)


def seconds_before(rows: Array, times_s: Array) -> Array:
    """For one wearer's rows of a series: how many known seconds precede each time."""
    bits, (minute, second) = np.append(rows["known"], np.uint64(0)), np.divmod(times_s, 60)
    at = np.searchsorted(rows["minute"], minute)
    whole = np.concatenate([[0], np.bitwise_count(rows["known"]).cumsum(dtype=np.int64)])[at]
    is_kept = np.append(rows["minute"], -1)[at] == minute
    mask = (np.uint64(1) << second.astype(np.uint64)) - np.uint64(1)
    before: Array = whole + is_kept * np.bitwise_count(bits[at] & mask)
    return before


def last_second(rows: Array) -> int | None:
    """The time of the last known second in one wearer's rows."""
    if not len(rows):
        return None
    return 60 * int(rows["minute"][-1]) + int(rows["known"][-1]).bit_length() - 1


def figures(rows: Array, edges_s: Array) -> dict[str, list[float]]:
    """The lowest, mean and highest value between edges; NaN where none was known.

    A minute counts where it ends, so that the first span has the minute in which it starts.
    """
    edges = np.append(edges_s[:-1] // 60, np.ceil(edges_s[-1] / 60))
    at = np.searchsorted(rows["minute"], edges)

    def joined(field: str) -> Array:
        found = _JOINS[field].reduceat(np.append(rows[field], 0.0), at)[:-1]
        return np.where(at[:-1] == at[1:], np.nan, found)

    with np.errstate(invalid="ignore"):
        mean = joined("total") / joined("seconds")
    found = {"low": joined("low"), "mean": mean, "high": joined("high")}
    return {name: values.round(6).tolist() for name, values in found.items()}


def _rows(wearers: Sequence[int], parts: Sequence[Points]) -> Iterator[Minutes]:
    """A diagnosis speaks for the time since the one before it, or after a gap for its window."""
    owner = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
    points = np.frombuffer(b"".join(part.values for part in parts), parts[0].rows.dtype)
    points = points.take(np.lexsort((points["time_s"], owner)))
    facts = np.array([(part.previous_s, part.window_s, part.reach_s) for part in parts])
    previous_s, window_s, reach_s = facts[owner].T
    end_s, is_answered = points["time_s"], points["is_answered"]
    start_s = np.where(np.diff(owner, prepend=-1), previous_s, np.roll(end_s, 1))
    follows = (start_s <= end_s) & (end_s - start_s <= reach_s)
    start_s = np.where(follows, start_s, end_s - window_s * is_answered)
    last = end_s.astype(np.int64)
    first = np.minimum(start_s.astype(np.int64) + 1, last)

    # A row for each minute that each diagnosis touches
    spans = last // 60 - first // 60 + 1
    at = np.repeat(np.arange(len(points)), spans)
    minute = last[at] // 60 - (np.cumsum(spans)[at] - 1 - np.arange(len(at)))
    low, high = np.maximum(first[at] - 60 * minute, 0), np.minimum(last[at] - 60 * minute, 59)
    worn = np.zeros(len(at), MINUTE)
    worn["wearer"], worn["minute"] = np.array(wearers)[owner[at]], minute
    worn["known"] = (2 << high) - (1 << low)
    yield {WORN: worn, ANALYSABLE: worn.compress(is_answered[at])}
    for name, values in zip(parts[0].series, points["series"][at].T, strict=True):
        is_known, is_counted = np.isfinite(values), name in COUNTS or name in EVENTS
        if is_counted:  # each counts once, in the minute in which it ends
            is_known &= minute == last[at] // 60
        rows = worn.compress(is_known)
        rows["seconds"] = (high - low + 1)[is_known]
        with np.errstate(over="ignore"):
            rows["total"] = rows["seconds"] * values[is_known]
            rows["low"] = rows["high"] = values[is_known]
        if is_counted:
            rows["total"] = rows["high"] >= EVENTS[name] if name in EVENTS else rows["high"]
        yield {name: rows}


def _merged_rows(rows: Array) -> Array:
    keys = rows["wearer"].astype(np.int64) << 32 | rows["minute"]
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    result: Array = rows.take(order[starts])
    if len(result) < len(rows):
        for field, join in _JOINS.items():
            result[field] = join.reduceat(rows[field][order], starts)
    return result
