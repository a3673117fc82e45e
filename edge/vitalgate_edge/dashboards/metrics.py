"""A snapshot as Prometheus metrics."""

from collections import Counter
from collections.abc import Iterator, Mapping

from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import CURRENT_STATUSES
from vitalgate_edge.dashboards.snapshots import Snapshot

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


def metrics_text(snapshot: Snapshot, now: Now) -> bytes:
    """Prometheus's text format. Wearers are only counted, since an id may name a patient."""
    health = snapshot.health
    lines: list[str] = []
    for name, meaning in _COUNTERS.items():
        lines += _family(f"{name}_total", "counter", meaning, {"": getattr(health, name)})
    for name, meaning, value in [
        ("healthy", "1 while connected and running.", snapshot.trouble(now) is None),
        ("connected", "1 while connected to the broker.", health.connected),
        ("can_store", "0 while the disk cannot be written.", health.can_store),
        ("problems", "Problems that need an operator.", len(health.problems)),
        ("waiting", "Diagnoses and episodes not yet delivered.", health.waiting),
        ("unacknowledged", "Alarms that wait for an acknowledgement.", health.unacknowledged),
        ("lag_seconds", "The longest wait since the last health message.", health.lag_s),
        ("uptime_seconds", "Time since the process started.", health.uptime_s),
    ]:
        lines += _family(name, "gauge", meaning, {"": value})
    statuses = Counter((w.stream, snapshot.status_of(w, now)) for w in snapshot.wearers)
    alarms = Counter(w.stream for w in snapshot.wearers if w.is_in_alarm)
    by_rule = Counter((w.stream, alarm.name) for w in snapshot.wearers for alarm in w.alarms)
    by_status = {
        _labels(stream=stream, status=status): statuses[stream, status]
        for stream in snapshot.streams
        for status in CURRENT_STATUSES
    }
    by_stream = {_labels(stream=stream): alarms[stream] for stream in snapshot.streams}
    rules = {
        _labels(stream=stream, name=name, priority=rule.priority): by_rule[stream, name]
        for stream, facts in snapshot.streams.items()
        for name, rule in facts.rules.items()
    }
    models = {_labels(stream=stream, model=model): 1 for stream, model in health.models.items()}
    lines += _family("wearers", "gauge", "Wearers, by their newest status.", by_status)
    lines += _family("open_episodes", "gauge", "Wearers who are in alarm.", by_stream)
    lines += _family("alarms", "gauge", "Wearers for whom a rule is on.", rules)
    lines += _family("info", "gauge", "The version.", {_labels(version=health.version): 1})
    lines += _family("model_info", "gauge", "The digest of each stream's model.", models)
    moved = {
        _labels(stream=s, input=name): 1 for s, names in health.drift.items() for name in names
    }
    lines += _family("drift", "gauge", "1 for each input that has moved from training.", moved)
    return "".join(lines).encode()


def _family(name: str, kind: str, meaning: str, samples: Mapping[str, float]) -> Iterator[str]:
    yield f"# HELP vitalgate_{name} {meaning}\n# TYPE vitalgate_{name} {kind}\n"
    for labels, value in samples.items():
        yield f"vitalgate_{name}{labels} {value:.15g}\n"


def _labels(**labels: str) -> str:
    escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
    pairs = ",".join(f'{key}="{text.translate(escapes)}"' for key, text in labels.items())
    return f"{{{pairs}}}"
