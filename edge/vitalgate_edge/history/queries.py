"""Read the history. Any thread or process may, with a connection of its own."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import minutes
from vitalgate_edge.history.changes import Holder, Layout
from vitalgate_edge.history.database import NAME, PERSON
from vitalgate_edge.history.packing import unpack
from vitalgate_edge.model.card import Input

# `to_s` is where the last alarming window ends, as far as that is known.
EPISODES = f"""
    SELECT wearer, stream, device, stay, {PERSON} AS person, episodes.id, episodes.rowid AS number,
    {NAME} AS name, priority, equipment, measure, value, reason, event, time, since, duration_s,
    no_data_s, age_s, label, model, late, seq, raised, from_s,
    coalesce(to_s, since + duration_s) AS to_s, acknowledged, acknowledged_by, verdict, truth,
    labelled_from_s, labelled_to_s, note, reviews
    FROM episodes JOIN wearers ON wearers.id = wearer
"""
# A diagnosis's time is rounded to this.
SAME_S = 0.001


class StoredSignal(NamedTuple):
    """Channels that share a clock."""

    layout: Layout
    times_s: Array
    values: Array
    """[samples, channels]."""


def stays(
    db: sqlite3.Connection,
    stream: str | None = None,
    device: str | None = None,
    person: str | None = None,
) -> list[sqlite3.Row]:
    """A row for each stay of a device in a stream. Its `id` is the `wearer` of other queries."""
    query = f"""
        SELECT id, stream, device, stay, discharged, {PERSON} AS person, person_name, admitted
        FROM wearers WHERE stream = coalesce(?1, stream) AND device = coalesce(?2, device)
        AND (?3 IS NULL OR {PERSON} = ?3) ORDER BY stream, device, stay
    """
    return db.execute(query, [stream, device, person]).fetchall()


def holders(db: sqlite3.Connection) -> dict[str, Holder]:
    """Whose each device is that has an open stay."""
    query = f"SELECT device, {PERSON}, person_name, admitted FROM wearers WHERE discharged IS NULL"
    return {device: Holder(*holder) for device, *holder in db.execute(query)}


def as_episode(row: sqlite3.Row) -> dict[str, Any]:
    """A row of `EPISODES`."""
    episode: dict[str, Any] = dict(row) | {"reviews": []}
    with suppress(ValueError):
        episode["reviews"] = msgspec.json.decode(row["reviews"] or "[]")
    return episode


def episodes(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float
) -> list[dict[str, Any]]:
    """Those that reach into a span, and the marks, oldest first."""
    which = "wearer = ? AND since <= ? AND (event = 'start' OR since + duration_s >= ?)"
    query = f"{EPISODES} WHERE {which} ORDER BY since, number"
    return [as_episode(row) for row in db.execute(query, [wearer, to_s, from_s])]


def latest_episodes(db: sqlite3.Connection, search: str, limit: int) -> list[dict[str, Any]]:
    """Of the present stays whose device, stream or person has the casefolded `search` in it."""
    chosen = "discharged IS NULL"
    if search:
        words = f"device || ' ' || stream || ' ' || {PERSON} || ' ' || coalesce(person_name, '')"
        named = db.execute(f"SELECT id, {words} FROM wearers")
        numbers = ",".join(str(number) for number, name in named if search in name.casefold())
        chosen += f" AND wearer IN ({numbers})"
    query = f"{EPISODES} WHERE {chosen} AND event != 'marked' ORDER BY episodes.rowid DESC LIMIT ?"
    return [as_episode(row) for row in db.execute(query, [limit])]


def minutes_of(db: sqlite3.Connection, wearer: int, from_s: float, to_s: float) -> minutes.Minutes:
    """Those that are known, in the hours that the span touches and since the last was filed."""
    found = db.execute(
        "SELECT packed, true FROM hours WHERE wearer = ? AND hour BETWEEN ? AND ?"
        " UNION ALL SELECT packed, false FROM new_minutes",
        [wearer, from_s // 3600, to_s // 3600],
    )
    return minutes.merged(
        {
            name: rows if is_all_ours else rows.compress(rows["wearer"] == wearer)
            for name, rows in minutes.unpack_minutes(packed).items()
        }
        for packed, is_all_ours in found.fetchall()
    )


def stored_until_s(db: sqlite3.Connection, wearer: int) -> float:
    """Where a wearer's stored signal ends."""
    (end_s,) = db.execute("SELECT max(end_s) FROM chunks WHERE wearer = ?", [wearer]).fetchone()
    return -math.inf if end_s is None else float(end_s)


def spans(db: sqlite3.Connection, wearer: int, from_s: float, to_s: float) -> Array:
    """[chunks, 3]: the start and end of each chunk of signal, and 1 if it is of a clip."""
    query = """
        SELECT json_group_array(json_array(start_s, end_s, is_clip)) FROM chunks
        WHERE wearer = ? AND end_s >= ? AND start_s <= ?
    """
    (found,) = db.execute(query, [wearer, from_s, to_s]).fetchone()
    return np.array(msgspec.json.decode(found), float).reshape(-1, 3)


def joined(spans_s: Array, gap_s: float) -> Array:
    """[stretches, 2]: spans in order, with those no more than `gap_s` apart made one."""
    starts_s, ends_s = spans_s[np.argsort(spans_s[:, 0]), :2].T
    ends_s = np.maximum.accumulate(ends_s)
    firsts = np.flatnonzero(starts_s - np.append(-math.inf, ends_s)[:-1] > gap_s)
    return np.stack([starts_s[firsts], ends_s[np.append(firsts, len(ends_s))[1:] - 1]], 1)


def within(times_s: Array, stretches_s: Array) -> Array:
    """Which times lie in one of the `joined` stretches."""
    at = np.searchsorted(stretches_s[:, 0], times_s, "right")
    inside: Array = times_s <= np.append(-math.inf, stretches_s[:, 1])[at]
    return inside


def signal_size(db: sqlite3.Connection, wearer: int, from_s: float, to_s: float) -> float:
    query = "SELECT total(size) FROM chunks WHERE wearer = ? AND end_s >= ? AND start_s <= ?"
    return float(db.execute(query, [wearer, from_s, to_s]).fetchone()[0])


def neighbours_s(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float
) -> tuple[float | None, float | None]:
    """Where the stored signal before a span ends, and where that after it starts."""
    query = """
        SELECT (SELECT max(min(end_s, ?2)) FROM chunks WHERE wearer = ?1 AND start_s < ?2),
        (SELECT min(max(start_s, ?3)) FROM chunks WHERE wearer = ?1 AND end_s > ?3)
    """
    before_s, after_s = db.execute(query, [wearer, from_s, to_s]).fetchone()
    return before_s, after_s


def signals(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float, clips_only: bool = False
) -> list[StoredSignal]:
    """The samples in a span, each once. Clips serve only where no recording is."""
    rows = db.execute(
        "SELECT json, is_clip, start_s, end_s, packed"
        " FROM chunks JOIN layouts ON layouts.id = layout"
        " WHERE wearer = ? AND end_s >= ? AND start_s <= ? AND is_clip >= ? ORDER BY chunks.id",
        [wearer, from_s, to_s, clips_only],
    ).fetchall()
    recorded_s = np.array([row[2:4] for row in rows if not row["is_clip"]]).reshape(-1, 2)
    recorded_s = joined(recorded_s + np.array([-SAME_S, SAME_S]), 2.0)
    parts: dict[Layout, list[tuple[Array, Array]]] = {}
    for row, layout, times_s, values in _unpacked(rows):
        keep = (from_s <= times_s) & (times_s <= to_s)
        if row["is_clip"]:
            keep &= ~within(times_s, recorded_s)
        if keep.any():
            parts.setdefault(layout, []).append((times_s[keep], values[keep]))
    return [StoredSignal(layout, *_without_repeats(chunks)) for layout, chunks in parts.items()]


def as_categories(column: Input, codes: Array) -> Array:
    """The text that each code stands for; None for one that is missing or was never seen."""
    names = np.array([*(column.categories or ()), None])
    return names.take(np.where((codes >= 0) & (codes < len(names)), codes, -1).astype(int))


def _unpacked(rows: Sequence[sqlite3.Row]) -> Iterator[tuple[sqlite3.Row, Layout, Array, Array]]:
    """A chunk that is damaged costs only itself, and a lost layout only the channels' names."""
    for row in rows:
        with suppress(ValueError, TypeError):
            times_s, values = unpack(row["packed"])
            layout = Layout(tuple(Input(f"channel {n + 1}") for n in range(values.shape[1])))
            with suppress(ValueError, TypeError):
                layout = msgspec.json.decode(row["json"], type=Layout)
            yield row, layout, times_s, values


def _without_repeats(chunks: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """After a kill, samples may have been stored again. The chunk that starts first has them."""
    kept: list[tuple[Array, Array]] = []
    end_s = -math.inf
    for times_s, values in sorted(chunks, key=lambda chunk: chunk[0][0]):
        if times_s[0] <= end_s + SAME_S:
            known_s = np.sort(np.concatenate([t for t, _ in kept if t[-1] >= times_s[0] - SAME_S]))
            tolerance_s = min(SAME_S, float(np.median(np.diff(times_s, append=math.inf))) / 2)
            is_new = ~within(times_s, known_s[:, None] + np.array([-tolerance_s, tolerance_s]))
            times_s, values = times_s[is_new], values[is_new]
        if len(times_s):
            kept.append((times_s, values))
            end_s = max(end_s, times_s[-1])
    times_s, values = (np.concatenate(arrays) for arrays in zip(*kept, strict=True))
    order = np.argsort(times_s, kind="stable")
    return times_s[order], values[order]
