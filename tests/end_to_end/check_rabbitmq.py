"""RabbitMQ 4 refuses by hanging up, and gives a wildcard no retained messages.

With `rabbitmq-server` and `epmd` on the PATH: pytest tests/end_to_end/check_rabbitmq.py
"""

import base64
import hashlib
import json
import os
import subprocess
import time
from contextlib import ExitStack, closing

import pytest
from paho.mqtt.publish import single

from tests.support.broker import Client, free_port, wait_until
from tests.support.core import RECENT, loaded
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from tests.support.watching import check, has_problem, health_shows
from vitalgate_edge.cli.main import main
from vitalgate_edge.fleet.protocol import public_text
from vitalgate_training.fleet.keys import make_key

PASSWORD = "made-up"
# For each user, the topics that it may write and read.
RIGHTS = {
    "all": (".*", ".*"),
    "no-discovery": ("^vitalgate", ".*"),
    "no-home-assistant": ("^vitalgate", "^(in|vitalgate)"),
    "least": ("^vitalgate", "^in"),
}


def definitions():
    salt = bytes(4)
    hashed = base64.b64encode(salt + hashlib.sha256(salt + PASSWORD.encode()).digest()).decode()
    anything = dict.fromkeys(["configure", "write", "read"], ".*")
    return {
        "vhosts": [{"name": "/"}],
        "users": [{"name": user, "password_hash": hashed, "tags": []} for user in RIGHTS],
        "permissions": [{"user": user, "vhost": "/", **anything} for user in RIGHTS],
        "topic_permissions": [
            {"user": user, "vhost": "/", "exchange": "amq.topic", "write": write, "read": read}
            for user, (write, read) in RIGHTS.items()
        ],
    }


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("rabbitmq"), free_port()
    (folder / "users.json").write_text(json.dumps(definitions()))
    (folder / "plugins").write_text("[rabbitmq_mqtt].")
    (folder / "rabbitmq.conf").write_text(
        f"listeners.tcp = none\nmqtt.listeners.tcp.1 = 127.0.0.1:{port}\n"
        "distribution.listener.interface = 127.0.0.1\n"
        "definitions.import_backend = local_filesystem\n"
        f"definitions.local.path = {folder}/users.json\n"
    )
    environment = os.environ | {
        "HOME": str(folder),
        "ERL_EPMD_ADDRESS": "127.0.0.1",
        "ERL_EPMD_PORT": str(free_port()),
        "RABBITMQ_DIST_PORT": str(free_port()),
        "RABBITMQ_NODENAME": "check@localhost",
        "RABBITMQ_CONFIG_FILE": f"{folder}/rabbitmq.conf",
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{folder}/plugins",
        "RABBITMQ_MNESIA_BASE": f"{folder}/data",
        "RABBITMQ_LOG_BASE": f"{folder}/log",
        "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+S 1:1 +sbwt none +sbwtdcpu none +sbwtdio none",
    }

    with ExitStack() as stack:
        for program in ("epmd", "rabbitmq-server"):
            process = stack.enter_context(subprocess.Popen([program], env=environment))
            stack.callback(process.terminate)
        log = folder / "log" / "check@localhost.log"
        wait_until(lambda: log.exists() and "startup complete" in log.read_text(), 120)
        yield port


@pytest.fixture
def client(port):
    # RabbitMQ would hold the subscriptions of the test before against this one's user.
    login = {"username": "all", "password": PASSWORD}
    single("end", hostname="127.0.0.1", port=port, client_id="vitalgate-g", auth=login)
    with closing(Client(port, ["vitalgate/#"], "all", PASSWORD)) as listening:
        yield listening


def gateway_for(folder, port, user, tables, name="g", protocol="5"):
    folder.mkdir(exist_ok=True)
    (folder / "password").write_text(PASSWORD)
    login = f'username = "{user}"\npassword_file = "password"\nprotocol = "{protocol}"'
    url, often = f"mqtt://127.0.0.1:{port}", "health_every_s = 0.5"
    return GatewayProcess(folder, url, {"s": toy_model()}, name, often, login, tables=tables)


@pytest.mark.parametrize(
    ("user", "protocol"),
    [
        ("no-discovery", "5"),
        ("no-home-assistant", "5"),
        ("no-home-assistant", "3.1.1"),
        ("least", "5"),
    ],
)
def test_a_missing_right_costs_no_diagnosis(tmp_path, port, client, user, protocol):
    with gateway_for(tmp_path, port, user, "[home_assistant]", protocol=protocol) as gateway:
        checked = check(gateway).stdout
        assert "FAIL  publish to homeassistant/device/" in checked
        assert "FAIL  publish to vitalgate" not in checked
        assert ("for only 24 h" in checked) == (protocol == "5")
        gateway.start()
        for number in range(15):
            client.publish(f"in/s/p{number}", {"time": RECENT, "a": 1, "b": 1})
            time.sleep(0.3)
        wait_until(lambda: len({d["id"] for d in client.heard("vitalgate/g/diagnosis/s/+")}) >= 16)
        health = health_shows(client, has_problem("homeassistant/device: it closes the connection"))
        assert has_problem("to homeassistant/status")(health) == (user != "no-discovery")
        assert has_problem("for only 24 h")(health) == (protocol == "5")
        time.sleep(3)
        gateway.stop()
        assert "has the name" not in gateway.log
        assert gateway.log.count("online at") < 15


def test_a_push_to_all_is_heard_taken_by_a_new_gateway_and_withdrawn(tmp_path, port, capsys):
    key, new = make_key(tmp_path / "key"), toy_model(gain=2)
    (tmp_path / "new.onnx").write_bytes(new)
    updates = f'[updates]\nkeys = ["{public_text(key)}"]'
    push = f"push --all --stream s --signing-key {tmp_path}/key --username all --password-file"
    push = [*push.split(), f"{tmp_path}/a/password", "--broker", f"mqtt://127.0.0.1:{port}"]
    with gateway_for(tmp_path / "a", port, "all", updates, "a").start():
        assert main([*push, str(tmp_path / "new.onnx")]) == 0
        assert "a  applied" in capsys.readouterr().out
        with gateway_for(tmp_path / "b", port, "all", updates, "b").start() as later:
            wait_until(lambda: f"models: s {loaded(new).digest}" in later.log)
            assert main([*push, "--rollback"]) == 0
            assert capsys.readouterr().out.count("rolled_back") == 2
