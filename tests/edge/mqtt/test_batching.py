"""The adapter leans on paho's private parts. These check on the wire what it needs of them."""

import contextlib
import select
import socket
from types import SimpleNamespace

import paho.mqtt.client as mqtt
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt import batching
from vitalgate_edge.mqtt.batching import BatchingClient

KEEPALIVE_S = 30
VERSIONS = st.sampled_from([mqtt.MQTTv5, mqtt.MQTTv311])
PING, PING_ANSWER = b"\xc0\0", b"\xd0\0"


def packet(command, body):
    return bytes([command]) + bytes(VariableByteIntegers.encode(len(body))) + body


def publish(mid, payload, properties=b"\0", dup=False, retain=False):
    """At QoS 1, on the topic `t`. MQTT 3 has no properties."""
    return packet(0x32 | dup << 3 | retain, b"\0\1t" + mid.to_bytes(2) + properties + payload)


class Wire:
    """A client that is connected to a socket of ours, which plays the broker."""

    def __init__(self, version=mqtt.MQTTv5, verdict=0):
        self.client = BatchingClient(
            mqtt.CallbackAPIVersion.VERSION2, "c", protocol=version, max_payload_bytes=100
        )
        self.messages, self.receipts = [], []
        self._answer = packet(0x20, bytes([0, verdict]) + b"\0" * (version == mqtt.MQTTv5))

    def __enter__(self):
        with contextlib.ExitStack() as stack, socket.create_server(("127.0.0.1", 0)) as server:
            self.client.connect(*server.getsockname(), KEEPALIVE_S)
            stack.enter_context(self.client.socket())
            self.broker = stack.enter_context(server.accept()[0])
            self.broker.settimeout(5)
            for link in (self.broker, self.client.socket()):
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            assert b"MQTT" in self.written()
            self.deliver(self._answer)
            self._sockets = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._sockets.close()

    def deliver(self, data, size=50_000):
        """The client reads each piece before the next is sent."""
        for start in range(0, len(data), size):
            self.broker.sendall(piece := data[start : start + size])
            unread = len(piece)
            while unread:
                assert select.select([self.client.socket()], [], [], 5)[0]
                unread -= self.client.read(self.messages, self.receipts)

    def written(self):
        """All that the client has queued, as the broker gets it."""
        size, data = len(self.client.unsent), bytearray()
        while len(data) < size:
            self.client.flush()
            data += self.broker.recv(size)
        return bytes(data)


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now_s=1000.0)
    monkeypatch.setattr(mqtt, "time_func", lambda: clock.now_s)
    monkeypatch.setattr(batching, "time", SimpleNamespace(monotonic=lambda: clock.now_s))
    return clock


def test_packets_wait_for_a_flush_and_then_leave_in_order():
    with Wire() as wire:
        first, second = wire.client.send(b"t", b"a", False), wire.client.send(b"t", b"b", True, 60)
        wire.client.acknowledge([Incoming(b"", b"", 9), Incoming(b"", b"", 0)])
        assert not select.select([wire.broker], [], [], 0.05)[0]
        expiry = b"\5\2" + (60).to_bytes(4)
        assert wire.written() == (
            publish(first, b"a") + publish(second, b"b", expiry, retain=True) + b"\x40\2\0\x09"
        )


def test_what_the_socket_cannot_take_waits_for_the_next_flush():
    with Wire() as wire:
        wire.client.socket().setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**16)
        payload = bytes(range(256)) * 20_000
        expected = publish(wire.client.send(b"t", payload, False), payload)
        wire.client.flush()
        taken = len(expected) - len(wire.client.unsent)
        assert 0 < taken < len(expected)
        with wire.broker.makefile("rb", buffering=1) as stream:
            assert stream.read(taken) + wire.written() == expected


def test_publishes_and_subscriptions_never_share_an_id_and_none_is_zero():
    with Wire() as wire:
        client = wire.client
        mids = [client.send(b"t", b"", False), client.subscribe("t")[1]]
        mids += [client.send(b"t", b"", False) for _ in range(65_534)]
        assert mids == [*range(1, 65_536), 1]


def test_other_packets_reach_pahos_callbacks():
    with Wire() as wire:
        granted = []
        wire.client.on_subscribe = lambda _c, _u, mid, codes, _p: granted.append((mid, codes))
        _, mid = wire.client.subscribe("t", 1)
        wire.deliver(packet(0x90, mid.to_bytes(2) + b"\0\1"))
        assert wire.client.is_connected()
        assert [(mid, [code.value for code in codes]) for mid, codes in granted] == [(mid, [1])]


@pytest.mark.parametrize(("version", "verdict"), [(mqtt.MQTTv5, 0x87), (mqtt.MQTTv311, 5)])
def test_a_refused_connection_is_an_error(version, verdict):
    with pytest.raises(ConnectionError, match="refused"), Wire(version, verdict):
        pass


def test_a_link_that_is_busy_both_ways_needs_no_ping(clock):
    with Wire() as wire:
        for mid in range(1, 6):
            clock.now_s += 0.8 * KEEPALIVE_S
            wire.client.loop_misc()
            wire.deliver(publish(mid, b""))
            wire.client.acknowledge(wire.messages[-1:])
            assert wire.written() == packet(0x40, mid.to_bytes(2))


@pytest.mark.parametrize(
    ("heard", "is_kept"), [(b"", False), (PING_ANSWER, True), (publish(1, bytes(50))[:20], True)]
)
def test_after_a_ping_any_bytes_keep_the_link_and_silence_ends_it(clock, heard, is_kept):
    with Wire() as wire:
        wire.client.ping()
        wire.client.ping()
        assert wire.written() == PING
        clock.now_s += 0.8 * KEEPALIVE_S
        wire.deliver(heard)
        clock.now_s += 0.8 * KEEPALIVE_S
        wire.client.loop_misc()
        assert (wire.client.socket() is not None) == is_kept


def test_any_bytes_stand_for_the_answer_to_a_ping():
    with Wire() as wire:
        for byte in publish(1, b"")[:2]:
            wire.client.ping()
            assert wire.written() == PING
            wire.deliver(bytes([byte]))


@given(
    st.lists(st.tuples(st.binary(max_size=200), st.booleans()), min_size=1, max_size=5),
    st.integers(1, 300),
    VERSIONS,
)
def test_publishes_are_read_whole_however_they_are_split(payloads, size, version):
    properties = Properties(PacketTypes.PUBLISH)
    properties.ContentType = "application/json"
    plain, typed = (b"\0", properties.pack()) if version == mqtt.MQTTv5 else (b"", b"")
    data = b"".join(
        publish(mid, payload, typed if marked else plain, not marked, marked)
        for mid, (payload, marked) in enumerate(payloads, 1)
    )
    with Wire(version) as wire:
        wire.deliver(data + b"\x40\2\0\x09", size)
    expected = [Incoming(b"t", p, mid, not m, m) for mid, (p, m) in enumerate(payloads, 1)]
    assert wire.messages == expected
    assert wire.receipts == [(9, (None, False))]


def test_a_huge_message_is_skipped_not_held():
    with Wire() as wire:
        wire.deliver(publish(1, bytes(2_000_000)) + publish(2, b"next"))
    huge, following = wire.messages
    assert 100 < len(huge.payload) < 200_000
    assert following.payload == b"next"


def test_a_refusal_is_told_from_no_subscribers():
    with Wire() as wire:
        wire.deliver(b"\x40\x03\0\1\x87\x40\x03\0\2\x10")
    assert wire.receipts == [(1, ("Not authorized", False)), (2, (None, True))]


@given(st.binary(min_size=1, max_size=40), VERSIONS)
@example(publish(2, b"by chance") + b"\xff" * 5, mqtt.MQTTv5)
def test_noise_is_at_worst_a_lost_connection_and_spares_what_came_before(noise, version):
    with Wire(version) as wire, contextlib.suppress(ConnectionError):
        wire.deliver(publish(1, b"sound", b"\0" * (version == mqtt.MQTTv5)) + noise)
    assert wire.messages[0] == Incoming(b"t", b"sound", 1, False, False)
    assert all(message.payload in noise for message in wire.messages[1:])
