"""Apply changes to the database, inside the caller's transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from msgspec.json import decode, encode

from vitalgate_edge.history import minutes
from vitalgate_edge.history.changes import (
    Answers,
    Began,
    Change,
    Chunk,
    Ended,
    Left,
    Resumed,
    named,
)
from vitalgate_edge.history.database import execute_for
from vitalgate_edge.messages import EpisodeEvent

# Every query of minutes reads all the new ones.
_MOST_NEW_MINUTES_BYTES = 2**17
_BEGIN = (
    "INSERT OR IGNORE INTO episodes (wearer, since, id, event, time, duration_s, no_data_s, seq,"
    " label, model, late, raised, from_s, stored) {rows}"
)
_END = """
    UPDATE episodes SET event = column4, time = column5, duration_s = column6,
    no_data_s = column7, seq = column8, to_s = coalesce(column9, to_s)
    FROM ({rows}) WHERE wearer = column1 AND since = column2 AND id = coalesce(column3, id)
    AND event IN ('start', 'abandoned')
"""
_ADD_CHUNKS = (
    "INSERT INTO chunks (wearer, is_clip, layout, start_s, end_s, size, stored, packed) {rows}"
)


def store(db: sqlite3.Connection, changes: Sequence[Change], now_s: float) -> None:
    """Those of a kind go in together, but never past one that changes what the others mean."""
    for is_turning, run in groupby(changes, lambda change: type(change) in (Left, Resumed)):
        if not is_turning:
            _Run(db, now_s).add(list(run))
            continue
        for change in run:
            if type(change) is Resumed:
                _Run(db, now_s).resume(change.open)
            elif type(change) is Left:
                end_stay(db, change.device, change.time_s)


def without_applied(db: sqlite3.Connection, changes: list[Change]) -> list[Change]:
    """After a kill: what came before a stored discharge must not reach the next patient."""
    for at, change in reversed(list(enumerate(changes))):
        query = "SELECT 1 FROM wearers WHERE device = ? AND discharged = ?"
        if type(change) is Left and db.execute(query, [change.device, change.time_s]).fetchone():
            return changes[at + 1 :]
    return changes


def end_stay(db: sqlite3.Connection, device: str, time_s: float) -> None:
    db.execute(
        "UPDATE episodes SET acknowledged = coalesce(acknowledged, ?2),"
        " event = iif(event = 'start', 'abandoned', event)"
        " WHERE wearer IN (SELECT id FROM wearers WHERE device = ?1 AND discharged IS NULL)",
        [device, time_s],
    )
    db.execute(
        "UPDATE wearers SET discharged = ?2 WHERE device = ?1 AND discharged IS NULL",
        [device, time_s],
    )


def file_minutes(db: sqlite3.Connection, now_s: float) -> None:
    """Move the new minutes to their wearers' hours."""
    new = minutes.unpack_minutes([row[0] for row in db.execute("SELECT packed FROM new_minutes")])
    if not len(new):
        return
    touched = np.unique(np.stack([new["wearer"], new["minute"] // 60], 1), axis=0)
    old = db.execute(
        "SELECT packed FROM json_each(?) JOIN hours"
        " ON wearer = json_extract(value, '$[0]') AND hour = json_extract(value, '$[1]')",
        [str(touched.tolist())],
    )
    rows = minutes.merged(np.concatenate([minutes.unpack_minutes([row[0] for row in old]), new]))
    starts = np.flatnonzero(np.diff(rows["wearer"]) | np.diff(rows["minute"] // 60)) + 1
    hours = [
        (*key, int(now_s), minutes.pack_minutes(part))
        for key, part in zip(touched.tolist(), np.split(rows, starts), strict=True)
    ]
    execute_for(db, "INSERT OR REPLACE INTO hours {rows}", hours)
    db.execute("DELETE FROM new_minutes")


def _state(event: EpisodeEvent) -> tuple[Any, ...]:
    return event.event, event.time, event.duration_s, event.no_data_s, event.seq


class _Run:
    """Changes within which no stay ends."""

    def __init__(self, db: sqlite3.Connection, now_s: float) -> None:
        self._db, self._now_s = db, int(now_s)
        self._wearers: dict[tuple[str, str], int] = {}

    def add(self, changes: Sequence[Change]) -> None:
        kinds: dict[type, list[Any]] = defaultdict(list)
        for change in changes:
            kinds[type(change)].append(change)
        self._find_wearers(changes)
        execute_for(self._db, _BEGIN, [self._began(change) for change in kinds[Began]])
        execute_for(self._db, _END, [self._ended(change) for change in kinds[Ended]])
        self._add_chunks(kinds[Chunk])
        if kinds[Answers]:
            self._add_minutes(kinds[Answers])

    def resume(self, still_open: list[Began]) -> None:
        """A power cut, or a time with no history, may have hidden a start or an end."""
        self._find_wearers(still_open)
        rows = [self._began(change) for change in still_open]
        keys = {row[:2] for row in rows}
        found = self._db.execute("SELECT wearer, since, rowid FROM episodes WHERE event = 'start'")
        over = [row[2:] for row in found if row[:2] not in keys]
        abandon = "UPDATE episodes SET event = 'abandoned' WHERE rowid IN ({rows})"
        execute_for(self._db, abandon, over)
        unknown = (
            "SELECT * FROM ({rows}) WHERE NOT EXISTS"
            " (SELECT 1 FROM episodes WHERE wearer = column1 AND since = column2)"
        )
        execute_for(self._db, _BEGIN.format(rows=unknown), rows)

    def _find_wearers(self, changes: Sequence[Change]) -> None:
        """A device's first data after a discharge begins its next stay."""
        pairs = list({(each.stream, each.device) for each in map(named, changes)})
        begin_stays = f"""
            INSERT INTO wearers (stream, device, stored, stay)
            SELECT column1, column2, {self._now_s}, (
                SELECT coalesce(max(stay + (discharged IS NOT NULL)), 1) FROM wearers
                WHERE device = column2
            ) FROM ({{rows}}) WHERE NOT EXISTS (
                SELECT 1 FROM wearers
                WHERE device = column2 AND stream = column1 AND discharged IS NULL
            )
        """
        execute_for(self._db, begin_stays, pairs)
        (found,) = self._db.execute(
            "SELECT json_group_array(json_array(stream, device, id)) FROM wearers"
            " WHERE discharged IS NULL AND device IN (SELECT value FROM json_each(?))",
            [encode([device for _, device in pairs]).decode()],
        ).fetchone()
        self._wearers = {(stream, device): id for stream, device, id in decode(found)}

    def _began(self, change: Began) -> tuple[Any, ...]:
        e = change.event
        key = self._wearers[e.stream, e.device], e.since, e.id
        return *key, *_state(e), e.label, e.model, e.late, e.time, change.from_s, self._now_s

    def _ended(self, change: Ended) -> tuple[Any, ...]:
        e, wearer = change.event, self._wearers[change.event.stream, change.event.device]
        return wearer, e.since, change.start_id, *_state(e), change.to_s

    def _add_chunks(self, chunks: list[Chunk]) -> None:
        layouts = {}
        for json in {chunk.layout for chunk in chunks}:
            self._db.execute("INSERT OR IGNORE INTO layouts (json) VALUES (?)", [json])
            (layouts[json],) = self._db.execute(
                "SELECT id FROM layouts WHERE json = ?", [json]
            ).fetchone()
        rows = [
            (
                *(self._wearers[c.stream, c.device], c.is_clip, layouts[c.layout]),
                *(c.start_s, c.end_s, c.size, self._now_s, c.packed),
            )
            for c in chunks
        ]
        execute_for(self._db, _ADD_CHUNKS, rows)

    def _add_minutes(self, answers: list[Answers]) -> None:
        rows = minutes.summarise(answers, [self._wearers[a.stream, a.device] for a in answers])
        self._db.execute("INSERT INTO new_minutes VALUES (?)", [minutes.pack_minutes(rows)])
        (size,) = self._db.execute("SELECT sum(length(packed)) FROM new_minutes").fetchone()
        if size > _MOST_NEW_MINUTES_BYTES:
            file_minutes(self._db, self._now_s)
