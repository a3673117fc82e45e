"""A summary of each wearer's minutes.

Time is kept as a bit for each second, and two summaries of a minute merge by joining their bits.
So an answer that comes late, or comes again after a kill, never makes a minute longer.
"""

import zlib
from collections.abc import Sequence
from itertools import chain

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.changes import Answers

# The answer is a probability, or the number that the model estimates.
MEASURES = ("answer", "heart_rate_bpm", "rmssd_ms")
POINT_WIDTH = 2 + len(MEASURES)
_EACH = (len(MEASURES),)
MINUTE = np.dtype(
    [
        ("wearer", "<u4"),
        ("minute", "<i4"),  # since 1970
        ("worn", "<u8"),
        ("analysable", "<u8"),
        ("seconds", "<f4", _EACH),  # for how long each measure was known
        ("total", "<f4", _EACH),
        ("low", "<f4", _EACH),
        ("high", "<f4", _EACH),
    ]
)
_JOINS: dict[str, np.ufunc] = {
    "worn": np.bitwise_or,
    "analysable": np.bitwise_or,
    "seconds": np.add,
    "total": np.add,
    "low": np.fmin,
    "high": np.fmax,
}


def summarise(answers: Sequence[Answers], wearers: Sequence[int]) -> Array:
    """An answer speaks for the time since the one before it, or after a gap for its window."""
    width = POINT_WIDTH
    points = np.array(list(chain(*(part.points for part in answers))), float).reshape(-1, width)
    owner = np.repeat(np.arange(len(answers)), [len(part.points) // width for part in answers])
    points = points[np.lexsort((points[:, 0], owner))]
    facts = np.array([(part.previous_s, part.window_s, part.reach_s) for part in answers])
    previous_s, window_s, reach_s = facts[owner].T
    end_s, is_answered = points[:, 0], points[:, 1] > 0
    start_s = np.where(np.diff(owner, prepend=-1), previous_s, np.roll(end_s, 1))
    follows = (start_s <= end_s) & (end_s - start_s <= reach_s)
    start_s = np.where(follows, start_s, end_s - window_s * is_answered)
    last = end_s.astype(np.int64)
    first = np.minimum(start_s.astype(np.int64) + 1, last)

    # A row for each minute that each answer touches
    spans = last // 60 - first // 60 + 1
    at = np.repeat(np.arange(len(points)), spans)
    minute = last[at] // 60 - (np.cumsum(spans)[at] - 1 - np.arange(len(at)))
    low, high = np.maximum(first[at] - 60 * minute, 0), np.minimum(last[at] - 60 * minute, 59)
    values, rows = points[at, 2:], np.zeros(len(at), MINUTE)
    rows["wearer"], rows["minute"] = np.array(wearers)[owner[at]], minute
    rows["worn"] = (2 << high) - (1 << low)
    rows["analysable"] = rows["worn"] * is_answered[at]
    rows["seconds"] = (high - low + 1)[:, None] * np.isfinite(values)
    with np.errstate(over="ignore", invalid="ignore"):
        rows["total"] = rows["seconds"] * np.nan_to_num(values)
        rows["low"] = rows["high"] = values
    return merged(rows)


def merged(rows: Array) -> Array:
    """One row for each wearer and minute, in that order."""
    if not len(rows):
        return rows
    keys = rows["wearer"].astype(np.int64) << 32 | rows["minute"]
    order = np.argsort(keys, kind="stable")
    starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    result: Array = rows[order[starts]]
    for field, join in _JOINS.items():
        result[field] = join.reduceat(rows[field][order], starts)
    return result


def pack_minutes(rows: Array) -> bytes:
    """Byte by byte, since most bytes are the same in every row."""
    return zlib.compress(rows.view(np.uint8).reshape(len(rows), -1).T.tobytes(), 1)


def unpack_minutes(contents: Sequence[bytes]) -> Array:
    """The rows of all that are whole."""
    parts = [b""]
    for content in contents:
        try:
            planes = np.frombuffer(zlib.decompress(content), np.uint8)
        except (zlib.error, TypeError):
            continue
        parts.append(planes.reshape(MINUTE.itemsize, -1).T.tobytes())
    return np.frombuffer(b"".join(parts), MINUTE)


def seconds_before(rows: Array, field: str, times_s: Array) -> Array:
    """For one wearer's merged rows: how many `worn` or `analysable` seconds precede each time."""
    bits, (minute, second) = np.append(rows[field], np.uint64(0)), np.divmod(times_s, 60)
    at = np.searchsorted(rows["minute"], minute)
    whole = np.concatenate([[0], np.bitwise_count(rows[field]).cumsum(dtype=np.int64)])[at]
    is_kept = np.append(rows["minute"], -1)[at] == minute
    mask = (np.uint64(1) << second.astype(np.uint64)) - np.uint64(1)
    before: Array = whole + is_kept * np.bitwise_count(bits[at] & mask)
    return before


def measures(rows: Array, edges_s: Array) -> dict[str, dict[str, list[float]]]:
    """The lowest, mean and highest of each measure between edges; NaN where it was not known."""
    at = np.searchsorted(rows["minute"], np.asarray(edges_s) / 60)
    is_empty = (at[:-1] == at[1:])[:, None]

    def joined(field: str) -> Array:
        padded = np.concatenate([rows[field], np.zeros((1, *_EACH))])
        return np.where(is_empty, np.nan, _JOINS[field].reduceat(padded, at)[:-1])

    with np.errstate(invalid="ignore"):
        mean = joined("total") / joined("seconds")
    figures = {"low": joined("low"), "mean": mean, "high": joined("high")}
    return {
        measure: {name: values[:, index].round(6).tolist() for name, values in figures.items()}
        for index, measure in enumerate(MEASURES)
    }
