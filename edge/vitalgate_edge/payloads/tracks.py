"""Read one track's run from a message: its channels side by side, with their times and units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.config.mapping import Channel, Mapping, Stamp
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.channels import ChannelReader
from vitalgate_edge.payloads.packing import as_rows, by_sample
from vitalgate_edge.payloads.paths import Document, KeyPath
from vitalgate_edge.payloads.plain import PlainReader
from vitalgate_edge.payloads.stamps import StampReader, Stamps, Times
from vitalgate_edge.signal.runs import Run

Mapped = tuple[Input, Channel]
_Samples = tuple[list[list[float]], Times | None]
"""A list of values for each channel, and their times."""
_LAST_TIMES = "times"


class TrackReader:
    def __init__(self, number: int, channels: Sequence[Mapped], mapping: Mapping) -> None:
        """Several channels must have the same `rows`."""
        column, first = channels[0]
        self._number, self.name = number, first.name or column.name
        self.optional = bool(mapping.optional if first.optional is None else first.optional)
        self._own = _Columns(channels, mapping, self.optional or bool(first.otherwise))
        self._terms = [
            _Columns(
                [(column, replace(one, path=one.otherwise[place])) for column, one in channels],
                mapping,
                may_lack=self.optional or place > 0,
                lack_is_zero=place > 0,
            )
            for place in range(len(first.otherwise))
        ]
        self.names = " or ".join(f"`{reader.path.text}`" for reader in self._own.readers)
        self.paths = [path for columns in (self._own, *self._terms) for path in columns.paths]
        self._marks_last = isinstance(mapping.time, Stamp) and mapping.time.marks == "last"
        units = [(1, 0) if c.categories else (one.scale, one.offset) for c, one in channels]
        scales, offsets = zip(*units, strict=True)
        self._scale, self._offset = _for_rows(scales, 1), _for_rows(offsets, 0)
        self._is_as_sent = self._scale is None and self._offset is None
        self._is_in_each_sample = mapping.format == "binary" and (
            not self._terms and self.paths[0].text in (mapping.sample or ())
        )
        sums = [terms for terms in ([self._own], self._terms) if terms]
        self.plain = None
        if mapping.format in (None, "json") and all(t.is_plain for terms in sums for t in terms):
            assert isinstance(mapping.time, Stamp)
            paths = [[term.paths for term in terms] for terms in sums]
            self.plain = PlainReader(number, paths, units, StampReader(mapping.time))

    @property
    def rows(self) -> tuple[object, ...] | None:
        """The same for channels of which each sample is in one row, with one time for all."""
        if self.optional:
            return None
        if self._is_in_each_sample:
            return ()
        rows = tuple(columns.stamped_records for columns in (self._own, *self._terms))
        return rows if all(rows) else None

    def read(self, document: Document) -> Run | None:
        addends: Sequence[_Columns] = ()
        if not (samples := self._own.read(document)):
            if not (self._terms and (samples := self._terms[0].read(document))):
                return None
            addends = self._terms[1:]
        columns, times_s = samples
        if self._is_as_sent and not addends:
            values = by_sample(columns)
        else:
            values = self._computed(samples, [addend.read(document) for addend in addends])
        if isinstance(times_s, Stamps):
            return Run.stamped(self._number, values, times_s.each_s, times_s.are_ordered)
        marks_last = self._marks_last and times_s is not None
        return Run(self._number, len(columns[0]), values, times_s, None, marks_last)

    @np.errstate(over="raise")
    def _computed(self, first: _Samples, addends: list[_Samples | None]) -> bytes:
        rows = as_rows(first[0])
        for addend in addends:
            if addend:
                rows = rows + _beside(first, addend)
        try:
            if self._scale is not None:
                rows = rows * self._scale
            if self._offset is not None:
                rows = rows + self._offset
            return rows.T.astype(np.float32, "C").tobytes()
        except FloatingPointError:
            raise Refusal(f"{self.names} is too large for float32") from None


class _Columns:
    """A path for each of a track's channels, and one for their times."""

    def __init__(
        self,
        channels: Sequence[Mapped],
        mapping: Mapping,
        may_lack: bool,
        lack_is_zero: bool = False,
    ) -> None:
        self.readers = [ChannelReader(*channel, mapping, may_lack) for channel in channels]
        self._lack_is_zero, path = lack_is_zero, self.readers[0].path
        stamp = mapping.time if isinstance(mapping.time, Stamp) else None
        self._stamps = stamp and StampReader(stamp)
        self._time_path = KeyPath.parse(stamp.path if stamp else "").beside(path)
        # The native `time` key may be left out; one that the config names may not.
        self._time_is_optional = mapping.time == Stamp("time") and not mapping.preset
        self.stamped_records = path.records if path.records == self._time_path.records else ()
        """The steps to the records that each hold a sample and its time, if there are such."""
        self.paths = [*(path for reader in self.readers for path in reader.paths), self._time_path]
        fields = [step for path in self.paths for step in path.steps[len(self.stamped_records) :]]
        self.is_plain = (
            bool(self.stamped_records)
            and all(step.key and not step.each for step in fields)
            and all(reader.takes_numbers_as_sent for reader in self.readers)
        )

    def read(self, document: Document) -> _Samples | None:
        columns, count = [], 0
        for reader in self.readers:
            columns.append(column := reader.read(document))
            count = count or len(column)
        if not count:
            return None
        times_s = self._times(document, self._stamps, count) if self._stamps else None
        for index, column in enumerate(columns):
            if len(column) != count:
                if column or not self._lack_is_zero:
                    raise Refusal(
                        f"`{self.readers[index].path.text}` does not have the samples of the "
                        "channels beside it; if it has a clock of its own, make it `optional`"
                    )
                columns[index] = [0.0] * count
        return columns, times_s

    def _times(self, document: Document, stamps: StampReader, count: int) -> Times | None:
        if self._time_is_optional and not self._time_path.is_set(document):
            return None
        try:
            found = self._time_path.reach(document)
            # Channels mostly have the same stamps, even where each has its own copy.
            last: tuple[list[Any], Times] | None = document.get(_LAST_TIMES)
            if not (last and last[0] == found):
                last = document[_LAST_TIMES] = found, stamps.read(found)
        except LookupError:
            raise self._time_path.absence() from None
        if isinstance(times_s := last[1], Stamps) and len(times_s.each_s) != count:
            raise Refusal(
                f"`{self._time_path.text}` has {len(times_s.each_s)} times "
                f"for {count} samples of `{self.readers[0].path.text}`"
            )
        return times_s


def _for_rows(numbers: Sequence[float], neutral: float) -> Array | None:
    """One for each row, or one for all, which numpy applies faster. None if they change nothing."""
    if len(set(numbers)) > 1:
        return np.array(numbers, float)[:, None]
    return None if numbers[0] == neutral else np.array(numbers[0], float)


def _beside(first: _Samples, other: _Samples) -> Array:
    """The other's rows at the first's times. Where either lacks them, both span the message."""
    (columns, wanted), rows, given = first, as_rows(other[0]), other[1]
    counts = len(columns[0]), rows.shape[1]
    if wanted is given and counts[0] == counts[1]:
        return rows
    if isinstance(given, Stamps) and isinstance(wanted, Stamps):
        wanted_s, given_s = wanted.each_s, given.each_s
    elif isinstance(given, Stamps) and wanted is not None and counts[0] == 1:
        wanted_s, given_s = np.array([wanted]), given.each_s
    else:
        wanted_s, given_s = (np.linspace(0, 1, count) for count in counts)
    order = given_s.argsort()
    return np.array([np.interp(wanted_s, given_s[order], row) for row in rows[:, order]])
