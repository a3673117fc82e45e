"""Parse a message's bytes into records and lists, whatever their encoding."""

import math
import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from vitalgate_edge.config.mapping import Mapping
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.payloads import senml
from vitalgate_edge.payloads.outline import outline_of
from vitalgate_edge.payloads.paths import KeyPath
from vitalgate_edge.payloads.wording import in_plain_words

MAX_CBOR_DEPTH = 32
_DECIMAL_FRACTION_TAG = 4
# What firmware and home automation print where they have no reading.
_NO_READING = frozenset({"", "none", "null", "unknown", "unavailable"})
_TEXT_OR_NAN = re.compile(rb'("(?:[^"\\]|\\.)*+"?)|-?\bnan\b', re.IGNORECASE | re.DOTALL)

Parser = Callable[[bytes, float], list[Any]]
"""Takes a payload and the time, and gives a document for each device in it."""


def _refusal_for(error: Exception) -> Refusal:
    """msgspec's messages name keys and types, but never quote a value."""
    if isinstance(error, RecursionError):
        return Refusal("the message is nested too deeply")
    if isinstance(error, UnicodeError):
        return Refusal("the message is not UTF-8")
    return Refusal(in_plain_words(str(error)))


def parser_for(mapping: Mapping, paths: list[KeyPath]) -> Parser:
    """What no path leads to may be left out."""
    match mapping.format:
        case "binary":
            return _Frames(mapping).parse
        case "text":
            return lambda payload, _: [_bare_value(payload)]
        case "cbor":
            return lambda payload, _: [_cbor(payload)]
        case "senml":
            return lambda payload, now_s: senml.resolve(read_json(payload), now_s)
        case "senml-cbor":
            return lambda payload, now_s: senml.resolve(_cbor(payload), now_s)
        case _:
            decode = msgspec.json.Decoder(outline_of(paths)).decode
            return lambda payload, _: [read_json(payload, decode)]


def read_json(payload: bytes, decode: Callable[[bytes], Any] = msgspec.json.decode) -> Any:
    """JSON has no NaN, but C and Python print one all the same. It is read as `null`."""
    try:
        try:
            return decode(payload)
        except msgspec.DecodeError:
            return decode(_TEXT_OR_NAN.sub(lambda found: found[1] or b"null", payload))
    except (ValueError, RecursionError) as error:
        raise _refusal_for(error) from None


def as_number(value: float | str | None) -> float:
    """Many sketches print their numbers as text. Any other text raises `ValueError`."""
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_READING):
        return math.nan
    return float(value)


def _cbor(payload: bytes) -> Any:
    import cbor2

    try:
        return cbor2.loads(payload, max_depth=MAX_CBOR_DEPTH, semantic_decoders=_TAGS)
    except cbor2.CBORError:
        raise Refusal(
            "the message is not plain CBOR: no tags but decimal fractions, "
            f"at most {MAX_CBOR_DEPTH} levels"
        ) from None


def _decimal_fraction(parts: Any, _immutable: bool) -> float:
    exponent, mantissa = parts
    if not math.isfinite(number := float(f"{mantissa:d}e{exponent:d}")):
        raise ValueError("too large")
    return number


class _OnlyTags(dict[int, Any]):
    """Other tags can make cbor2 build cycles, huge numbers and regular expressions."""

    def __missing__(self, tag: int) -> Any:
        raise ValueError(tag)


_TAGS = _OnlyTags({_DECIMAL_FRACTION_TAG: _decimal_fraction})


def _bare_value(payload: bytes) -> float | str:
    try:
        return float(payload)
    except ValueError:
        return payload.decode(errors="replace").strip()


class _Frames:
    """Packed binary: one header, then any number of samples."""

    def __init__(self, mapping: Mapping) -> None:
        self._header, self._sample = _layout(mapping.header or {}), _layout(mapping.sample or {})
        if not self._sample.itemsize:
            raise UserError('a binary format needs `sample`, such as { x = "<i2", y = "<i2" }')

    def parse(self, payload: bytes, _now_s: float) -> list[Any]:
        start, size = self._header.itemsize, self._sample.itemsize
        if len(payload) < start or (len(payload) - start) % size:
            raise Refusal(f"the frame is not a header of {start} bytes and samples of {size}")
        samples = np.frombuffer(payload, self._sample, offset=start)
        document = {name: samples[name].tolist() for name in self._sample.names or ()}
        if start:
            header = np.frombuffer(payload, self._header, 1)[0].item()
            document.update(zip(self._header.names or (), header, strict=True))
        return [document]


def _layout(fields: dict[str, str]) -> np.dtype[Any]:
    for name, code in fields.items():
        if not re.fullmatch("[<>]([iu][1248]|f[48])", code):
            raise UserError(f"the type of `{name}` must be like <i2, >u4 or <f4, not {code!r}")
    return np.dtype(list(fields.items()))
