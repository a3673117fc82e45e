"""The messages about the present: status, each device's state, rejections and health."""

import logging
import time

from msgspec.json import encode

from vitalgate_edge.core.diagnosing import Rejection, state_of
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Ledger, read_clocks
from vitalgate_edge.daemon.rejections import Rejections
from vitalgate_edge.messages import Health, Rejected
from vitalgate_edge.mqtt.publisher import Notice
from vitalgate_edge.problems import Problems
from vitalgate_edge.signal.clocks import Now
from vitalgate_edge.topics import output_topic

log = logging.getLogger("vitalgate")

# In a backlog a state changes thousands of times a second, and only the newest matters.
_STATES_EVERY_S = 0.1


class Reporter:
    def __init__(self, ledger: Ledger, problems: Problems, addons: Addons) -> None:
        self.connected = False
        self._ledger, self._problems, self._addons = ledger, problems, addons
        self._courier, self._output = ledger.courier, ledger.gateway.output
        self._name = ledger.gateway.config.gateway.name
        self._rejections = Rejections()
        self._started_s = time.monotonic()
        self._received = self._announced_shed = 0
        self._lag_s = self._health_at_s = self._states_at_s = 0.0
        self._told: list[str] = []

    @property
    def has_unsent_states(self) -> bool:
        return bool(self._output.states)

    def go_online(self) -> None:
        """The broker may have lost its retained messages, so every state is sent again."""
        self.connected = True
        self._problems.resolve("broker")
        log.info("online at %s", self._ledger.gateway.config.broker.url)
        self._notify("status", b"online", retain=True)
        for addon in self._addons:
            addon.on_connect()
        self._output.states |= {(s.name, d.name): None for s, d in self._ledger.gateway.devices()}
        self._flush_states()
        self.send_health()

    def go_offline(self) -> None:
        self._flush_states()
        self._notify("status", b"offline", retain=True)

    def note_batch(self, messages: int, lag_s: float) -> None:
        self._received += messages
        self._lag_s = max(self._lag_s, lag_s)

    def report(self, letters: list[tuple[bytes, bytes]], now: Now) -> None:
        """Pass on what the core made of a batch or a tick."""
        for addon in self._addons:
            addon.on_letters(letters)
        if self._output.rejections:
            self._send_rejections(now)

    def send_states(self, steady_s: float) -> None:
        """While the link is busy states wait here, where a flood of ids cannot pile them up."""
        if (
            self._output.states
            and steady_s >= self._states_at_s
            and not self._courier.unsent_notices
        ):
            self._flush_states()

    def _flush_states(self) -> None:
        self._states_at_s = time.monotonic() + _STATES_EVERY_S
        changed, self._output.states = self._output.states, {}
        streams = self._ledger.gateway.streams
        for stream, name in changed:
            device = streams[stream].devices.get(name) if stream in streams else None
            if device is None or device.latest:
                body = b""
                if device:
                    body, device.is_retained = state_of(device), True
                for addon in self._addons:
                    addon.on_state(stream, name, body)
                topic = output_topic(self._name, "state", stream, name)
                self._courier.notify(Notice(topic, body, retain=True))

    def tick(self, now: Now, subscribed: dict[str, str | None]) -> None:
        if refused := [f"{topic} ({why})" for topic, why in subscribed.items() if why]:
            text = f"the broker refused our subscription to {', '.join(refused)}"
            self._problems.report("subscription", text)
        elif subscribed:
            self._problems.resolve("subscription")
        if shed := self._courier.shed - self._announced_shed:
            self._announced_shed += shed
            reason = "shed: the oldest waiting diagnoses, since there is no room for more"
            self._output.rejections += [Rejection(None, None, reason)] * shed
        self._send_rejections(now)
        if now.steady_s >= self._health_at_s or self._problems.texts != self._told:
            self.send_health()

    def health(self) -> Health:
        now, gateway, output = read_clocks(), self._ledger.gateway, self._output
        return Health(
            gateway=self._name,
            time=round(now.wall_s, 3),
            uptime_s=round(now.steady_s - self._started_s, 3),
            connected=self.connected,
            received=self._received,
            rejected=output.rejected,
            repeats=output.repeats,
            shed=output.shed + self._courier.shed,
            diagnoses=output.diagnoses,
            delivered=self._courier.delivered,
            refused=self._courier.refusals,
            waiting=self._courier.waiting,
            lag_s=round(self._lag_s, 3),
            devices=gateway.device_count,
            can_store=self._problems.can_store,
            models={name: stream.model.digest for name, stream in gateway.streams.items()},
            problems=self._problems.texts,
        )

    def send_health(self) -> None:
        self._notify("health", encode(self.health()))
        self._health_at_s = time.monotonic() + self._ledger.gateway.config.gateway.health_every_s
        self._told, self._lag_s = self._problems.texts, 0

    def _send_rejections(self, now: Now) -> None:
        rejections, self._output.rejections = self._output.rejections, []
        for kind, count in self._rejections.to_say(rejections, now.steady_s).items():
            stream, device, reason = kind
            body = encode(Rejected(self._name, stream, device, round(now.wall_s, 3), reason, count))
            for addon in self._addons:
                addon.on_rejected(body)
            self._courier.notify(Notice(output_topic(self._name, "rejected"), body, subject=kind))

    def _notify(self, kind: str, body: bytes, retain: bool = False) -> None:
        self._courier.notify(Notice(output_topic(self._name, kind), body, retain))
