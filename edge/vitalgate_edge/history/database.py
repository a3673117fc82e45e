"""The history's file: its tables, and opening it."""

import fcntl
import hashlib
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from vitalgate_edge.config import Config
from vitalgate_edge.errors import UserError
from vitalgate_edge.storage.folders import is_in_use

FORMAT = 2
# A commit writes whole pages, so small ones spare an SD card.
PAGE_BYTES = 1024
WAITING = "acknowledged IS NULL AND NOT late"
# Format 1 stored neither of these.
NAME, PERSON = "coalesce(name, label)", "coalesce(person, device)"
_MOST_PARAMETERS = 30_000

# Times are Unix seconds, except that `stored` is read from the table `clock`. A later format may
# add tables, and columns at a table's end: an upgrade then rewrites no row.
TABLES = {
    # One stay of a device in a stream. `admitted` tells apart people who had the same id.
    "wearers": """
        id INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT, stream TEXT, stay INT, stored INT,
        discharged REAL, person TEXT, person_name TEXT, admitted REAL,
        UNIQUE (device, stream, stay)""",
    # And marks, whose event is 'marked'. `reviews` is a JSON list.
    "episodes": """
        wearer INT, since REAL, id TEXT, event TEXT, time REAL, duration_s REAL, no_data_s REAL,
        seq INT, label TEXT, model TEXT, late INT, raised REAL, from_s REAL, stored INT, to_s REAL,
        acknowledged REAL, verdict TEXT, truth TEXT, note TEXT, name TEXT,
        priority TEXT DEFAULT 'medium', equipment INT DEFAULT 0, measure TEXT, value REAL,
        reason TEXT, age_s REAL, acknowledged_by TEXT, labelled_from_s REAL, labelled_to_s REAL,
        reviews TEXT, UNIQUE (wearer, since, id)""",
    "layouts": "id INTEGER PRIMARY KEY, json TEXT UNIQUE",
    "chunks": """
        id INTEGER PRIMARY KEY AUTOINCREMENT, wearer INT, is_clip INT, layout INT, start_s REAL,
        end_s REAL, size INT, stored INT, packed BLOB""",
    # Minutes arrive here, all wearers' in one row, and move to `hours` now and then.
    "new_minutes": "packed BLOB",
    "hours": "wearer INT, hour INT, stored INT, packed BLOB, UNIQUE (wearer, hour)",
    # They outlast their stays, so that late data finds none to join. `device` is a `digest`.
    "discharges": """
        device BLOB, time REAL, stamp REAL, request TEXT, erased_stay INT, UNIQUE (device, time)""",
    # Reviews' messages, until the daemon's outbox has them
    "unpublished": "wearer INT, body TEXT",
    "salvages": "file TEXT, progress TEXT",
    # The seconds for which the gateway has run. No row is known to be older than `counted_from_s`.
    "clock": "now_s INT, counted_from_s INT",
}
_INDEXES = [
    f"waiting ON episodes (wearer, {NAME}) WHERE {WAITING}",
    "reviewed ON episodes (wearer, from_s) WHERE verdict IS NOT NULL",
    "spans ON chunks (wearer, end_s, start_s, is_clip)",
    "ages ON chunks (is_clip, stored)",
    # This is a second copy of the table, from which a salvage can tell whose the history is.
    "whose ON wearers (device, stream, stay, stored, discharged, person, person_name, admitted)",
]
# What follows from the other rows, where an earlier format or damage has left it out
_DERIVED = [
    """INSERT OR IGNORE INTO discharges (device, time)
    SELECT digest(device), discharged FROM wearers WHERE discharged IS NOT NULL ORDER BY stay""",
    """UPDATE episodes SET labelled_from_s = from_s,
    labelled_to_s = coalesce(to_s, since + duration_s)
    WHERE verdict IS NOT NULL AND reviews IS NULL""",
    """INSERT INTO clock SELECT last, last FROM (SELECT coalesce(max(stored), 0) AS last FROM (
        SELECT stored FROM wearers UNION ALL SELECT stored FROM episodes
        UNION ALL SELECT stored FROM hours UNION ALL SELECT stored FROM chunks
    )) WHERE NOT EXISTS (SELECT 1 FROM clock)""",
]


class _Writing(sqlite3.Connection):
    """It holds the folder's lock until it is closed."""

    lock: ExitStack

    def close(self) -> None:
        with self.lock:
            super().close()


def path_of(config: Config) -> Path:
    return config.gateway.state_dir / "history" / "history.db"


def catch_up_path(path: Path) -> Path:
    """A reader makes this file, and the daemon removes it once all that it holds is stored."""
    return path.with_name("catch-up")


def catch_up(config: Config, within_s: float = 10) -> None:
    """Have a running daemon store what it holds in memory, which is up to a minute."""
    if config.history and is_in_use(config.gateway.state_dir):
        request, deadline_s = catch_up_path(path_of(config)), time.monotonic() + within_s
        with suppress(OSError):  # a full disk can still be read
            request.touch(0o600)
            while request.exists() and time.monotonic() < deadline_s:
                time.sleep(0.02)
            request.unlink()


def check_path(path: Path) -> Path:
    """Whoever meets damage while reading makes this file, and the daemon checks the history."""
    return path.with_name("check")


def open_to_write(path: Path) -> sqlite3.Connection:
    """Only one connection may write: SQLite before 3.51.3 can lose commits if two checkpoint."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with ExitStack() as undo:
        undo.callback(os.close, folder := os.open(path.parent, os.O_RDONLY))
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise sqlite3.OperationalError("another program is writing it") from None
        if not path.exists():
            os.close(os.open(path, os.O_CREAT, 0o600))
        db = _connect(str(path), _Writing)
        db.lock = undo.pop_all()
        undo.callback(db.close)
        if not (found := _format(db)):
            db.executescript(f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL")
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
            "PRAGMA secure_delete = FAST; PRAGMA temp_store = MEMORY"
        )
        if found < FORMAT:
            _upgrade(db)
        undo.pop_all()
    writing: sqlite3.Connection = db
    return writing


@contextmanager
def open_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    """Readers and the writer never wait for each other. A history not yet begun is empty."""
    with closing(_connect_to_read(path)) as db:
        if (found := _format(db)) == FORMAT:
            yield db
            return
    if found:
        raise sqlite3.OperationalError("it has not been upgraded yet")
    with closing(open_in_memory()) as db:
        yield db


def is_outdated(path: Path) -> bool:
    """Whether it is of an earlier format, and so must be opened to write before it is read."""
    with closing(_connect_to_read(path)) as db:
        return 0 < _format(db) < FORMAT


def open_in_memory() -> sqlite3.Connection:
    """An empty history."""
    db: sqlite3.Connection = _connect(":memory:")
    _upgrade(db)
    return db


def read_only_uri(path: Path) -> str:
    return f"{path.absolute().as_uri()}?mode=ro"


def columns_of(db: sqlite3.Connection, table: str) -> dict[str, str]:
    """Each column's declaration, by its name."""
    return {
        name: f"{kind} DEFAULT {default}" if default else kind
        for _, name, kind, _, default, _ in db.execute(f"PRAGMA table_info({table})")
    }


def derive_missing(db: sqlite3.Connection) -> None:
    for statement in _DERIVED:
        db.execute(statement)


def digest(device: str) -> bytes:
    """It stands for a device where an erased stay must leave no name behind."""
    return hashlib.sha256(device.encode()).digest()[:12]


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


def _connect(where: str, factory: type[sqlite3.Connection] = sqlite3.Connection) -> Any:
    db = sqlite3.connect(where, isolation_level=None, factory=factory, uri=True)
    db.row_factory = sqlite3.Row
    # One damaged text must not make a whole query fail.
    db.text_factory = lambda text: text.decode(errors="replace")
    db.create_function("digest", 1, digest, deterministic=True)
    return db


def _connect_to_read(path: Path) -> Any:
    return _connect(read_only_uri(path) if path.exists() else ":memory:")


def _upgrade(db: sqlite3.Connection) -> None:
    """Add what the file lacks, whether it is new or of an earlier format."""
    with transaction(db), closing(_connect(":memory:")) as wanted:
        for table, columns in TABLES.items():
            for each in (db, wanted):
                each.execute(f"CREATE TABLE IF NOT EXISTS {table} ({columns})")
            present = columns_of(db, table)
            for name, declaration in columns_of(wanted, table).items():
                if name not in present:
                    db.execute(f"ALTER TABLE {table} ADD COLUMN {name} {declaration}")
        db.execute("DROP INDEX IF EXISTS waiting")  # format 1 had it without the name
        for index in _INDEXES:
            db.execute(f"CREATE INDEX IF NOT EXISTS {index}")
        derive_missing(db)
        db.execute(f"PRAGMA user_version = {FORMAT}")


def _format(db: sqlite3.Connection) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > FORMAT:
        raise UserError(f"the history has format {found}, and this vitalgate reads {FORMAT}")
    return found
