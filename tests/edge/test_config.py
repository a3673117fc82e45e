import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main
from vitalgate_edge.topics import without_overlap

# It is never connected to: every check here is offline.
URL = "mqtt://127.0.0.1:1"


@pytest.fixture
def config(tmp_path):
    return GatewayProcess(tmp_path, URL, {"s": toy_model()}).config


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("topic =", "topik =", "[streams.s]: Object contains unknown field `topik`"),
        ('name = "g"', 'name = "a/b"', "gateway's name"),
        ('name = "g"', "name = g", "line 2"),
        ("s.onnx", "t.onnx", "t.onnx: No such file"),
        ('"s.onnx"', "3", "model"),
        ('"s.onnx"', '"~nobody-here/s.onnx"', "~nobody-here/s.onnx: No such file"),
        ("in/s/{device}", "in/s/+", "would mix several devices"),
        ("in/s/{device}", "in/s-{device}", "whole level"),
        ("in/s/{device}", "vitalgate/g/diagnosis/s/{device}", "own output"),
        (URL, "mqtt://broker.invalid", "allow_plaintext"),
        (URL, "http://127.0.0.1", "mqtt://host"),
        (URL, "mqtt://me:secret@127.0.0.1", "password_file"),
        ("[broker]", '[broker]\nusername = "g"\npassword_env = "NOT_SET"', "NOT_SET"),
        ("[streams.s]", '[streams.s]\nalarm = ["dead"]', "classes are ill, well"),
        ("[streams.s]", "[streams.s]\nrecord = true", "needs a [history]"),
        ("[streams.s]", '[streams.s]\nchannels.aa = "x"', "no input `aa`"),
        ("[streams.s]", '[streams.s]\ntime = { path = "t", unit = "min" }', "unit"),
        ("[streams.s]", '[streams.s]\ntime = { path = "t", zone = "Mars" }', "time zone"),
        ("[streams.s]", '[streams.s]\nformat = "binary"\nsample.a = "int"', "<i2"),
        ("[streams.s]", '[streams.s]\npreset = "sensor-logger"', "accelerometer.x"),
    ],
)
def test_a_mistake_is_named(config, capsys, old, new, cause):
    config.write_text(config.read_text().replace(old, new))
    assert main(["check", str(config), "--offline"]) == 2
    message = capsys.readouterr().err
    assert cause in message
    assert "secret" not in message


def test_check_shows_what_a_message_holds_or_why_it_is_refused(config, capsys):
    payload = config.with_name("message.json")
    payload.write_text('{"time": 1767225600, "a": [1.5, null], "b": [2, 3]}')
    assert main(["check", str(config), "--payload", str(payload), "--topic", "in/s/p17"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  p17: 2 samples, from 2026-01-01T00:00:00.000+00:00",
        "    a = 1.5, missing",
        "    b = 2, 3",
    ]
    payload.write_text('{"a": 1}')
    assert main(["check", str(config), "--payload", str(payload)]) == 2
    assert "`b`" in capsys.readouterr().err


levels = st.lists(st.sampled_from("ab+"), min_size=1, max_size=3)
filters = st.builds(lambda parts, end: "/".join(parts) + end, levels, st.sampled_from(["", "/#"]))


@given(st.lists(filters, max_size=4), st.lists(st.sampled_from("abc"), min_size=1, max_size=4))
def test_a_wanted_topic_matches_exactly_one_subscription(wanted, parts):
    topic = "/".join(parts)
    matches = sum(topic_matches_sub(one, topic) for one in without_overlap(wanted))
    assert any(topic_matches_sub(one, topic) for one in wanted) <= matches <= 1
