"""Find one channel's samples, and their times, in a message that has been parsed."""

import math
from operator import add
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from vitalgate_edge.config.mapping import Channel, Contact, Mapping, Stamp
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.categories import Categories
from vitalgate_edge.payloads.formats import as_number
from vitalgate_edge.payloads.paths import Document, KeyPath, spread
from vitalgate_edge.payloads.stamps import StampReader

_FLAG_TYPES = frozenset({float, int, bool, type(None)})
_VALUE_TYPES = _FLAG_TYPES | {str}
_FLOAT32_MAX = float(np.finfo(np.float32).max)

Times = list[float] | None
"""One for each sample, one for all, or none."""


class Samples(Struct, gc=False):
    values: list[float]
    times_s: Times


class ChannelReader:
    def __init__(self, column: Input, given: str | Channel, mapping: Mapping) -> None:
        bare = mapping.format == "text"
        if isinstance(given, str):
            given = Channel(name=given) if bare else Channel(given)
        self._scale, self._offset = given.scale, given.offset
        self.name = given.name or column.name
        self.rate_hz = given.rate_hz or mapping.rate_hz
        self.optional = mapping.optional if given.optional is None else given.optional
        self.path = KeyPath.parse("") if bare else _channel_path(column, given, mapping.paths)
        self._invalid = {*given.invalid, *(mapping.invalid or ())}
        self._categories = Categories(column.categories) if column.categories else None
        stamp = mapping.time if isinstance(mapping.time, Stamp) else None
        self._stamps = stamp and StampReader(stamp)
        self._time_path = KeyPath.parse(stamp.path if stamp else "").beside(self.path)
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
            ChannelReader(column, _term(given, place), mapping)
            for place in range(len(given.otherwise))
        ]
        self._is_in_each_sample = not self._terms and (
            mapping.format == "binary" and self.path.text in (mapping.sample or ())
        )

    @property
    def rows(self) -> tuple[object, ...] | None:
        """The same for channels of which each sample is in one row, with one time for all."""
        if self.optional:
            return None
        if self._is_in_each_sample:
            return ()
        paths = [(reader.path, reader._time_path) for reader in (self, *self._terms)]
        are_stamped = all(path.records and path.records == time.records for path, time in paths)
        return tuple(path.records for path, _ in paths) if are_stamped else None

    def read(self, document: Document, times: dict[str, Times]) -> Samples | None:
        """`times` holds those already read from this document, which channels often share."""
        samples = self._samples(document, times)
        return self._sum(document, times) if samples is None and self._terms else samples

    def _sum(self, document: Document, times: dict[str, Times]) -> Samples | None:
        first, *others = [term._samples(document, times) for term in self._terms]
        if first is None:
            return None
        total = first.values
        for term in filter(None, others):
            total = list(map(add, total, _beside(first, term)))
        return Samples(self._within_float32(total, _norm(total)), first.times_s)

    def _samples(self, document: Document, times: dict[str, Times]) -> Samples | None:
        try:
            found = self.path.reach(document)
        except LookupError:
            if self.optional or self._terms:
                return None
            raise Refusal(f"`{self.path.text}` is absent") from None
        if not (values := self._numbers(found)):
            return None
        if self._contact:
            values = self._in_contact(document, values)
        if (key := self._time_path.key) not in times:
            times[key] = self._times(document)
        times_s = times[key]
        if times_s and len(times_s) not in (1, len(values)):
            raise Refusal(
                f"`{self._time_path.text}` has {len(times_s)} times "
                f"for {len(values)} samples of `{self.path.text}`"
            )
        return Samples(values, times_s)

    def _times(self, document: Document) -> Times:
        root = document.root
        if not self._stamps or (
            self._time_is_optional and (type(root) is not dict or root.get("time") is None)
        ):
            return None
        return self._stamps.many(self._time_path.require(document))

    def _numbers(self, found: list[Any]) -> list[float]:
        scale, offset, norm = self._scale, self._offset, _norm(found)
        # Nearly all are plain numbers. Taking their norm is the check for that, and bounds them.
        if self._invalid or self._categories or not norm < math.inf:
            found = spread(found)
            if not _VALUE_TYPES.issuperset(map(type, found)):
                raise Refusal(f"`{self.path.text}` holds something other than values")
            if not self._invalid.isdisjoint(found):
                found = [None if value in self._invalid else value for value in found]
            if self._categories:
                return list(map(self._categories.code, found))
            if not (norm := _norm(found)) < math.inf:
                try:
                    found = list(map(as_number, found))
                except (ValueError, OverflowError):
                    raise Refusal(f"`{self.path.text}` is not a number") from None
        if scale != 1 or offset:
            found = [value * scale + offset for value in found]
        return self._within_float32(found, norm * abs(scale) + abs(offset))

    def _within_float32(self, values: list[float], bound: float) -> list[float]:
        if not bound < _FLOAT32_MAX and any(abs(value) > _FLOAT32_MAX for value in values):
            raise Refusal(f"`{self.path.text}` is too large for float32")
        return values

    def _in_contact(self, document: Document, values: list[float]) -> list[float]:
        """There is a flag for each sample, or any counts for all. Without one, all are trusted."""
        assert self._contact
        path, at_least = self._contact
        if self._senses_contact and False in self._senses_contact.find_any(document):
            return values
        flags = path.find_any(document)
        if not _FLAG_TYPES.issuperset(map(type, flags)):
            raise Refusal(f"`{path.text}` is neither a flag nor a number")
        touching = [flag is None or flag >= at_least for flag in flags]
        if all(touching):
            return values
        if len(touching) != len(values):
            return [math.nan] * len(values)
        return [value if is_on else math.nan for value, is_on in zip(values, touching, strict=True)]


def _norm(found: list[Any]) -> float:
    """NaN unless all are numbers."""
    try:
        return math.hypot(*found)
    except (TypeError, OverflowError):
        return math.nan


def _term(channel: Channel, place: int) -> Channel:
    first = replace(channel, path=channel.otherwise[place], otherwise=())
    return replace(first, offset=0, optional=True) if place else first


def _beside(first: Samples, other: Samples) -> list[float]:
    """The other's values at the first's times. Where either lacks them, both span the message."""
    wanted, given = first.times_s, other.times_s
    counts = len(first.values), len(other.values)
    if wanted is None or given is None or (len(wanted), len(given)) != counts:
        wanted, given = (np.linspace(0, 1, count).tolist() for count in counts)
    if wanted == given:
        return other.values
    times_s = np.array(given)
    order = times_s.argsort()
    values: list[float] = np.interp(wanted, times_s[order], np.array(other.values)[order]).tolist()
    return values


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
