"""What the ward's page shows: a card for each wearer, the alarms that wait, and the lists."""

import heapq
from collections import Counter
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from vitalgate_edge.alarm_list import AlarmList
from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import CLOCK_SLACK_S, OUTDATED, age_s
from vitalgate_edge.dashboards.snapshots import EVENTS_KEPT, Snapshot, WearerFacts
from vitalgate_edge.dashboards.traces import TRACE_POINTS
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.model.decision import ESTIMATE, Status

# The page's groups, most urgent first.
GROUPS = ("alarm", "no_answer", "silent", "answering")
MAX_WEARERS_SHOWN = 1000
# Besides the statuses of a diagnosis
_REFUSED, _WAITING = "refused", "waiting"
_GROUP_OF: dict[str, str] = {
    **dict.fromkeys([Status.OK, Status.UNCERTAIN, Status.RECORDING], "answering"),
    **dict.fromkeys([Status.NO_DATA, OUTDATED], "silent"),
}


class BoardQuery(Struct):
    search: str = ""
    only: str = ""
    limit: Annotated[int, Meta(ge=0)] = 48


def board(
    snapshot: Snapshot, history: Recorder | None, alarms: AlarmList, now: Now, asked: BoardQuery
) -> dict[str, Any]:
    """Every alarm and the most urgent other wearers that match, and the counts of them all."""
    search = asked.search.casefold()

    def is_match(stream: str | None, device: str | None) -> bool:
        return search in f"{device or ''} {stream or ''}".casefold()

    groups = [_group(wearer, _status(snapshot, wearer, now)) for wearer in snapshot.wearers]
    matches = [
        (wearer, GROUPS.index(group))
        for wearer, group in zip(snapshot.wearers, groups, strict=True)
        if asked.only in ("", group) and is_match(wearer.stream, wearer.device)
    ]
    episodes = [e for e in _episodes(snapshot) if is_match(e["stream"], e["device"])]
    if history:
        episodes = history.latest_episodes(search, EVENTS_KEPT)
    return {
        "trouble": snapshot.trouble(now),
        "health": snapshot.health,
        "streams": snapshot.streams,
        "has_history": history is not None,
        "counts": dict.fromkeys(GROUPS, 0) | Counter(groups),
        "matches": len(matches),
        "max_shown": MAX_WEARERS_SHOWN,
        "trace_points": TRACE_POINTS,
        "wearers": [card(snapshot, wearer, now) for wearer in _first(matches, search, asked.limit)],
        "waiting": alarms.waiting()[:MAX_WEARERS_SHOWN],
        "alarms_begun": snapshot.alarms_begun,
        "episodes": episodes[:EVENTS_KEPT],
        "rejections": [r for r in snapshot.rejections if is_match(r.stream, r.device)],
    }


def card(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> dict[str, Any]:
    status, latest, heard_s = _status(snapshot, wearer, now), wearer.latest, wearer.heard_s
    stream = snapshot.streams[wearer.stream]
    shown = {
        "stream": wearer.stream,
        "device": wearer.device,
        "group": _group(wearer, status),
        "status": status,
        "episode_since": wearer.episode_since_s,
        "alarm_label": wearer.alarm_label,
        "refusal": wearer.refusals and wearer.refusals.reason,
        "age_s": None if heard_s is None else round(now.steady_s - heard_s, 1),
        "trace": wearer.trace,
    }
    if latest and status == latest.status:
        keys = ("label", "probability", "reason", "plausible")
        shown |= {key: getattr(latest, key) for key in keys} | latest.measures
        if stream.quantity:
            shown |= {key: latest.by_class.get(key) for key in ESTIMATE}
    if latest and heard_s is not None and latest.status != Status.NO_DATA:
        shown["age_s"] = round(age_s(latest.time, heard_s, now), 1)
        # How old its newest answer was when its last message came; below 0 for a fast clock
        behind_s = now.wall_s - (now.steady_s - heard_s) - latest.time
        if not -CLOCK_SLACK_S < behind_s < CLOCK_SLACK_S + 2 * stream.hop_s:
            shown["behind_s"] = round(behind_s)
    return shown


def _first(matches: list[tuple[WearerFacts, int]], search: str, limit: int) -> list[WearerFacts]:
    """The wearer with the very id that is searched for, every alarm, and then the most urgent."""
    ranked = [
        (w.device.casefold() != search, group, -(w.episode_since_s or 0), w.stream, w.device, w)
        for w, group in matches
    ]
    least = sum(not is_other or GROUPS[group] == "alarm" for is_other, group, *_ in ranked)
    return [rank[-1] for rank in heapq.nsmallest(min(max(limit, least), MAX_WEARERS_SHOWN), ranked)]


def _status(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> str:
    """A current answer is shown until two messages in a row have been refused."""
    status = snapshot.status_of(wearer, now) or _WAITING
    if wearer.refusals and (wearer.refusals.in_a_row > 1 or _GROUP_OF.get(status) != "answering"):
        return _REFUSED
    return status


def _group(wearer: WearerFacts, status: str) -> str:
    return "alarm" if wearer.episode_since_s is not None else _GROUP_OF.get(status, "no_answer")


def _episodes(snapshot: Snapshot) -> list[dict[str, Any]]:
    """With no history: those since the start, and then the older ones that are still open."""
    listed = {(episode.stream, episode.device, episode.since) for episode in snapshot.episodes}
    return [asdict(episode) for episode in snapshot.episodes] + [
        {"stream": w.stream, "device": w.device, "since": since_s, "label": w.alarm_label}
        | {"event": "start"}
        for w in snapshot.wearers
        if (since_s := w.episode_since_s) is not None
        and (w.stream, w.device, since_s) not in listed
    ]
