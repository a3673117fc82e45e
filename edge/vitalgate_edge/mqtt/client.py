"""A connection for a command that comes and goes. It publishes at QoS 1, and hears refusals."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from vitalgate_edge.config import BrokerConfig, Limits
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.link import Identity, Link
from vitalgate_edge.mqtt.session import Endpoint

ACK_TIMEOUT_S = 30.0
_POLL_S = 0.05
_MAX_TOPIC_BYTES = 2**16 - 1


class Client:
    """Each failure is a `UserError`. With `reconnects`, it rides out a restart of the broker."""

    def __init__(
        self,
        broker: BrokerConfig,
        listener: Callable[[Incoming], None] = lambda _: None,
        reconnects: bool = False,
    ) -> None:
        self.url, self._endpoint = broker.url, Endpoint(broker)
        self._listener, self._reconnects = listener, reconnects
        self._filters: list[str] = []
        self.acknowledged = 0
        try:
            self.link = self._connect()
        except OSError as error:
            raise UserError(f"cannot connect to {self.url}: {error}") from None

    def subscribe(self, filters: Iterable[str]) -> None:
        self._filters += (new := list(filters))
        self.link.subscribe(new)

    def publish(self, topic: str, payload: bytes, retain: bool = False) -> None:
        """Send as soon as the broker has room."""
        if len(name := topic.encode()) > _MAX_TOPIC_BYTES:
            raise UserError(f"cannot publish on a topic of more than {_MAX_TOPIC_BYTES:,} bytes")
        self._await(lambda: self.link.room > 0)
        self.link.publish(name, payload, retain, (name, payload, retain))

    def finish(self) -> None:
        """Wait for the last acknowledgement."""
        self._await(lambda: not (self.link.unanswered or self.link.outcomes))

    def listen(self, timeout_s: float = _POLL_S) -> None:
        """Send what is queued, and take what arrives within a moment."""
        link = self.link
        try:
            link.exchange(min(timeout_s, _POLL_S))
            link.tend()
        except OSError as error:
            self._reconnect(error)
        link.acknowledge(messages := link.inbox.take_all())
        for message in messages:
            self._listener(message)
        outcomes, link.outcomes = link.outcomes, []
        for (topic, *_), refusal in outcomes:
            if refusal:
                raise UserError(f"{self.url} refused {topic.decode()}: {refusal}")
        self.acknowledged += len(outcomes)

    def close(self) -> None:
        self.link.close(politely=True)

    def _connect(self) -> Link:
        identity = Identity(f"vitalgate-{os.urandom(6).hex()}", None, ())
        return Link.open(self._endpoint, identity, Limits().payload_bytes)

    def _reconnect(self, cause: OSError) -> None:
        self.link.close()
        deadline_s = time.monotonic() + ACK_TIMEOUT_S
        while self._reconnects and time.monotonic() < deadline_s:
            time.sleep(min(1, ACK_TIMEOUT_S))
            with suppress(OSError):
                unanswered, self.link = self.link.unanswered, self._connect()
                self.link.subscribe(self._filters)
                for ticket in unanswered:
                    topic, payload, retain = ticket
                    self.link.publish(topic, payload, retain, ticket)
                return
        raise UserError(f"lost {self.url}: {cause}; is it down?")

    def _await(self, is_done: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + ACK_TIMEOUT_S
        while not is_done():
            self.listen()
            if time.monotonic() > deadline_s and not is_done():
                raise UserError(
                    f"{self.url} has acknowledged {self.acknowledged:,} messages, and no more "
                    f"for {ACK_TIMEOUT_S:g} s; is it down, or is a message too large?"
                )
