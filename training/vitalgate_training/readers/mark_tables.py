"""Marks in a table, and where on a recording's clock they fall."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers import clock
from vitalgate_training.readers.categories import differing_by_case
from vitalgate_training.readers.dates import DATED_FROM_S, DAY_S
from vitalgate_training.readers.names import name_words
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.recording import Annotations, Recording
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.time_columns import holds_text_times, split_unit, stated_unit_s

_COUNTED = r"samples?|index|idx|frames?|rows?"
_AROUND = rf"(?:.* )?(?:{{}})(?: ?(?:time|timestamp|datetime|at|{_COUNTED}))?"
_START = re.compile(_AROUND.format("start|onset|begin|from"))
_END = re.compile(_AROUND.format("end|stop|offset|finish|until|to"))
_DURATION = re.compile(r"(?:.* )?(?:duration|length)")
_MOMENT = re.compile(rf"time|timestamp|datetime|t|seconds|{_COUNTED}")
# A mark may be set this long before the first sample.
_EARLY_S = 5.0


@dataclass(frozen=True)
class WrittenMarks:
    """Marks whose times may count from another moment, or in another unit, than the recording's."""

    source: str
    marks: Annotations
    units_s: tuple[float, ...] = (1.0,)
    """What the unit may be, the likeliest first; none where the times count samples."""
    zero_s: float | None = None
    """The Unix time that they count from, where the file says."""
    is_text: bool = False
    """Written as hh:mm:ss, and so perhaps times of day."""
    is_unnamed: bool = False
    """Spans without labels, which mark the class to detect."""
    alike: Sequence[str] = ()
    """The labels that differ only by case."""

    def taking(self, rows: Sequence[int]) -> Self:
        starts, ends, labels = self.marks
        taken = Annotations(starts[list(rows)], ends[list(rows)], [labels[row] for row in rows])
        return replace(self, marks=taken)

    def placed(self, recording: Recording, detect: str | None) -> Annotations:
        """On the recording's clock, by the reading that puts most of them within it."""
        marks = self.marks
        if self.is_unnamed:
            if detect is None:
                raise UserError(
                    f"{self.source} marks events without naming them; name their class with "
                    "--detect, or their column with --target"
                )
            marks = marks._replace(labels=[detect] * len(marks.labels))
        if not (timed := np.isfinite(marks.starts_s)).any():
            return marks
        first_s, last_s = recording.span_s
        if self._is_recordings_own_span(recording):
            return Annotations(np.array([-np.inf]), np.array([np.inf]), marks.labels)
        readings = self._readings(marks, recording)
        within = [
            np.count_nonzero((r.starts_s >= first_s - _EARLY_S) & (r.starts_s <= last_s))
            for r in readings
        ]
        best, *rivals = (r for r, n in zip(readings, within, strict=True) if n == max(within))
        if max(within) == 0 and not self._is_dated(marks):
            raise UserError(
                f"no mark of {self.source} falls within {recording.name}, which lasts "
                f"{last_s - first_s:.6g} s; put the unit in the column's name, as in `start_ms`, "
                "or write dates as dates"
            )
        gaps_s = (np.abs(r.starts_s[timed] - best.starts_s[timed]).max() for r in rivals)
        if self.is_text and max(within) and any(gap_s > _EARLY_S for gap_s in gaps_s):
            raise UserError(
                f"the times of {self.source} fit {recording.name} both as times of day and as "
                "times since its start; write them with their dates, or in seconds"
            )
        if outside := np.count_nonzero((best.starts_s > last_s) | (best.ends_s < first_s)):
            tally(recording.name, "{count} marks lie outside the signal", int(outside))
        return best

    def _is_recordings_own_span(self, recording: Recording) -> bool:
        """Whether a lone span only says where the recording lay, on a clock that it lacks."""
        (first_s, last_s), (starts, ends, _) = recording.span_s, self.marks
        if len(starts) > 1 or not self.units_s or recording.zero_s is not None:
            return False
        start_s, end_s = starts[0] * self.units_s[0], ends[0] * self.units_s[0]
        is_as_long = math.isclose(end_s - start_s, last_s - first_s, rel_tol=0.02, abs_tol=1)
        return bool(is_as_long and start_s > last_s and first_s < DATED_FROM_S)

    def _is_dated(self, marks: Annotations) -> bool:
        return bool(self.units_s and np.max(marks.starts_s) * min(self.units_s) > DATED_FROM_S)

    def _readings(self, marks: Annotations, recording: Recording) -> list[Annotations]:
        """The marks on the recording's clock, for each unit and origin that they could have."""
        first_s, last_s = recording.span_s
        if not self.units_s:
            times_s = recording.fastest.times_s
            step_s = (times_s[-1] - times_s[0]) / max(1, len(times_s) - 1)
            counts = np.arange(len(times_s) + 2)
            times_s = np.append(times_s, times_s[-1] + [step_s, 2 * step_s])
            return [_moved(marks, lambda at: np.interp(at, counts, times_s, left=-np.inf))]
        zero_s = 0.0 if first_s > DATED_FROM_S else recording.zero_s
        origins_s = [0.0, first_s]
        if self._is_dated(marks):
            if zero_s is None:
                raise UserError(
                    f"{self.source} gives dates, and the clock of {recording.name} has none; "
                    "give the times in seconds from the recording's start"
                )
            origins_s = [-zero_s]
        elif self.zero_s is not None and zero_s is not None:
            origins_s.insert(0, self.zero_s - zero_s)
        readings = [
            Annotations(
                marks.starts_s * unit + origin_s, marks.ends_s * unit + origin_s, marks.labels
            )
            for unit in self.units_s
            for origin_s in origins_s
        ]
        if self.is_text and not self._is_dated(marks) and last_s - first_s < DAY_S:
            # Of all the days that a time of day could be on, take the recording's.
            from_s = (first_s + last_s - DAY_S) / 2
            ahead_s = from_s + (zero_s or 0.0)
            daily = _moved(marks, lambda at: from_s + (at - ahead_s) % DAY_S)
            readings.append(daily)
        return readings


def _moved(marks: Annotations, move: Callable[[Array], Array]) -> Annotations:
    """Ends that are open or unknown stay so."""
    starts, ends = (np.where(np.isfinite(t), move(np.nan_to_num(t)), t) for t in marks[:2])
    return Annotations(starts, ends, marks.labels)


@dataclass(frozen=True)
class MarkTable:
    """Which columns of a table give the times of its rows."""

    table: Table
    start: int | None
    end: int | None
    duration: int | None

    @classmethod
    def by_names(cls, table: Table, or_moment: bool) -> Self:
        """With `or_moment`, a column called `time` is a start too."""
        stems = [split_unit(name_words(name))[0] for name in table.names.all]

        def first(name: re.Pattern[str]) -> int | None:
            return next((at for at, stem in enumerate(stems) if name.fullmatch(stem)), None)

        start = first(_START)
        start = first(_MOMENT) if start is None and or_moment else start
        return cls(table, start, first(_END), first(_DURATION))

    @property
    def has_spans(self) -> bool:
        return self.end is not None or self.duration is not None

    @property
    def columns(self) -> set[int]:
        return {column for column in (self.start, self.end, self.duration) if column is not None}

    def written(self, labels: Sequence[str] | None, options: DataOptions) -> WrittenMarks:
        """A row with no times holds for the whole recording; with no label, it marks nothing."""
        assert self.start is not None
        # Bare numbers are seconds, or else in the unit of the recordings' clocks.
        units_s = (1.0, SECONDS_IN[options.clock_unit]) if options.clock_unit else (1.0,)
        table, options = self.table, options.for_side_files()
        starts = clock.read_stamps(table, self.start, options)
        stated_s = stated_unit_s(table, self.start, options)

        def in_starts_unit(column: int) -> Array:
            own_s = stated_unit_s(table, column, options)
            return (
                clock.read_stamps(table, column, options) * (own_s or 1) / (stated_s or own_s or 1)
            )

        ends = np.full(len(table), np.nan)
        is_text = holds_text_times(table, self.start)
        if self.end is not None:
            ends = in_starts_unit(self.end)
            # An event that is written in times of day may pass midnight.
            ends = np.where(is_text & (ends < starts) & (starts - ends < DAY_S), ends + DAY_S, ends)
        elif self.duration is not None:
            lasts = in_starts_unit(self.duration)
            ends = starts + lasts if (lasts > 0).any() else ends
        if (backwards := ends < starts).any():
            column = self.duration if self.end is None else self.end
            raise table.fault(int(backwards.argmax()), column or 0, "ends before the row's start")
        untimed = np.isnan(starts)
        ends = np.where(untimed & np.isnan(ends), -np.inf if labels is None else np.inf, ends)
        counts = re.search(rf"(?:{_COUNTED})$", name_words(table.names[self.start]))
        return WrittenMarks(
            table.source,
            Annotations(np.where(untimed, -np.inf, starts), ends, labels or [""] * len(table)),
            () if counts else (stated_s,) if stated_s else units_s,
            is_text=is_text,
            is_unnamed=labels is None,
            alike=differing_by_case(sorted(set(labels or ()))),
        )
