"""The episodes as they will be, for the list to show while the disk does not take them."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from vitalgate_edge.history.changes import Change, Chunk, Points
from vitalgate_edge.history.database import open_in_memory, read_only_uri
from vitalgate_edge.history.storing import store

_NEWEST_EPISODES = 1000
_COPIED = {
    "wearers": "true",
    "discharges": "true",
    "episodes": f"rowid > (SELECT max(rowid) - {_NEWEST_EPISODES} FROM file.episodes)",
}


@contextmanager
def with_unstored(path: Path, changes: Sequence[Change]) -> Iterator[sqlite3.Connection]:
    """A history in memory: the file's newest episodes, and then the changes."""
    with closing(open_in_memory()) as db:
        with suppress(sqlite3.Error):  # then the changes are all that can be shown
            db.execute("ATTACH ? AS file", [read_only_uri(path)])
            for table, which in _COPIED.items():
                rows = f"SELECT * FROM file.{table} WHERE {which} ORDER BY rowid"
                db.execute(f"INSERT INTO main.{table} {rows}")
        store(db, [change for change in changes if not isinstance(change, Chunk | Points)], 0)
        yield db
