"""Publish the bridge's messages at QoS 1, on a thread, so that no broker holds up the radio."""

import os
import threading
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from vitalgate_edge.config import BrokerConfig, Limits
from vitalgate_edge.mqtt.link import Identity, Link
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.problems import Problems

MAX_WAITING_BYTES = 32 * 2**20
_MAX_WAITING_READINGS = 10_000
# What Python needs to hold a message, besides its body.
_OVERHEAD_BYTES = 200
# Waking costs more than publishing, so messages are gathered for this long.
_GATHER_S = 0.25
_RECONNECT_S = 1.0
_FAREWELL_S = 3.0


class _Message(NamedTuple):
    topic: bytes
    body: bytes
    retain: bool = False
    on_delivered: Callable[[], None] | None = None


class Sender:
    def __init__(self, broker: BrokerConfig, name: str) -> None:
        self._endpoint, self._problems = Endpoint(broker), Problems()
        self._identity = Identity(f"vitalgate-{name}-bluetooth-{os.urandom(3).hex()}", None, ())
        self._lock = threading.Lock()
        self._status: deque[_Message] = deque(maxlen=1)
        self._readings: deque[_Message] = deque(maxlen=_MAX_WAITING_READINGS)
        """Those that were taken by hand. No flood of samples pushes them out."""
        self._samples: deque[_Message] = deque()
        self._sample_bytes = 0
        self.dropped = 0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def send(self, topic: bytes, body: bytes) -> None:
        with self._lock:
            self._samples.append(_Message(topic, body))
            self._sample_bytes += len(body) + _OVERHEAD_BYTES
            while self._sample_bytes > MAX_WAITING_BYTES:
                self._oldest_samples()
                self.dropped += 1

    def send_reading(self, topic: bytes, body: bytes, on_delivered: Callable[[], None]) -> None:
        self.dropped += len(self._readings) == _MAX_WAITING_READINGS
        self._readings.append(_Message(topic, body, on_delivered=on_delivered))

    def retain(self, topic: bytes, body: bytes) -> None:
        """It replaces one that is still waiting."""
        self._status.append(_Message(topic, body, retain=True))

    def close(self) -> None:
        self._closing.set()
        self._thread.join(_FAREWELL_S)
        if unsent := len(self._readings) + len(self._samples):
            self._problems.report("stop", f"the bridge stops with {unsent} messages unsent")

    def _oldest_samples(self) -> _Message:
        message = self._samples.popleft()
        self._sample_bytes -= len(message.body) + _OVERHEAD_BYTES
        return message

    def _next(self) -> _Message | None:
        if queue := self._status or self._readings:
            return queue.popleft()
        with self._lock:
            return self._oldest_samples() if self._samples else None

    def _run(self) -> None:
        unanswered: list[_Message] = []
        while True:
            link = None
            try:
                link = Link.open(self._endpoint, self._identity, Limits().payload_bytes)
                self._problems.resolve("broker")
                for message in unanswered:
                    link.publish(*message[:3], message)
                self._serve(link)
                return link.close(politely=True)
            except OSError as error:
                url = self._endpoint.broker.url
                self._problems.report("broker", f"the bridge has no connection to {url}: {error}")
                if link:
                    self._settle(link)
                    unanswered = link.unanswered
                    link.close()
            if self._closing.wait(_RECONNECT_S):
                return None

    def _serve(self, link: Link) -> None:
        while True:
            is_closing = self._closing.is_set()
            while link.room > 0 and (message := self._next()):
                link.publish(*message[:3], message)
            if is_closing and link.is_idle:
                return
            link.flush()
            is_hurried = link.room <= 0 or self._closing.wait(_GATHER_S)
            link.exchange(_GATHER_S if is_hurried and not link.is_idle else 0)
            link.tend()
            self._settle(link)

    def _settle(self, link: Link) -> None:
        outcomes, link.outcomes = link.outcomes, []
        for message, refusal in outcomes:
            if refusal:
                text = f"the broker refuses what the bridge sends ({refusal})"
                self._problems.report("refusal", f"{text}: let its login write bluetooth/#")
            elif message.on_delivered:
                message.on_delivered()
