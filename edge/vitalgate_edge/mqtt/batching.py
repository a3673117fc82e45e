"""paho, a batch at a time. This is the only module that reaches into its private parts.

paho still encodes and decodes every packet. What goes is its cost for each one: three reads and a
write on the socket, a message object with a lock of its own, and a round of callbacks.
"""

import time
from functools import cache, lru_cache
from types import SimpleNamespace
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt import _packet
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.exception import MalformedPacket
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

from vitalgate_edge.messages import Incoming

_QUEUED = MQTTErrorCode.MQTT_ERR_SUCCESS
_READ_BYTES = 2**18
# A topic and its properties fit in this, so the start of an oversize packet still decodes.
_HEADER_BYTES = 2**17
# Mosquitto answers a publish over its `message_size_limit` with this code. The standard does not
# allow it there, so paho cannot decode it.
_PACKET_TOO_LARGE = b"\x95"
_decode_publish = _packet.decode_publish.__wrapped__  # type: ignore[attr-defined]


Receipt = tuple[int, tuple[str | None, bool]]
"""The id of one of our publishes; why the broker refused it, and whether it had no subscriber."""

# Most packets on a stream have one of a few lengths, and most receipts are alike.
_length = lru_cache(4096)(VariableByteIntegers.decode)


@lru_cache(64)
def _read_receipt(after_mid: bytes) -> tuple[str | None, bool]:
    if after_mid[:1] == _PACKET_TOO_LARGE:
        return "Packet too large", False
    reason = _packet.decode_puback(mqtt.PUBACK, b"\0\1" + after_mid, mqtt.MQTTv5).reason
    return str(reason) if reason.is_failure else None, reason == "No matching subscribers"


@cache
def _expiring(after_s: int) -> Any:
    """Properties that are packed once: paho takes longer over that than over a whole publish."""
    properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
    properties.MessageExpiryInterval = after_s
    packed = properties.pack()  # type: ignore[no-untyped-call]
    return SimpleNamespace(pack=lambda: packed)


class BatchingClient(mqtt.Client):
    """A client for one connection on one thread: call `read`, `flush` and `loop_misc` yourself."""

    def __init__(self, *arguments: Any, max_payload_bytes: int, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.unsent = bytearray()
        self.heard_s = time.monotonic()
        self._max_packet_bytes = max_payload_bytes + _HEADER_BYTES
        self._unread = b""
        self._bytes_to_skip = 0

    def send(self, topic: bytes, payload: bytes, retain: bool, expiry_s: int = 0) -> int:
        """Queue a publish at QoS 1 and return its id. paho keeps no copy to send again."""
        mid = self._last_mid = self._last_mid % 65535 + 1
        if expiry_s:
            self._send_publish(mid, topic, payload, 1, retain, properties=_expiring(expiry_s))
        else:
            self._send_publish(mid, topic, payload, 1, retain)
        return mid

    def acknowledge(self, messages: list[Incoming]) -> None:
        send, puback = self._send_command_with_mid, int(mqtt.PUBACK)
        for message in messages:
            if message.mid:
                send(puback, message.mid, False)

    def ping(self) -> None:
        if not self._ping_t:
            self._send_pingreq()

    def flush(self) -> None:
        """Write what the socket will take."""
        try:
            while self.unsent:
                del self.unsent[: self._sock_send(self.unsent)]
                self._last_msg_out = time.monotonic()
        except BlockingIOError:
            pass

    def read(self, messages: list[Incoming], receipts: list[Receipt]) -> int:
        """Add what has arrived to the two lists, and return its size in bytes."""
        try:
            chunk = self._sock_recv(_READ_BYTES)
        except BlockingIOError:
            return 0
        if not chunk:
            raise ConnectionError("the broker closed the connection")
        # Any bytes show that the link is alive; the answer to a ping may be behind a backlog.
        self._last_bytes_received, self._ping_t = time.monotonic(), 0.0
        self.heard_s = self._last_bytes_received
        skipped = min(self._bytes_to_skip, len(chunk))
        self._bytes_to_skip -= skipped
        try:
            self._unread = self._dispatch(self._unread + chunk[skipped:], messages, receipts)
        except (MalformedPacket, *_packet.DECODE_ERRORS):
            raise ConnectionError("the broker sent something that is not MQTT") from None
        return len(chunk)

    def _dispatch(self, data: bytes, messages: list[Incoming], receipts: list[Receipt]) -> bytes:
        """Hand each whole packet to paho's decoders, and return the rest."""
        start, size, has_properties = 0, len(data), self._protocol == mqtt.MQTTv5
        publish, puback, version_3 = int(mqtt.PUBLISH), int(mqtt.PUBACK), mqtt.MQTTv311
        while start + 1 < size:
            command, first = data[start], start + 2
            if (length := data[start + 1]) > 127:
                try:
                    length, digits = _length(data[start + 1 : start + 5])
                except MalformedPacket:
                    if size - start >= 5:
                        raise
                    break
                first += digits - 1
            if (end := first + length) > size:
                if size - first <= self._max_packet_bytes:
                    break
                self._bytes_to_skip = end - size
            body, start = data[first:end], end
            if command & 0xF0 == publish:
                # We read no MQTT 5 properties. Decoding even an empty set is paho's largest cost,
                # so we skip them.
                dup, _, retain, topic, mid, _, payload = _decode_publish(command, body, version_3)
                if has_properties:
                    payload = payload[sum(_length(payload[:4])) if payload[0] else 1 :]
                messages.append(Incoming(topic, payload, mid, dup, retain))
            elif command == puback:
                receipts.append((int.from_bytes(body[:2]), _read_receipt(body[2:])))
            else:
                self._in_packet.update({"command": command, "packet": bytearray(body)})
                if self._packet_handle():
                    raise ConnectionError("the broker refused the connection")
        return data[start:]

    def _packet_queue(
        self, command: int, packet: bytes | bytearray, mid: int, qos: int, info: Any = None
    ) -> MQTTErrorCode:
        self.unsent += packet
        return _QUEUED
