"""A fast way through the commonest mapped messages: JSON records of plain numbers and a stamp.

A track's paths, sums and units are compiled into comprehensions, as `dataclasses` compiles its
methods. Keys are written in hex and values as literals, so no text from a config becomes code.
A message that holds anything else is left to the general reader, which can say what is wrong.
"""

import math
import struct
from collections.abc import Callable, Sequence
from typing import Any

from vitalgate_edge.payloads.packing import packer
from vitalgate_edge.payloads.paths import KeyPath, Step, field_name
from vitalgate_edge.payloads.stamps import StampReader
from vitalgate_edge.signal.runs import Run

Term = Sequence[KeyPath]
"""A path for each channel and then one for the times, which all go through the same records."""
_Compiled = Callable[[Any], list[Any]]


class PlainReader:
    def __init__(
        self,
        track: int,
        sums: Sequence[Sequence[Term]],
        units: Sequence[tuple[float, float]],
        stamps: StampReader,
    ) -> None:
        """The first sum that has records gives the values. `units` are scales and offsets."""
        self._track, self._stamps = track, stamps
        self._sums = [
            (_records(terms[0]), list(map(_records, terms[1:])), _values(terms, units))
            for terms in sums
        ]
        time_s = _plus(f"{_field('r', sums[0][0][-1])} / {stamps.per_second!r}", stamps.epoch_s)
        self._times_s = _compiled(f"{time_s} for r in given")

    def read(self, root: Any) -> Run | None:
        """None where the message is not plain."""
        try:
            for first, others, values_of in self._sums:
                if not (records := first(root)):
                    continue
                times_s, terms = self._times_s(records), [records]
                for other in others:
                    terms.append(records := other(root))
                    if self._times_s(records) != times_s:
                        return None
                count, values = len(times_s), values_of(terms)
                is_plain = count > 1 and sorted(times_s) == times_s and math.isfinite(sum(values))
                if not (is_plain and self._stamps.are_possible(times_s[0], times_s[-1])):
                    return None
                times = packer(count, "d")(*times_s)
                return Run(self._track, count, packer(len(values))(*values), times_s[0], times)
        except (AttributeError, TypeError, OverflowError, struct.error):
            pass
        return None


def _records(term: Term) -> _Compiled:
    """From a message to the term's records."""
    place, loops = "given", []
    for number, (key, each, where) in enumerate(term[0].records):
        place = _below(place, [Step(key)]) if key else place
        if each:
            loops.append(f"for r{number} in {place}")
            place = f"r{number}"
        if where:
            loops.append(f"if f'{{{_below(place, [Step(where[0])])}}}' == {where[1]!r}")
    return _compiled(f"{place} {' '.join(loops)}")


def _values(terms: Sequence[Term], units: Sequence[tuple[float, float]]) -> _Compiled:
    """From each term's records to the samples' values, one sample after another."""
    names, values = [f"r{number}" for number in range(len(terms))], []
    for channel, (scale, offset) in enumerate(units):
        fields = (_field(name, term[channel]) for name, term in zip(names, terms, strict=True))
        values.append(_plus(f"({' + '.join(fields)}) * {float(scale)!r}", offset))
    loop = f"for {', '.join(names)} in {'zip(*given)' if names[1:] else 'given[0]'}"
    if len(values) == 1:
        return _compiled(f"{values[0]} {loop}")
    return _compiled(f"value {loop} for value in ({', '.join(values)})")


def _field(record: str, path: KeyPath) -> str:
    return _below(record, path.steps[len(path.records) :])


def _below(place: str, steps: Sequence[Step]) -> str:
    return ".".join([place, *(field_name(step.key) for step in steps)])


def _plus(expression: str, number: float) -> str:
    return f"{expression} + {float(number)!r}" if number else expression


def _compiled(comprehension: str) -> _Compiled:
    function: _Compiled = eval(f"lambda given: [{comprehension}]", dict(vars(math)))
    return function
