"""Read what the history's format 1 packed. Its tables only lack columns, which `database` adds."""

import zlib
from typing import Any

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history.changes import (
    Began,
    Change,
    Chunk,
    Ended,
    Holder,
    Left,
    Origin,
    Points,
    pack_points,
)

# Its minutes had these three, and the first was a probability or the model's number.
_SERIES = ("\0answer", "heart_rate_bpm", "rmssd_ms")
_FIGURES = ("seconds", "total", "low", "high")
_MINUTE = np.dtype(
    [("wearer", "<u4"), ("minute", "<i4"), ("worn", "<u8"), ("analysable", "<u8")]
    + [(figure, "<f4", (len(_SERIES),)) for figure in _FIGURES]
)


def minutes(content: bytes, minute: np.dtype[Any]) -> dict[str, Array]:
    """The rows of each series, in today's form."""
    planes = np.frombuffer(zlib.decompress(content), np.uint8).reshape(_MINUTE.itemsize, -1)
    old = np.frombuffer(planes.T.tobytes(), _MINUTE)
    rows = np.zeros((2 + len(_SERIES), len(old)), minute)
    rows["wearer"], rows["minute"], rows["known"] = old["wearer"], old["minute"], old["analysable"]
    rows["known"][0] = old["worn"]
    for figure in _FIGURES:
        rows[figure][2:] = old[figure].T
    rows["known"][2:] *= rows["seconds"][2:] > 0
    names = "\0worn", "\0analysable", *_SERIES
    return {name: part[part["known"] > 0] for name, part in zip(names, rows, strict=True)}


def changes(unsaved: bytes) -> list[Change]:
    """Those that it left in the journal."""
    return [_change(*fields) for fields in msgspec.msgpack.decode(unsaved)]


def _change(kind: str, *fields: Any) -> Change:
    if kind == "Left":
        return Left(*fields)
    if kind == "Answers":
        stream, device, previous_s, window_s, reach_s, values = fields
        origin = Origin(stream, device, Holder(device), 0)
        return Points(
            origin, previous_s, window_s, reach_s, _SERIES, pack_points(values, len(_SERIES))
        )
    if kind == "Chunk":
        stream, device, *rest = fields
        return Chunk(Origin(stream, device, Holder(device), 0), *rest)
    event, *rest = fields
    origin = Origin(event["stream"], event["device"], Holder(event["device"]), event["late"])
    course = {key: event[key] for key in ("since", "time", "duration_s", "no_data_s", "seq")}
    if kind == "Ended":
        start_id, to_s = rest
        return Ended(origin, start_id, to_s, name=None, event=event["event"], **course)
    label, model = event["label"], event["model"]
    return Began(origin, rest[0], event["id"], name=label, label=label, model=model, **course)
