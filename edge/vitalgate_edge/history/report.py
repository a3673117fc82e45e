"""One wearer's timeline, and a summary of each day in the manner of a Holter report."""

import math
import sqlite3
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import minutes, queries

MAX_EPISODES_LISTED = 1000
_MOST_STEPS = 720


def report(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float, midnights_s: Sequence[float]
) -> dict[str, Any]:
    """The reader gives the `midnights_s` that part the days, since only it knows its time zone."""
    first_s, last_s = min(from_s, *midnights_s), max(to_s, *midnights_s)
    rows = queries.minutes_of(db, wearer, first_s, last_s)
    episodes = [dict(row) for row in queries.episodes(db, wearer, first_s, last_s)]
    # An open episode has lasted for as long as its wearer was heard.
    heard_s = (
        60 * int(rows[-1]["minute"]) + int(rows[-1]["worn"]).bit_length() - 1 if len(rows) else 0
    )
    for episode in episodes:
        if episode["event"] == "start":
            episode["to_s"] = max(episode["to_s"], heard_s)
            episode["duration_s"] = episode["to_s"] - episode["since"]
    alarms = [
        (e["since"], e["since"] + e["duration_s"]) for e in episodes if e["event"] != "marked"
    ]
    alarms_s = np.array(alarms).reshape(-1, 2)

    shown = [e for e in episodes if e["since"] <= to_s and e["since"] + e["duration_s"] >= from_s]
    spans_s = queries.spans(db, wearer, min([from_s, *(e["from_s"] for e in shown)]), math.inf)
    stored_s = queries.joined(spans_s, 0)
    listed = shown[: -MAX_EPISODES_LISTED - 1 : -1]
    for episode in listed:
        # For an alarm, the signal that raised it; for a mark, any of its stretch.
        until_s = episode["to_s" if episode["event"] == "marked" else "raised"]
        at = np.searchsorted(stored_s[:, 1], episode["raised"] - 0.01)
        episode["has_signal"] = bool(at < len(stored_s) and stored_s[at, 0] <= until_s + 0.01)

    step_s = 60 * math.ceil((to_s - from_s) / 60 / _MOST_STEPS)
    edges_s = np.arange(from_s // step_s, to_s // step_s + 2) * step_s
    return {
        "timeline": {"edges_s": edges_s.tolist(), **_between(rows, edges_s)},
        "days": _days(rows, alarms_s, np.array(midnights_s)),
        "episodes": listed,
        "episode_count": len(shown),
        "alarms_s": queries.joined(alarms_s, step_s / 60).tolist(),
        "stored_s": queries.joined(spans_s[spans_s[:, 0] <= to_s], step_s / 6).tolist(),
    }


def last_known_s(db: sqlite3.Connection, wearer: int) -> float | None:
    """About when a wearer's history ends, by its own clock."""
    query = """
        SELECT (SELECT max(hour) FROM hours WHERE wearer = ?1),
        (SELECT max(end_s) FROM chunks WHERE wearer = ?1),
        (SELECT max(since) FROM episodes WHERE wearer = ?1)
    """
    hour, *times_s = db.execute(query, [wearer]).fetchone()
    rows = queries.minutes_of(db, wearer, 3600 * (hour or 0), 3600 * (hour or 0))
    times_s += [60 * int(minute) + 60 for minute in rows["minute"][-1:]]
    return max(filter(None, times_s), default=None)


def _between(rows: Array, edges_s: Array) -> dict[str, Any]:
    seconds = {
        f"{field}_s": np.diff(minutes.seconds_before(rows, field, edges_s)).tolist()
        for field in ("worn", "analysable")
    }
    return seconds | minutes.measures(rows, edges_s)


def _days(rows: Array, alarms_s: Array, midnights_s: Array) -> dict[str, Any]:
    """An episode counts for the day on which it began, and its time for the days it lasted."""
    apart_s = queries.joined(alarms_s, 0).round()
    in_episode_s, counts, longest_s = [], [], []
    for start_s, end_s in pairwise(midnights_s):
        before = minutes.seconds_before(rows, "analysable", apart_s.clip(start_s, end_s))
        in_episode_s.append(int(np.diff(before).sum()))
        begun_s = alarms_s[(start_s <= alarms_s[:, 0]) & (alarms_s[:, 0] < end_s)]
        counts.append(len(begun_s))
        longest_s.append(float(np.diff(begun_s).max(initial=0)))
    figures = {"in_episode_s": in_episode_s, "episodes": counts, "longest_s": longest_s}
    return {"edges_s": midnights_s.tolist(), **figures, **_between(rows, midnights_s)}
