"""What a Holter report says of a span: each measure's extremes and counts, and a strip of each."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.dashboards.drawing import LONGEST_ON_PAPER_S, drawn
from vitalgate_edge.dashboards.streams import StreamFacts
from vitalgate_edge.history import minutes, queries, report
from vitalgate_edge.history.explaining import beats_in, windows_of
from vitalgate_edge.history.minutes import ANALYSABLE, NO_MINUTES, Minutes
from vitalgate_edge.model import Model
from vitalgate_edge.model.measures import COUNTS, EVENTS
from vitalgate_edge.model.rules import PRIORITIES

# Two lines of paper around the end of the window that showed the finding
_BEFORE_S, _AFTER_S = 11, 3

Finding = dict[str, Any]


def summary(
    db: sqlite3.Connection,
    wearer: int,
    from_s: float,
    to_s: float,
    midnights_s: Sequence[float],
) -> dict[str, Any]:
    """The history's report, with `findings`, and the time that each episode was watched.

    Measures are kept by the minute, so the span grows to whole minutes.
    """
    from_s, to_s = 60 * math.floor(from_s / 60), 60 * math.ceil(to_s / 60)
    found = report.report(db, wearer, from_s, to_s, midnights_s)
    earliest_s = min([from_s, *(episode["since"] for episode in found["episodes"])])
    latest_s = max([to_s, *(episode["to_s"] for episode in found["episodes"])])
    rows = queries.minutes_of(db, wearer, earliest_s, latest_s)
    for episode in found["episodes"]:
        evidence = rows.get(episode["measure"], rows.get(ANALYSABLE, NO_MINUTES))
        ends_s = np.round([episode["since"], episode["since"] + episode["duration_s"]])
        episode["watched_s"] = int(np.diff(minutes.seconds_before(evidence, ends_s))[0])
    within = {
        name: series[(from_s / 60 <= series["minute"]) & (series["minute"] < to_s / 60)]
        for name, series in rows.items()
        if name in found["total"]["measures"]
    }
    findings = list(_findings(within, found["total"]["measures"]))
    for name in (*COUNTS, *EVENTS):  # they have no mean to draw
        found["timeline"]["measures"].pop(name, None)
    return found | {"findings": findings, "from_s": from_s, "to_s": to_s}


def _findings(rows: Minutes, totals: dict[str, Any]) -> Iterator[Finding]:
    """Their times are those of a minute's start."""
    for name, series in rows.items():
        if not len(series):
            continue
        low, high = series[series["low"].argmin()], series[series["high"].argmax()]
        finding = {"measure": name, "high": float(high["high"]), "high_s": 60 * int(high["minute"])}
        count = {"count": float(series["total"].sum(dtype=float))}
        if name in COUNTS:
            most_s = 60 * int(series["minute"][series["total"].argmax()])
            yield finding | count | {"kind": "count", "high_s": most_s}
        elif name in EVENTS:
            yield finding | count | {"kind": "event", "least": EVENTS[name]}
        else:
            lowest = {"low": float(low["low"]), "low_s": 60 * int(low["minute"])}
            yield finding | lowest | {"kind": "range", "mean": totals[name]["mean"][0]}


def strip(
    db: sqlite3.Connection, model: Model | None, wearer: int, from_s: float, to_s: float
) -> dict[str, Any]:
    """The stored signal of a span, with its beats and its episodes."""
    found, beats = queries.signals(db, wearer, from_s, to_s), []
    for signal in found:
        if model and signal.times_s[-1] - signal.times_s[0] <= LONGEST_ON_PAPER_S:
            beats += beats_in(model, signal)
    return {
        "from_s": from_s,
        "to_s": to_s,
        "signals": [drawn(signal) for signal in found],
        "episodes": report.measured_episodes(db, wearer, from_s, to_s),
        "beats": beats,
    }


def worst_strips(
    db: sqlite3.Connection,
    wearer: int,
    stream: StreamFacts | None,
    model: Model | None,
    summarised: dict[str, Any],
) -> Iterator[dict[str, Any]]:
    """Of the onset of each rule's worst episode, and then of each finding about the heart."""

    def around(time_s: float) -> dict[str, Any]:
        from_s = time_s - _BEFORE_S
        stored_s = [one.times_s[0] for one in queries.signals(db, wearer, from_s, time_s)]
        from_s = max(from_s, float(min(stored_s, default=from_s)))
        return strip(db, model, wearer, from_s, from_s + _BEFORE_S + _AFTER_S)

    alarms = [e for e in summarised["episodes"] if e["event"] != "marked" and not e["equipment"]]
    alarms.sort(key=lambda e: (e["verdict"] != "false", e["has_signal"], e["watched_s"]))
    longest = {alarm["name"]: alarm for alarm in alarms}.values()
    for alarm in sorted(longest, key=lambda e: PRIORITIES.index(e["priority"])):
        yield around(alarm["since"]) | {"episode": alarm}
    if not (stream and model and stream.has_heart_signal):
        return
    for finding in summarised["findings"]:
        name, sides = finding["measure"], ["high"]
        if finding["kind"] == "range":
            sides = ["low", "high"] * (name in stream.vitals)
        elif not finding["count"] or COUNTS.get(name) is False:
            sides = []
        for side in sides:
            time_s = _worst_s(db, wearer, model, name, side, finding[f"{side}_s"])
            yield around(time_s) | {"finding": finding, "side": side}


def _worst_s(
    db: sqlite3.Connection, wearer: int, model: Model, name: str, side: str, minute_s: float
) -> float:
    """The history knows only the minute, so the model looks at that minute's signal again."""
    window, names = model.card.window, {measure.name for measure in model.card.measures}
    assert window
    # The first answer after a gap speaks for its whole window, and may end in the next minute.
    for from_s, to_s in ((0, 60), (60, 60 + window.length_s)):
        ends_s: Array = minute_s + np.arange(from_s, to_s, window.hop_s / 4)
        for signal in queries.signals(db, wearer, ends_s[0] - window.length_s, ends_s[-1]):
            if name in names and signal.layout.inputs[0].name == model.card.inputs[0].name:
                x = windows_of(model.card, signal, ends_s - window.length_s)
                values = model.diagnose(x).measures[name] * (1 if side == "high" else -1)
                if np.isfinite(values).any():
                    return float(ends_s[np.nanargmax(values)])
    return minute_s + 30
