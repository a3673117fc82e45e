"""Some brokers refuse a packet by closing the connection. Find which, and stop sending it.

A publish that was unanswered at two losses in a row is next sent alone. If that connection is lost
too, the publish is *fatal*. We then refuse it ourselves, and retry it at ever longer intervals.
"""

import math
import time
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.topics import kind_of

HANGS_UP = "it closes the connection"
# Each failed retry costs a connection.
_FIRST_WAIT_S, _LONGEST_WAIT_S = 10.0, 600.0
# Once this many topics of one kind are fatal, we assume the same of the rest. Otherwise each
# wearer's topic would cost a connection.
_TOPICS_FOR_A_RULE = 3
_IN_A_ROW_S = 30.0


class _Publish(NamedTuple):
    topic: bytes
    body: bytes
    retain: bool
    ticket: Any
    expiry_s: int

    @property
    def size(self) -> int:
        return len(self.topic) + len(self.body)


@dataclass(slots=True)
class _Backoff:
    due_s: float = 0.0
    wait_s: float = _FIRST_WAIT_S

    def postpone(self) -> None:
        self.due_s = time.monotonic() + self.wait_s
        self.wait_s = min(2 * self.wait_s, _LONGEST_WAIT_S)


@dataclass(slots=True)
class _Kind:
    """What is known of one kind of topic. The broker gives no cause, so we note both the topic
    and the size of each fatal publish, and the largest size that went through."""

    fatal_bytes: dict[bytes, int] = field(default_factory=dict)
    least_fatal_bytes: float = math.inf
    proven_bytes: int = 0
    backoff: _Backoff = field(default_factory=_Backoff)

    def is_fatal(self, publish: _Publish) -> bool:
        if publish.size >= self.fatal_bytes.get(publish.topic, math.inf):
            return True
        is_rule = len(self.fatal_bytes) >= _TOPICS_FOR_A_RULE
        return is_rule and self.proven_bytes < publish.size >= self.least_fatal_bytes


class FatalPublishes:
    """Stands between the publisher and the link for as long as `is_active`."""

    def __init__(self) -> None:
        self._kinds: dict[bytes, _Kind] = {}
        self._unanswered: set[bytes] = set()
        self._suspects: set[bytes] = set()
        self._lost_s = -math.inf
        self._alone: _Publish | None = None
        self.queue: deque[_Publish] = deque()
        """What waits for its turn behind one that must go alone."""

    @property
    def is_active(self) -> bool:
        return bool(self._kinds or self._suspects or self.queue or self._alone)

    def publish(
        self, topic: bytes, body: bytes, retain: bool, ticket: object, expiry_s: int = 0
    ) -> None:
        self.queue.append(_Publish(topic, body, retain, ticket, expiry_s))

    def forward(self, link: Link) -> None:
        if self._alone and link.is_idle:
            self._note_accepted(self._alone)
            self._alone = None
        while self.queue and not self._alone and link.room > 0:
            publish = self.queue[0]
            kind = self._kinds.get(kind_of(publish.topic))
            is_fatal = kind and kind.is_fatal(publish)
            if kind and is_fatal and time.monotonic() < kind.backoff.due_s:
                link.outcomes.append((self.queue.popleft().ticket, HANGS_UP))
                continue
            is_untried = kind and (
                publish.size > kind.proven_bytes or publish.topic in kind.fatal_bytes
            )
            if is_untried or publish.topic in self._suspects:
                if not link.is_idle or link.subscribing:
                    return
                self._alone = publish
            link.publish(*self.queue.popleft())

    def connection_lost(self, link: Link, unanswered: Iterable[bytes]) -> bool:
        """Takes the topics of the unanswered publishes. Says whether one has proved fatal."""
        topics, alone, self._alone = set(unanswered), self._alone, None
        if time.monotonic() > self._lost_s + _IN_A_ROW_S:
            self._unanswered = set()
        self._suspects = topics if self._kinds else topics & (self._unanswered | self._suspects)
        self._unanswered, self._lost_s = topics, time.monotonic()
        if not (alone and alone.topic in topics and not link.is_idle):
            return False
        kind = self._kinds.setdefault(kind_of(alone.topic), _Kind())
        if kind.is_fatal(alone) or not kind.fatal_bytes:
            kind.backoff.postpone()
        least_bytes = kind.fatal_bytes.get(alone.topic, alone.size)
        kind.fatal_bytes[alone.topic] = min(least_bytes, alone.size)
        kind.least_fatal_bytes = min(kind.least_fatal_bytes, alone.size)
        return True

    def try_again(self) -> None:
        for kind in self._kinds.values():
            kind.backoff = _Backoff()

    def _note_accepted(self, publish: _Publish) -> None:
        self._suspects.discard(publish.topic)
        if kind := self._kinds.get(name := kind_of(publish.topic)):
            if kind.is_fatal(publish):  # the broker's rules have changed, so retry the rest soon
                kind.backoff = _Backoff()
                kind.fatal_bytes.pop(publish.topic, None)
            kind.proven_bytes = max(kind.proven_bytes, publish.size)
            if not kind.fatal_bytes:
                del self._kinds[name]


class FatalFilters:
    """Subscriptions that end the connection, whether or not they are first refused in words."""

    def __init__(self) -> None:
        self.blocked: dict[str, _Backoff] = {}
        self._suspects: list[str | None] = [None, None]
        """The filter that was under way at each of the last two losses."""

    def due(self, link: Link, wanted: Iterable[str]) -> list[str]:
        """The blocked filters that it is time to try again."""
        due = []
        for topic in self.blocked.keys() & wanted:
            if link.subscribed.get(topic, HANGS_UP) is None:
                del self.blocked[topic]
            elif time.monotonic() >= self.blocked[topic].due_s:
                self.blocked[topic].postpone()
                due.append(topic)
        return due

    def connection_lost(self, link: Link, was_subscribing: bool) -> str | None:
        """The filter that may be to blame. It is blocked if it was at the last losses too."""
        newest = list(link.subscribed.items())[-1:]
        refused = [topic for topic, why in newest if why and was_subscribing]
        suspect = next(iter(refused + link.subscribing), None)
        # A filter that was refused is blocked at its second loss in a row. One that was only
        # unanswered is blocked at its third.
        if suspect and set(self._suspects[bool(refused) :]) == {suspect}:
            self.blocked.setdefault(suspect, _Backoff()).postpone()
        self._suspects = [self._suspects[1], suspect]
        return suspect
