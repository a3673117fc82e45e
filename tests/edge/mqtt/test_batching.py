"""The adapter leans on paho's private parts. These fail loudly when one of them changes."""

import inspect
import socket

import paho.mqtt.client as mqtt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.batching import BatchingClient


@pytest.mark.parametrize(
    ("method", "parameters"),
    [
        ("_packet_queue", "self command packet mid qos info"),
        ("_packet_handle", "self"),
        ("_send_publish", "self mid topic payload qos retain dup info properties"),
        ("_send_command_with_mid", "self command mid dup"),
        ("_send_pingreq", "self"),
        ("_sock_recv", "self bufsize"),
        ("_sock_send", "self buf"),
    ],
)
def test_the_private_methods_that_we_use_are_as_we_know_them(method, parameters):
    assert list(inspect.signature(getattr(mqtt.Client, method)).parameters) == parameters.split()


def test_the_private_attributes_that_we_set_are_still_read_by_paho():
    assert {"_last_bytes_received", "_last_msg_out", "_ping_t"} <= set(
        mqtt.Client._check_keepalive.__code__.co_names
    )
    assert "_in_packet" in mqtt.Client._packet_handle.__code__.co_names


def client_on(link, version):
    client = BatchingClient(
        mqtt.CallbackAPIVersion.VERSION2, "c", protocol=version, max_payload_bytes=100
    )
    client._sock = link
    return client


def read_in_pieces(data, size, version):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        client, messages, receipts = client_on(ours, version), [], []
        for start in range(0, len(data), size):
            theirs.sendall(data[start : start + size])
            client.read(messages, receipts)
        return messages, receipts


@given(
    st.lists(st.tuples(st.binary(max_size=200), st.booleans()), max_size=5),
    st.integers(1, 300),
    st.sampled_from([mqtt.MQTTv5, mqtt.MQTTv311]),
)
def test_what_paho_encodes_is_read_back_however_it_is_split(payloads, size, version):
    sender, properties = client_on(object(), version), Properties(PacketTypes.PUBLISH)
    properties.ContentType = "application/json"
    for mid, (payload, marked) in enumerate(payloads, 1):
        sender._send_publish(
            mid, b"t", payload, 1, marked, not marked, None, properties if marked else None
        )
    sender.acknowledge([Incoming(b"", b"", 9), Incoming(b"", b"", 0)])
    sender._sock = None
    messages, receipts = read_in_pieces(bytes(sender.unsent), size, version)
    assert messages == [Incoming(b"t", p, mid, not m, m) for mid, (p, m) in enumerate(payloads, 1)]
    assert [(receipt.mid, receipt.refusal) for receipt in receipts] == [(9, None)]


def test_a_huge_message_is_skipped_not_held():
    sender = client_on(object(), mqtt.MQTTv5)
    sender.send(b"t", bytes(2_000_000), False)
    sender.send(b"t", b"next", False)
    sender._sock = None
    (huge, following), _ = read_in_pieces(bytes(sender.unsent), 50_000, mqtt.MQTTv5)
    assert 100 < len(huge.payload) < 200_000
    assert following.payload == b"next"


def test_a_refusal_is_told_from_no_subscribers():
    _, receipts = read_in_pieces(b"\x40\x03\0\1\x87\x40\x03\0\2\x10", 100, mqtt.MQTTv5)
    assert receipts == [(1, "Not authorized", False), (2, None, True)]


@given(st.binary(min_size=1, max_size=40), st.sampled_from([mqtt.MQTTv5, mqtt.MQTTv311]))
def test_noise_is_at_worst_a_lost_connection(data, version):
    try:
        messages, _ = read_in_pieces(data, 7, version)
    except ConnectionError:
        return
    assert all(message.payload in data for message in messages)
