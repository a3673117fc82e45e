"""A table of labels: one for each recording, spans, marks, or one for each window."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tally, tell
from vitalgate_training.readers.categories import merge_spellings
from vitalgate_training.readers.dates import DATED_FROM_S
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.folders import Entry
from vitalgate_training.readers.mark_tables import MarkTable, WrittenMarks
from vitalgate_training.readers.matching import ByFields, ByPath
from vitalgate_training.readers.names import name_key, name_words, names_a_person
from vitalgate_training.readers.recording import Annotations, Episodes, ReadRequest, Recording
from vitalgate_training.readers.roles import person_in, read_targets, relabel
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tables import read_table
from vitalgate_training.readers.text import format_of, read_text
from vitalgate_training.readers.time_columns import holds_text_times, time_columns

_FILE_NAMES = ("file", "filename", "file name", "path", "record", "recording", "record name")
_LABEL_NAMES = ("label", "class", "annotation", "event", "stage", "description", "trial type")
# Names of recordings are sought in this many of the first columns.
_KEY_COLUMNS = 3
_TIME_NAMES = ("start", "start time", "onset", "time")


class LabelTable:
    def __init__(self, path: Path, request: ReadRequest, entries: Sequence[Entry]) -> None:
        """`entries` are the recordings that the file may speak of."""
        self._request, self._entries = request, entries
        self._table = table = _read(path, request, entries)
        self._person = self._person_column()
        key_columns, self._keys = self._find_keys()
        free = [at for at in range(len(table.names)) if at not in (*key_columns, self._person)]
        times = _mark_columns(table, free)
        spare = time_columns(table) if times.start is not None else []
        column = self._label_column(
            [at for at in free if at not in (*times.columns, *spare)], times
        )
        self._labels = None if column is None else read_targets(table, column, request.options)
        self._marks = None if times.start is None else self._written(times)
        self._alike = self._labels.alike() if self._labels else []
        self._used = np.zeros(len(table), bool)

    @property
    def suits_many(self) -> bool:
        """Whether it tells recordings apart, by name or by date."""
        dated = self._marks is not None and self._marks.marks.starts_s.max() > DATED_FROM_S
        return self._keys is not None or dated

    def label(self, recording: Recording, entry: Entry) -> Recording:
        everything = list(range(len(self._table)))
        rows = everything if self._keys is None else self._keys.rows_for(entry, recording)
        self._used[rows] = True
        if rows and self._person is not None and recording.subject is None:
            recording = replace(recording, subject=self._subject(rows[0]))
        if self._marks is not None:
            # A recording that a list of events does not mention has no events.
            lists_events = self._request.detect and not np.isnan(self._marks.marks.ends_s).all()
            if rows or (lists_events and recording.episodes is None):
                return with_marks(recording, self._marks_in(rows), self._request.detect)
            return recording
        assert self._labels is not None
        labels = self._labels._replace(codes=self._labels.codes[rows])
        if len(set(labels.codes.tolist())) == 1:
            return replace(
                recording, episodes=Episodes.whole(str(labels.spelled()[0]), self._alike)
            )
        return replace(recording, episodes=None, listed_labels=labels) if rows else recording

    def tell_unused(self) -> None:
        if unused := np.count_nonzero(~self._used):
            rows = f"{unused:,} of the {len(self._table):,} rows"
            tell(f"{rows} of {self._table.source} name no recording that was read")

    def _subject(self, row: int) -> str | None:
        assert self._person is not None
        cell = self._table.cell(row, self._person)
        pattern = self._request.options.subject_pattern
        return (person_in(cell, pattern, self._table.source) if pattern else cell) or None

    def _person_column(self) -> int | None:
        names = self._table.names
        given = names.find(str(self._request.options.subject or "subject"))
        people = (at for at, name in enumerate(names.all) if names_a_person(name))
        return next(people, None) if given is None else given

    def _find_keys(self) -> tuple[list[int], ByPath | ByFields | None]:
        """The columns that say whose row it is."""
        table, entries = self._table, self._entries

        if (named := _named(table, _FILE_NAMES)) is not None:
            return [named], ByPath(table.column(named), entries, table.source)
        target = name_key(str(self._request.options.target or "label"))
        shared = {key: table.names.find(key) for key in entries[0].fields if key != target}
        if self._person is not None and entries[0].subject:
            shared["subject"] = self._person
        if columns := {key: at for key, at in shared.items() if at is not None}:
            return list(columns.values()), ByFields(
                {k: table.column(at) for k, at in columns.items()}
            )
        if self._person is not None:
            return [self._person], ByPath(table.column(self._person), entries, table.source)
        taken = {*MarkTable.by_names(table, or_moment=True).columns, _named(table, _LABEL_NAMES)}
        free = [at for at in range(min(len(table.names), _KEY_COLUMNS)) if at not in taken]
        keys = {at: ByPath(table.column(at), entries, table.source) for at in free}
        found = [at for at in free if _names_recordings(table, at, keys[at], entries)]
        # If the column holds names and none matches, the file describes other recordings.
        if not found and 0 in free and _holds_words(table, 0):
            found = [0]
        return (found[:1], keys[found[0]]) if found and len(table.names) > 1 else ([], None)

    def _label_column(self, free: list[int], times: MarkTable) -> int | None:
        table, options = self._table, self._request.options
        if options.target is not None:
            return table.names.one(options.target, "--target")
        if (named := _named(table, _LABEL_NAMES)) in free:
            return named
        wanted = {text_key(self._request.detect or "")}
        holding = [at for at in free if wanted & set(map(text_key, table.texts(at).names))]
        if len(holding) == 1:
            return holding[0]
        if times.has_spans and self._request.detect and not options.relabel and _has_header(table):
            if free:
                tell(f"{table.source}: every row marks {self._request.detect!r}; see --target")
            return None
        if len(free) == 1 or (not free and times.start is not None):
            return next(iter(free), None)
        raise UserError(f"{table.names.lacks(['label'])}; name the labels' column with --target")

    def _written(self, times: MarkTable) -> WrittenMarks:
        options = self._request.options
        labels = None if self._labels is None else self._labels.spelled().tolist()
        written = times.written(labels, options)
        if labels is not None or not np.isnan(written.marks.ends_s).all():
            return written
        tally(self._table.source, "the stretches between the marks are 0, 1, 2...; see --relabel")
        return replace(written, is_unnamed=False)

    def _marks_in(self, rows: list[int]) -> WrittenMarks:
        assert self._marks is not None
        written = self._marks.taking(rows)
        if self._labels is not None or written.is_unnamed:
            return written
        # Bare moments, such as presses of a button, divide a recording into stretches.
        starts = np.append(-np.inf, np.sort(written.marks.starts_s))
        numbers = merge_spellings(list(map(str, range(len(starts)))), np.arange(len(starts)))
        labels = relabel(numbers, self._request.options).spelled().tolist()
        return replace(written, marks=Annotations(starts, np.full(len(starts), np.nan), labels))


def with_marks(recording: Recording, written: WrittenMarks, detect: str | None) -> Recording:
    if detect and not written.marks.labels:
        tally(recording.name, f"there are no marks, so all the time counts as not_{detect}")
    episodes = written.placed(recording, detect).episodes(detect, written.alike)
    return replace(recording, episodes=episodes)


def _read(path: Path, request: ReadRequest, entries: Sequence[Entry]) -> Table:
    options = request.options.for_side_files()
    known = [*_FILE_NAMES, *_LABEL_NAMES, *_TIME_NAMES, str(request.options.target or "label")]
    table = read_table(path, options, known)
    # In a list of names and classes, nothing but the names shows that the first row is no header.
    is_text = format_of(path) in (".csv", ".tsv", ".txt") and _named(table, known) is None
    if is_text and _has_header(table) and _header_names_a_recording(table, entries):
        text = read_text(path, options.encoding)
        return parse_delimited(text, str(path), decimal=options.decimal, headed=False)
    return table


def _header_names_a_recording(table: Table, entries: Sequence[Entry]) -> bool:
    """A column's true name, such as `sample`, occurs in every recording's path or in none."""
    tops = [ByPath([name], entries, table.source) for name in table.names.all[:_KEY_COLUMNS]]
    fitting = [sum(bool(top.rows_for(entry)) for entry in entries) for top in tops]
    return any(0 < count < len(entries) for count in fitting) or (
        len(entries) == 1 and fitting[0] == 1 and any(map(str.isdigit, table.names[0]))
    )


def _has_header(table: Table) -> bool:
    return table.names[0] != "column_1"


def _named(table: Table, names: Sequence[str]) -> int | None:
    words = [name_words(name) for name in table.names.all]
    return next((words.index(name) for name in names if name in words), None)


def _holds_words(table: Table, column: int) -> bool:
    return table.parse(column)[1] is not None and not holds_text_times(table, column)


def _names_recordings(table: Table, column: int, keys: ByPath, entries: Sequence[Entry]) -> bool:
    """For a column of no known name. It must fit most files: a time or a class may fit one."""
    if not _holds_words(table, column) and column > 0:
        return False
    fitting = sum(bool(keys.rows_for(entry)) for entry in entries)
    if len(entries) == 1:
        return bool(fitting) and column == 0 and _holds_words(table, 0)
    return 2 * fitting > len(entries)


def _mark_columns(table: Table, free: list[int]) -> MarkTable:
    """By their names. Without a header, a start and an end are the first columns."""
    if _has_header(table):
        times = MarkTable.by_names(table, or_moment=True)
        return times if times.start in free else MarkTable(table, None, None, None)

    def is_time(column: int) -> bool:
        return holds_text_times(table, column) or table.parse(column)[1] is None

    leading = list(takewhile(is_time, free))[:2]
    if leading == free and leading and not holds_text_times(table, free[-1]):
        # The last numbers are labels, unless they are Unix times, or ends that follow the starts.
        first, last = table.parse(free[0])[0], table.parse(free[-1])[0]
        if not (last.min() > DATED_FROM_S or (last > first).all()):
            leading.pop()
    start, end = (*leading, None, None)[:2]
    # Numbers that fall short of the starts are durations.
    if end is not None and (table.parse(end)[0] < table.parse(leading[0])[0]).any():
        return MarkTable(table, start, None, end)
    return MarkTable(table, start, end, None)
