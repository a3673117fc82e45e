"""What the daemon sends to Home Assistant. `check_home_assistant.py` runs the real one."""

import json
import re
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.edge.dashboards.support import ILL, UNREADABLE, WELL, edit_config, send
from tests.support.broker import wait_until
from tests.support.core import Core, config_of
from tests.support.models import number_model, toy_model
from vitalgate_edge.dashboards import discovery
from vitalgate_edge.model.measures import measure_named

DISCOVERY, CURRENT = "homeassistant/device/+/config", "vitalgate/g/current/#"
HEART = tuple(map(measure_named, ["heart_rate_bpm", "rmssd_ms"]))
names = st.text("a_-/%:{A 2F", min_size=1, max_size=3)


def described(gateway="g", stream="s", device="p1", classes=("ill", "well")):
    shown = discovery.Shown(discovery.shown_labels(classes), HEART)
    return json.loads(discovery.describe(gateway, stream, device, shown, refresh_s=10))


@given(st.sets(st.tuples(st.sampled_from(["a", "a_a"]), names, names), max_size=40))
def test_ids_are_valid_and_never_collide(wearers):
    ids = [e["unique_id"] for wearer in wearers for e in described(*wearer)["components"].values()]
    assert len(set(ids)) == len(ids) == 8 * len(wearers)
    assert all(re.fullmatch("[a-zA-Z0-9_-]+", unique_id) for unique_id in ids)


def test_no_name_reaches_a_template():
    def templates(message):
        return [entity["value_template"] for entity in message["components"].values()]

    code = "{{ 7 * 7 }}"
    assert templates(described(code, code, code, (code, "' }}"))) == templates(described())


@pytest.mark.parametrize(
    ("classes", "shown"),
    [
        (["ill", "well"], ["ill", "well"]),
        (["None", "apnea"], ["None (0)", "apnea (1)"]),
        (["no_data", "x"], ["no_data (0)", "x (1)"]),
        (["a", "a ", " "], ["a (0)", "a (1)", "(2)"]),
        (["x" * 255 + "a", "x" * 255 + "b"], ["x" * 240 + " (0)", "x" * 240 + " (1)"]),
    ],
)
def test_every_class_is_a_state_of_its_own(classes, shown):
    options = described(classes=classes)["components"]["diagnosis"]["options"]
    assert options == [*shown, "unfamiliar", "poor_signal", "no_data", "recording", "outdated"]


def test_heart_figures_are_shown_only_while_they_are_current():
    latest = Core(toy_model()).send(WELL).gateway.streams["s"].wearers["p1"].latest
    latest = msgspec.structs.replace(latest, measures={"heart_rate_bpm": 61, "rmssd_ms": 40})
    shown = discovery.Shown(discovery.shown_labels(["ill", "well"]), HEART)
    now, old = (json.loads(discovery.current(latest, s, shown)) for s in ("ok", "outdated"))
    assert (now["heart_rate_bpm"], now["rmssd_ms"], now["reason"]) == (61, 40, None)
    assert (old["heart_rate_bpm"], old["rmssd_ms"]) == (None, None) and old["reason"]
    template = described()["components"]["heart_rate_bpm"]["value_template"]
    assert template == "{{ value_json.heart_rate_bpm }}"


@pytest.mark.parametrize("name", ["steps", "items", "{{ 7 * 7 }}", "diagnosis"])
def test_any_measure_of_a_stream_with_no_model_is_a_sensor(name):
    core = Core(None, f'topic = "in/{{device}}"\nchannels = {{ "{name}" = "n" }}').send({"n": 12})
    stream = core.gateway.streams["s"]
    shown = discovery.Shown.of(stream.card, stream.book)
    entities = json.loads(discovery.describe("g", "s", "p1", shown, 10))["components"]
    (key,) = entities.keys() - {"alarm", "alarms", "status", "reason"}
    assert entities[key]["name"] == name and re.fullmatch("[a-z0-9_]+", key)
    assert json.loads(discovery.current(stream.wearers["p1"].latest, "ok", shown))[key] == 12


@pytest.mark.parametrize("prefix", ["", "ha/#", "ha/", "+"])
def test_a_prefix_must_be_a_topic(prefix):
    with pytest.raises(ValueError, match="prefix"):
        config_of(tables=f'[home_assistant]\nprefix = "{prefix}"')


def test_the_current_state_is_repeated_and_never_retained(broker, gateway_with):
    gateway_with("[home_assistant]\nrefresh_s = 1").start()
    client = broker.client(DISCOVERY, CURRENT)

    def expect(device, *values):
        topic = f"vitalgate/g/current/s/{device}"
        wait_until(lambda: list(values) in [list(m.values())[:4] for m in client.heard(topic)[-1:]])

    send(client, "p1", ILL, ILL)
    expect("p1", "ill", "ok", 0.952574, 1)
    send(client, "p1", {"a": 1, "b": 1})  # no change of state, so only a refresh can bring it
    expect("p1", "ill", "ok", 0.731059, 1)
    send(client, "p1", UNREADABLE)
    expect("p1", "poor_signal", "poor_signal", None, 1)
    assert client.heard(CURRENT)[-1]["reason"].startswith("too many values are missing")
    send(client, "p2", WELL | {"time": time.time() - 900})
    expect("p2", "outdated", "outdated", None, None)
    first, _ = client.wait_for(DISCOVERY, 2)
    assert first["state_topic"] == "vitalgate/g/current/s/p1"
    assert "heart_rate_bpm" not in first["components"]
    assert first["availability_topic"] == "vitalgate/g/status"
    assert {entity["expire_after"] for entity in first["components"].values()} == {3}

    late = broker.client(CURRENT, DISCOVERY)
    late.wait_for(CURRENT)
    assert {m.topic.split("/")[0] for m in late.messages if m.retain} == {"homeassistant"}


def test_discovery_follows_restarts_classes_and_forgetting(broker, gateway_with, tmp_path):
    gateway = gateway_with("[home_assistant]", stream="allow_new_classes = true").start()
    client = broker.client(DISCOVERY, CURRENT)
    send(client, "p1", WELL)
    client.wait_for(DISCOVERY)
    client.publish("homeassistant/status", "online")
    first, again = client.wait_for(DISCOVERY, 2)
    assert first == again

    (tmp_path / "s.onnx").write_bytes(toy_model(classes=("af", "sinus")))
    assert client.wait_for(DISCOVERY, 3)[-1]["components"]["diagnosis"]["options"][0] == "af"
    wait_until(lambda: client.heard(CURRENT)[-1]["diagnosis"] == "outdated")

    gateway.stop()
    gateway.start()
    client.wait_for(DISCOVERY, 4)
    assert all(client.payloads(DISCOVERY))
    edit_config(gateway, "allow_new_classes = true", "silence_s = 0.1\nforget_after_s = 0.1")
    wait_until(lambda: client.payloads(DISCOVERY)[-1] == b"")
    assert len({m.topic for m in client.messages if m.topic.startswith("homeassistant")}) == 1


@pytest.mark.parametrize("while_stopped", [False, True])
def test_an_entity_that_a_new_model_drops_gets_a_stub(broker, gateway_with, while_stopped):
    gateway = gateway_with("[home_assistant]", stream="allow_new_classes = true").start()
    client = broker.client(DISCOVERY)

    def stubs_beside(key):
        send(client, "p1", WELL)
        wait_until(lambda: "name" in client.wait_for(DISCOVERY)[-1]["components"].get(key, {}))
        components = client.heard()[-1]["components"].items()
        return {key for key, entity in components if entity == {"platform": "sensor"}}

    assert not stubs_beside("diagnosis")
    for model, kept, dropped in [
        (number_model(), "value", {"diagnosis", "probability"}),
        (toy_model(), "diagnosis", {"value", "low", "high"}),
    ]:
        if while_stopped:
            gateway.kill()
        (gateway.folder / "s.onnx").write_bytes(model)
        if while_stopped:
            gateway.start()
        assert stubs_beside(kept) == dropped


def test_turning_it_off_removes_every_wearer(broker, gateway_with):
    gateway, wearers = gateway_with("[home_assistant]").start(), 400
    client = broker.client(DISCOVERY)
    for number in range(wearers):
        send(client, number, WELL)
    client.wait_for(DISCOVERY, wearers)
    edit_config(gateway, "[home_assistant]", "")
    wait_until(lambda: client.payloads().count(b"") == wearers)
