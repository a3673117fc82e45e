"""Set a damaged history aside, and copy to a new one all that can still be read.

The stays and episodes are copied first, in one transaction. Minutes, clips and recordings follow
a little at a time, between the commits of new data. Each step stores its progress with what it
copied, so a salvage goes on after a kill, or once the disk has room.
"""

import shutil
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from types import NoneType
from typing import Any

import msgspec

from vitalgate_edge.files import sync_folder
from vitalgate_edge.history.database import (
    TABLES,
    columns_of,
    derive_missing,
    execute_for,
    transaction,
)
from vitalgate_edge.history.minutes import unpack_minutes
from vitalgate_edge.history.packing import unpack
from vitalgate_edge.history.sqlite_pages import Pages, Record

_PAGES_PER_STEP = 2000
_RECORDS_PER_WRITE = 5000
# A step needs room for its pages in the log, and then in the file.
_STEP_BYTES = 5 * 2**20
_SUFFIXES = ("", "-wal", "-shm")
# What is copied in each pass over the file, after the first: a table, and the rows' `is_clip`.
_PASSES = [("hours", None), ("chunks", 1), ("chunks", 0)]
_LOSSES = {
    "episodes": "episodes",
    "wearers": "names of stays",
    "hours": "hours of summaries",
    "chunks": "pieces of signal",
    "pages": "pages of 1 kB",
}
# A row has no mark of its table but the types of its values. Format 1 had fewer in two tables.
_TYPES: dict[str, tuple[type, ...]] = {
    "INTEGER": (NoneType,),  # the rowid stands in for it
    "INT": (int,),
    "REAL": (int, float),
    "TEXT": (str,),
    "BLOB": (bytes,),
}
_FEWEST_VALUES = {"wearers": 6, "episodes": 19}
# How many of a row's first values are never NULL, where that is not all of them
_NEVER_NULL = {"wearers": 4, "episodes": 4, "discharges": 2}


class Progress(msgspec.Struct):
    episodes_kept: int = 0
    lost: dict[str, int] = {}
    """By table, the rows that are known to have been there, and have not been copied."""
    pass_index: int = 0
    page: int = 1
    """Where the next step starts."""
    holds_erased: bool = False
    """A stay was erased meanwhile, so the damaged file must not be kept."""

    @property
    def summary(self) -> str:
        """Losses are counted against the indexes, which may have been damaged too."""
        to_come = {table for table, _ in _PASSES[self.pass_index :]}
        lost = ", ".join(
            f"{what}: {self.lost[key]:,}"
            for key, what in _LOSSES.items()
            if self.lost.get(key) and key not in to_come
        )
        told = f"At least this was lost: {lost}" if lost else "No loss was found"
        rest = ". Its minutes and signal are still being copied" * bool(to_come)
        return (
            f"the history was damaged, and {self.episodes_kept:,} episodes were kept. {told}{rest}"
        )


def damaged_path(path: Path) -> Path:
    """Where a damaged file is kept once it has been salvaged."""
    return path.with_name("damaged.db")


def unfinished(path: Path) -> list[Path]:
    """The damaged files that are still to be salvaged, newest first."""
    return sorted(path.parent.glob("salvaging-*.db"), reverse=True)


def is_sound(db: sqlite3.Connection, tables: Iterable[str] = ("1",)) -> bool:
    """Check some tables and their indexes, or by default the whole file up to its first fault."""
    checks = (db.execute(f"PRAGMA integrity_check({table})") for table in tables)
    return all(check.fetchall()[0][0] == "ok" for check in checks)


def set_aside(path: Path) -> None:
    """The file must be closed."""
    taken = [int(file.stem.partition("-")[2]) for file in unfinished(path)]
    path.replace(path.with_name(f"salvaging-{max(taken, default=0) + 1:06}.db"))
    clear_place(path)


def clear_place(path: Path) -> None:
    """A log follows its file, also if a kill came between the two. SQLite would delete it."""
    if not path.exists() and (files := unfinished(path)):
        with suppress(FileNotFoundError):
            Path(f"{path}-wal").replace(f"{files[0]}-wal")
        Path(f"{path}-shm").unlink(missing_ok=True)
        sync_folder(path.parent)


def remove(path: Path) -> None:
    for suffix in reversed(_SUFFIXES):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def progress_of(db: sqlite3.Connection) -> dict[str, Progress]:
    """By the name that a file had while it was salvaged."""
    found = {}
    for file, text in db.execute("SELECT file, progress FROM salvages"):
        with suppress(ValueError):
            found[file] = msgspec.json.decode(text, type=Progress)
    return found


def begin(db: sqlite3.Connection, path: Path) -> Iterator[str]:
    """Copy the stays and episodes of each file that is set aside, and say what was lost.

    Nothing new may be stored before this, since it would take their numbers.
    """
    for file in unfinished(path):
        if file.name not in progress_of(db):
            with closing(Pages(file)) as pages, transaction(db):
                progress = _FirstPass(db).run(pages)
                _save(db, file.name, progress)
            yield progress.summary


def has_room(path: Path) -> bool:
    return shutil.disk_usage(path.parent).free >= _STEP_BYTES


def step(db: sqlite3.Connection, path: Path) -> str | None:
    """Copy some more of the newest unfinished file. At its end, say what was lost."""
    file = unfinished(path)[0]
    progress = progress_of(db)[file.name]
    if progress.pass_index < len(_PASSES):
        with closing(Pages(file)) as pages, transaction(db):
            _copy_some(db, pages, progress)
            _save(db, file.name, progress)
        return None
    remove(damaged_path(path))
    if progress.holds_erased:
        remove(file)
    for suffix in reversed(_SUFFIXES):
        with suppress(FileNotFoundError):
            Path(f"{file}{suffix}").replace(f"{damaged_path(path)}{suffix}")
    sync_folder(path.parent)
    with transaction(db):
        db.execute("DELETE FROM salvages WHERE file = ?", [file.name])
        _save(db, damaged_path(path).name, progress)
    return progress.summary


def drop_copies(db: sqlite3.Connection, path: Path) -> None:
    """For an erased stay. A file that is being salvaged goes once the rest has been copied."""
    remove(damaged_path(path))
    for file, progress in progress_of(db).items():
        _save(db, file, msgspec.structs.replace(progress, holds_erased=True))


def _save(db: sqlite3.Connection, file: str, progress: Progress) -> None:
    db.execute("DELETE FROM salvages WHERE file = ?", [file])
    db.execute("INSERT INTO salvages VALUES (?, ?)", [file, msgspec.json.encode(progress).decode()])


def _copy_some(db: sqlite3.Connection, pages: Pages, progress: Progress) -> None:
    (table, is_clip), shapes = _PASSES[progress.pass_index], _Shapes(db)
    stop = min(progress.page + _PAGES_PER_STEP, pages.count + 1)
    records = pages.records(range(progress.page, stop), with_blobs=True)
    rows = [record.values for record in records if shapes.table_of(record) == table]
    ours = "FROM ({{rows}}) WHERE {} IN (SELECT id FROM wearers)".format  # and not erased since
    if table == "hours":
        whole = [row for row in rows if unpack_minutes(row[-1])]
        # New data may have begun the same hour. `new_minutes` is merged into it later.
        begun = "EXISTS (SELECT 1 FROM hours WHERE wearer = column1 AND hour = column2)"
        merge = f"INSERT INTO new_minutes SELECT column4 {ours('column1')} AND {begun}"
        execute_for(db, merge, whole)
        execute_for(db, f"INSERT OR IGNORE INTO hours SELECT * {ours('column1')}", whole)
    else:
        whole = [row for row in rows if row[2] == is_clip and _unpacks(row[-1])]
        execute_for(db, f"INSERT INTO chunks SELECT * {ours('column2')}", whole)
    progress.lost[table] -= len(whole)
    progress.page = stop
    if stop > pages.count:
        progress.pass_index, progress.page = progress.pass_index + 1, 1


def _unpacks(packed: bytes) -> bool:
    with suppress(ValueError):
        return bool(unpack(packed))
    return False


class _Shapes:
    """Tells a row's table by the types of its values."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.columns = {table: columns_of(db, table) for table in TABLES if table != "clock"}
        self._known: dict[tuple[type, ...], str | None] = {}

    def table_of(self, record: Record) -> str | None:
        if record.rowid is None:
            return None
        if (types := tuple(map(type, record.values))) not in self._known:
            self._known[types] = next((t for t in self.columns if self._fits(t, types)), None)
        return self._known[types]

    def _fits(self, table: str, types: tuple[type, ...]) -> bool:
        declared = [_TYPES[kind.split()[0]] for kind in self.columns[table].values()]
        never_null = _NEVER_NULL.get(table, len(declared))
        return len(types) in (len(declared), _FEWEST_VALUES.get(table)) and all(
            found in allowed or (found is NoneType and at >= never_null)
            for at, (found, allowed) in enumerate(zip(types, declared, strict=False))
        )


class _FirstPass:
    """Copies every table but `hours` and `chunks`, and notes what those and the indexes name."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db, self._shapes = db, _Shapes(db)
        self._found: dict[str, set[int]] = defaultdict(set)
        self._named: dict[str, set[int]] = defaultdict(set)
        """By table, the rowids that were read, and those that other records refer to."""
        self._indexed: dict[str, dict[int, list[Any]]] = defaultdict(dict)
        """By table and rowid, the values that an index has a copy of."""
        self._newest_s = 0

    def run(self, pages: Pages) -> Progress:
        records = pages.records(range(1, pages.count + 1), with_blobs=False)
        while some := list(islice(records, _RECORDS_PER_WRITE)):
            alike = defaultdict(list)
            for record in some:
                if record.rowid is None:
                    self._note_entry(record.values)
                elif table := self._shapes.table_of(record):
                    self._found[table].add(record.rowid)
                    alike[table, len(record.values)].append([record.rowid, *record.values])
            for (table, _), rows in alike.items():
                self._take(table, rows)
        names_lost = self._restore_wearers()
        layouts = self._indexed["layouts"]
        lost_layouts = self._named["layouts"] | layouts.keys()
        rows = [[id, *layouts.get(id, [None])] for id in lost_layouts]
        execute_for(self._db, "INSERT OR IGNORE INTO layouts {rows}", rows)
        derive_missing(self._db)
        # The old clock may be lost, so every row's days start again.
        restart = "UPDATE clock SET now_s = max(now_s, ?1), counted_from_s = max(now_s, ?1)"
        self._db.execute(restart, [self._newest_s])
        found, named = self._found, self._named
        lost = {table: len(found[table] | named[table]) for table in ("hours", "chunks")}
        lost |= {"episodes": len(named["episodes"] - found["episodes"])}
        lost |= {"wearers": names_lost, "pages": pages.unreadable}
        return Progress(len(found["episodes"]), lost)

    def _take(self, table: str, rows: list[list[Any]]) -> None:
        """Rows of one length, each led by its rowid."""
        columns = ["rowid", *self._shapes.columns[table]][: len(rows[0])]
        by_column = dict(zip(columns, zip(*rows, strict=True), strict=True))
        self._newest_s = max([self._newest_s, *filter(None, by_column.get("stored", ()))])
        self._named["wearers"].update(by_column.get("wearer", ()))
        self._named["layouts"].update(by_column.get("layout", ()))
        for packed in by_column["packed"] if table == "new_minutes" else ():
            for series in unpack_minutes(packed).values():
                self._named["wearers"].update(series["wearer"].tolist())
        if table not in ("hours", "chunks"):
            if self._shapes.columns[table].get("id") == "INTEGER":  # it is the rowid
                columns, rows = columns[1:], [[rowid, *rest] for rowid, _, *rest in rows]
            insert = f"INSERT OR IGNORE INTO {table} ({', '.join(columns)}) {{rows}}"
            execute_for(self._db, insert, rows)

    def _note_entry(self, entry: list[Any]) -> None:
        match entry:
            case [int(), int() | float(), str(), int(rowid)]:
                self._named["episodes"].add(rowid)
            case [int(), int() | float(), int() | float(), 0 | 1, int(rowid)]:
                self._named["chunks"].add(rowid)
            case [str(json), int(rowid)]:
                self._indexed["layouts"][rowid] = [json]
            case [str(), str(), int(), *_, int(rowid)] if len(entry) in (4, 9):
                known = self._indexed["wearers"].get(rowid, [])
                self._indexed["wearers"][rowid] = max(known, entry[:-1], key=len)

    def _restore_wearers(self) -> int:
        """Those whose rows are lost, from the indexes. Gives how many are in none."""
        indexed, rows, now_s = self._indexed["wearers"], [], time.time()
        lost = (self._named["wearers"] | indexed.keys()) - self._found["wearers"]
        for id in lost:
            values = indexed.get(id) or [f"unknown-{id}", "unknown", 1]
            # Where it is not known whether a stay has ended, it must not become the next patient's.
            rest = [self._newest_s, now_s + values[2] / 1000, None, None, None]
            rows.append([id, *values, *rest[len(values) - 3 :]])
        execute_for(self._db, "INSERT OR IGNORE INTO wearers {rows}", rows)
        return len(lost - indexed.keys())
