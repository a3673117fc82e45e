"""Erase one stay of a device, from the file's free pages and its log too."""

import sqlite3
from pathlib import Path

from vitalgate_edge.history import salvage
from vitalgate_edge.history.database import transaction
from vitalgate_edge.history.storing import file_minutes
from vitalgate_edge.storage.reserve import borrowed_room

# Small steps need little room in the log, which matters on a full disk.
_ROWS_PER_STEP, _PAGES_PER_STEP = 100, 500
_ROOM_BYTES = 2 * 2**20


def erase(db: sqlite3.Connection, path: Path, device: str, stay: int, now_s: int) -> None:
    """A second try finishes what a kill cut short."""
    chosen, theirs = [device, stay], "FROM wearers WHERE device = ?1 AND stay = ?2"
    with borrowed_room(path.parents[1], _ROOM_BYTES):
        _reuse_log(db)
        with transaction(db):
            db.execute(
                "UPDATE discharges SET erased_stay = ?2"
                f" WHERE device = digest(?1) AND time IN (SELECT discharged {theirs})",
                chosen,
            )
            salvage.drop_copies(db, path)
            file_minutes(db, now_s)
        for table in ("chunks", "hours", "episodes", "unpublished"):
            some = f"SELECT rowid FROM {table} WHERE wearer IN (SELECT id {theirs}) LIMIT ?3"
            delete = f"DELETE FROM {table} WHERE rowid IN ({some})"
            while db.execute(delete, [*chosen, _ROWS_PER_STEP]).rowcount:
                _give_back_pages(db)
        db.execute(f"DELETE {theirs}", chosen)
        _clear_log(db)


def erase_discharged_by(db: sqlite3.Connection, path: Path, request: str, now_s: int) -> bool:
    """The stays that a command has ended, if any. Perhaps nothing of them has been stored yet."""
    theirs = (
        "SELECT DISTINCT wearers.device, stay FROM wearers JOIN discharges"
        " ON discharges.device = digest(wearers.device) AND time = discharged WHERE request = ?"
    )
    with borrowed_room(path.parents[1], _ROOM_BYTES):
        mark = "UPDATE discharges SET erased_stay = coalesce(erased_stay, 0) WHERE request = ?"
        is_known = db.execute(mark, [request]).rowcount > 0
        for device, stay in db.execute(theirs, [request]).fetchall():
            erase(db, path, device, stay, now_s)
        _clear_log(db)
    return is_known


def _clear_log(db: sqlite3.Connection) -> None:
    _give_back_pages(db)
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
        raise sqlite3.OperationalError("another program is reading it")


def _give_back_pages(db: sqlite3.Connection) -> None:
    while db.execute("PRAGMA freelist_count").fetchone()[0]:
        _reuse_log(db)
        db.executescript(f"PRAGMA incremental_vacuum({_PAGES_PER_STEP})")
    _reuse_log(db)


def _reuse_log(db: sqlite3.Connection) -> None:
    db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
