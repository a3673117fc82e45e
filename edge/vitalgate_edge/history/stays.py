"""Decide which stay each change belongs to."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.json import decode, encode
from msgspec.structs import astuple, replace

from vitalgate_edge.history.changes import (
    Began,
    Change,
    Chunk,
    Ended,
    Layout,
    Left,
    Named,
    Observed,
    Origin,
    Points,
)
from vitalgate_edge.history.database import digest, execute_for
from vitalgate_edge.history.packing import pack_samples, unpack

# A stay has its number in all its streams. A new one takes the next that the device has not had.
_BEGIN = """
    INSERT INTO wearers (stream, device, discharged, stored, person, person_name, admitted, stay)
    SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, coalesce(
        (SELECT stay FROM wearers WHERE device = ?2 AND discharged IS ?3),
        1 + max(
            (SELECT coalesce(max(stay), 0) FROM wearers WHERE device = ?2),
            (SELECT coalesce(max(erased_stay), 0) FROM discharges WHERE device = digest(?2))
        )
    ) RETURNING id
"""
_WHOSE = "SELECT person, person_name, admitted FROM wearers WHERE device = ? AND discharged = ?"


class _Discharge(NamedTuple):
    time_s: float
    stamp_s: float
    is_erased: bool


class Stays:
    """Files the changes of one commit, in their order. Making it stores their discharges.

    Since a stay is known by its discharge, changes that come again after a kill find the same one.
    """

    def __init__(self, db: sqlite3.Connection, changes: Sequence[Change], now_s: int) -> None:
        self._db, self._now_s = db, now_s
        self._ends_s: dict[str, list[float]] = {}
        """For each device, the times of the discharges that are still ahead in the changes."""
        for left in changes:
            if type(left) is Left and _discharge(db, left):
                self._ends_s.setdefault(left.device, []).append(left.time_s)
        self.ended = set(self._ends_s)
        self._discharges: dict[str, list[_Discharge]] = {}
        devices = {change.origin.device for change in changes if isinstance(change, Observed)}
        (present,) = db.execute(
            "SELECT json_group_array(json_array(stream, device, id)) FROM wearers"
            " WHERE discharged IS NULL AND device IN (SELECT value FROM json_each(?))",
            [encode(devices).decode()],
        ).fetchone()
        self._wearers: dict[tuple[str, str, float | None], int] = {
            (stream, device, None): id for stream, device, id in decode(present)
        }

    def pass_by(self, left: Left) -> None:
        """What follows is the next stay's."""
        ahead_s = self._ends_s.get(left.device, [])
        ahead_s[:] = [time_s for time_s in ahead_s if time_s != left.time_s]

    def file(self, change: Observed) -> Iterator[tuple[int, Observed]]:
        """Each part of a change, with its wearer's number. A part of an erased stay is dropped."""
        origin = change.origin
        end_s = next(iter(self._ends_s.get(origin.device, ())), None)
        if not origin.late and end_s is None:
            yield self._wearer(origin, None), change
            return
        from_s = -math.inf
        for time_s, stamp_s, is_erased in self._discharges_of(origin.device):
            is_own = time_s == end_s
            if origin.late or is_own:
                part = _between(change, from_s, math.inf if is_own else stamp_s)
                if part and not is_erased:
                    yield self._wearer(origin, time_s, is_own), part
                from_s = max(from_s, stamp_s)
            if is_own:
                return
        if part := _between(change, from_s, math.inf):
            yield self._wearer(origin, None), part

    def rename(self, named: Named) -> None:
        end_s = next(iter(self._ends_s.get(named.device, ())), None)
        self._db.execute(
            "UPDATE wearers SET person = ?3, person_name = ?4, admitted = ?5"
            " WHERE device = ?1 AND discharged IS ?2 AND coalesce(person, device) = ?3"
            " AND (person_name IS NOT ?4 OR admitted IS NOT ?5)",
            [named.device, end_s, *astuple(named.holder)[:3]],
        )

    def _wearer(self, origin: Origin, discharged_s: float | None, is_holders: bool = True) -> int:
        """`is_holders` says that the stay is that of whoever held the device when the data came."""
        if (key := (origin.stream, origin.device, discharged_s)) not in self._wearers:
            query = "SELECT id FROM wearers WHERE stream = ? AND device = ? AND discharged IS ?"
            if not (found := self._db.execute(query, key).fetchall()):
                whose = astuple(origin.holder)[:3]
                if not is_holders:
                    theirs = self._db.execute(_WHOSE, key[1:]).fetchall()
                    whose = theirs[0] if theirs else (origin.holder.earlier_person, None, None)
                found = self._db.execute(_BEGIN, [*key, self._now_s, *whose]).fetchall()
            self._wearers[key] = found[0][0]
        return self._wearers[key]

    def _discharges_of(self, device: str) -> list[_Discharge]:
        if device not in self._discharges:
            found = self._db.execute(
                "SELECT time, coalesce(stamp, time), erased_stay IS NOT NULL FROM discharges"
                " WHERE device = ? ORDER BY rowid",
                [digest(device)],
            )
            self._discharges[device] = [_Discharge(*row) for row in found]
        return self._discharges[device]


def _discharge(db: sqlite3.Connection, left: Left) -> bool:
    """Store it, if it is new. False means that its command had ended a stay already."""
    key = digest(left.device), left.time_s, left.request
    again = "SELECT 1 FROM discharges WHERE device = ? AND time != ? AND request = ?"
    if db.execute(again, key).fetchone():
        return False
    add = "INSERT OR IGNORE INTO discharges (device, time, request, stamp) VALUES (?, ?, ?, ?)"
    if db.execute(add, [*key, left.stamp_s]).rowcount:
        end = "UPDATE wearers SET discharged = ? WHERE device = ? AND discharged IS NULL"
        db.execute(end, [left.time_s, left.device])
    elif left.request:
        db.execute("UPDATE discharges SET request = ?3 WHERE device = ?1 AND time = ?2", key)
    return True


def abandon_open_episodes(db: sqlite3.Connection, devices: set[str]) -> None:
    """Those of the devices' ended stays. Nobody has acknowledged them by that."""
    ended = "SELECT id FROM wearers WHERE discharged IS NOT NULL AND device IN ({rows})"
    abandon = (
        f"UPDATE episodes SET event = 'abandoned' WHERE event = 'start' AND wearer IN ({ended})"
    )
    execute_for(db, abandon, [[device] for device in devices])


def _between(change: Observed, from_s: float, before_s: float) -> Observed | None:
    """The part of a change that is stamped in a span. An episode goes by its beginning."""
    if isinstance(change, Began | Ended):
        return change if from_s <= change.since < before_s else None
    if isinstance(change, Points):
        times_s = change.rows["time_s"]
        inside = change.rows[(from_s <= times_s) & (times_s < before_s)]
        return replace(change, values=inside.tobytes()) if len(inside) else None
    if from_s <= change.start_s and change.end_s < before_s:
        return change
    times_s, values = unpack(change.packed)
    if not (is_inside := (from_s <= times_s) & (times_s < before_s)).any():
        return None
    is_table = decode(change.layout, type=Layout).is_table
    part = pack_samples(times_s[is_inside], values[is_inside].astype(np.float32), is_table)
    return Chunk(change.origin, change.is_clip, change.layout, *part)
