"""The native payload: a flat JSON object whose keys are the model's inputs. It is the fast path."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from vitalgate_edge.config.mapping import Stamp
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.categories import Categories
from vitalgate_edge.payloads.formats import as_number, read_json
from vitalgate_edge.payloads.packing import by_sample, packer
from vitalgate_edge.payloads.stamps import EARLIEST_S, LATEST_S, StampReader
from vitalgate_edge.signal.runs import Run

_Numbers = float | str | list[float | str | None] | None
_Words = str | int | float | bool | list[str | int | float | bool | None] | None
_Times = float | str | list[float | str] | None


class NativeDecoder:
    counts_from_boot = False

    def __init__(self, inputs: Sequence[Input], clock_key: str | None, rate_hz: float | None):
        self.tracks = [(tuple(range(len(inputs))), rate_hz)]
        self._names = [column.name for column in inputs]
        self._readers = [
            Categories(c.categories).code if c.categories else as_number for c in inputs
        ]
        self._stamps = StampReader(Stamp(clock_key or ""))
        keys = {f"x{i}": name for i, name in enumerate(self._names)}
        fields: list[Any] = [
            (field, _Words if column.categories else _Numbers)
            for field, column in zip(keys, inputs, strict=True)
        ]
        # Without a clock key, the field takes a name that is longer than any input's can be.
        keys["time"] = clock_key or "-" * 300
        body = msgspec.defstruct("Body", [*fields, ("time", _Times, None)], rename=keys, gc=False)
        self._parse = msgspec.json.Decoder(body).decode
        self._has_categories = any(column.categories for column in inputs)
        self._pack = packer(len(inputs))

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        try:
            fields = astuple(self._parse(payload))
        except (ValueError, RecursionError):
            fields = astuple(read_json(payload, self._parse))
        time, values = fields[-1], fields[:-1]
        # Nearly all messages are numbers with none missing. Packing them is the check for that.
        try:
            if self._has_categories:
                count, samples = self._pack_any(values)
            elif type(values[0]) is list:
                count, samples = len(values[0]), by_sample(values)
            else:
                count, samples = 1, self._pack(*values)
        except (TypeError, struct.error, OverflowError):
            count, samples = self._pack_any(values)
        if not count:
            return []
        if type(time) is float and EARLIEST_S <= time <= LATEST_S:
            return [Run(0, count, samples, time)]
        if type(time) is not list:
            return [Run(0, count, samples, None if time is None else self._stamps.one(time))]
        if len(time) != count:
            raise Refusal(f"`{self._stamps.stamp.path}` has {len(time)} times for {count} samples")
        if isinstance(times_s := self._stamps.read(time), float):
            return [Run(0, count, samples, times_s)]
        return [Run.stamped(0, samples, times_s.each_s, times_s.are_ordered)]

    def _pack_any(self, values: Sequence[Any]) -> tuple[int, bytes]:
        columns = [value if type(value) is list else [value] for value in values]
        count = max(map(len, columns))
        flat: list[float] = []
        for name, read, value, column in zip(
            self._names, self._readers, values, columns, strict=True
        ):
            if value is not None and len(column) != count:
                raise Refusal(f"`{name}` has {len(column)} samples, and another input {count}")
            try:
                flat += [math.nan] * count if value is None else map(read, column)
            except ValueError:
                raise Refusal(f"`{name}` is not a number") from None
        with np.errstate(over="ignore"):
            packed = np.array(flat, np.float32)
        if np.isinf(packed).any():
            raise Refusal("a value is too large for float32")
        return count, packed.reshape(len(columns), -1).T.tobytes()
