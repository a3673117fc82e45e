"""Home Assistant: each wearer appears by itself, and expires unless we keep vouching for it.

The retained `state` would outlive a gateway that lost power along with its broker, and
`diagnosis` replays the past after an outage. So the entities read a topic of their own.
"""

import time
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import msgspec

from vitalgate_edge.daemon.addons import Addon
from vitalgate_edge.daemon.engine import read_clocks
from vitalgate_edge.dashboards import discovery
from vitalgate_edge.dashboards.freshness import current_status, shelf_life_s
from vitalgate_edge.dashboards.settings import HomeAssistantConfig
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.mqtt.publisher import Notice

if TYPE_CHECKING:
    from vitalgate_edge.daemon.service import Daemon

# These messages go ahead of diagnoses, so a large site's are spread over several ticks.
_WEARERS_PER_TICK = 300
# Home Assistant subscribes a moment after it has discovered a device.
_SETTLE_S = 2.0
_decode = msgspec.json.Decoder(Diagnosis).decode


def start(daemon: "Daemon") -> Addon:
    assert daemon.config.home_assistant
    return HomeAssistant(daemon, daemon.config.home_assistant)


@dataclass(slots=True)
class _Turn:
    due_s: float = 0.0
    is_announced: bool = False


class HomeAssistant(Addon):
    def __init__(self, daemon: "Daemon", settings: HomeAssistantConfig) -> None:
        self._daemon, self._settings = daemon, settings
        self._gateway = daemon.config.gateway.name
        self._turns: dict[tuple[str, str], _Turn] = {}
        """For each stream and device, the longest unserved first."""
        self._labels: dict[str, dict[str, str]] = {}
        self.subscriptions = [f"{settings.prefix}/status"]
        self.on_models()

    def on_connect(self) -> None:
        self._announce_again()

    def on_message(self, message: Incoming) -> None:
        if message.payload == b"online":
            self._announce_again()

    def on_models(self) -> None:
        models = self._daemon.models.items()
        labels = {name: discovery.shown_labels(model.card.classes) for name, model in models}
        if labels != self._labels:
            self._labels = labels
            self._announce_again()

    def on_state(self, stream: str, device: str, body: bytes) -> None:
        if body:
            self._turns.setdefault((stream, device), _Turn())
            self._send_current(stream, device)
        else:
            self._turns.pop((stream, device), None)
            self._send_discovery(stream, device, b"")

    def on_tick(self) -> bool:
        if not self._daemon.reporter.connected:
            return True
        now_s, refresh_s = time.monotonic(), self._settings.refresh_s
        due = (wearer for wearer, turn in self._turns.items() if turn.due_s <= now_s)
        for stream, device in list(islice(due, _WEARERS_PER_TICK)):
            was_announced = self._turns.pop((stream, device)).is_announced
            if not was_announced and (labels := self._labels.get(stream)):
                body = discovery.describe(self._gateway, stream, device, labels, refresh_s)
                self._send_discovery(stream, device, body)
            self._send_current(stream, device)
            wait_s = refresh_s if was_announced else min(refresh_s, _SETTLE_S)
            self._turns[stream, device] = _Turn(now_s + wait_s, is_announced=True)
        return True

    def close(self) -> None:
        """The wearers stay through a restart, but not when this part is turned off or moved."""
        successor = self._daemon.config.home_assistant
        if successor is None or successor.prefix != self._settings.prefix:
            for stream, device in self._turns:
                self._send_discovery(stream, device, b"")

    def _announce_again(self) -> None:
        self._turns = {wearer: _Turn() for wearer in self._turns}

    def _send_discovery(self, stream: str, device: str, body: bytes) -> None:
        identifier = discovery.identifier(self._gateway, stream, device)
        topic = f"{self._settings.prefix}/device/{identifier}/config"
        self._daemon.courier.notify(Notice(topic, body, retain=True))

    def _send_current(self, stream_name: str, name: str) -> None:
        stream = self._daemon.ledger.gateway.streams.get(stream_name)
        if not (stream and (device := stream.devices.get(name)) and device.latest):
            return
        latest = _decode(device.latest)
        status = current_status(
            latest.status, latest.time, max(device.heard_s), shelf_life_s(stream), read_clocks()
        )
        current = discovery.current(latest, status, self._labels[stream_name])
        topic = discovery.current_topic(self._gateway, stream_name, name)
        self._daemon.courier.notify(Notice(topic, msgspec.json.encode(current)))
