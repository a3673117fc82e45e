"""A snapshot as the live page's JSON, as Prometheus metrics, and as a verdict on health."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import CURRENT_STATUSES, OUTDATED, age_s, current_status
from vitalgate_edge.dashboards.snapshots import TRACE_POINTS, Snapshot, WearerFacts
from vitalgate_edge.model.decision import Status

# The page's groups, most urgent first.
GROUPS = ("alarm", "no_answer", "silent", "answering")
MAX_WEARERS_SHOWN = 1000
# The daemon makes a snapshot at least once a second, unless it is connecting or stuck.
_STALLED_AFTER_S = 5.0

_COUNTERS = {
    "received": "Messages in.",
    "rejected": "Messages that could not be used.",
    "repeats": "Messages dropped as repeats or retained copies.",
    "shed": "Records, buffers and waiting messages given up at a limit.",
    "diagnoses": "Diagnoses made.",
    "delivered": "Diagnoses and episodes that the broker took.",
    "refused": "Publishes that the broker would not take.",
}


def trouble(snapshot: Snapshot, now: Now) -> str | None:
    """Why no diagnosis can be current, if that is so."""
    if not snapshot.health.connected:
        return "disconnected"
    return "stalled" if now.steady_s - snapshot.taken_s > _STALLED_AFTER_S else None


def board_json(snapshot: Snapshot, now: Now, search: str, only: str, limit: int) -> bytes:
    """The `limit` most urgent wearers that match, and the counts of them all."""
    groups = [_group(snapshot, wearer, now) for wearer in snapshot.wearers]
    search = search.casefold()
    matches = [
        (GROUPS.index(group), wearer.latest.stream, wearer.latest.device, wearer)
        for group, wearer in zip(groups, snapshot.wearers, strict=True)
        if only in ("", group)
        and search in f"{wearer.latest.device} {wearer.latest.stream}".casefold()
    ]
    shown = [
        {
            "stream": stream,
            "device": device,
            "group": GROUPS[urgency],
            "status": _status(snapshot, wearer, now),
            "label": wearer.latest.label,
            "probability": wearer.latest.probability,
            "age_s": round(age_s(wearer.latest.time, wearer.heard_s, now), 1),
            "episode_since": wearer.episode_since_s,
            "time": wearer.latest.time,
            "trace": wearer.trace,
        }
        for urgency, stream, device, wearer in heapq.nsmallest(limit, matches)
    ]
    return msgspec.json.encode(
        {
            "trouble": trouble(snapshot, now),
            "health": snapshot.health,
            "streams": snapshot.streams,
            "counts": dict.fromkeys(GROUPS, 0) | Counter(groups),
            "matches": len(matches),
            "max_shown": MAX_WEARERS_SHOWN,
            "trace_points": TRACE_POINTS,
            "wearers": shown,
            "episodes": snapshot.episodes,
            "rejections": snapshot.rejections,
        }
    )


def _status(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> str:
    limit_s = snapshot.streams[wearer.latest.stream].shelf_life_s
    return current_status(wearer.latest.status, wearer.latest.time, wearer.heard_s, limit_s, now)


def _group(snapshot: Snapshot, wearer: WearerFacts, now: Now) -> str:
    if wearer.episode_since_s is not None:
        return "alarm"
    if _status(snapshot, wearer, now) in (Status.NO_DATA, OUTDATED):
        return "silent"
    return "no_answer" if wearer.latest.probability is None else "answering"


def metrics_text(snapshot: Snapshot, now: Now) -> bytes:
    """Prometheus's text format. Wearers are only counted, since an id may name a patient."""
    health = snapshot.health
    lines: list[str] = []
    for name, meaning in _COUNTERS.items():
        lines += _family(f"{name}_total", "counter", meaning, {"": getattr(health, name)})
    for name, meaning, value in [
        ("healthy", "1 while connected and running.", trouble(snapshot, now) is None),
        ("connected", "1 while connected to the broker.", health.connected),
        ("can_store", "0 while the disk cannot be written.", health.can_store),
        ("problems", "Problems that need an operator.", len(health.problems)),
        ("waiting", "Diagnoses and episodes not yet delivered.", health.waiting),
        ("lag_seconds", "The longest wait since the last health message.", health.lag_s),
        ("uptime_seconds", "Time since the process started.", health.uptime_s),
    ]:
        lines += _family(name, "gauge", meaning, {"": value})
    statuses = Counter((w.latest.stream, _status(snapshot, w, now)) for w in snapshot.wearers)
    alarms = Counter(w.latest.stream for w in snapshot.wearers if w.episode_since_s is not None)
    by_status = {
        _labels(stream=stream, status=status): statuses[stream, status]
        for stream in snapshot.streams
        for status in CURRENT_STATUSES
    }
    by_stream = {_labels(stream=stream): alarms[stream] for stream in snapshot.streams}
    models = {_labels(stream=stream, model=model): 1 for stream, model in health.models.items()}
    lines += _family("wearers", "gauge", "Wearers, by their newest status.", by_status)
    lines += _family("open_episodes", "gauge", "Wearers whose alarm is on.", by_stream)
    lines += _family("model_info", "gauge", "The digest of each stream's model.", models)
    return "".join(lines).encode()


def _family(name: str, kind: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP vitalgate_{name} {meaning}\n# TYPE vitalgate_{name} {kind}\n"
    for labels, value in samples.items():
        yield f"vitalgate_{name}{labels} {value:.15g}\n"


def _labels(**labels: str) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    return (
        "{" + ",".join(f'{key}="{text.translate(escapes)}"' for key, text in labels.items()) + "}"
    )
