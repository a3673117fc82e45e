"""A home's shipped broker, bridged to a central one over TLS."""

import json
import time

from tests.deploy.shipped_broker import ShippedBroker
from tests.deploy.test_broker import gateway_at
from tests.support.broker import wait_until
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main
from vitalgate_edge.fleet.protocol import public_text
from vitalgate_training.fleet.keys import make_key


def bridge(home, central, authority):
    address = f"127.0.0.1:{central.ports[8883]}"
    home.manage("bridge", "g", address, authority, input=central.passwords["g"]).check_returncode()
    home.stop()
    home.start()


def test_results_go_out_and_updates_come_in_and_the_signal_stays_at_home(site, tmp_path, capsys):
    central = ShippedBroker()
    for role, name in [("home", "g"), ("dashboard", "screen"), ("pusher", "lab"), ("gateway", "x")]:
        central.add(role, name)
    updates = f'[updates]\nkeys = ["{public_text(make_key(tmp_path / "key"))}"]'
    (tmp_path / "new.onnx").write_bytes(toy_model(gain=2))
    login = ["--broker", f"mqtts://localhost:{central.ports[8883]}", "--username", "lab"]
    login += ["--ca-file", f"{central.folder}/ca.crt"]
    login += ["--password-file", f"{central.folder}/lab.password"]

    def send(number):
        record = json.dumps({"time": time.time() + number, "a": 1, "b": 2})
        wearable = site.login("p17")
        assert wearable.publish("wearables/p17", record) and wearable.publish(
            "in/pulse/p17", record
        )
        wearable.close()

    def diagnoses(listener):
        return [json.loads(m.payload)["seq"] for m in listener.messages if "/diagnosis/" in m.topic]

    with central, gateway_at(site, tmp_path / "g", tables=updates) as gateway:
        screen, other = (central.login(name).subscribe("#") for name in ("screen", "x"))
        assert not central.login("g").publish("vitalgate/x/status")
        # With the wrong authority it does not connect, and the result waits at home.
        bridge(site, central, site.folder / "ca.crt")
        at_home = site.login("screen").subscribe("#")
        gateway.start()
        send(0)
        wait_until(lambda: diagnoses(at_home) and "verify failed" in site.log.read_text())
        assert not screen.messages
        bridge(site, central, central.folder / "ca.crt")
        send(1)
        wait_until(lambda: set(diagnoses(screen)) == {1, 2})

        push = ["push", f"{tmp_path}/new.onnx", "--stream", "pulse", "--all", *login]
        assert main([*push, "--signing-key", f"{tmp_path}/key"]) == main(["status", *login]) == 0
        assert "g  applied" in (said := capsys.readouterr().out) and "g  online" in said
        assert {m.topic.split("/")[0] for m in other.messages} == {"vitalgate-updates"}
        wait_until(lambda: not site.login("lab").subscribe("vitalgate-updates/#").messages)
