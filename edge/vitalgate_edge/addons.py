"""Optional parts of the daemon. One that is not configured is never imported, and costs nothing."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from vitalgate_edge.stream import Incoming

if TYPE_CHECKING:
    from vitalgate_edge.daemon import Daemon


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
        """Called a few times a second. False means stuck, and starves the watchdog."""
        return True

    def close(self) -> None:
        """The daemon is stopping, or this part's settings have changed."""


def addons_for(daemon: "Daemon") -> list[Addon]:
    return []
