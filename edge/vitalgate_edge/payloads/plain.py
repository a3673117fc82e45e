"""A fast way through the commonest mapped messages: JSON records of plain numbers and a stamp.

A track's paths, sums and units are compiled into comprehensions, as `dataclasses` compiles its
methods. A message that holds anything else is left to the general reader, which can say why.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from vitalgate_edge.payloads.packing import packer
from vitalgate_edge.payloads.paths import Document, KeyPath, field_name
from vitalgate_edge.payloads.stamps import StampReader
from vitalgate_edge.signal.runs import Run

Term = Sequence[KeyPath]
"""A path for each channel and then one for the times, which all go through the same records."""


class PlainReader:
    def __init__(
        self,
        track: int,
        terms: Sequence[Term],
        units: Sequence[tuple[float, float]],
        stamps: StampReader,
    ) -> None:
        """A channel is the sum of its terms, with the scale and offset in `units`."""
        self._track, self._stamps = track, stamps
        self.records, *self._others = (KeyPath("", term[0].records) for term in terms)
        time = f"{_field('r', terms[0][-1])} / {stamps.per_second!r}"
        self._times_s = _compiled(f"lambda rs: [{_plus(time, stamps.epoch_s)} for r in rs]")
        names, values = [f"r{number}" for number in range(len(terms))], []
        for channel, (scale, offset) in enumerate(units):
            fields = (_field(name, term[channel]) for name, term in zip(names, terms, strict=True))
            values.append(_plus(f"({' + '.join(fields)}) * {float(scale)!r}", offset))
        loop = f"for {', '.join(names)} in {'zip(*rs)' if names[1:] else 'rs[0]'}"
        each = f"v {loop} for v in ({', '.join(values)})" if values[1:] else f"{values[0]} {loop}"
        self._values = _compiled(f"lambda rs: [{each}]")

    def read(self, records: list[Any], document: Document) -> Run | None:
        """From what `self.records` leads to. None where the message is not plain."""
        try:
            times_s, terms = self._times_s(records), [records]
            for path in self._others:
                terms.append(other := path.reach(document))
                if self._times_s(other) != times_s:
                    return None
            count, values = len(times_s), self._values(terms)
            is_plain = count > 1 and sorted(times_s) == times_s and math.isfinite(sum(values))
            if not (is_plain and self._stamps.are_possible(times_s[0], times_s[-1])):
                return None
            times = packer(count, "d")(*times_s)
            return Run(self._track, count, packer(len(values))(*values), times_s[0], times)
        except (LookupError, AttributeError, TypeError, OverflowError, struct.error):
            return None


def _field(record: str, path: KeyPath) -> str:
    """Fields are named in hex, so no text from a config becomes code."""
    return ".".join([record, *(field_name(step.key) for step in path.steps[len(path.records) :])])


def _plus(expression: str, number: float) -> str:
    return f"{expression} + {float(number)!r}" if number else expression


def _compiled(source: str) -> Callable[[Any], list[float]]:
    function: Callable[[Any], list[float]] = eval(source, {"inf": math.inf, "nan": math.nan})
    return function
