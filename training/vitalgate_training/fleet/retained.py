"""The broker as a notice board: read what is retained there, and pin up or take down messages."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.fleet.protocol import MAX_CHUNK_BYTES
from vitalgate_edge.mqtt.link import Identity, Link
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.topics import UPDATES_ROOT

_ANSWER_TIMEOUT_S = 30.0
_PROBE_TIMEOUT_S = 5.0
_IN_FLIGHT = 8


class Board:
    """`listener` gets each message's topic and payload, and whether it is a retained copy."""

    def __init__(self, broker: BrokerConfig, listener: Callable[[str, bytes, bool], None]) -> None:
        self._url, self._listener = broker.url, listener
        identity = Identity(f"vitalgate-push-{os.urandom(4).hex()}", None, ())
        try:
            self._link = Link.open(Endpoint(broker), identity, MAX_CHUNK_BYTES)
        except OSError as error:
            raise UserError(f"cannot connect to {broker.url}: {error}") from None
        self.max_packet_bytes = self._link.max_packet_bytes
        # MQTT 3.1.1 acknowledges what it refuses, so a message counts once it has come back.
        self._unheard: dict[str, bytes] = {}
        self._answered_s = 0.0

    def read(self, filters: Iterable[str], probe_topic: str) -> None:
        """Subscribe, and return when the retained messages are in: a probe queues behind them."""
        for topic in filters:
            self._link.subscribe([topic])
        self._unheard[probe_topic] = probe = os.urandom(8)
        self._answered_s = time.monotonic()
        # A broker whose queue for us is full of those messages drops the probe.
        while self._unheard:
            self._link.publish(probe_topic.encode(), probe, False, probe_topic)
            again_s = time.monotonic() + 1
            while self._unheard and time.monotonic() < again_s:
                self._await_answer(_PROBE_TIMEOUT_S)
        if refused := [topic for topic, why in self._link.subscribed.items() if why]:
            raise UserError(f"{self._url} refused our subscription to {refused[0]}")

    def pin(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Retain each message; an empty one clears its topic."""
        self._answered_s = time.monotonic()
        for topic, payload in messages:
            while len(self._unheard) >= _IN_FLIGHT or self._link.room <= 0:
                self._await_answer(_ANSWER_TIMEOUT_S)
            self._unheard[topic] = payload
            self._link.publish(topic.encode(), payload, True, topic)
        while self._unheard:
            self._await_answer(_ANSWER_TIMEOUT_S)

    def listen(self) -> None:
        """Take what arrives within a moment."""
        link = self._link
        try:
            link.exchange(0.05)
            link.tend()
        except OSError as error:
            raise UserError(f"lost {self._url}: {error}{self._size_hint()}") from None
        messages = link.inbox.take_all()
        link.acknowledge(messages)
        for message in messages:
            topic = message.topic.decode(errors="replace")
            if not message.retain and self._unheard.get(topic) == message.payload:
                del self._unheard[topic]
                self._answered_s = time.monotonic()
                continue
            if message.retain:
                self._answered_s = time.monotonic()
            self._listener(topic, message.payload, message.retain)
        outcomes, link.outcomes = link.outcomes, []
        for topic, refusal in outcomes:
            if refusal:
                raise UserError(f"{self._url} refused {topic}: {refusal}{self._size_hint()}")

    def close(self) -> None:
        with suppress(OSError):
            self._link.close(politely=True)

    def _await_answer(self, timeout_s: float) -> None:
        self.listen()
        if time.monotonic() - self._answered_s > timeout_s:
            hint = self._size_hint() or f"; this user must read and write {UPDATES_ROOT}/#"
            raise UserError(f"what we sent to {self._url} did not come back{hint}")

    def _size_hint(self) -> str:
        size = max(map(len, self._unheard.values()), default=0)
        hint = f"; if {size} bytes are too many for one message, lower --chunk-bytes"
        return hint if size > 2**10 else ""
