import json
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest
from jsonschema_rs import meta
from paho.mqtt.publish import single

from tests.edge.dashboards.support import ILL, UNREADABLE, WEB, WELL, review, send
from tests.support.broker import Mosquitto, wait_until
from tests.support.core import Core
from tests.support.models import toy_model
from tests.support.schemas import SCHEMAS, validator
from vitalgate_edge.dashboards.schemas import MESSAGES, write_schemas

ROOT = Path(__file__).parents[3]


def test_the_committed_schemas_are_current(tmp_path):
    def contents(folder):
        return {path.name: path.read_text() for path in folder.iterdir()}

    write_schemas(tmp_path)
    fix = "run `python -m vitalgate_edge.dashboards.schemas docs/schemas`"
    assert contents(SCHEMAS) == contents(tmp_path), fix
    for kind in MESSAGES:
        meta.validate(json.loads((SCHEMAS / f"{kind}.json").read_text()))


def test_a_daemon_publishes_each_kind_that_has_a_schema(broker, gateway_with):
    client = broker.client("vitalgate/#")
    gateway = gateway_with(
        f'{WEB}[history]\n[home_assistant]\n[updates]\nkeys = ["ed25519:{"58" + "66" * 31}"]'
    )
    gateway.start()
    send(client, "p1", ILL, ILL, WELL, WELL, WELL, b"junk", UNREADABLE)

    def kinds():
        return {message.topic.split("/")[2] for message in client.messages[:]}

    wait_until(lambda: kinds() >= set(MESSAGES) - {"review"})
    seen = {"type": "acknowledgement", "id": client.heard("vitalgate/g/episode/#")[0]["id"]}
    assert review(gateway, seen).status == 200
    wait_until(lambda: "review" in kinds())
    gateway.stop()
    assert kinds() == {*MESSAGES, "status"}


@pytest.mark.parametrize("spoilt", ['"count":1,', '"count":NaN', '"count":1,"count":1', '"x":1'])
def test_a_broker_fails_its_test_on_a_bad_message_that_nobody_asked_for(spoilt):
    def publish(count):
        body = f'{{"gateway":"g","stream":null,"device":null,"time":1,"reason":"",{count}}}'
        with Mosquitto() as broker:
            single("vitalgate/g/rejected", body, 1, hostname="127.0.0.1", port=broker.port)

    publish('"count":1')
    with pytest.raises(AssertionError, match="breaks its schema"):
        publish(spoilt)


@pytest.mark.parametrize("fault", [{"p_ill": 1.5}, {"p_ill": "1"}, {"status": "fine"}, {"x": "1"}])
def test_a_wrong_diagnosis_is_invalid(fault):
    (diagnosis,) = Core(toy_model()).send(ILL).said()
    assert validator("diagnosis").is_valid(diagnosis)
    assert not validator("diagnosis").is_valid(diagnosis | fault)


def test_the_telegraf_config_fits_real_messages():
    """Telegraf drops, in silence, each string that is neither a tag nor a string field."""
    core = Core(toy_model()).send_all([ILL, ILL], every_s=1)
    config = tomllib.loads((ROOT / "deploy" / "dashboards" / "telegraf.conf").read_text())
    (output,) = config["outputs"]["influxdb"]
    for consumer in config["inputs"]["mqtt_consumer"]:
        message = core.said(consumer["topics"][0].split("/")[2])[0]
        strings = {key for key, value in message.items() if isinstance(value, str)}
        assert strings > set(consumer["tag_keys"])
        for key in {*strings, "reason", "plausible"} - set(consumer["tag_keys"]):
            assert any(fnmatch(key, pattern) for pattern in consumer["json_string_fields"])
        assert message[consumer["json_time_key"]] > 1e9
        assert fnmatch(consumer["name_override"], *output["namepass"])
