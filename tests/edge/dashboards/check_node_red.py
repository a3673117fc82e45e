"""The shipped flow in real Node-RED. Run only when named: see docs/dashboards.md."""

import json
from pathlib import Path

from tests.edge.dashboards.support import ILL, WELL, edit_config, running, send
from tests.support.broker import wait_until

FLOW = Path(__file__).parents[3] / "deploy" / "dashboards" / "node-red.json"
NODE_RED = Path(__file__).parent / "node-red" / "node_modules" / "node-red" / "red.js"
# No editor and no port, nothing fetched, and nothing reported.
SETTINGS = {
    "httpAdminRoot": False,
    "httpNodeRoot": False,
    "credentialSecret": False,
    "telemetry": {"enabled": False, "updateNotification": False},
    "externalModules": {"autoInstall": False, "palette": {"allowInstall": False}},
}


def node_red(folder, port):
    """Runs the flow with its notifications also sent to the topic `told`."""
    assert NODE_RED.exists(), "run `npm install --prefix tests/edge/dashboards/node-red`"
    nodes = {node["id"]: node for node in json.loads(FLOW.read_text())}
    nodes["vitalgate-broker"]["port"] = port
    nodes["vitalgate-notifications"]["wires"][0].append("out")
    out = {"id": "out", "type": "mqtt out", "z": "vitalgate", "x": 0, "y": 0, "wires": []}
    out |= {"broker": "vitalgate-broker", "topic": "told", "qos": "1"}
    folder.mkdir(exist_ok=True)
    (folder / "flows.json").write_text(json.dumps([*nodes.values(), out]))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(SETTINGS)}")
    options = ["--no-telemetry", "-u", folder, "-s", folder / "settings.js", "flows.json"]
    return running(["node", NODE_RED, *options], folder / "log")


def test_the_flow_tells_of_each_alarm_silence_and_outage_once(broker, gateway_with, tmp_path):
    folder, client = tmp_path / "node-red", broker.client("told", "vitalgate/g/episode/#")
    gateway, expected = gateway_with("", stream="silence_s = 3600").start(), []

    def expect(*lines):
        expected.extend(lines)
        wait_until(lambda: len(client.payloads("told")) >= len(expected), 90)
        assert sorted(text.decode() for text in client.payloads("told")) == sorted(expected)

    def send_at(second, *records):
        send(client, "p1", *(r | {"time": 1767225600 + second + i} for i, r in enumerate(records)))

    gateway.kill()
    with node_red(folder, broker.port):
        expect("Gateway g is offline")
        gateway.start()
        expect("Gateway g is online")
        send_at(0, ILL, ILL)
        expect("p1 (s): alarm, ill, at 2026-01-01T00:00:01.000Z")
        client.publish("vitalgate/g/episode/s/p1", client.heard("vitalgate/#")[0])
        send_at(2, WELL, WELL, WELL)
        expect("p1 (s): alarm ended after 4 s, at 2026-01-01T00:00:04.000Z")
    send_at(10, ILL, ILL)
    client.wait_for("vitalgate/#", 4)
    with node_red(folder, broker.port):
        expect("p1 (s): alarm, ill, at 2026-01-01T00:00:11.000Z")
        send_at(12, WELL, WELL, WELL)
        expect("p1 (s): alarm ended after 4 s, at 2026-01-01T00:00:14.000Z")
        edit_config(gateway, "silence_s = 3600", "silence_s = 2")
        expect("p1 (s) has fallen silent")
        edit_config(gateway, "silence_s = 2", "silence_s = 2\nforget_after_s = 3")
        states = broker.client("vitalgate/g/state/#")
        wait_until(lambda: b"" in states.payloads())
        gateway.stop()
        expect("Gateway g is offline")
    assert "[error]" not in (folder / "log").read_text()
