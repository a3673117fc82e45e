"""What the live page shows. The daemon's thread makes snapshots; the server only reads them."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from vitalgate_edge.addon import StreamView, WearerView
from vitalgate_edge.core.events import Discharged, Event, Now, Rejection
from vitalgate_edge.core.people import People, Person
from vitalgate_edge.dashboards.freshness import current_status
from vitalgate_edge.dashboards.streams import StreamFacts, facts_of
from vitalgate_edge.dashboards.traces import TRACE_POINTS, point_of, scaled
from vitalgate_edge.messages import Diagnosis, Health, Rejected
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.rules import AlarmRule, Priority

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


class OpenAlarm(Struct, frozen=True, gc=False):
    name: str
    since: float
    priority: Priority
    equipment: bool
    measure: str | None
    note: str | None


class WearerFacts(Struct, frozen=True, gc=False):
    stream: str
    device: str
    person: str
    latest: Diagnosis | None = None
    heard_s: float | None = None
    """None if nothing good has come since the gateway started."""
    alarms: tuple[OpenAlarm, ...] = ()
    readings: Mapping[str, tuple[float | None, float]] = {}
    trace: bytes = b""
    refusals: Refusals | None = None
    values: tuple[float | None, ...] = ()
    """For a model that gives a number: those behind the trace."""
    lag_s: float = 0.0
    """How far behind ours its clock is known to run."""

    @property
    def is_in_alarm(self) -> bool:
        return any(not alarm.equipment for alarm in self.alarms)


class Snapshot(Struct, frozen=True):
    """Nothing in it is changed once it is made."""

    taken_s: float
    health: Health
    broker_quiet_s: float
    streams: dict[str, StreamFacts]
    people: dict[str, Person]
    wearers: tuple[WearerFacts, ...]
    rejections: tuple[Rejected, ...]

    @property
    def owners(self) -> dict[str, str]:
        """Each admitted person's id, by device. One with their own id needs no giving."""
        given = {device: id for id, person in self.people.items() for device in person.devices}
        return {id: id for id in self.people} | given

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
        limit_s, time_s = self.streams[wearer.stream].shelf_life_s, latest.time + wearer.lag_s
        return current_status(latest.status, time_s, wearer.heard_s or 0, limit_s, now)


class Snapshots:
    """Looks at each wearer once a tick, so its cost does not grow with the rate of messages."""

    def __init__(self) -> None:
        self.rejections: deque[Rejected] = deque(maxlen=EVENTS_KEPT)
        self._refusals: dict[tuple[str, str], Refusals] = {}
        self._streams: dict[str, StreamFacts] = {}
        self._wearers: dict[WearerView, WearerFacts] = {}
        self._noted_s = 0.0

    def note(self, events: Sequence[Event], views: Mapping[str, StreamView], now_s: float) -> None:
        for event in events:
            if type(event) is Rejection and event.stream and event.wearer:
                wearer = views[event.stream].wearers.get(event.wearer)
                self._note_refusal((event.stream, event.wearer), event.reason, wearer, now_s)
            elif type(event) is Discharged:
                self._forget(event.wearer)
        self._noted_s = now_s

    def _forget(self, device: str) -> None:
        """After a discharge, the device's next patient must not be shown with these."""
        self._refusals = {key: r for key, r in self._refusals.items() if key[1] != device}
        self.rejections = deque((r for r in self.rejections if r.device != device), EVENTS_KEPT)

    def take(
        self,
        views: Mapping[str, StreamView],
        people: People,
        health: Health,
        broker_quiet_s: float,
        now: Now,
    ) -> Snapshot:
        streams = {name: facts_of(stream) for name, stream in views.items()}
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
                before = known.get(wearer) or WearerFacts(name, device, wearer.person)
                wearers[wearer] = self._facts(before, wearer, streams[name], stream.book, now)
        self._streams, self._wearers = streams, wearers
        strangers = [
            WearerFacts(stream, device, people.owner_of(device), refusals=refusals)
            for (stream, device), refusals in self._refusals.items()
            if device not in views[stream].wearers
        ]
        admitted = {id: replace(p, devices=[*p.devices]) for id, p in people.admitted.items()}
        everyone, rejections = (*wearers.values(), *strangers), tuple(self.rejections)
        return Snapshot(
            now.steady_s, health, broker_quiet_s, streams, admitted, everyone, rejections
        )

    def _facts(
        self, before: WearerFacts, wearer: WearerView, stream: StreamFacts, book: Rulebook, now: Now
    ) -> WearerFacts:
        latest, trace, values = wearer.latest, before.trace, before.values
        if latest and stream.classes and not (before.latest and before.latest.id == latest.id):
            trace = trace[1 - TRACE_POINTS :] + point_of(latest, stream.alarm_classes)
            if stream.quantity:
                values = (*values[1 - TRACE_POINTS :], latest.by_class.get("value"))
                trace = scaled(trace, values, stream.quantity.spread)
        key = before.stream, before.device
        heard_s, refusals = _heard_s(wearer), self._refusals.get(key)
        if refusals and refusals.heard_s != heard_s:
            refusals = None
        alarms = tuple(_open_alarms(wearer, book)) if latest and latest.alarms else ()
        readings = before.readings if latest is before.latest else wearer.readings
        lag_s = before.lag_s if latest is before.latest else wearer.lag_s(now)
        return WearerFacts(
            *key, wearer.person, latest, heard_s, alarms, readings, trace, refusals, values, lag_s
        )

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


def _open_alarms(wearer: WearerView, book: Rulebook) -> Iterator[OpenAlarm]:
    for name, episode in wearer.episodes.items():
        rule, is_equipment = book.rules.get(name, AlarmRule()), name in book.equipment
        yield OpenAlarm(
            name, episode.since_s or 0, rule.priority, is_equipment, rule.measure, rule.note
        )


def _heard_s(wearer: WearerView | None) -> float | None:
    return wearer.last_heard_s if wearer and wearer.was_heard else None
