"""The history's file: its tables, opening it, and starting again from a damaged one."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from vitalgate_edge.config import Config
from vitalgate_edge.errors import UserError

FORMAT = 1
# A commit writes whole pages, so small ones spare an SD card.
PAGE_BYTES = 1024
WAITING = "acknowledged IS NULL AND NOT late"
_MOST_PARAMETERS = 30_000
_SUFFIXES = ("", "-wal", "-shm")

# Times are Unix seconds. `stored` is on the gateway's clock, since a device's may be far off.
_TABLES = f"""
BEGIN;
CREATE TABLE wearers (  -- one stay of a device in a stream
    id INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT, stream TEXT, stay INT, stored INT,
    discharged REAL, UNIQUE (device, stream, stay)
);
CREATE TABLE episodes (  -- and marks, whose event is 'marked'
    wearer INT, since REAL, id TEXT, event TEXT, time REAL, duration_s REAL, no_data_s REAL,
    seq INT, label TEXT, model TEXT, late INT, raised REAL, from_s REAL, stored INT, to_s REAL,
    acknowledged REAL, verdict TEXT, truth TEXT, note TEXT, UNIQUE (wearer, since, id)
);
CREATE INDEX waiting ON episodes (wearer) WHERE {WAITING};
CREATE INDEX reviewed ON episodes (wearer, from_s) WHERE verdict IS NOT NULL;
CREATE TABLE layouts (id INTEGER PRIMARY KEY, json TEXT UNIQUE);
CREATE TABLE chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, wearer INT, is_clip INT, layout INT, start_s REAL,
    end_s REAL, size INT, stored INT, packed BLOB
);
CREATE INDEX spans ON chunks (wearer, end_s, start_s, is_clip);
CREATE INDEX ages ON chunks (is_clip, stored);
-- Minutes arrive here, all wearers' in one row, and move to `hours` now and then.
CREATE TABLE new_minutes (packed BLOB);
CREATE TABLE hours (wearer INT, hour INT, stored INT, packed BLOB, UNIQUE (wearer, hour));
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def path_of(config: Config) -> Path:
    return config.gateway.state_dir / "history" / "history.db"


def damaged_path(path: Path) -> Path:
    return path.with_name("damaged.db")


def catch_up_path(path: Path) -> Path:
    """A command makes this file, and the daemon removes it once all that it holds is stored."""
    return path.with_name("catch-up")


def open_to_write(path: Path, wait_s: float = 5) -> sqlite3.Connection:
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    db = sqlite3.connect(path, wait_s, isolation_level=None)
    try:
        if is_new := not _format(db):
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY"
        )
        if is_new:
            db.executescript(_TABLES)
    except BaseException:
        db.close()
        raise
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def open_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    """Readers and the writer never wait for each other. A history not yet begun is empty."""
    db = _read_only(path) if path.exists() else sqlite3.connect(":memory:")
    try:
        if not _format(db):
            db.close()
            db = sqlite3.connect(":memory:").executescript(_TABLES).connection
        db.row_factory = sqlite3.Row
        yield db
    finally:
        db.close()


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    with db:
        yield


def execute_for(db: sqlite3.Connection, statement: str, rows: Sequence[Sequence[Any]]) -> None:
    """Run a statement with `{rows}` in it. One step for many rows, since after each step this
    thread must win the interpreter back from a busy daemon."""
    if rows:
        each, most = f"({','.join('?' * len(rows[0]))})", _MOST_PARAMETERS // len(rows[0])
        for part in (rows[at : at + most] for at in range(0, len(rows), most)):
            values = f"VALUES {','.join([each] * len(part))}"
            db.execute(statement.format(rows=values), list(chain(*part)))


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 255
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def start_again(path: Path) -> None:
    """Set a damaged file aside, and copy to a new one whatever can still be read."""
    damaged = damaged_path(path)
    remove(damaged)
    for suffix in _SUFFIXES:
        with suppress(FileNotFoundError):
            Path(f"{path}{suffix}").replace(f"{damaged}{suffix}")
    damaged.touch()
    with closing(open_to_write(path)) as new, closing(_read_only(damaged)) as old, transaction(new):
        for table in ("wearers", "episodes", "layouts", "hours", "chunks"):
            for row in _readable_rows(old, table):
                with suppress(sqlite3.IntegrityError):
                    execute_for(new, f"INSERT OR IGNORE INTO {table} {{rows}}", [row])
        # The number of a wearer that was lost may be given again, and must bring nothing along.
        # `new_minutes` stays behind for the same reason.
        for table in ("episodes", "hours", "chunks"):
            new.execute(f"DELETE FROM {table} WHERE wearer NOT IN (SELECT id FROM wearers)")
        new.execute("DELETE FROM chunks WHERE layout NOT IN (SELECT id FROM layouts)")


def remove(path: Path) -> None:
    for suffix in _SUFFIXES:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _readable_rows(db: sqlite3.Connection, table: str) -> Iterator[Sequence[Any]]:
    """From the start up to the damage, and then from the end back to it."""
    reached = 0
    with suppress(sqlite3.DatabaseError):
        for reached, *row in db.execute(f"SELECT rowid, * FROM {table} ORDER BY rowid"):  # noqa: B007
            yield row
        return
    with suppress(sqlite3.DatabaseError):
        yield from db.execute(
            f"SELECT * FROM {table} WHERE rowid > ? ORDER BY rowid DESC", [reached]
        )


def _read_only(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)


def _format(db: sqlite3.Connection) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise UserError(f"the history has format {found}, and this vitalgate reads {FORMAT}")
    return found
