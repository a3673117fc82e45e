"""What an optional part of the daemon is told, and all that it may see and do."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from vitalgate_edge.alarm_list import Acknowledged, AlarmList
from vitalgate_edge.config import Config
from vitalgate_edge.core.events import Event, Excuses, Now
from vitalgate_edge.core.people import People
from vitalgate_edge.messages import Diagnosis, Health, Incoming, Notice, Rejected
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.episodes import Episode
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.requests import Request

STILL_WORKING = "still working"


class WearerView(Protocol):
    @property
    def person(self) -> str: ...
    @property
    def episodes(self) -> Mapping[str, Episode]:
        """Those that are open and live, by their rule's name."""

    @property
    def readings(self) -> Mapping[str, tuple[float | None, float]]:
        """Of each measure that has ever had one: its newest value, however old, and its time."""

    @property
    def latest(self) -> Diagnosis | None: ...
    @property
    def last_heard_s(self) -> float: ...
    @property
    def was_heard(self) -> bool: ...
    @property
    def episode_since_s(self) -> float | None: ...
    def lag_s(self, now: Now) -> float: ...


class StreamView(Protocol):
    @property
    def model(self) -> Model | None: ...
    @property
    def digest(self) -> str: ...
    @property
    def card(self) -> Card:
        """Its model's, with the stream's own limits for a number; or else that of its channels."""

    @property
    def book(self) -> Rulebook: ...
    @property
    def silence_s(self) -> float: ...
    @property
    def wearers(self) -> Mapping[str, WearerView]: ...


class Host(Protocol):
    problems: Problems

    @property
    def config(self) -> Config: ...
    @property
    def streams(self) -> Mapping[str, StreamView]: ...
    @property
    def people(self) -> People: ...
    @property
    def alarms(self) -> AlarmList: ...
    @property
    def broker_quiet_s(self) -> float:
        """How long the broker, which is pinged, has said nothing."""

    def health(self) -> Health: ...
    def addon(self, table: str) -> "Addon | None": ...
    def publish(self, topic: str, body: bytes) -> None:
        """Like a diagnosis, it is kept until the broker has it."""

    def notify(self, notice: Notice) -> None: ...
    def resubscribe(self, topics: Iterable[str]) -> None:
        """The add-on's `subscriptions` have changed: ask for `topics`, and end those now gone."""

    def excuse(self, excuses: Excuses) -> None:
        """Say why these wearers give no data. It replaces what was said before."""

    def run_model(self, stream: str, model: Model) -> None:
        """Swap in a model that the add-on has found fit."""


class Addon:
    """Every method is called on the daemon's one thread. What it raises stops nothing else.

    It is made as `kind(host, settings)`. If that raises, the cause is shown in health, and it is
    tried again every few seconds.
    """

    subscriptions: Sequence[str] = ()
    wants_samples = False
    """Whether `on_events` should get the `Samples` behind each diagnosis."""

    def reconfigure(self, settings: Any) -> bool:
        """Take new settings, or raise and keep the old. `False` asks to be closed and made anew."""
        return False

    def unsaved(self) -> bytes:
        """What a kill must not lose of the events so far. The journal keeps it."""
        return b""

    def on_resume(self, unsaved: bytes, events: Sequence[Event]) -> None:
        """The daemon has started. We may have had some of the events since `unsaved` already."""

    def on_connect(self) -> None:
        """We are subscribed, and about to send each wearer's state."""

    def on_message(self, message: Incoming) -> None:
        """One came on a topic in `subscriptions`. It is acknowledged afterwards."""

    def on_events(self, events: Sequence[Event]) -> None:
        """What the core made of a batch or a tick."""

    def on_acknowledged(self, news: Acknowledged) -> None:
        """Someone has acknowledged alarms, or taken that back. After a kill it may come again."""

    def on_state(self, stream: str, wearer: str) -> None:
        """A state is being sent, or cleared if the stream no longer has that wearer."""

    def on_rejected(self, rejected: Rejected) -> None:
        """A `rejected` message is being sent."""

    def on_models(self) -> None:
        """The config or a model was replaced."""

    def on_request(self, request: Request) -> str | None:
        """A command's wearer has been discharged, if known. Say what you did, if anything.

        It comes again after a kill, and for as long as any add-on raises, is not running, or says
        `STILL_WORKING`.
        """
        return None

    def on_tick(self) -> None:
        """Called at least once a second."""

    def close(self) -> None:
        """The daemon is stopping, or this add-on's settings have changed."""


def find_wearer(host: Host, stream: str, wearer: str) -> WearerView | None:
    return host.streams[stream].wearers.get(wearer) if stream in host.streams else None
