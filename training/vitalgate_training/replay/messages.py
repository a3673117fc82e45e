"""Rows and samples as native payloads, in the order in which they are due."""

import heapq
import math
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec
import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.payloads.stamps import EARLIEST_S
from vitalgate_training.readers.clock import usual_steps
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ChannelGroup, Recording
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import ParsedColumn, Table

ROWS_PER_S = 200
# A frame holds this much of the listener's time, as far as the limits on its size allow.
_FRAME_S = 0.25
_FRAME_SAMPLES = 256
_FRAME_VALUES = 16_384
_VALUES_PER_STEP = 100_000


class Message(NamedTuple):
    due_s: float
    """From the start of the replay, at speed 1."""
    device: str
    payload: bytes


def of_table(
    table: Table, options: DataOptions, time_key: str | None, device: str
) -> Iterator[Message]:
    """A message for each row, from its subject or else from `device`. A bad cell stops it first."""
    roles = Roles(table, options)
    if not (features := roles.features()):
        raise UserError(f"{table.source} has no feature to send; check --ignore and --columns")
    columns = [roles.feature(at, keep_case=True) for at in features]
    keys, subjects = [table.names[at] for at in features], roles.subjects
    devices = subjects.spelled().tolist() if subjects else [""] * len(table)
    if time_key is not None:
        _check_time_key(time_key, keys)
    clock_key = time_key or ("" if "time" in keys else "time")

    def rows() -> Iterator[Message]:
        time_ms, step = 0, max(1, _VALUES_PER_STEP // len(columns))
        for start in range(0, len(table), step):
            part = slice(start, start + step)
            cells = zip(*(_as_json(column, part) for column in columns), strict=True)
            for row, values in enumerate(cells, start):
                time_ms = max(time_ms + 1, time.time_ns() // 10**6)
                body = {clock_key: time_ms / 1000} if clock_key else {}
                payload = msgspec.json.encode(body | dict(zip(keys, values, strict=True)))
                yield Message(row / ROWS_PER_S, devices[row] or device, payload)

    return rows()


def of_recordings(
    recordings: Sequence[Recording], time_key: str, speed: float, head_start_s: float = 0.0
) -> Iterator[Message]:
    """Frames of all the recordings at once, each a device of its own."""
    now_s, streams = time.time() - head_start_s, []
    for recording in recordings:
        _check_time_key(time_key, recording.channels)
        start_s = recording.span_s[0]
        shift_s = math.floor(now_s) - math.floor(start_s) if start_s < EARLIEST_S else 0
        # One length for all groups keeps the slow channels abreast of the fast ones.
        frame_s = min(_FRAME_S * speed, *map(_longest_frame_s, recording.groups))
        streams += [
            _frames(group, recording.name, time_key, start_s, shift_s, frame_s)
            for group in recording.groups
        ]
    return heapq.merge(*streams, key=lambda message: message.due_s)


def _frame_samples(group: ChannelGroup) -> int:
    return max(1, min(_FRAME_SAMPLES, _FRAME_VALUES // len(group.names)))


def _longest_frame_s(group: ChannelGroup) -> float:
    return _frame_samples(group) * usual_steps(group.times_s[:10_000])[0]


def _frames(
    group: ChannelGroup, device: str, time_key: str, start_s: float, shift_s: int, frame_s: float
) -> Iterator[Message]:
    times_s, most = group.times_s, _frame_samples(group)
    gaps = np.flatnonzero(~usual_steps(times_s)[1]) + 1
    for first, stop in pairwise([0, *gaps.tolist(), len(times_s)]):
        while first < stop:
            timed = int(times_s.searchsorted(times_s[first] + frame_s))
            end = max(first + 1, min(timed, first + most, stop))
            body = {time_key: (times_s[first:end] + shift_s).tolist()}
            body.update(zip(group.names, group.values[first:end].T.tolist(), strict=True))
            # msgspec writes NaN as null.
            yield Message(float(times_s[end - 1]) - start_s, device, msgspec.json.encode(body))
            first = end


def _as_json(column: ParsedColumn, part: slice) -> list[Any]:
    """Whole numbers lose their `.0`, since a model may hold them as categories."""
    numbers = column.numbers[part].tolist()
    if column.categories:
        return [None if math.isnan(code) else column.categories[int(code)] for code in numbers]
    return [int(v) if v.is_integer() and abs(v) < 2**53 else v for v in numbers]


def _check_time_key(time_key: str, names: Sequence[str]) -> None:
    if time_key in names:
        raise UserError(f"{time_key!r} is one of the values; give the clock another --time-key")
