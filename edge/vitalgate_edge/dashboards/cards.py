"""A person's card: their alarms, their vital signs, and how each of their devices is doing."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import CLOCK_SLACK_S, OUTDATED, age_s
from vitalgate_edge.dashboards.snapshots import Snapshot, WearerFacts
from vitalgate_edge.model.decision import ESTIMATE, Status
from vitalgate_edge.model.rules import PRIORITIES

# The page's groups, most urgent first.
GROUPS = ("alarm", "no_answer", "silent", "answering")
# Besides the statuses of a diagnosis
_REFUSED, _WAITING = "refused", "waiting"
_GROUP_OF: dict[str, str] = {
    **dict.fromkeys([Status.OK, Status.UNCERTAIN, Status.RECORDING], "answering"),
    **dict.fromkeys([Status.NO_DATA, OUTDATED], "silent"),
}


def group_of(snapshot: Snapshot, theirs: Sequence[WearerFacts], now: Now) -> str:
    """A cuff is silent for most of the day, so one silent device counts only once it alarms."""
    has_alarms = any(wearer.alarms for wearer in theirs)
    if has_alarms and any(wearer.is_in_alarm for wearer in theirs):
        return "alarm"
    groups = {_GROUP_OF.get(_status(snapshot, wearer, now), "no_answer") for wearer in theirs}
    if groups <= {"silent"}:
        return "silent"
    return "no_answer" if has_alarms or "no_answer" in groups else "answering"


def card(
    snapshot: Snapshot, id: str, theirs: Sequence[WearerFacts], now: Now, in_detail: bool = False
) -> dict[str, Any]:
    alarms = [
        asdict(alarm) | {"stream": wearer.stream, "device": wearer.device}
        for wearer in theirs
        for alarm in wearer.alarms
    ]
    alarms.sort(key=lambda alarm: (alarm["equipment"], PRIORITIES.index(alarm["priority"])))
    devices = [_device(snapshot, w, now) | {"trace": w.trace if in_detail else b""} for w in theirs]
    return {
        "id": id,
        "admitted": snapshot.people.get(id),
        "group": group_of(snapshot, theirs, now),
        "alarms": alarms,
        "devices": devices,
    }


def _device(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> dict[str, Any]:
    status, latest, heard_s = _status(snapshot, wearer, now), wearer.latest, wearer.heard_s
    stream = snapshot.streams[wearer.stream]
    current = latest.measures if latest and status == latest.status else {}
    shown: dict[str, Any] = {
        "stream": wearer.stream,
        "device": wearer.device,
        "group": _GROUP_OF.get(status, "no_answer"),
        "status": status,
        "refusal": wearer.refusals and wearer.refusals.reason,
        "age_s": None if heard_s is None else round(now.steady_s - heard_s, 1),
        "readings": _readings(wearer, current, now),
    }
    if latest and status == latest.status:
        keys = ("label", "probability", "reason", "plausible")
        shown |= {key: getattr(latest, key) for key in keys}
        if stream.quantity:
            shown |= {key: latest.by_class.get(key) for key in ESTIMATE}
    if latest and heard_s is not None and latest.status != Status.NO_DATA:
        shown["age_s"] = round(age_s(latest.time + wearer.lag_s, heard_s, now), 1)
        # How old its newest answer was when its last message came; below 0 for a fast clock
        behind_s = now.wall_s - (now.steady_s - heard_s) - latest.time
        if not -CLOCK_SLACK_S < behind_s < CLOCK_SLACK_S + 2 * stream.hop_s:
            shown["behind_s"] = round(behind_s)
    return shown


def _readings(wearer: WearerFacts, current: dict[str, float | None], now: Now) -> dict[str, Any]:
    """By name, each value, and its age if it no longer speaks for the present."""
    old = {
        name: {"value": value, "old_s": max(0, round(now.wall_s - wearer.lag_s - time_s))}
        for name, (value, time_s) in wearer.readings.items()
    }
    return old | {name: {"value": value} for name, value in current.items() if value is not None}


def _status(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> str:
    """A current answer is shown until two messages in a row have been refused."""
    status = snapshot.status_of(wearer, now) or _WAITING
    if wearer.refusals and (wearer.refusals.in_a_row > 1 or _GROUP_OF.get(status) != "answering"):
        return _REFUSED
    return status
