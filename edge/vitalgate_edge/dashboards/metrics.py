"""A snapshot as Prometheus metrics, and as a verdict on health."""

from collections import Counter
from collections.abc import Iterator, Mapping

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import CURRENT_STATUSES
from vitalgate_edge.dashboards.snapshots import Snapshot

# The daemon makes a snapshot at least once a second, unless it is connecting or stuck.
_STALLED_AFTER_S = 5.0
# A quiet broker is pinged within three seconds.
_UNANSWERED_AFTER_S = 4.0

_COUNTERS = {
    "received": "Messages in.",
    "rejected": "Messages that could not be used.",
    "unrouted": "Messages on a topic that no stream reads.",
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
    if now.steady_s - snapshot.taken_s > _STALLED_AFTER_S:
        return "stalled"
    return "unanswered" if snapshot.broker_quiet_s > _UNANSWERED_AFTER_S else None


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
    statuses = Counter((w.stream, snapshot.status_of(w, now)) for w in snapshot.wearers)
    alarms = Counter(w.stream for w in snapshot.wearers if w.episode_since_s is not None)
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
