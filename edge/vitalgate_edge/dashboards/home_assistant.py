"""Home Assistant: each wearer appears by itself, and expires unless we keep vouching for it.

The retained `state` would outlive a gateway that lost power along with its broker, and
`diagnosis` replays the past after an outage. So the entities read a topic of their own.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec

from vitalgate_edge.addon import Addon, Host, find_wearer
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config.addons import HomeAssistantConfig
from vitalgate_edge.dashboards import discovery
from vitalgate_edge.dashboards.freshness import current_status, shelf_life_s
from vitalgate_edge.files import write_atomically
from vitalgate_edge.messages import Incoming, Notice

# These messages go ahead of diagnoses, so a large site's are spread over several ticks.
_WEARERS_PER_TICK = 300
# Home Assistant subscribes a moment after it has discovered a device.
_SETTLE_S = 2.0


@dataclass(slots=True)
class _Turn:
    due_s: float = 0.0
    is_announced: bool = False


class HomeAssistant(Addon):
    def __init__(self, host: Host, settings: HomeAssistantConfig) -> None:
        self._host, self._settings = host, settings
        self._gateway = host.config.gateway.name
        self._turns: dict[tuple[str, str], _Turn] = {}
        """For each stream and wearer, the longest unserved first."""
        self._shown: dict[str, discovery.Shown] = {}
        self._path = host.config.gateway.state_dir / "home-assistant.json"
        self._ever_announced: dict[str, dict[str, str]] = {}
        """For each stream, the platform of every entity that any of its models has had."""
        with suppress(OSError, ValueError):
            stored = self._path.read_bytes()
            self._ever_announced = msgspec.json.decode(stored, type=dict[str, dict[str, str]])
        self.subscriptions = [f"{settings.prefix}/status"]
        self.on_models()

    def on_connect(self) -> None:
        self._announce_again()

    def on_message(self, message: Incoming) -> None:
        if message.payload == b"online":
            self._announce_again()

    def on_models(self) -> None:
        streams = self._host.streams.items()
        shown = {name: discovery.Shown.of(stream.card, stream.book) for name, stream in streams}
        if shown != self._shown:
            self._shown = shown
            self._remember_entities()
            self._announce_again()

    def on_state(self, stream: str, wearer: str) -> None:
        if find_wearer(self._host, stream, wearer):
            # The discovery message goes first, or an earlier model's entities would read this.
            if self._turns.setdefault((stream, wearer), _Turn()).is_announced:
                self._send_current(stream, wearer)
        else:
            self._turns.pop((stream, wearer), None)
            self._send_discovery(stream, wearer, b"")

    def on_tick(self) -> None:
        if not self._host.health().connected:
            return
        now_s, refresh_s = time.monotonic(), self._settings.refresh_s
        due = (key for key, turn in self._turns.items() if turn.due_s <= now_s)
        for stream, wearer in list(islice(due, _WEARERS_PER_TICK)):
            was_announced = self._turns.pop((stream, wearer)).is_announced
            if not was_announced and (shown := self._shown.get(stream)) and any(shown):
                body = discovery.describe(
                    self._gateway, stream, wearer, shown, refresh_s, self._ever_announced[stream]
                )
                self._send_discovery(stream, wearer, body)
            self._send_current(stream, wearer)
            wait_s = refresh_s if was_announced else min(refresh_s, _SETTLE_S)
            self._turns[stream, wearer] = _Turn(now_s + wait_s, is_announced=True)

    def close(self) -> None:
        """The wearers stay through a restart, but not when this part is turned off or moved."""
        successor = self._host.config.home_assistant
        if successor is None or successor.prefix != self._settings.prefix:
            for stream, wearer in self._turns:
                self._send_discovery(stream, wearer, b"")

    def _remember_entities(self) -> None:
        """A model may be replaced while we are stopped, so the list is kept on disk."""
        before = self._ever_announced
        self._ever_announced = before | {
            stream: before.get(stream, {}) | discovery.platforms(shown)
            for stream, shown in self._shown.items()
        }
        if self._ever_announced != before:
            with self._host.problems.storing("the list of Home Assistant's entities"):
                write_atomically(self._path, msgspec.json.encode(self._ever_announced))

    def _announce_again(self) -> None:
        self._turns = {key: _Turn() for key in self._turns}

    def _send_discovery(self, stream: str, wearer: str, body: bytes) -> None:
        identifier = discovery.identifier(self._gateway, stream, wearer)
        topic = f"{self._settings.prefix}/device/{identifier}/config"
        self._host.notify(Notice(topic, body, retain=True))

    def _send_current(self, stream: str, name: str) -> None:
        if not ((wearer := find_wearer(self._host, stream, name)) and (latest := wearer.latest)):
            return
        limit_s, now = shelf_life_s(self._host.streams[stream]), read_clocks()
        time_s = latest.time + wearer.lag_s(now)
        status = current_status(latest.status, time_s, wearer.last_heard_s, limit_s, now)
        current = discovery.current(latest, status, self._shown[stream])
        topic = discovery.current_topic(self._gateway, stream, name)
        self._host.notify(Notice(topic, current))
