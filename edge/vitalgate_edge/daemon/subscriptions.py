"""What the gateway asks the broker for, over the life of one connection."""

import math
import time
from collections.abc import Iterable

from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.reporter import Reporter
from vitalgate_edge.mqtt.hangups import HANGS_UP, FatalFilters
from vitalgate_edge.mqtt.link import Link

# By then we know of another gateway with our name, whose wearers' states we must not clear.
_LOOK_AT_STATES_AFTER_S = 1.0
_RETAINED_ARRIVE_IN_S = 2.0
_HANGS_UP_IN_S = 5.0


class Subscriptions:
    def __init__(
        self, link: Link, fatal: FatalFilters, engine: Engine, reporter: Reporter, addons: Addons
    ) -> None:
        self._link, self._fatal, self._engine = link, fatal, engine
        self._reporter, self._addons = reporter, addons
        self._needed: set[str] = set()
        self._asked_s = 0.0
        self._look_at_s, self._is_looking = time.monotonic() + _LOOK_AT_STATES_AFTER_S, False
        # The gateway works without the right to read its claim and states.
        self._ask([*link.echo_filters, reporter.name_clash.topic], qos=0)
        self.follow()

    @property
    def answers(self) -> dict[str, str | None]:
        """Each needed filter that has been answered, and why it was refused, if it was."""
        answers = dict.fromkeys(self._fatal.blocked, HANGS_UP) | self._link.subscribed
        return {topic: why for topic, why in answers.items() if topic in self._needed}

    def follow(self, only: Iterable[str] | None = None) -> None:
        """Our session keeps the subscriptions of earlier configs, unless we end them."""
        roster = self._engine.roster
        filters = {*self._engine.gateway.subscriptions, *self._addons.subscriptions}
        self._ask(sorted(filters if only is None else only))
        self._needed = filters.union(self._link.echo_filters)
        if self._needed != roster.subscriptions:
            self._link.unsubscribe(roster.subscriptions - self._needed)
            roster.subscriptions, roster.is_changed = self._needed, True

    def tend(self) -> None:
        for topic in self._fatal.due(self._link, self._needed):
            self._link.subscribe([topic], qos=int(topic not in self._link.echo_filters))
            self._asked_s = time.monotonic()
        if time.monotonic() >= self._look_at_s:
            self._look_at_states()

    def connection_lost(self) -> str | None:
        """The filter that may be to blame."""
        was_subscribing = time.monotonic() < self._asked_s + _HANGS_UP_IN_S
        return self._fatal.connection_lost(self._link, was_subscribing)

    def _look_at_states(self) -> None:
        """A broker hands over only so many at once, so we look until none is stale."""
        states = self._reporter.states
        self._look_at_s = time.monotonic() + _RETAINED_ARRIVE_IN_S
        if self._is_looking:
            self._link.unsubscribe({states.filter} - self._fatal.blocked.keys())
            self._is_looking, self._look_at_s = False, 0 if states.found_stale else math.inf
        elif not self._reporter.name_clash.is_on:
            self._is_looking, states.found_stale = True, False
            self._ask([states.filter], qos=0)

    def _ask(self, filters: Iterable[str], qos: int = 1) -> None:
        if wanted := [topic for topic in filters if topic not in self._fatal.blocked]:
            self._link.subscribe(wanted, qos)
            self._asked_s = time.monotonic()
