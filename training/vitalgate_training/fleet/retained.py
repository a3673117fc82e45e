"""Read the broker's retained messages, and set or clear them with proof that it took each one."""

import os
import time
from collections.abc import Callable, Iterable

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.topics import UPDATES_ROOT

_ANSWER_TIMEOUT_S = 30.0
_PROBE_TIMEOUT_S = 5.0
_IN_FLIGHT = 8


class RetainedMessages:
    """`listener` gets each message's topic and payload, and whether it is a retained copy."""

    def __init__(self, broker: BrokerConfig, listener: Callable[[str, bytes, bool], None]) -> None:
        self._url, self._listener = broker.url, listener
        self._client = Client(broker, self._hear)
        self.max_packet_bytes = self._client.link.max_packet_bytes
        # MQTT 3.1.1 acknowledges what it refuses, so a message counts once it has come back.
        self._unheard: dict[str, bytes] = {}
        self._answered_s = 0.0

    def read(self, filters: Iterable[str], probe_topic: str) -> None:
        """Subscribe, and return when the retained messages are in: a probe queues behind them."""
        self._client.subscribe(filters)
        self._unheard[probe_topic] = probe = os.urandom(8)
        self._answered_s = time.monotonic()
        # A broker whose queue for us is full of those messages drops the probe.
        while self._unheard:
            self._client.publish(probe_topic, probe)
            again_s = time.monotonic() + 1
            while self._unheard and time.monotonic() < again_s:
                self._await_answer(_PROBE_TIMEOUT_S)
        if refused := [topic for topic, why in self._client.link.subscribed.items() if why]:
            raise UserError(f"{self._url} refused our subscription to {refused[0]}")

    def set(self, messages: Iterable[tuple[str, bytes]]) -> None:
        """Retain each message; an empty one clears its topic."""
        self._answered_s = time.monotonic()
        for topic, payload in messages:
            while len(self._unheard) >= _IN_FLIGHT:
                self._await_answer(_ANSWER_TIMEOUT_S)
            self._unheard[topic] = payload
            self._client.publish(topic, payload, retain=True)
        while self._unheard:
            self._await_answer(_ANSWER_TIMEOUT_S)

    def listen(self) -> None:
        """Take what arrives within a moment."""
        try:
            self._client.listen()
        except UserError as error:
            raise UserError(f"{error}{self._size_hint()}") from None

    def close(self) -> None:
        self._client.close()

    def _hear(self, message: Incoming) -> None:
        topic = message.topic.decode(errors="replace")
        is_ours = not message.retain and self._unheard.get(topic) == message.payload
        if is_ours or message.retain:
            self._answered_s = time.monotonic()
        if is_ours:
            del self._unheard[topic]
        else:
            self._listener(topic, message.payload, message.retain)

    def _await_answer(self, timeout_s: float) -> None:
        self.listen()
        if time.monotonic() - self._answered_s > timeout_s:
            hint = self._size_hint() or f"; this user must read and write {UPDATES_ROOT}/#"
            raise UserError(f"what we sent to {self._url} did not come back{hint}")

    def _size_hint(self) -> str:
        size = max(map(len, self._unheard.values()), default=0)
        hint = f"; if {size} bytes are too many for one message, lower --chunk-bytes"
        return hint if size > 2**10 else ""
