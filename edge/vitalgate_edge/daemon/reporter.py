"""The messages about the present: status, each wearer's state, rejections and health."""

import logging
import time
from itertools import starmap
from operator import methodcaller

from msgspec.json import encode

from vitalgate_edge import VERSION
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.core.events import Admitted, Event, Forgotten, Now, Rejection, StateChanged
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.name_clash import NameClash
from vitalgate_edge.daemon.rejections import Rejections
from vitalgate_edge.daemon.states import States
from vitalgate_edge.messages import (
    LAST_HEALTH,
    REVIEWED_KEYS,
    Health,
    Incoming,
    Notice,
    Rejected,
    Review,
)
from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.problems import Problems
from vitalgate_edge.topics import output_topic

log = logging.getLogger("vitalgate")

_DRIFTING_NAMED = 10


class Reporter:
    def __init__(self, engine: Engine, problems: Problems, addons: Addons) -> None:
        self.connected = False
        self._engine, self._problems, self._addons = engine, problems, addons
        self._publisher = engine.publisher
        self._name = engine.gateway.config.gateway.name
        self._rejections = Rejections()
        self._started_s = time.monotonic()
        self._received = self._announced_shed = 0
        self._lag_s = self._health_at_s = 0.0
        self._told: list[str] = []
        self._drift: dict[str, list[str]] = {}
        self.states = States(engine, problems, addons)
        self.name_clash = NameClash(engine.gateway.config.gateway, self._publisher, problems)

    def go_online(self) -> None:
        """The broker may have lost its retained messages, so every state is sent again."""
        self.connected = True
        self._problems.resolve("broker")
        log.info("online at %s", self._engine.gateway.config.broker.url)
        self._notify("status", b"online", retain=True)
        self.name_clash.claim()
        self._addons.tell(lambda addon: addon.on_connect())
        self.states.send_all()
        self.send_health()

    def go_offline(self) -> None:
        self.states.flush()
        self._notify("status", b"offline", retain=True)

    def note_session(self, link: Link) -> None:
        if self._engine.roster.subscriptions and not link.had_session:
            text = "the broker had lost our session, and with it any input that was waiting there"
            self._problems.mention("lost session", text)
        if link.short_session:
            self._problems.mention("short session", link.short_session)

    def note_batch(self, messages: int, lag_s: float) -> None:
        self._received += messages
        self._lag_s = max(self._lag_s, lag_s)

    def report(self, events: list[Event], now: Now) -> None:
        """Pass on what the core made of a batch or a tick."""
        self._addons.tell(lambda addon: addon.on_events(events))
        rejections = []
        for event in events:
            if type(event) is StateChanged:
                self.states.unsent[event] = None
            elif type(event) is Rejection:
                rejections.append(event)
            elif type(event) is Admitted or type(event) is Forgotten:
                self.states.note(event)
        if rejections:
            self._send_rejections(rejections, now)

    def report_acknowledgements(self) -> None:
        for news in self._engine.alarms.take_news():
            self._addons.tell(methodcaller("on_acknowledged", news))
            for alarm in news.alarms:
                review = Review(
                    **{key: getattr(alarm, key) for key in REVIEWED_KEYS},
                    gateway=self._name,
                    time=news.time_s,
                    verdict="unacknowledged" if news.undo else "acknowledged",
                    by=news.by,
                    label=None,
                    note="",
                )
                topic = output_topic(self._name, "review", alarm.stream, alarm.device)
                self._publisher.post([(topic.encode(), encode(review))])

    def hear(self, message: Incoming) -> None:
        """A message on one of a gateway's own topics."""
        if message.topic == self.name_clash.topic.encode():
            self.name_clash.hear(message)
        elif message.retain and message.payload:
            self.states.hear(message)

    def tick(self, now: Now, subscribed: dict[str, str | None]) -> None:
        self.states.tick(now.steady_s)
        if refused := [f"{topic} ({why})" for topic, why in subscribed.items() if why]:
            text = f"the broker refused our subscription to {', '.join(refused)}"
            self._problems.report("subscription", text)
        elif subscribed:
            self._problems.resolve("subscription")
        shed, self._announced_shed = (
            self._publisher.shed - self._announced_shed,
            self._publisher.shed,
        )
        reason = "shed: the oldest waiting diagnoses, since there is no room for more"
        self._send_rejections([Rejection(None, None, reason)] * shed, now)
        if now.steady_s >= self._health_at_s:
            self._look_for_drift()
        if now.steady_s >= self._health_at_s or self._problems.texts != self._told:
            self.send_health()

    def health(self) -> Health:
        now, gateway = read_clocks(), self._engine.gateway
        output = gateway.output
        alarms, unacknowledged = self._engine.alarms.counts()
        devices = set[str]().union(*(stream.wearers for stream in gateway.streams.values()))
        return Health(
            gateway=self._name,
            version=VERSION,
            every_s=gateway.config.gateway.health_every_s,
            time=round(now.wall_s, 3),
            uptime_s=round(now.steady_s - self._started_s, 3),
            connected=self.connected,
            received=self._received,
            rejected=output.rejected,
            unrouted=output.unrouted,
            repeats=output.repeats,
            shed=output.shed + self._publisher.shed,
            diagnoses=output.diagnoses,
            answered_share=output.answered_share,
            delivered=self._publisher.delivered,
            refused=self._publisher.refusals,
            waiting=self._publisher.waiting,
            lag_s=round(self._lag_s, 3),
            devices=gateway.wearer_count,
            people=gateway.people.count(devices),
            alarms=alarms,
            unacknowledged=unacknowledged,
            can_store=self._problems.can_store,
            models={name: stream.digest for name, stream in gateway.streams.items()},
            drift=self._drift,
            problems=[*self._problems.texts, *starmap(_drift_text, self._drift.items())],
        )

    def send_health(self) -> None:
        self._notify("health", body := encode(self.health()))
        self._notify(LAST_HEALTH, body, retain=True)
        self._health_at_s = time.monotonic() + self._engine.gateway.config.gateway.health_every_s
        self._told, self._lag_s = self._problems.texts, 0

    def _look_for_drift(self) -> None:
        before, self._drift = self._drift, {}
        for name, stream in self._engine.gateway.streams.items():
            inputs, labels = stream.diagnoser.drift()
            if moved := [*inputs[:_DRIFTING_NAMED], *(f"label={label}" for label in labels)]:
                self._drift[name] = moved
        # The lists waver, so the log has only the first. `health` adds the present ones.
        for name in self._drift.keys() - before.keys():
            log.warning("%s", _drift_text(name, self._drift[name]))
        for name in before.keys() - self._drift.keys():
            log.info("resolved: `%s` has drifted from its training data", name)

    def _send_rejections(self, rejections: list[Rejection], now: Now) -> None:
        topic, time_s = output_topic(self._name, "rejected"), round(now.wall_s, 3)
        for kind, count in self._rejections.to_say(rejections, now.steady_s).items():
            rejected = Rejected(self._name, kind.stream, kind.wearer, time_s, kind.reason, count)
            self._addons.tell(methodcaller("on_rejected", rejected))
            self._publisher.notify(Notice(topic, encode(rejected), subject=kind))

    def _notify(self, kind: str, body: bytes, retain: bool = False) -> None:
        self._publisher.notify(Notice(f"{output_topic(self._name)}/{kind}", body, retain))


def _drift_text(stream: str, moved: list[str]) -> str:
    cure = "check the sensors and their units, or train on recent data"
    return f"`{stream}` has drifted from its training data in {', '.join(moved)}: {cure}"
