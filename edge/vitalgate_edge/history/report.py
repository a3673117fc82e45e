"""One wearer's timeline, and a summary of each day in the manner of a Holter report."""

import math
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.history import minutes, queries
from vitalgate_edge.history.minutes import ANALYSABLE, ANSWER, NO_MINUTES, WORN, Minutes

MAX_EPISODES_LISTED = 1000
_MOST_STEPS = 720

Episode = dict[str, Any]


def report(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float, midnights_s: Sequence[float]
) -> dict[str, Any]:
    """The reader gives the `midnights_s` that part the days, since only it knows its time zone.

    The days and their total count only what lies in the span.
    """
    episodes = measured_episodes(db, wearer, from_s, to_s)
    rows = queries.minutes_of(db, wearer, from_s, to_s)
    spans_s = queries.spans(db, wearer, min([from_s, *(e["from_s"] for e in episodes)]), math.inf)
    stored_s = queries.joined(spans_s, 0)
    listed = episodes[: -MAX_EPISODES_LISTED - 1 : -1]
    for episode in listed:
        # For an alarm, the signal that raised it; for a mark, any of its stretch.
        until_s = episode["to_s" if episode["event"] == "marked" else "raised"]
        at = np.searchsorted(stored_s[:, 1], episode["raised"] - 0.01)
        episode["has_signal"] = bool(at < len(stored_s) and stored_s[at, 0] <= until_s + 0.01)

    alarms = [episode for episode in episodes if episode["event"] != "marked"]
    of_patient = [alarm for alarm in alarms if not alarm["equipment"]]
    of_equipment = [alarm for alarm in alarms if alarm["equipment"]]
    step_s = 60 * math.ceil((to_s - from_s) / 60 / _MOST_STEPS)
    edges_s = np.arange(from_s // step_s, to_s // step_s + 2) * step_s
    days_s = [from_s, *(time_s for time_s in midnights_s if from_s < time_s < to_s), to_s]
    return {
        "timeline": _between(rows, edges_s),
        "days": _summary(rows, of_patient, of_equipment, np.array(days_s)),
        "total": _summary(rows, of_patient, of_equipment, np.array([from_s, to_s])),
        "episodes": listed,
        "episode_count": len(episodes),
        "alarms_s": queries.joined(_spans_s(of_patient), step_s / 60).tolist(),
        "equipment_s": queries.joined(_spans_s(of_equipment), step_s / 60).tolist(),
        "stored_s": queries.joined(spans_s[spans_s[:, 0] <= to_s], step_s / 6).tolist(),
    }


def measured_episodes(
    db: sqlite3.Connection, wearer: int, from_s: float, to_s: float
) -> list[Episode]:
    """Those of `queries.episodes`. An open one has lasted for as long as its wearer was heard."""
    episodes = queries.episodes(db, wearer, from_s, to_s)
    if still_open := [episode for episode in episodes if episode["event"] == "start"]:
        heard_s = _heard_s(db, wearer) or -math.inf
        for episode in still_open:
            episode["to_s"] = max(episode["to_s"], heard_s)
            episode["duration_s"] = round(episode["to_s"] - episode["since"], 3)
    return episodes


def last_known_s(db: sqlite3.Connection, wearer: int) -> float | None:
    """About when a wearer's history ends, by its own clock."""
    (since_s,) = db.execute("SELECT max(since) FROM episodes WHERE wearer = ?", [wearer]).fetchone()
    times_s = since_s, _heard_s(db, wearer), queries.stored_until_s(db, wearer)
    return max((time_s for time_s in times_s if time_s and math.isfinite(time_s)), default=None)


def _heard_s(db: sqlite3.Connection, wearer: int) -> int | None:
    (hour,) = db.execute("SELECT max(hour) FROM hours WHERE wearer = ?", [wearer]).fetchone()
    rows = queries.minutes_of(db, wearer, 3600 * (hour or 0), 3600 * (hour or 0))
    return minutes.last_second(rows.get(WORN, NO_MINUTES))


def _between(rows: Minutes, edges_s: Array) -> dict[str, Any]:
    def seconds(series: str) -> list[int]:
        return list(np.diff(minutes.seconds_before(rows.get(series, NO_MINUTES), edges_s)).tolist())

    return {
        "edges_s": edges_s.tolist(),
        "worn_s": seconds(WORN),
        "analysable_s": seconds(ANALYSABLE),
        "answer": minutes.figures(rows.get(ANSWER, NO_MINUTES), edges_s),
        "measures": {
            name: minutes.figures(series, edges_s)
            for name, series in rows.items()
            if name not in (WORN, ANALYSABLE, ANSWER)
        },
    }


def _summary(
    rows: Minutes, of_patient: list[Episode], of_equipment: list[Episode], edges_s: Array
) -> dict[str, Any]:
    by_name = defaultdict(list)
    for alarm in of_patient:
        by_name[alarm["name"]].append(alarm)
    return {
        **_between(rows, edges_s),
        **_burden(rows, of_patient, edges_s),
        "by_name": {name: _burden(rows, alarms, edges_s) for name, alarms in by_name.items()},
        "equipment_episodes": np.bincount(
            _first_parts(of_equipment, edges_s), minlength=len(edges_s) - 1
        ).tolist(),
    }


def _burden(rows: Minutes, alarms: list[Episode], edges_s: Array) -> dict[str, Any]:
    """Only time in which their rules had evidence counts, so no figure is above the time worn.

    An episode counts where it first shows, and its time where it lasted.
    """
    evidence = {alarm["measure"] if alarm["measure"] in rows else ANALYSABLE for alarm in alarms}
    watched = minutes.known_in_any(rows.get(name, NO_MINUTES) for name in evidence or [ANALYSABLE])

    def watched_s(spans_s: Array, from_s: float, to_s: float) -> Array:
        return np.diff(minutes.seconds_before(watched, spans_s.round().clip(from_s, to_s)))[:, 0]

    parts, longest_s = _first_parts(alarms, edges_s), np.zeros(len(edges_s) - 1, int)
    np.maximum.at(longest_s, parts, watched_s(_spans_s(alarms), edges_s[0], edges_s[-1]))
    apart_s = queries.joined(_spans_s(alarms), 0)
    return {
        "watched_s": np.diff(minutes.seconds_before(watched, edges_s)).tolist(),
        "in_episode_s": [int(watched_s(apart_s, *edges).sum()) for edges in pairwise(edges_s)],
        "unwatched_s": [
            int(np.diff(apart_s.round().clip(*edges)).sum() - watched_s(apart_s, *edges).sum())
            for edges in pairwise(edges_s)
        ],
        "episodes": np.bincount(parts, minlength=len(longest_s)).tolist(),
        "longest_s": longest_s.tolist(),
    }


def _first_parts(alarms: list[Episode], edges_s: Array) -> Array:
    """For each, the index of the first part between the edges into which it reaches."""
    return np.searchsorted(edges_s[1:-1], _spans_s(alarms)[:, 0], "right")


def _spans_s(alarms: list[Episode]) -> Array:
    return np.array([(e["since"], e["since"] + e["duration_s"]) for e in alarms]).reshape(-1, 2)
