"""Erase one stay of a device, from the file's free pages and its log too."""

import sqlite3
from pathlib import Path

from vitalgate_edge.history import salvage
from vitalgate_edge.history.database import digest, transaction
from vitalgate_edge.history.storing import file_minutes
from vitalgate_edge.storage.reserve import make_room

# Small steps need little room in the log, which matters on a full disk.
_CHUNKS_PER_STEP = 20
_ROOM_BYTES = 2 * 2**20


def erase(db: sqlite3.Connection, path: Path, device: str, stay: int, now_s: int) -> None:
    """A second try finishes what a kill cut short."""
    make_room(path.parents[1], _ROOM_BYTES)
    db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
    chosen, theirs = [device, stay], "FROM wearers WHERE device = ?1 AND stay = ?2"
    with transaction(db):
        db.execute(
            "UPDATE discharges SET erased_stay = ?2"
            f" WHERE device = digest(?1) AND time IN (SELECT discharged {theirs})",
            chosen,
        )
        salvage.drop_copies(db, path)
    some = f"SELECT id FROM chunks WHERE wearer IN (SELECT id {theirs}) LIMIT {_CHUNKS_PER_STEP}"
    while db.execute(f"DELETE FROM chunks WHERE id IN ({some})", chosen).rowcount:
        db.executescript("PRAGMA incremental_vacuum")
    with transaction(db):
        file_minutes(db, now_s)
        for table in ("hours", "episodes", "unpublished"):
            db.execute(f"DELETE FROM {table} WHERE wearer IN (SELECT id {theirs})", chosen)
        db.execute(f"DELETE {theirs}", chosen)
    db.executescript("PRAGMA incremental_vacuum")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise sqlite3.OperationalError("another program is reading it")


def erase_discharged_by(
    db: sqlite3.Connection, path: Path, device: str, request: str, now_s: int
) -> bool:
    """The stay that a command has ended, if any. Perhaps nothing of it has been stored yet."""
    make_room(path.parents[1], _ROOM_BYTES)
    found = db.execute(
        "UPDATE discharges SET erased_stay = coalesce(erased_stay, ("
        "SELECT stay FROM wearers WHERE wearers.device = ? AND discharged = discharges.time), 0)"
        " WHERE device = ? AND request = ? RETURNING erased_stay",
        [device, digest(device), request],
    ).fetchall()
    for (stay,) in found:
        erase(db, path, device, stay, now_s)
    return bool(found)
