"""One connection to the broker. Each has its own state, so no stale acknowledgement is sent."""

import select
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from ssl import SSLSocket
from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.batching import BatchingClient, Receipt
from vitalgate_edge.mqtt.inbox import RECEIVE_WINDOW, Inbox
from vitalgate_edge.mqtt.session import CONNECT_TIMEOUT_S, Endpoint

SESSION_EXPIRY_S = 30 * 86_400
# A quiet link is pinged, so that its silence is not taken for that of the devices.
PING_AFTER_S = 2.0
NO_ECHO = "it did not come back: under MQTT 3.1.1, we must write and read our own topics"
_SEND_WINDOW = 500
_ECHO_WAIT_S = 3.0
_PACKET_OVERHEAD_BYTES = 15
_MAX_READ_BYTES = 2**19


class Identity(NamedTuple):
    client_id: str
    will: tuple[str, bytes] | None
    """With a will, the session is kept while we are away."""
    confirmed: tuple[str, ...]
    """Filters for our own messages that must not be refused unnoticed."""


class Link:
    """Every method but `close` raises `OSError` when the connection is lost."""

    def __init__(
        self, endpoint: Endpoint, identity: Identity, version: MQTTProtocolVersion, max_bytes: int
    ) -> None:
        self.inbox = Inbox()
        self.outcomes: list[tuple[Any, str | None]] = []
        """The ticket of each publish that has been answered, and why it was refused, if it was."""
        self.subscribed: dict[str, str | None] = {}
        """Each filter that has been answered, and why it was refused, if it was."""
        self.unheard = 0
        """Publishes to which the broker says that nobody was subscribed."""
        self.had_session = False
        self.session_expiry_s = SESSION_EXPIRY_S
        """How long the broker will keep our session, unless it is too old to say."""
        self.is_mqtt_5 = version == mqtt.MQTTv5
        # MQTT 3.1.1 acknowledges a publish that it refuses. Only hearing it back is proof.
        self.echo_filters: tuple[str, ...] = () if self.is_mqtt_5 else identity.confirmed
        self._echoes: dict[tuple[bytes, bytes], deque[tuple[Any, float]]] = {}
        self._tickets: dict[int, Any] = {}
        self._subscribing: dict[int, str] = {}
        self._send_window, self.max_packet_bytes = _SEND_WINDOW, 2**28
        self._reason: str | None = None
        self._client = BatchingClient(
            CallbackAPIVersion.VERSION2,
            identity.client_id,
            clean_session=None if self.is_mqtt_5 else identity.will is None,
            protocol=version,
            reconnect_on_failure=False,
            max_payload_bytes=max_bytes,
        )
        try:
            self._connect(endpoint, identity)
        except OSError:
            self.close()
            raise

    @classmethod
    def open(cls, endpoint: Endpoint, identity: Identity, max_payload_bytes: int) -> "Link":
        """Connect with the newest version of MQTT that the broker speaks."""
        for version in endpoint.versions[:-1]:
            try:
                return cls(endpoint, identity, version, max_payload_bytes)
            except _MayBeOlder:
                continue
        return cls(endpoint, identity, endpoint.versions[-1], max_payload_bytes)

    @property
    def room(self) -> int:
        """How many more publishes the broker will take before it has answered some."""
        return self._send_window - len(self._tickets)

    @property
    def in_flight(self) -> int:
        return len(self._tickets)

    @property
    def quiet_s(self) -> float:
        """The time since the broker last sent anything."""
        return time.monotonic() - self._client.heard_s

    @property
    def short_session(self) -> str | None:
        """What to tell the operator, if the broker gave less than we asked for."""
        if self.session_expiry_s >= SESSION_EXPIRY_S:
            return None
        return (
            f"the broker keeps our session for only {self.session_expiry_s / 3600:.3g} h: "
            "if the gateway is away for longer, all that was sent meanwhile is lost"
        )

    @property
    def was_taken_over(self) -> bool:
        """The broker has said that it closed the connection for another with our client id."""
        return self._reason == "Session taken over"

    @property
    def is_idle(self) -> bool:
        """The broker has acknowledged every publish."""
        return not self._tickets

    @property
    def subscribing(self) -> list[str]:
        """The filters that have not been answered, oldest first."""
        return list(self._subscribing.values())

    @property
    def unanswered(self) -> list[Any]:
        echoed = [ticket for waiting in self._echoes.values() for ticket, _ in waiting]
        return [ticket for ticket in self._tickets.values() if ticket is not None] + echoed

    def subscribe(self, filters: Iterable[str], qos: int = 1) -> None:
        """One to a packet, to fit any broker's limits, and to tell which one it hangs up on."""
        for topic in filters:
            self._subscribing[self._client.subscribe(topic, qos)[1] or 0] = topic

    def unsubscribe(self, filters: Iterable[str]) -> None:
        for topic in filters:
            self._client.unsubscribe(topic)
            self.subscribed.pop(topic, None)

    def publish(
        self, topic: bytes, body: bytes, retain: bool, ticket: object, expiry_s: int = 0
    ) -> None:
        if len(topic) + len(body) + _PACKET_OVERHEAD_BYTES > self.max_packet_bytes:
            self.outcomes.append((ticket, "larger than the broker's packet limit"))
            return
        if self.echo_filters and self._is_echoed(topic):
            self._echoes.setdefault((topic, body), deque()).append((ticket, time.monotonic()))
            ticket = None
        self._tickets[self._client.send(topic, body, retain, expiry_s)] = ticket

    def acknowledge(self, messages: list[Incoming]) -> None:
        self._client.acknowledge(messages)

    def exchange(self, timeout_s: float, also_wake_on: Iterable[int] = ()) -> None:
        """Write what is queued, wait for the broker, and read what it has sent."""
        client = self._client
        link = self._socket()
        client.flush()
        writing = [link] if client.unsent else []
        if link not in select.select([link, *also_wake_on], writing, [], timeout_s)[0]:
            return
        messages, receipts, size = list[Incoming](), list[Receipt](), 0
        # A short read has emptied a plain socket, but TLS gives one record, or message, at a time.
        full_read = 1 if isinstance(link, SSLSocket) else 4096
        try:
            while (
                chunk := client.read(messages, receipts)
            ) >= full_read and size < _MAX_READ_BYTES:
                size += chunk
        except ConnectionError as error:
            raise type(error)(self._reason or str(error)) from None
        finally:
            self.inbox.add(self._without_echoes(messages) if self.echo_filters else messages)
            for mid, (refusal, had_no_subscriber) in receipts:
                self.unheard += had_no_subscriber
                if (ticket := self._tickets.pop(mid, None)) is not None:
                    self.outcomes.append((ticket, refusal))

    def flush(self) -> None:
        self._client.flush()

    def tend(self) -> None:
        """Keep the connection alive, and notice when it is not."""
        if self.quiet_s > PING_AFTER_S and self._client.is_connected():
            self._client.ping()
        self._client.loop_misc()
        self._socket()
        # While the broker still owes us acknowledgements, it may owe us echoes as well.
        overdue_s = time.monotonic() - _ECHO_WAIT_S * (10 if self._tickets else 1)
        for key in [key for key, waiting in self._echoes.items() if waiting[-1][1] < overdue_s]:
            self.outcomes += [(ticket, NO_ECHO) for ticket, _ in self._echoes.pop(key)]

    def close(self, politely: bool = False) -> None:
        """Unless it is done politely, the broker publishes our will."""
        if politely:
            with suppress(OSError):
                self._client.disconnect()
                self._client.flush()
        if link := self._client.socket():
            link.close()

    def _socket(self) -> Any:
        if (link := self._client.socket()) is None:
            raise ConnectionError(self._reason)
        return link

    def _connect(self, endpoint: Endpoint, identity: Identity) -> None:
        client, options = self._client, dict[str, Any]()
        endpoint.prepare(client)
        client.on_connect, client.on_subscribe = self._on_connect, self._on_subscribe
        client.on_disconnect = self._on_disconnect
        if identity.will:
            client.will_set(*identity.will, qos=1, retain=True)
        if self.is_mqtt_5:
            properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
            properties.ReceiveMaximum = RECEIVE_WINDOW
            properties.SessionExpiryInterval = SESSION_EXPIRY_S if identity.will else 0
            options = {"clean_start": identity.will is None, "properties": properties}
        client.connect(endpoint.host, endpoint.port, endpoint.broker.keepalive_s, **options)
        deadline_s = time.monotonic() + CONNECT_TIMEOUT_S
        try:
            while not client.is_connected():
                if time.monotonic() > deadline_s:
                    raise TimeoutError("the broker does not answer")
                self.exchange(0.1)
        except ConnectionError as error:
            older = self._reason in (None, "Unsupported protocol version")
            raise (_MayBeOlder if older else ConnectionError)(str(error)) from None

    def _on_connect(self, _client: Any, _data: Any, flags: Any, reason: Any, given: Any) -> None:
        self.had_session = flags.session_present
        self.session_expiry_s = getattr(given, "SessionExpiryInterval", SESSION_EXPIRY_S)
        self._reason = str(reason) if reason.is_failure else None
        self._send_window = min(_SEND_WINDOW, getattr(given, "ReceiveMaximum", _SEND_WINDOW))
        self.max_packet_bytes = getattr(given, "MaximumPacketSize", self.max_packet_bytes)

    def _on_subscribe(self, _client: Any, _data: Any, mid: int, reasons: Any, _given: Any) -> None:
        if topic := self._subscribing.pop(mid, None):
            self.subscribed.pop(topic, None)  # so that the newest answer comes last
            self.subscribed[topic] = str(reasons[0]) if reasons[0].is_failure else None

    def _on_disconnect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _: Any) -> None:
        self._reason = str(reason)

    def _is_echoed(self, topic: bytes) -> bool:
        return any(topic.startswith(own.rstrip("#").encode()) for own in self.echo_filters)

    def _without_echoes(self, messages: list[Incoming]) -> list[Incoming]:
        others = []
        for message in messages:
            key = (message.topic, message.payload)
            if message.mid or not self._is_echoed(message.topic):
                others.append(message)
            elif not message.retain and (waiting := self._echoes.get(key)):
                self.outcomes.append((waiting.popleft()[0], None))
                if not waiting:
                    del self._echoes[key]
        return others


class _MayBeOlder(ConnectionError):
    """The broker turned the version down, or hung up without a word, as old ones do."""
