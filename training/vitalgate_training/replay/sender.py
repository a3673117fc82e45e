"""Publish at QoS 1 no faster than the broker acknowledges, and report what it refuses."""

import threading
import time
from typing import Any

import paho.mqtt.client as mqtt

from vitalgate_edge.errors import UserError
from vitalgate_training.console import tell

ACK_TIMEOUT_S = 30.0
# Twice paho's window: the wire stays busy, and its unbounded queue stays short.
_MAX_UNACKNOWLEDGED = 40
_NO_SUBSCRIBERS = 16


class Sender:
    def __init__(self, client: mqtt.Client, url: str, stop: threading.Event) -> None:
        self._client, self._url, self._stop = client, url, stop
        self._changed = threading.Condition()
        self._sent = self._acknowledged = self._unheard = 0
        self._refusal: str | None = None
        client.on_publish = self._on_publish

    def send(self, topic: str, payload: bytes) -> None:
        self._wait_for(self._sent - _MAX_UNACKNOWLEDGED)
        try:
            # While the connection is down, paho keeps the message and sends it afterwards.
            self._client.publish(topic, payload, qos=1)
        except ValueError as error:
            raise UserError(f"cannot publish on that topic: {error}") from None
        self._sent += 1

    def finish(self) -> int:
        """Wait for the last acknowledgement, and return their number."""
        self._wait_for(self._sent)
        if self._unheard:
            tell(f"nobody was subscribed to {self._unheard:,} of the messages; check --topic")
        return self._acknowledged

    def _wait_for(self, acknowledged: int) -> None:
        deadline_s = time.monotonic() + ACK_TIMEOUT_S
        with self._changed:
            while self._acknowledged < acknowledged and not self._refusal:
                if not self._changed.wait(0.5) and self._stop.is_set():
                    return
                if time.monotonic() > deadline_s:
                    raise UserError(
                        f"{self._url} has acknowledged {self._acknowledged:,} messages, and "
                        f"no more for {ACK_TIMEOUT_S:g} s; is it down, or is a message too large?"
                    )
        if self._refusal:
            raise UserError(f"{self._url} refused a message: {self._refusal}")

    def _on_publish(self, _client: Any, _userdata: Any, _mid: int, reason: Any, _: Any) -> None:
        with self._changed:
            if reason.is_failure:
                self._refusal = str(reason)
            else:
                self._acknowledged += 1
                self._unheard += reason.value == _NO_SUBSCRIBERS
            self._changed.notify()
