"""Read a long CSV recording a block at a time, and keep only its numbers."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tallying
from vitalgate_training.readers.categories import Texts, differing_by_case
from vitalgate_training.readers.dates import DAY_S
from vitalgate_training.readers.recording import Episodes, ReadRequest, Recording
from vitalgate_training.readers.table import BadCell, NotInBlocks, Table, check_size
from vitalgate_training.readers.tables import read_in_blocks
from vitalgate_training.readers.tabular_recording import clock_of, split_recordings
from vitalgate_training.readers.time_columns import holds_text_times, time_columns


def read_long(path: Path, name: str, request: ReadRequest) -> Recording | None:
    """None unless each block continues the last. The file must then be read as a whole."""
    joined = table = None
    with tallying() as notices:
        try:
            for table in read_in_blocks(path, request.options, ["time", *request.channels]):
                part, *others = split_recordings(table, name, request)
                if others or request.options.intervals or table.names.find("recording") is not None:
                    raise NotInBlocks("it has several recordings, or is timed by its intervals")
                clock = clock_of(table, request)
                joined = joined or _Joined(part, clock)
                joined.add(part, table, clock)
            return joined.recording() if joined else None
        except UserError as error:
            if table is not None and _is_final(error, table, request, is_first=joined is None):
                raise
            notices.clear()
            return None


def _is_final(error: UserError, block: Table, request: ReadRequest, is_first: bool) -> bool:
    """Whether the whole file would be refused too. Other blocks may settle how to read a clock, or
    fill a channel that is empty in this one."""
    if isinstance(error, NotInBlocks):
        return False
    if isinstance(error, BadCell):
        clocks = [*time_columns(block), clock_of(block, request)]
        return error.column is None or error.column not in clocks
    columns = map(block.parse, range(len(block.names)))
    return is_first and all(words is not None or not np.isnan(own).all() for own, words in columns)


class _Joined:
    """A bytearray grows in place, so the samples are never held twice."""

    def __init__(self, first: Recording, clock: int | None) -> None:
        self._first, self._clock = first, clock
        self._times = [bytearray() for _ in first.groups]
        self._values = [bytearray() for _ in first.groups]
        self._n_rows, self._end_s, self._shift_s = 0, -np.inf, 0.0
        self._starts_s: list[Array] = []
        self._labels: list[Array] = []

    def add(self, part: Recording, table: Table, clock: int | None) -> None:
        if _kind(part) != _kind(self._first) or clock != self._clock:
            raise NotInBlocks("a block is unlike the first")
        start_s, end_s = part.span_s
        if clock is None:
            if not (rate_hz := part.fastest.rate_hz):
                raise NotInBlocks("it is timed by its intervals")
            self._shift_s = self._n_rows / rate_hz
        elif (
            holds_text_times(table, clock) and self._end_s - self._shift_s - start_s > DAY_S * 0.75
        ):
            self._shift_s += DAY_S * (start_s < DAY_S)  # a time of day has passed midnight
        if start_s + self._shift_s < self._end_s:
            raise NotInBlocks("its rows are out of order")
        self._n_rows, self._end_s = self._n_rows + len(table), end_s + self._shift_s
        check_size(self._n_rows, len(part.channels), table.source)
        for group, times, values in zip(part.groups, self._times, self._values, strict=True):
            times += (group.times_s + self._shift_s).tobytes()
            values += group.values.tobytes()
        if part.episodes:
            self._starts_s.append(part.episodes.starts_s + self._shift_s)
            self._labels.append(part.episodes.labels.spelled())

    def recording(self) -> Recording:
        groups = [
            replace(
                group,
                times_s=np.frombuffer(times, float),
                values=np.frombuffer(values, np.float32).reshape(-1, len(group.names)),
            )
            for group, times, values in zip(
                self._first.groups, self._times, self._values, strict=True
            )
        ]
        return replace(self._first, groups=groups, episodes=self._episodes())

    def _episodes(self) -> Episodes | None:
        if not self._labels:
            return None
        names, codes = np.unique(np.concatenate([[""], *self._labels]), return_inverse=True)
        if differing_by_case(names.tolist()):
            raise NotInBlocks("only all the rows show whether case tells labels apart")
        changes = np.flatnonzero(np.diff(codes[1:], prepend=-1))
        labels = Texts(tuple(names[1:].tolist()), codes[1:][changes] - 1)
        return Episodes(np.concatenate(self._starts_s)[changes], labels)


def _kind(recording: Recording) -> object:
    return recording.subject, [(g.names, g.units, g.rate_hz) for g in recording.groups]
