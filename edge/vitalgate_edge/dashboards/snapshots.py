"""What the live page shows. The daemon's thread makes snapshots; the server only reads them."""

from collections import deque
from collections.abc import Mapping

from msgspec import Struct

from vitalgate_edge.addon import StreamView, WearerView
from vitalgate_edge.core.events import Now
from vitalgate_edge.dashboards.freshness import shelf_life_s
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Health, Rejected

TRACE_POINTS = 120
EVENTS_KEPT = 50
# A point of a trace is a byte: a percentage or `_NO_ANSWER`, plus `_IN_EPISODE`.
_NO_ANSWER, _IN_EPISODE = 127, 128


class WearerFacts(Struct, frozen=True, gc=False):
    latest: Diagnosis
    heard_s: float
    episode_since_s: float | None
    trace: bytes


class StreamFacts(Struct, frozen=True):
    classes: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    shelf_life_s: float


class Snapshot(Struct, frozen=True):
    """Nothing in it is changed once it is made."""

    taken_s: float
    health: Health
    streams: dict[str, StreamFacts]
    wearers: tuple[WearerFacts, ...]
    episodes: tuple[EpisodeEvent, ...]
    rejections: tuple[Rejected, ...]


class Snapshots:
    """Looks at each wearer once a tick, so its cost does not grow with the rate of messages."""

    def __init__(self) -> None:
        self.episodes: deque[EpisodeEvent] = deque(maxlen=EVENTS_KEPT)
        self.rejections: deque[Rejected] = deque(maxlen=EVENTS_KEPT)
        self._streams: dict[str, StreamFacts] = {}
        self._wearers: dict[WearerView, WearerFacts] = {}

    def take(self, views: Mapping[str, StreamView], health: Health, now: Now) -> Snapshot:
        streams, wearers = {}, {}
        for name, stream in views.items():
            classes = stream.model.card.classes, stream.alarm_classes
            streams[name] = StreamFacts(*classes, shelf_life_s(stream))
            # A trace of other classes would mean something else.
            known = self._wearers if streams[name] == self._streams.get(name) else {}
            for wearer in stream.wearers.values():
                facts, latest = known.get(wearer), wearer.latest
                if facts and facts.latest is latest:
                    wearers[wearer] = facts
                elif latest:
                    trace = facts.trace[1 - TRACE_POINTS :] if facts else b""
                    trace += _point(latest, stream.alarm_classes)
                    wearers[wearer] = WearerFacts(
                        latest, wearer.last_heard_s, wearer.episode_since_s, trace
                    )
        self._streams, self._wearers = streams, wearers
        events = tuple(self.episodes), tuple(self.rejections)
        return Snapshot(now.steady_s, health, streams, tuple(wearers.values()), *events)


def _point(latest: Diagnosis, alarm_classes: tuple[str, ...]) -> bytes:
    # After a change of model, the newest diagnosis may still be of the old classes.
    shares = [latest.by_class.get(f"p_{name}") for name in alarm_classes] or [latest.probability]
    point = _NO_ANSWER if None in shares else round(100 * min(1, max(0, sum(filter(None, shares)))))
    return bytes([point + _IN_EPISODE * latest.alarm])
