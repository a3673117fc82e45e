"""Optional parts of the daemon. One that is not configured is never imported, and costs nothing."""

import importlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from paho.mqtt.client import topic_matches_sub

from vitalgate_edge.incoming import Incoming

if TYPE_CHECKING:
    from vitalgate_edge.daemon.service import Daemon


class Addon:
    """Every method is called on the daemon's one thread."""

    subscriptions: Sequence[str] = ()

    def on_connect(self) -> None:
        """We are subscribed, and about to send each device's state."""

    def on_message(self, message: Incoming) -> None:
        """One came on a topic in `subscriptions`. It is acknowledged afterwards."""

    def on_letters(self, letters: list[tuple[bytes, bytes]]) -> None:
        """The topic and body of new diagnoses and episodes."""

    def on_state(self, stream: str, device: str, body: bytes) -> None:
        """A state is being sent; an empty one means that the device was forgotten."""

    def on_rejected(self, body: bytes) -> None:
        """A `rejected` message is being sent."""

    def on_models(self) -> None:
        """The config or a model was replaced."""

    def on_tick(self) -> bool:
        """Called at least once a second. False means stuck, and starves the watchdog."""
        return True

    def close(self) -> None:
        """The daemon is stopping, or this part's settings have changed."""


# For each table of the config, the module whose `start(daemon)` gives that part.
_MODULES = {
    "web": "vitalgate_edge.dashboards.web",
    "home_assistant": "vitalgate_edge.dashboards.home_assistant",
    "updates": "vitalgate_edge.fleet.receiver",
}


class Addons:
    """The parts that the config asks for."""

    def __init__(self) -> None:
        self._running: dict[str, tuple[object, Addon]] = {}

    def __iter__(self) -> Iterator[Addon]:
        return (addon for _, addon in self._running.values())

    @property
    def subscriptions(self) -> list[str]:
        return [topic for addon in self for topic in addon.subscriptions]

    def take_theirs(self, messages: list[Incoming]) -> list[Incoming]:
        """Hand each part the messages that it asked for, and return the rest."""
        # paho's matching is slow, and the first level, never a wildcard, rules most out.
        if not (roots := tuple({topic.split("/")[0].encode() for topic in self.subscriptions})):
            return messages
        return [m for m in messages if not (m.topic.startswith(roots) and self._hand_over(m))]

    def _hand_over(self, message: Incoming) -> bool:
        topic = message.topic.decode(errors="replace")
        for addon in self:
            if any(topic_matches_sub(pattern, topic) for pattern in addon.subscriptions):
                addon.on_message(message)
                return True
        return False

    def follow_config(self, daemon: "Daemon") -> None:
        """Start, restart or stop each part whose table has changed."""
        for table, module in _MODULES.items():
            settings = getattr(daemon.config, table)
            if table in self._running and self._running[table][0] != settings:
                self._running.pop(table)[1].close()
            if settings is not None and table not in self._running:
                self._running[table] = settings, importlib.import_module(module).start(daemon)
