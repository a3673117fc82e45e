"""Read any shape of message through a stream's mapping. Each channel is a track of its own."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.config.mapping import Channel, Contact, Mapping, Stamp
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.categories import Categories
from vitalgate_edge.payloads.formats import as_number, parser_for
from vitalgate_edge.payloads.paths import KeyPath
from vitalgate_edge.payloads.stamps import StampReader
from vitalgate_edge.signal.runs import Run

_NUMBER_TYPES = {float, int, type(None)}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class MappedDecoder:
    def __init__(self, mapping: Mapping, inputs: Sequence[Input], first_track: int) -> None:
        """`mapping.channels` and `mapping.time` are complete."""
        index_of = {column.name: index for index, column in enumerate(inputs)}
        stamp = mapping.time if isinstance(mapping.time, Stamp) else None
        self._parse = parser_for(mapping)
        self._device = KeyPath.parse(mapping.device) if mapping.device else None
        self._anchor = _Time(mapping.anchor) if mapping.anchor else None
        self._channels = [
            _ChannelReader(first_track + offset, inputs[index_of[name]], channel, mapping)
            for offset, (name, channel) in enumerate((mapping.channels or {}).items())
        ]
        self.tracks: list[tuple[tuple[int, ...], float | None]] = [
            ((index_of[reader.input.name],), reader.rate_hz) for reader in self._channels
        ]
        self.counts_from_boot = stamp is not None and stamp.epoch == "boot"
        self._may_be_empty = mapping.preset is not None

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        readers = [reader for reader in self._channels if channel in (None, reader.name)]
        runs: list[Run] = []
        for document in self._parse(payload, now_s) if readers else ():
            times: dict[KeyPath, Array | None] = {}
            found = [run for reader in readers if (run := reader.read(document, times))]
            if not times and not self._may_be_empty and all(r.optional for r in readers):
                raise Refusal(f"`{readers[0].path.text}` is absent, and so is every other channel")
            if found and self._device:
                device = _device_id(self._device, document)
                for run in found:
                    run.device = device
            if found and self._anchor:
                anchor_s = float(self._anchor.read(self._anchor.path, document)[-1])
                for run in found:
                    run.anchor_s = anchor_s
            runs += found
        return runs


def _find(path: KeyPath, document: Any) -> list[Any]:
    try:
        return path.find(document)
    except LookupError:
        raise Refusal(f"`{path.text}` is absent") from None


def _device_id(path: KeyPath, document: Any) -> str:
    match _find(path, document):
        case [str(text)]:
            return text
        case [int(number)]:
            return str(number)
    raise Refusal(f"`{path.text}` is not a device's id")


class _Time:
    def __init__(self, stamp: Stamp) -> None:
        self.path, self.marks_last = KeyPath.parse(stamp.path), stamp.marks == "last"
        self._reader = StampReader(stamp)

    def read(self, path: KeyPath, document: Any) -> Array:
        stamps = _find(path, document)
        if len(stamps) > 1:
            return self._reader.many(stamps)
        return np.array([self._reader.one(stamps[0] if stamps else None)])


class _Samples(NamedTuple):
    values: Array
    times_s: Array | None
    """One time, or one for each value."""


class _ChannelReader:
    def __init__(self, track: int, column: Input, given: str | Channel, mapping: Mapping) -> None:
        bare = mapping.format == "text"
        if isinstance(given, str):
            given = Channel(name=given) if bare else Channel(given)
        self.track, self.input, self._channel = track, column, given
        self.name = given.name or column.name
        self.rate_hz = given.rate_hz or mapping.rate_hz
        self.optional = mapping.optional if given.optional is None else given.optional
        self.path = KeyPath.parse("") if bare else _channel_path(column, given, mapping.paths)
        self._invalid = {*given.invalid, *(mapping.invalid or ())}
        self._categories = Categories(column.categories) if column.categories else None
        self._time = _Time(mapping.time) if isinstance(mapping.time, Stamp) else None
        self._time_path = self._time.path.beside(self.path) if self._time else KeyPath("", ())
        # The native `time` key may be left out; one that the config names may not.
        self._time_is_optional = mapping.time == Stamp("time") and not mapping.preset
        contact = Contact(mapping.contact) if isinstance(mapping.contact, str) else mapping.contact
        self._contact = contact and (
            KeyPath.parse(contact.path).beside(self.path),
            contact.at_least,
        )
        supported = contact and contact.supported
        self._senses_contact = KeyPath.parse(supported).beside(self.path) if supported else None
        self._terms = [
            _ChannelReader(track, column, _term(given, place), mapping)
            for place in range(len(given.otherwise))
        ]

    def read(self, document: Any, times: dict[KeyPath, Array | None]) -> Run | None:
        """`times` holds those already read from this document, which channels often share."""
        if (samples := self._samples(document, times) or self._sum(document, times)) is None:
            return None
        values, times_s = samples
        if self._time is None or times_s is None:
            return Run(self.track, len(values), values.tobytes(), None)
        if len(times_s) == 1:
            time_s = float(times_s[0])
            return Run(
                self.track, len(values), values.tobytes(), time_s, None, self._time.marks_last
            )
        return Run.stamped(self.track, values, times_s)

    def _sum(self, document: Any, times: dict[KeyPath, Array | None]) -> _Samples | None:
        terms = [term._samples(document, times) for term in self._terms]
        if not terms or terms[0] is None:
            return None
        total, times_s = terms[0]
        for term in filter(None, terms[1:]):
            with np.errstate(all="ignore"):
                total = total + _beside(terms[0], term)
        return _Samples(self._as_float32(total), times_s)

    def _samples(self, document: Any, times: dict[KeyPath, Array | None]) -> _Samples | None:
        try:
            found = self.path.find(document)
        except LookupError:
            if self.optional or self._terms:
                return None
            raise Refusal(f"`{self.path.text}` is absent") from None
        if not found:
            return None
        values = self._numbers(found)
        if self._contact and not self._is_unsupported(document):
            values[np.broadcast_to(~self._in_contact(document, len(values)), len(values))] = np.nan
        if self._time_path not in times:
            times[self._time_path] = self._times(document)
        times_s = times[self._time_path]
        if times_s is not None and len(times_s) not in (1, len(values)):
            raise Refusal(
                f"`{self._time_path.text}` has {len(times_s)} times "
                f"for {len(values)} samples of `{self.path.text}`"
            )
        return _Samples(values, times_s)

    def _times(self, document: Any) -> Array | None:
        if self._time is None or (
            self._time_is_optional and (type(document) is not dict or document.get("time") is None)
        ):
            return None
        return self._time.read(self._time_path, document)

    def _numbers(self, found: list[Any]) -> Array:
        types = set(map(type, found))
        if not types <= {*_NUMBER_TYPES, str, bool}:
            raise Refusal(f"`{self.path.text}` holds something other than values")
        if self._invalid and not self._invalid.isdisjoint(found):
            found = [None if value in self._invalid else value for value in found]
        if self._categories:
            return np.array([self._categories.code(value) for value in found], np.float32)
        try:
            values: Array = np.array(list(map(as_number, found)) if str in types else found, float)
        except (ValueError, OverflowError):
            raise Refusal(f"`{self.path.text}` is not a number") from None
        with np.errstate(all="ignore"):
            return self._as_float32(values * self._channel.scale + self._channel.offset)

    def _as_float32(self, values: Array) -> Array:
        if (np.abs(values) > _FLOAT32_MAX).any():
            raise Refusal(f"`{self.path.text}` is too large for float32")
        return values.astype(np.float32)

    def _is_unsupported(self, document: Any) -> bool:
        try:
            return self._senses_contact is not None and False in self._senses_contact.find(document)
        except LookupError:
            return False

    def _in_contact(self, document: Any, count: int) -> Array:
        """One flag for each sample, or one for all. A message without the flag is trusted."""
        assert self._contact
        path, at_least = self._contact
        try:
            flags = path.find(document)
        except LookupError:
            flags = []
        if not {bool, *_NUMBER_TYPES}.issuperset(map(type, flags)):
            raise Refusal(f"`{path.text}` is neither a flag nor a number")
        touching = np.array([(math.inf if flag is None else flag) >= at_least for flag in flags])
        return touching if len(touching) == count else np.array([touching.all()])


def _term(channel: Channel, place: int) -> Channel:
    first = replace(channel, path=channel.otherwise[place], otherwise=())
    return replace(first, offset=0, optional=True) if place else first


def _beside(first: _Samples, other: _Samples) -> Array:
    """The other's values at the first's times. Where either lacks them, both span the message."""
    wanted, given = first.times_s, other.times_s
    counts = len(first.values), len(other.values)
    if wanted is None or given is None or (len(wanted), len(given)) != counts:
        wanted, given = (np.linspace(0, 1, len(part.values)) for part in (first, other))
    order = given.argsort()
    return np.asarray(np.interp(wanted, given[order], other.values[order]))


def _channel_path(column: Input, channel: Channel, template: str | None) -> KeyPath:
    if template is None:
        return KeyPath.of_key(column.name) if channel.path is None else KeyPath.parse(channel.path)
    try:
        return KeyPath.parse(template.format(*(channel.path or column.name).split(".")))
    except (LookupError, ValueError, AttributeError):
        raise UserError(
            f"the channel `{column.name}` does not fill {template!r}: give its parts with dots, "
            'as in "accelerometer.x"'
        ) from None
