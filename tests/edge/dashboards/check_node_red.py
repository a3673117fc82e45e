"""The shipped flow in real Node-RED. Run only when named: see docs/development.md."""

import json
import subprocess
import time
from pathlib import Path

from tests.edge.dashboards.support import ILL, UNREADABLE, WELL, edit_config, running, send
from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE

FLOW = Path(__file__).parents[3] / "deploy" / "dashboards" / "node-red.json"
NODE_RED = Path(__file__).parent / "node-red" / "node_modules" / "node-red" / "red.js"
UNANSWERED_S = 2
# No editor and no port, nothing fetched, and nothing reported.
SETTINGS = {
    "httpAdminRoot": False,
    "httpNodeRoot": False,
    "credentialSecret": False,
    "telemetry": {"enabled": False, "updateNotification": False},
    "externalModules": {"autoInstall": False, "palette": {"allowInstall": False}},
}


def node_red(folder, port):
    """Runs the flow, with its two outputs also sent to the topics `told` and `past`."""
    assert NODE_RED.exists(), "run `npm install --prefix tests/edge/dashboards/node-red`"
    nodes = {node["id"]: node for node in json.loads(FLOW.read_text())}
    nodes["vitalgate-broker"]["port"] = port
    nodes["vitalgate"]["env"][0]["value"] = str(UNANSWERED_S)
    for source, topic in [("vitalgate-notifications", "told"), ("vitalgate-past", "past")]:
        nodes[source]["wires"][0].append(topic)
        nodes[topic] = {"id": topic, "type": "mqtt out", "z": "vitalgate", "x": 0, "y": 0}
        nodes[topic] |= {"broker": "vitalgate-broker", "topic": topic, "qos": "1", "wires": []}
    folder.mkdir(exist_ok=True)
    (folder / "flows.json").write_text(json.dumps(list(nodes.values())))
    (folder / "settings.js").write_text(f"module.exports = {json.dumps(SETTINGS)}")
    options = ["--no-telemetry", "-u", folder, "-s", folder / "settings.js", "flows.json"]
    return running(["node", NODE_RED, *options], folder / "log")


def expecting(client):
    """Makes a function that waits for further notifications, and fails on any other."""
    expected = []

    def expect(*lines):
        expected.extend(lines)
        wait_until(lambda: len(client.payloads("told")) >= len(expected), 90)
        assert sorted(text.decode() for text in client.payloads("told")) == sorted(expected)

    return expect


def test_the_flow_tells_of_each_alarm_silence_and_outage_once(broker, gateway_with, tmp_path):
    folder, client = tmp_path / "node-red", broker.client("told", "vitalgate/g/episode/#")
    gateway, expect = gateway_with("", stream="silence_s = 3600").start(), expecting(client)
    states, start_s = broker.client("vitalgate/g/state/#"), int(time.time())

    def send_at(second, *records):
        send(client, "p1", *(r | {"time": start_s + second + i} for i, r in enumerate(records)))

    def at(second):
        return time.strftime("at %Y-%m-%dT%H:%M:%S.000Z", time.gmtime(start_s + second))

    gateway.kill()
    with node_red(folder, broker.port):
        expect("Gateway g is offline")
        gateway.start()
        expect("Gateway g is online")
        send_at(0, ILL, ILL)
        expect(f"p1 (s): medium alarm, ill, {at(1)}")
        client.publish("vitalgate/g/episode/s/p1", client.heard("vitalgate/#")[0])
        send_at(2, WELL, WELL, WELL)
        expect(f"p1 (s): ill ended after 4 s, {at(4)}")
    send_at(10, ILL, ILL)
    client.wait_for("vitalgate/#", 4)
    with node_red(folder, broker.port):
        expect(f"p1 (s): medium alarm, ill, {at(11)}")
        send_at(12, WELL, WELL, WELL)
        expect(f"p1 (s): ill ended after 4 s, {at(14)}")
        edit_config(gateway, "silence_s = 3600", "silence_s = 2")
        wait_until(lambda: states.heard()[-1]["status"] == "no_data")
        reason = states.heard()[-1]["reason"]
        expect(f"p1 (s) has no usable data: {reason}" if reason else "p1 (s) has fallen silent")
        edit_config(gateway, "silence_s = 2", "silence_s = 2\nforget_after_s = 3")
        wait_until(lambda: b"" in states.payloads())
        gateway.stop()
        expect("Gateway g is offline")
    assert "[error]" not in (folder / "log").read_text()


def test_the_flow_tells_of_wearers_who_are_heard_but_not_answered(broker, gateway_with, tmp_path):
    folder, client = tmp_path / "node-red", broker.client("told", "vitalgate/g/#")
    gateway, expect = gateway_with("", stream="silence_s = 3600").start(), expecting(client)
    gateway.kill()
    with node_red(folder, broker.port):
        expect("Gateway g is offline")
        gateway.start()
        expect("Gateway g is online")
        subprocess.run([*VITALGATE, "check", gateway.config], check=True, capture_output=True)
        send(client, "mended", UNREADABLE)
        client.wait_for("vitalgate/g/state/s/mended")
        send(client, "mended", WELL)
        send(client, "garbled once", b"junk")
        send(client, "100% poor", UNREADABLE)
        (state,) = client.wait_for("vitalgate/g/state/s/100%25 poor")
        expect(f"100% poor (s) is heard but gets no answer: {state['reason']}")

        for _ in range(2):
            send(client, "mended", b"junk")
            send(client, "garbled", b"junk")
            time.sleep(UNANSWERED_S + 1)
        reason = client.heard("vitalgate/g/rejected")[-1]["reason"]
        expect(f"garbled (s) is heard but gets no answer: {reason}")
        send(client, "100% poor", WELL)
        send(client, "garbled", WELL)
        expect("100% poor (s) gets answers again", "garbled (s) gets answers again")
    assert "[error]" not in (folder / "log").read_text()


def test_the_flow_gives_each_reason_once_and_keeps_past_episodes_apart(broker, tmp_path):
    folder, client = tmp_path / "node-red", broker.client("told", "past")
    expect, who = expecting(client), {"gateway": "g", "stream": "s", "device": "p1/left"}
    who["person"] = who["device"]

    def publish(kind, **keys):
        client.publish(f"vitalgate/g/{kind}/s/p1%2Fleft", who | keys)

    client.publish("vitalgate/g/status", "offline", retain=True)
    with node_red(folder, broker.port):
        expect("Gateway g is offline")
        for reason in ("a is flat", "b is flat"):
            publish("state", status="poor_signal", reason=reason)
            expect(f"p1/left (s) is heard but gets no answer: {reason}")
        publish("state", status="poor_signal", reason="a is flat")
        time.sleep(UNANSWERED_S)
        for reason in ("it is silent", "it is silent", "b never comes"):
            publish("state", status="no_data", reason=reason)
        expect(*(f"p1/left (s) has no usable data: {r}" for r in ("it is silent", "b never comes")))
        publish("state", status="uncertain", reason=None)
        expect("p1/left (s) has data again", "p1/left (s) gets answers again")

        episode = {"time": 1767225600, "name": "ill", "duration_s": 30, "no_data_s": 12}
        publish("episode", id="1", event="start", late=1, **episode)
        publish("episode", id="2", event="end", late=1, **episode)
        publish("episode", id="3", event="end", late=0, **episode)
        ended = "ill ended after 30 s (12 s with no data), at 2026-01-01T00:00:00.000Z"
        expect(f"p1/left (s): {ended}")
        publish("episode", id="4", event="abandoned", late=0, **episode)
        expect("p1/left (s): data stopped during ill, at 2026-01-01T00:00:00.000Z")
        episode |= {"person": "bed-4", "name": "low_oxygen", "priority": "high", "value": 70}
        publish("episode", id="5", event="start", late=0, measure="spo2_percent", **episode)
        began = "high alarm, low_oxygen, spo2_percent 70, at 2026-01-01T00:00:00.000Z"
        expect(f"bed-4 (p1/left, s): {began}")
        wait_until(lambda: len(client.payloads("past")) == 2)
        assert client.payloads("past")[1].decode() == f"p1/left (s), in the past: {ended}"
    assert "[error]" not in (folder / "log").read_text()
