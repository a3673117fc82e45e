"""The parts of a JSON message that a mapping's paths lead to, as a type that msgspec can fill.

That is faster than dicts of everything. The type turns no message down: where a value is of
another kind than a path expects, the path is absent, as it is in a dict.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

import msgspec

from vitalgate_edge.payloads.paths import KeyPath, field_name


def can_be_field(key: str) -> bool:
    """msgspec cannot make a field of a key that JSON would escape."""
    return not re.search(r'["\\\0-\x1f]', key)


def outline_of(paths: Iterable[KeyPath]) -> Any:
    root = _Place()
    for path in paths:
        place = root
        for key, each, where in path.steps:
            place = place.fields[key] if key else place
            if each:
                place.item = place.item or _Place()
                place = place.item
            if where:
                place.fields[where[0]].is_text = True
        place.is_text |= path.is_text
    return root.kind()


class _Place:
    def __init__(self) -> None:
        self.fields: dict[str, _Place] = defaultdict(_Place)
        self.item: _Place | None = None
        self.is_text = False
        """A number here is read as text, so a whole one must stay whole."""

    def kind(self) -> Any:
        if not all(map(can_be_field, self.fields)):
            return Any
        keys = {field_name(key): key for key in self.fields}
        fields = [(name, self.fields[key].kind(), msgspec.UNSET) for name, key in keys.items()]
        record = msgspec.defstruct("Record", fields, rename=keys, gc=False) if fields else dict
        items = list[self.item.kind()] if self.item else list  # type: ignore[misc]
        return reduce(or_, [record, items, str, bool, None, int | float if self.is_text else float])
