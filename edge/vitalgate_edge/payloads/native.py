"""The native payload: a flat JSON object whose keys are the model's inputs. It is the fast path."""

import struct
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from vitalgate_edge.card import Input
from vitalgate_edge.errors import Refusal
from vitalgate_edge.payloads.formats import refusal_for
from vitalgate_edge.payloads.mapping import Stamp
from vitalgate_edge.payloads.runs import Run
from vitalgate_edge.payloads.values import EARLIEST_S, LATEST_S, Categories, StampReader, pack

_Numbers = float | list[float | None] | None
_Words = str | int | bool | list[str | int | bool | None] | None
_Times = float | str | list[float | str] | None


class NativeDecoder:
    counts_from_boot = False

    def __init__(self, inputs: Sequence[Input], clock_key: str | None, rate_hz: float | None):
        self.tracks = [(tuple(range(len(inputs))), rate_hz)]
        self._names = [column.name for column in inputs]
        self._text = [(i, Categories(c)) for i, c in enumerate(inputs) if c.categories]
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
        self._pack = struct.Struct(f"<{len(inputs)}f").pack

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        try:
            fields = astuple(self._parse(payload))
        except (ValueError, RecursionError) as error:
            raise refusal_for(error) from None
        time, values = fields[-1], fields[:-1]
        # One complete sample with a plain time is by far the most common message.
        if type(time) is float and EARLIEST_S <= time <= LATEST_S and not self._text:
            try:
                return [Run(0, 1, self._pack(*values), time)]
            except (struct.error, OverflowError):
                pass
        return self._decode_any(values, time)

    def _decode_any(self, values: Sequence[Any], time: Any) -> list[Run]:
        columns = [value if type(value) is list else [value] for value in values]
        for index, categories in self._text:
            columns[index] = [categories.code(value) for value in columns[index]]
        count, flat = max(map(len, columns)), []
        for name, value, column in zip(self._names, values, columns, strict=True):
            if value is None:
                column = [None] * count
            elif len(column) != count:
                raise Refusal(f"`{name}` has {len(column)} samples, and another input {count}")
            flat += column
        if not count:
            return []
        try:
            samples = np.frombuffer(pack(flat), np.float32).reshape(len(columns), count).T
        except OverflowError:
            raise Refusal("a value is too large for float32") from None
        if type(time) is not list:
            return [
                Run(0, count, samples.tobytes(), None if time is None else self._stamps.one(time))
            ]
        if len(time) != count:
            raise Refusal(f"`{self._stamps.stamp.path}` has {len(time)} times for {count} samples")
        return [Run.stamped(0, samples, self._stamps.many(time))]
