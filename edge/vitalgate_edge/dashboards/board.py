"""What the ward's page, the operator's page and the header of every page show."""

import heapq
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import asdict

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.cards import GROUPS, card, group_of
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.dashboards.snapshots import EVENTS_KEPT, Snapshot, WearerFacts
from vitalgate_edge.model.rules import PRIORITIES

MAX_SHOWN = 1000


class BoardQuery(Struct):
    search: str = ""
    only: str = ""
    limit: Annotated[int, Meta(ge=0)] = 48


def header(site: Site, now: Now) -> dict[str, Any]:
    """Every page tells of every alarm."""
    snapshot, waiting = site.snapshot, site.alarms.waiting()
    waiting.sort(
        key=lambda alarm: (alarm.equipment, PRIORITIES.index(alarm.priority), alarm.event == "end")
    )
    return {
        "trouble": snapshot.trouble(now),
        "time": now.wall_s,
        "health": snapshot.health,
        "streams": snapshot.streams,
        "has_history": site.history is not None,
        "has_token": site.has_token,
        "in_alarm": len({wearer.person for wearer in snapshot.wearers if wearer.is_in_alarm}),
        "waiting": [_named(snapshot, asdict(alarm)) for alarm in waiting[:MAX_SHOWN]],
        "acknowledged": [
            _named(snapshot, asdict(alarm)) for alarm in site.alarms.acknowledged()[:MAX_SHOWN]
        ],
    }


def board(site: Site, now: Now, asked: BoardQuery) -> dict[str, Any]:
    """Everyone in alarm and the most urgent others that match, and the counts of them all."""
    snapshot, search = site.snapshot, asked.search.casefold()
    people: dict[str, list[WearerFacts]] = {id: [] for id in snapshot.people}
    for wearer in snapshot.wearers:
        people.setdefault(wearer.person, []).append(wearer)
    groups = {id: group_of(snapshot, theirs, now) for id, theirs in people.items()}
    found = {id for id in people if not search or search in _words(snapshot, id, people[id])}
    ranked = [
        (id.casefold() != search, GROUPS.index(groups[id]), *_urgency(people[id]), id)
        for id in found
        if asked.only in ("", groups[id])
    ]
    least = sum(not is_other or GROUPS[group] == "alarm" for is_other, group, *_ in ranked)
    first = heapq.nsmallest(min(max(asked.limit, least), MAX_SHOWN), ranked)
    episodes = site.history.latest_episodes(search, EVENTS_KEPT) if site.history else None
    if episodes is None:  # the alarm list has the recent ones, whatever the disk does
        alarms = (
            alarm for alarm in site.alarms.newest_first() if not search or alarm.person in found
        )
        episodes = [asdict(alarm) for alarm in islice(alarms, EVENTS_KEPT)]
    return header(site, now) | {
        "counts": dict.fromkeys(GROUPS, 0) | Counter(groups.values()),
        "matches": len(ranked),
        "max_shown": MAX_SHOWN,
        "people": [card(snapshot, id, people[id], now) for *_, id in first],
        "episodes": [_named(snapshot, episode) for episode in episodes],
    }


def operators_view(site: Site, now: Now) -> dict[str, Any]:
    return header(site, now) | {"rejections": site.snapshot.rejections}


def free_devices(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Those that are heard and given to no one."""
    given = snapshot.owners
    streams: dict[str, list[str]] = {}
    for wearer in snapshot.wearers:
        if wearer.device not in given:
            streams.setdefault(wearer.device, []).append(wearer.stream)
    return [{"device": device, "streams": streams[device]} for device in sorted(streams)]


def _named(snapshot: Snapshot, alarm: dict[str, Any]) -> dict[str, Any]:
    person = snapshot.people.get(alarm["person"])
    return alarm | {"person_name": person and person.name}


def _words(snapshot: Snapshot, id: str, theirs: Sequence[WearerFacts]) -> str:
    person = snapshot.people.get(id)
    given = [person.name or "", *person.devices] if person else []
    return " ".join([id, *given, *(f"{w.device} {w.stream}" for w in theirs)]).casefold()


def _urgency(theirs: Sequence[WearerFacts]) -> tuple[float, float]:
    """The gravest alarm first, and then the newest."""
    alarms = (alarm for wearer in theirs for alarm in wearer.alarms if not alarm.equipment)
    return min(((PRIORITIES.index(a.priority), -a.since) for a in alarms), default=(0, 0))
