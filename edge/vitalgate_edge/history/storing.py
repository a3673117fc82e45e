"""Apply changes to the database, inside the caller's transaction."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple

from vitalgate_edge.history import minutes, reviews
from vitalgate_edge.history.changes import (
    Acknowledged,
    Began,
    Change,
    Chunk,
    Ended,
    Left,
    Named,
    Points,
    Resumed,
)
from vitalgate_edge.history.database import execute_for
from vitalgate_edge.history.stays import Stays, abandon_open_episodes

# Every query of minutes reads all the new ones.
_MOST_NEW_MINUTES_BYTES = 2**17
_BEGIN = f"""
    INSERT OR IGNORE INTO episodes (wearer, {", ".join(Began.__struct_fields__[1:])}, event, late,
    raised, stored) SELECT * FROM ({{rows}})
"""
# These follow the order of a `Began`. An episode of format 1 has no name, and any may end it.
_SAME = "wearer = column1 AND since = column4 AND coalesce(name, column5) = column5"
_BEGIN_UNKNOWN = f"{_BEGIN} WHERE NOT EXISTS (SELECT 1 FROM episodes WHERE {_SAME})"
_TURN_LIVE = f"""
    UPDATE episodes SET late = 0, event = 'start', id = column3, time = column6,
    duration_s = column7, no_data_s = column8, seq = column9
    FROM ({{rows}}) WHERE {_SAME} AND late AND event != 'end'
"""
_END = """
    UPDATE episodes SET to_s = coalesce(column3, to_s), time = column6, duration_s = column7,
    no_data_s = column8, seq = column9, event = column10, stored = column11
    FROM ({rows}) WHERE wearer = column1 AND id = coalesce(column2, id) AND since = column4
    AND coalesce(name = column5, true) AND event IN ('start', 'abandoned')
"""
_ADD_CHUNKS = (
    "INSERT INTO chunks (wearer, is_clip, layout, start_s, end_s, size, stored, packed) {rows}"
)


def store(db: sqlite3.Connection, changes: Sequence[Change], now_s: int) -> None:
    """Those of a kind go in together. `now_s` is on the history's own clock."""
    stays = Stays(db, changes, now_s)
    filed: dict[type, list[tuple[int, Any]]] = defaultdict(list)
    for change in changes:
        if isinstance(change, Left):
            stays.pass_by(change)
        elif isinstance(change, Named):
            stays.rename(change)
        elif isinstance(change, Resumed):
            _add(db, filed, now_s)
            _resume(db, [part for began in change.open for part in stays.file(began)], now_s)
        elif not isinstance(change, Acknowledged):
            filed[type(change)] += stays.file(change)
    _add(db, filed, now_s)
    abandon_open_episodes(db, stays.ended)
    for change in changes:
        if isinstance(change, Acknowledged):
            reviews.acknowledge(db, change)


def file_minutes(db: sqlite3.Connection, now_s: int) -> None:
    """Move the new minutes to their wearers' hours."""
    new = [minutes.unpack_minutes(row[0]) for row in db.execute("SELECT packed FROM new_minutes")]
    for touched in minutes.by_wearers(minutes.merged(new)):
        old = db.execute(
            "SELECT packed FROM json_each(?) JOIN hours"
            " ON wearer = json_extract(value, '$[0]') AND hour = json_extract(value, '$[1]')",
            [str([list(key) for key in minutes.by_hour(touched)])],
        )
        whole = minutes.merged([*(minutes.unpack_minutes(row[0]) for row in old), touched])
        hours = sorted(minutes.by_hour(whole).items())
        rows = [(*key, now_s, minutes.pack_minutes(hour)) for key, hour in hours]
        execute_for(db, "INSERT OR REPLACE INTO hours {rows}", rows)
    if new:
        db.execute("DELETE FROM new_minutes")


def _add(db: sqlite3.Connection, filed: dict[type, list[tuple[int, Any]]], now_s: int) -> None:
    """This empties `filed`."""
    past, live = (
        [_row(wearer, began, now_s) for wearer, began in filed[Began] if began.origin.late == late]
        for late in (1, 0)
    )
    execute_for(db, _BEGIN_UNKNOWN, past)
    execute_for(db, _TURN_LIVE, live)
    execute_for(db, _BEGIN, live)
    execute_for(db, _END, [(wearer, *astuple(end)[1:], now_s) for wearer, end in filed[Ended]])
    _add_chunks(db, filed[Chunk], now_s)
    if filed[Points]:
        packed = minutes.pack_minutes(minutes.summarise(filed[Points]))
        db.execute("INSERT INTO new_minutes VALUES (?)", [packed])
        (size,) = db.execute("SELECT sum(length(packed)) FROM new_minutes").fetchone()
        if size > _MOST_NEW_MINUTES_BYTES:
            file_minutes(db, now_s)
    filed.clear()


def _resume(db: sqlite3.Connection, still_open: list[tuple[int, Any]], now_s: int) -> None:
    """A power cut, or a time with no history, may have hidden a start or an end."""
    keys = {(w, began.since, name) for w, began in still_open for name in (began.name, None)}
    found = db.execute("SELECT wearer, since, name, rowid FROM episodes WHERE event = 'start'")
    over = [row[3:] for row in found if row[:3] not in keys]
    execute_for(db, "UPDATE episodes SET event = 'abandoned' WHERE rowid IN ({rows})", over)
    execute_for(db, _BEGIN_UNKNOWN, [_row(wearer, began, now_s) for wearer, began in still_open])


def _row(wearer: int, began: Began, now_s: int) -> tuple[Any, ...]:
    return wearer, *astuple(began)[1:], "start", began.origin.late, began.time, now_s


def _add_chunks(db: sqlite3.Connection, chunks: list[tuple[int, Chunk]], now_s: int) -> None:
    layouts = {}
    for json in {chunk.layout for _, chunk in chunks}:
        db.execute("INSERT OR IGNORE INTO layouts (json) VALUES (?)", [json])
        (layouts[json],) = db.execute("SELECT id FROM layouts WHERE json = ?", [json]).fetchone()
    rows = [
        (wearer, c.is_clip, layouts[c.layout], c.start_s, c.end_s, c.size, now_s, c.packed)
        for wearer, c in chunks
    ]
    execute_for(db, _ADD_CHUNKS, rows)
