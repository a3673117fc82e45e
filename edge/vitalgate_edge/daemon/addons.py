"""Run the add-ons that the config asks for. One that it does not ask for is never imported."""

import importlib
import time
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from paho.mqtt.client import topic_matches_sub

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.core.events import Event
from vitalgate_edge.errors import UserError, internal_error
from vitalgate_edge.messages import Incoming
from vitalgate_edge.storage.requests import Request

RETRY_S = 2.0
# For each table of the config, the module and class of its add-on.
_CLASSES = {
    "history": ("vitalgate_edge.history.recorder", "Recorder"),
    "web": ("vitalgate_edge.dashboards.web", "LivePage"),
    "notify": ("vitalgate_edge.notify.notifier", "Notifier"),
    "home_assistant": ("vitalgate_edge.dashboards.home_assistant", "HomeAssistant"),
    "updates": ("vitalgate_edge.fleet.receiver", "Receiver"),
    "bluetooth": ("vitalgate_edge.bluetooth.supervisor", "Supervisor"),
}


class Addons:
    def __init__(self, host: Host) -> None:
        self._host = host
        self._running: dict[str, Addon] = {}
        self._settings: dict[str, object] = {}
        self._failed: set[str] = set()
        self._retry_at_s = 0.0

    @property
    def subscriptions(self) -> list[str]:
        return [topic for addon in self._running.values() for topic in addon.subscriptions]

    @property
    def want_samples(self) -> bool:
        return any(addon.wants_samples for addon in self._running.values())

    def tell(self, news: Callable[[Addon], None]) -> None:
        for table in self._running:
            self._tell_one(table, news)

    def find(self, table: str) -> Addon | None:
        return self._running.get(table)

    def unsaved(self) -> dict[str, bytes]:
        tables = {addon: table for table, addon in self._running.items()}
        found: dict[str, bytes] = {}
        self.tell(lambda addon: found.update({tables[addon]: addon.unsaved()}))
        return found

    def resume(self, unsaved: dict[str, bytes], events: list[Event]) -> None:
        for table in self._running:
            self._tell_one(table, methodcaller("on_resume", unsaved.get(table, b""), events))

    def ask(self, request: Request) -> tuple[list[str], list[str]]:
        """What the add-ons say that they did, and the tables of those that could not."""
        said: list[str | None] = []
        owing = [table for table in sorted(self._failed - self._running.keys()) if _acts(table)]
        for table in self._running:
            if not self._tell_one(table, lambda addon: said.append(addon.on_request(request))):
                owing.append(table)
        return [text for text in said if text], owing

    def take_theirs(self, messages: list[Incoming]) -> list[Incoming]:
        """Hand each add-on the messages that it asked for, and return the rest."""
        # paho's matching is slow, and the first level, never a wildcard, rules most out.
        if not (roots := tuple({topic.split("/")[0].encode() for topic in self.subscriptions})):
            return messages
        return [m for m in messages if not (m.topic.startswith(roots) and self._hand_over(m))]

    def follow_config(self) -> None:
        """Start, change or stop each add-on whose table has changed. None stops diagnosis."""
        self._failed, self._retry_at_s = set(), time.monotonic() + RETRY_S
        for table in _CLASSES:
            subject, problems = f"start of [{table}]", self._host.problems
            try:
                self._follow(table, getattr(self._host.config, table))
                problems.resolve(subject)
            except Exception as error:
                cause = error if isinstance(error, UserError | OSError) else internal_error(error)
                state = "keeps its old settings" if table in self._running else "is off"
                problems.report(subject, f"[{table}] {state}, and diagnosis goes on: {cause}")
                self._failed.add(table)

    def retry(self) -> bool:
        """Try those again that did not start, if it is time. Say whether any has started now."""
        if not (failed := self._failed) or time.monotonic() < self._retry_at_s:
            return False
        self.follow_config()
        return failed != self._failed

    def _follow(self, table: str, settings: object) -> None:
        addon = self._running.get(table)
        if addon and self._settings[table] == settings:
            return
        if addon and (settings is None or not addon.reconfigure(settings)):
            self._tell_one(table, lambda addon: addon.close())
            del self._running[table]
        if settings is not None and table not in self._running:
            self._running[table] = _kind(table)(self._host, settings)
        self._settings[table] = settings

    def _hand_over(self, message: Incoming) -> bool:
        topic = message.topic.decode(errors="replace")
        for table, addon in self._running.items():
            if any(topic_matches_sub(pattern, topic) for pattern in addon.subscriptions):
                self._tell_one(table, lambda addon: addon.on_message(message))
                return True
        return False

    def _tell_one(self, table: str, news: Callable[[Addon], None]) -> bool:
        try:
            news(self._running[table])
        except Exception as error:
            cause = f": {error}" if type(error) is UserError else f" had an {internal_error(error)}"
            self._host.problems.mention(f"[{table}]", f"[{table}]{cause}")
            return False
        return True


def _kind(table: str) -> Any:
    module, name = _CLASSES[table]
    return getattr(importlib.import_module(module), name)


def _acts(table: str) -> bool:
    """Whether that add-on has any part in a request. A page that is off holds none up."""
    return _kind(table).on_request is not Addon.on_request
