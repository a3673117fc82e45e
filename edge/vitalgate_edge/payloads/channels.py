"""Find one channel's values in a message that has been parsed."""

import math
from typing import Any

import numpy as np

from vitalgate_edge.config.mapping import Channel, Contact, Mapping
from vitalgate_edge.errors import Refusal, UserError
from vitalgate_edge.model.card import Input
from vitalgate_edge.model.categories import Categories
from vitalgate_edge.payloads.formats import as_number
from vitalgate_edge.payloads.paths import Document, KeyPath, spread

_FLAG_TYPES = frozenset({float, int, bool, type(None)})
_VALUE_TYPES = _FLAG_TYPES | {str}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class ChannelReader:
    """Reads the values at one path, in the device's unit."""

    def __init__(self, column: Input, channel: Channel, mapping: Mapping, may_lack: bool) -> None:
        self.path = KeyPath.parse("")
        if mapping.format != "text":
            self.path = _channel_path(column, channel, mapping.paths)
        self._may_lack = may_lack
        self._invalid = {*channel.invalid, *(mapping.invalid or ())}
        self._categories = Categories(column.categories) if column.categories else None
        self._is_plain = not (self._invalid or self._categories)
        contact = Contact(mapping.contact) if isinstance(mapping.contact, str) else mapping.contact
        self._contact = contact and _ContactReader(contact, self.path)
        self.path.is_text = bool(self._categories)
        self.takes_numbers_as_sent = self._is_plain and not contact
        self.paths = [self.path, *(self._contact.paths if self._contact else ())]

    def read(self, document: Document) -> list[float]:
        try:
            found = self.path.reach(document)
            values = found[0] if len(found) == 1 and type(found[0]) is list else found
            # Nearly all are plain numbers. Taking their norm checks that, and bounds them.
            try:
                is_plain = self._is_plain and math.hypot(*values) < _FLOAT32_MAX
            except (TypeError, OverflowError):
                is_plain = False
            if not is_plain:
                values = self._numbers(spread(found))
        except LookupError:
            if self._may_lack:
                return []
            raise self.path.absence() from None
        return self._contact.applied(document, values) if self._contact and values else values

    def _numbers(self, found: list[Any]) -> list[float]:
        if not _VALUE_TYPES.issuperset(map(type, found)):
            raise Refusal(f"`{self.path.text}` holds something other than values")
        if not self._invalid.isdisjoint(found):
            found = [None if value in self._invalid else value for value in found]
        if self._categories:
            return list(map(self._categories.code, found))
        try:
            numbers = list(map(as_number, found))
        except (ValueError, OverflowError):
            raise Refusal(f"`{self.path.text}` is not a number") from None
        if any(map(_FLOAT32_MAX.__lt__, map(abs, numbers))):
            raise Refusal(f"`{self.path.text}` is too large for float32")
        return numbers


class _ContactReader:
    def __init__(self, contact: Contact, channel: KeyPath) -> None:
        self._path, self._at_least = KeyPath.parse(contact.path).beside(channel), contact.at_least
        supported = contact.supported
        self._supported = KeyPath.parse(supported).beside(channel) if supported else None
        self.paths = [path for path in (self._path, self._supported) if path]

    def applied(self, document: Document, values: list[float]) -> list[float]:
        """There is a flag for each sample, or any counts for all. Without one, all are trusted."""
        flags = self._path.find_any(document)
        if flags.count(self._at_least) == len(flags):
            return values
        if self._supported and False in self._supported.find_any(document):
            return values
        if not _FLAG_TYPES.issuperset(map(type, flags)):
            raise Refusal(f"`{self._path.text}` is neither a flag nor a number")
        touching = [flag is None or flag >= self._at_least for flag in flags]
        if all(touching):
            return values
        if len(touching) != len(values):
            return [math.nan] * len(values)
        return [value if is_on else math.nan for value, is_on in zip(values, touching, strict=True)]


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
