"""Write the stored signal as a folder that `train` and `predict` read."""

import csv
import io
import math
import re
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import queries
from vitalgate_edge.history.queries import StoredSignal
from vitalgate_edge.spreadsheets import as_text_cell

# Both this and `train` hold one file at a time.
_VALUES_PER_FILE = 4_000_000
_ROWS_PER_WRITE = 20_000


@dataclass
class Written:
    recordings: int = 0
    tables: list[Path] = field(default_factory=list)
    subjects: set[str] = field(default_factory=set)
    rows: Counter[str] = field(default_factory=Counter)
    """By label; unlabelled ones are under the empty one."""


def write_dataset(db: sqlite3.Connection, stays: Sequence[sqlite3.Row], folder: Path) -> Written:
    """Signals become recordings with an index. Each stream of records becomes one table."""
    written, index, tables = Written(), list[list[str]](), dict[tuple[str, ...], Path]()
    for stay in stays:
        subject = _subject(stay)
        judged = _judged(db, stay["id"])
        for signals in _parts(db, stay["id"]):
            times_s, columns = _side_by_side(signals)
            labels = _labels(times_s, judged)
            written.subjects.add(subject)
            written.rows.update(labels.tolist())
            if signals[0].layout.is_table:
                if (key := (stay["stream"], *columns)) not in tables:
                    tables[key] = folder / _file_name(len(tables), "records", stay["stream"])
                    _append(tables[key], _header(["subject", *columns], signals))
                cells = zip(*map(_cells, columns.values()), labels, strict=True)
                _append(tables[key], ([subject, *row] for row in cells))
            else:
                name = _file_name(len(index), stay["stream"], subject)
                _append(folder / name, _header(["time", *columns], signals))
                _append_samples(folder / name, np.stack([times_s, *columns.values()], 1), labels)
                index.append([name, subject, stay["stream"]])
    if index:
        _append(folder / "index.csv", [["file", "subject", "stream"], *index])
    written.recordings, written.tables = len(index), list(tables.values())
    return written


def _subject(stay: sqlite3.Row) -> str:
    """One name for all of a patient's devices, so that training keeps them on one side."""
    if stay["admitted"] is not None:
        admitted = datetime.fromtimestamp(stay["admitted"], UTC).isoformat(" ", "milliseconds")
        return f"{stay['person']} (admitted {admitted})"
    return f"{stay['person']} (stay {stay['stay']})" if stay["stay"] > 1 else str(stay["person"])


def _judged(db: sqlite3.Connection, wearer: int) -> list[tuple[float, float, str]]:
    """Where two overlap the later wins: marks come after verdicts, and each in its order."""
    query = "WHERE wearer = ? AND labelled_from_s IS NOT NULL ORDER BY event = 'marked', number"
    found = db.execute(f"{queries.EPISODES} {query}", [wearer])
    return [(row["labelled_from_s"], row["labelled_to_s"], row["truth"]) for row in found]


def _labels(times_s: Array, judged: list[tuple[float, float, str]]) -> Array:
    labels = np.full(len(times_s), "", object)
    for from_s, to_s, label in judged:
        first, stop = np.searchsorted(times_s, [from_s - queries.SAME_S, to_s + queries.SAME_S])
        labels[first:stop] = label
    return labels


def _parts(db: sqlite3.Connection, wearer: int) -> Iterator[list[StoredSignal]]:
    """A file's worth at a time: the signals that can share its rows."""
    query = "SELECT start_s, size FROM chunks WHERE wearer = ? ORDER BY start_s"
    starts_s, sizes = np.array(db.execute(query, [wearer]).fetchall()).reshape(-1, 2).T
    cuts_s = starts_s[np.flatnonzero(np.diff(sizes.cumsum() // _VALUES_PER_FILE)) + 1]
    for from_s, before_s in pairwise([-math.inf, *cuts_s.tolist(), math.inf]):
        groups: list[list[StoredSignal]] = []
        for signal in queries.signals(db, wearer, from_s, math.nextafter(before_s, -math.inf)):
            if group := next((group for group in groups if _goes_with(signal, group)), None):
                group.append(signal)
            else:
                groups.append([signal])
        yield from groups


def _goes_with(signal: StoredSignal, group: list[StoredSignal]) -> bool:
    """Other channels, of the same stretch of time."""
    theirs = {column.name for other in group for column in other.layout.inputs}
    return (
        signal.layout.is_table == group[0].layout.is_table
        and theirs.isdisjoint(column.name for column in signal.layout.inputs)
        and signal.times_s[0] <= group[0].times_s[-1]
        and signal.times_s[-1] >= group[0].times_s[0]
    )


def _side_by_side(signals: list[StoredSignal]) -> tuple[Array, dict[str, Array]]:
    """Channels on different clocks leave each other's rows empty."""
    is_alone, columns = len(signals) == 1, {}
    times_s = signals[0].times_s
    if not is_alone:
        times_s = np.unique(np.concatenate([signal.times_s for signal in signals]))
    for signal in signals:
        rows = slice(None) if is_alone else np.searchsorted(times_s, signal.times_s)
        for column, values in zip(signal.layout.inputs, signal.values.T, strict=True):
            if column.categories and signal.layout.is_table:
                values = queries.as_categories(column, values)
            columns[column.name] = np.full(len(times_s), math.nan, values.dtype)
            columns[column.name][rows] = values
    return times_s, columns


def _header(names: list[str], signals: list[StoredSignal]) -> list[list[str]]:
    """With a row of units, if any: a gateway refuses a new model that states other ones."""
    units = {c.name: f"[{c.unit}]" for signal in signals for c in signal.layout.inputs if c.unit}
    return [[*names, "label"]] + [[*(units.get(name, "") for name in names), ""]] * bool(units)


def _append_samples(path: Path, numbers: Array, labels: Array) -> None:
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    edges = sorted({*changes.tolist(), *range(0, len(labels), _ROWS_PER_WRITE), len(labels)})
    with path.open("ab") as file:
        for first, stop in pairwise(edges):
            # JSON's numbers are CSV's, and msgspec writes them several times as fast.
            rows = msgspec.json.encode(numbers[first:stop].tolist())[2:-2].replace(b"null", b"")
            ending = _lines([["", labels[first]]]).encode()
            file.write(rows.replace(b".0,", b",").replace(b"],[", ending) + ending)


def _cells(values: Array) -> list[object]:
    return [None if value != value else value for value in values.tolist()]


def _append(path: Path, rows: Iterable[Sequence[object]]) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write(_lines(rows))


def _lines(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    cells = ([as_text_cell(c) if isinstance(c, str) else c for c in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(cells)
    return text.getvalue()


def _file_name(count: int, *words: str) -> str:
    """The number keeps apart those whose names clean to the same."""
    return f"{re.sub('[^A-Za-z0-9]+', '-', ' '.join(words))[:80].strip('-')}-{count + 1}.csv"
