"""Drop what is too old or past the cap, a little at a time."""

import shutil
import sqlite3
import time
from pathlib import Path

from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.history import salvage
from vitalgate_edge.history.database import PAGE_BYTES, transaction
from vitalgate_edge.history.storing import file_minutes
from vitalgate_edge.history.trails import MARGIN_S

_DAY_S = 86_400
ROWS_PER_STEP = 200
# Giving a page back means searching all the free ones, so they must not pile up.
_MOST_FREE_BYTES = 4 * 2**20
_LARGEST_LOG_BYTES = 2**20
# On a disk with less than this free, the history stops growing and leaves it to the outbox.
_SPARE_BYTES = 64 * 2**20
_LEAST_ROOM_BYTES = 8 * 2**20

_IS_REVIEWED = f"""EXISTS (
    SELECT 1 FROM episodes WHERE wearer = chunks.wearer AND verdict IS NOT NULL
    AND from_s <= end_s + {MARGIN_S}
    AND (event = 'start' OR since + duration_s >= start_s - {MARGIN_S})
)"""
_UNREVIEWED_EPISODE = "verdict IS NULL AND event != 'start'"
_HAS_NOTHING = " AND ".join(
    f"NOT EXISTS (SELECT 1 FROM {table} WHERE wearer = wearers.id)"
    for table in ("episodes", "hours", "chunks")
)
# A table, which of its rows, and a row's bytes. The first goes first.
_BY_WORTH = [
    ("chunks", f"is_clip = 0 AND NOT {_IS_REVIEWED} ORDER BY stored", "length(packed) + 100"),
    ("chunks", f"is_clip = 1 AND NOT {_IS_REVIEWED} ORDER BY stored", "length(packed) + 100"),
    ("hours", "true ORDER BY rowid", "length(packed) + 40"),
    ("episodes", f"{_UNREVIEWED_EPISODE} ORDER BY rowid", "150"),
    ("chunks", "is_clip = 0 ORDER BY stored", "length(packed) + 100"),
    ("chunks", "is_clip = 1 ORDER BY stored", "length(packed) + 100"),
    ("episodes", "event != 'start' ORDER BY rowid", "150"),
    ("wearers", f"{_HAS_NOTHING} AND NOT EXISTS (SELECT 1 FROM new_minutes)", "100"),
]


class RunningTime:
    """The history's own clock. It counts the time for which the gateway has run.

    The date may be wrong for any length of time, so no row's age is ever taken from it.
    """

    def __init__(self, db: sqlite3.Connection) -> None:
        (self._saved_s,) = db.execute("SELECT now_s FROM clock").fetchone()
        self._offset_s: float = self._saved_s - time.monotonic()

    @property
    def now_s(self) -> int:
        return round(self._offset_s + time.monotonic())

    def save(self, db: sqlite3.Connection, every_s: float = 0) -> None:
        if (now_s := self.now_s) > self._saved_s + every_s:
            db.execute("UPDATE clock SET now_s = ?", [now_s])
            self._saved_s = now_s


def limit_log(db: sqlite3.Connection, settings: HistoryConfig) -> None:
    log_bytes = _log_bytes(settings)
    db.execute(f"PRAGMA wal_autocheckpoint = {log_bytes // PAGE_BYTES}")
    db.execute(f"PRAGMA journal_size_limit = {log_bytes}")


def expire(db: sqlite3.Connection, path: Path, settings: HistoryConfig, now_s: int) -> bool:
    """Drop some of what has had its days. True means that there may be more."""
    old_s, old_clip_s = now_s - settings.days * _DAY_S, now_s - settings.clip_days * _DAY_S
    (counted_from_s,) = db.execute("SELECT counted_from_s FROM clock").fetchone()
    if counted_from_s < old_clip_s:  # which starts again at each salvage
        salvage.remove(salvage.damaged_path(path))
    with transaction(db):
        file_minutes(db, now_s)
        return any(
            db.execute(
                f"DELETE FROM {table} WHERE rowid IN"
                f" (SELECT rowid FROM {table} WHERE stored < ? AND {which} LIMIT ?)",
                [before_s, ROWS_PER_STEP],
            ).rowcount
            for table, which, before_s in [
                ("chunks", f"is_clip = 1 AND NOT {_IS_REVIEWED}", old_clip_s),
                ("episodes", _UNREVIEWED_EPISODE, old_s),
                ("hours", "true", old_s),
                ("wearers", _HAS_NOTHING, old_s),
            ]
            if counted_from_s < before_s
        )


def trim(db: sqlite3.Connection, path: Path, settings: HistoryConfig, now_s: int) -> bool:
    """Take a step towards the cap. True means that there may be more to do."""
    file_bytes, free_bytes = (
        PAGE_BYTES * db.execute(f"PRAGMA {count}").fetchone()[0]
        for count in ("page_count", "freelist_count")
    )
    limit_bytes = settings.max_mb * 1e6 - 2 * _log_bytes(settings)
    if shutil.disk_usage(path).free < _SPARE_BYTES:
        limit_bytes = min(limit_bytes, max(file_bytes, _LEAST_ROOM_BYTES))
    if free_bytes > _MOST_FREE_BYTES or (free_bytes and file_bytes > limit_bytes):
        db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE)")
        return True
    # New rows go into the room that this keeps, so the file itself need not grow.
    excess_bytes = file_bytes - free_bytes - (limit_bytes - _log_bytes(settings))
    if excess_bytes > 0:
        with transaction(db):
            for table, which, size in _BY_WORTH:
                if table == "hours":
                    file_minutes(db, now_s)
                oldest = f"SELECT rowid AS id, {size} AS bytes FROM {table} WHERE {which} LIMIT ?"
                if db.execute(
                    f"DELETE FROM {table} WHERE rowid IN (SELECT id FROM (SELECT id, sum(bytes)"
                    f" OVER (ROWS UNBOUNDED PRECEDING) - bytes AS freed FROM ({oldest}))"
                    " WHERE freed < ?)",
                    [ROWS_PER_STEP, excess_bytes],
                ).rowcount:
                    return True
    return False


def _log_bytes(settings: HistoryConfig) -> int:
    return int(min(_LARGEST_LOG_BYTES, settings.max_mb * 1e6 / 16))
