"""What the live page shows. The daemon's thread makes snapshots; the server only reads them."""

from collections import deque
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vitalgate_edge.addon import StreamView, WearerView
from vitalgate_edge.core.events import Discharged, Event, Now, Rejection
from vitalgate_edge.dashboards.freshness import current_status, hop_s, shelf_life_s
from vitalgate_edge.dashboards.traces import TRACE_POINTS, point_of, scaled
from vitalgate_edge.messages import Diagnosis, EpisodeEvent, Health, Rejected
from vitalgate_edge.model.card import Quantity

EVENTS_KEPT = 50
_MOST_REFUSED_WEARERS = 1000
# A snapshot is taken each tick, at least once a second, unless the daemon is held up.
_STALLED_AFTER_S = 5.0
# A quiet broker is pinged within three seconds.
_UNANSWERED_AFTER_S = 4.0


class Refusals(Struct, frozen=True, gc=False):
    """Of one wearer's messages."""

    reason: str
    at_s: float
    in_a_row: int
    heard_s: float | None
    """When its last good message had come. A newer one ends these refusals."""


class WearerFacts(Struct, frozen=True, gc=False):
    stream: str
    device: str
    latest: Diagnosis | None = None
    heard_s: float | None = None
    """None if nothing good has come since the gateway started."""
    episode_since_s: float | None = None
    alarm_label: str | None = None
    trace: bytes = b""
    refusals: Refusals | None = None
    values: tuple[float | None, ...] = ()
    """For a model that gives a number: those behind the trace."""


class StreamFacts(Struct, frozen=True):
    classes: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    quantity: Quantity | None
    shelf_life_s: float
    hop_s: float


class Snapshot(Struct, frozen=True):
    """Nothing in it is changed once it is made."""

    taken_s: float
    health: Health
    broker_quiet_s: float
    streams: dict[str, StreamFacts]
    wearers: tuple[WearerFacts, ...]
    episodes: tuple[EpisodeEvent, ...]
    """Each episode's newest event, with the label of its start."""
    rejections: tuple[Rejected, ...]
    alarms_begun: int
    """Live ones, since the gateway started."""

    def trouble(self, now: Now) -> str | None:
        """Why no diagnosis can be current, if that is so."""
        if not self.health.connected:
            return "disconnected"
        if now.steady_s - self.taken_s > _STALLED_AFTER_S:
            return "stalled"
        return "unanswered" if self.broker_quiet_s > _UNANSWERED_AFTER_S else None

    def status_of(self, wearer: WearerFacts, now: Now) -> str | None:
        """That of its newest diagnosis, or `outdated`."""
        if not (latest := wearer.latest):
            return None
        limit_s = self.streams[wearer.stream].shelf_life_s
        return current_status(latest.status, latest.time, wearer.heard_s or 0, limit_s, now)


class Snapshots:
    """Looks at each wearer once a tick, so its cost does not grow with the rate of messages."""

    def __init__(self) -> None:
        self.rejections: deque[Rejected] = deque(maxlen=EVENTS_KEPT)
        self._episodes: dict[tuple[str, str, float], EpisodeEvent] = {}
        self._refusals: dict[tuple[str, str], Refusals] = {}
        self._streams: dict[str, StreamFacts] = {}
        self._wearers: dict[WearerView, WearerFacts] = {}
        self._noted_s, self._alarms_begun = 0.0, 0

    def note(self, events: Sequence[Event], views: Mapping[str, StreamView], now_s: float) -> None:
        for event in events:
            if type(event) is EpisodeEvent:
                self._note_episode(event)
            elif type(event) is Rejection and event.stream and event.wearer:
                wearer = views[event.stream].wearers.get(event.wearer)
                self._note_refusal((event.stream, event.wearer), event.reason, wearer, now_s)
            elif type(event) is Discharged:
                self._forget(event.wearer)
        self._noted_s = now_s

    def _forget(self, device: str) -> None:
        """After a discharge, the device's next patient must not be shown with these."""
        self._episodes = {key: e for key, e in self._episodes.items() if key[1] != device}
        self._refusals = {key: r for key, r in self._refusals.items() if key[1] != device}
        self.rejections = deque((r for r in self.rejections if r.device != device), EVENTS_KEPT)

    def take(
        self, views: Mapping[str, StreamView], health: Health, broker_quiet_s: float, now: Now
    ) -> Snapshot:
        streams = {
            name: StreamFacts(
                s.card.labels, s.book.classes, s.card.quantity or None, shelf_life_s(s), hop_s(s)
            )
            for name, s in views.items()
        }
        self._refusals = {
            key: refusals
            for key, refusals in self._refusals.items()
            if key[0] in streams and now.steady_s - refusals.at_s < streams[key[0]].shelf_life_s
        }
        wearers = {}
        for name, stream in views.items():
            # A trace of other classes would mean something else.
            known = self._wearers if streams[name] == self._streams.get(name) else {}
            for device, wearer in stream.wearers.items():
                before = known.get(wearer) or WearerFacts(name, device)
                wearers[wearer] = self._facts(before, wearer, streams[name])
        self._streams, self._wearers = streams, wearers
        strangers = [
            WearerFacts(stream, device, refusals=refusals)
            for (stream, device), refusals in self._refusals.items()
            if device not in views[stream].wearers
        ]
        news = tuple(reversed(self._episodes.values())), tuple(self.rejections), self._alarms_begun
        everyone = (*wearers.values(), *strangers)
        return Snapshot(now.steady_s, health, broker_quiet_s, streams, everyone, *news)

    def _facts(self, before: WearerFacts, wearer: WearerView, stream: StreamFacts) -> WearerFacts:
        latest, since_s = wearer.latest, wearer.episode_since_s
        trace, values = before.trace, before.values
        if latest and latest is not before.latest:
            trace = trace[1 - TRACE_POINTS :] + point_of(latest, stream.alarm_classes)
            if stream.quantity:
                values = (*values[1 - TRACE_POINTS :], latest.by_class.get("value"))
                trace = scaled(trace, values, stream.quantity.spread)
        key, label = (before.stream, before.device), None
        if since_s is not None:
            if start := self._episodes.get((*key, since_s)):
                label = start.name
            elif since_s == before.episode_since_s:
                label = before.alarm_label
            else:
                label = " or ".join(stream.alarm_classes)
        heard_s, refusals = _heard_s(wearer), self._refusals.get(key)
        if refusals and refusals.heard_s != heard_s:
            refusals = None
        return WearerFacts(*key, latest, heard_s, since_s, label, trace, refusals, values)

    def _note_episode(self, event: EpisodeEvent) -> None:
        key = event.stream, event.device, event.since
        if event.event == "start":
            self._alarms_begun += not event.late
        else:
            event = replace(event, label=self._episodes[key].label if key in self._episodes else "")
        self._episodes[key] = event
        if len(self._episodes) > EVENTS_KEPT:
            del self._episodes[next(iter(self._episodes))]

    def _note_refusal(
        self, key: tuple[str, str], reason: str, wearer: WearerView | None, now_s: float
    ) -> None:
        heard_s, before = _heard_s(wearer), self._refusals.pop(key, None)
        in_a_row = 1
        # Within one batch, nothing tells whether a good message came after this one.
        if before and before.heard_s == heard_s and (heard_s or 0) <= self._noted_s:
            in_a_row += before.in_a_row
        self._refusals[key] = Refusals(reason, now_s, in_a_row, heard_s)
        if len(self._refusals) > _MOST_REFUSED_WEARERS:
            del self._refusals[next(iter(self._refusals))]


def _heard_s(wearer: WearerView | None) -> float | None:
    return wearer.last_heard_s if wearer and wearer.was_heard else None
