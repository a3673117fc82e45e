"""The daemon against Home Assistant itself, whose schemas and templates judge our messages.

Run only when named, with HOME_ASSISTANT_PYTHON set: see docs/development.md.
"""

import json
import os
import signal
import time
from pathlib import Path

from tests.edge.dashboards.support import ILL, UNREADABLE, WELL, edit_config, running, send
from tests.support.broker import wait_until
from tests.support.models import number_model, toy_model

RUNNER = Path(__file__).parent / "home-assistant" / "run.py"
ENTITIES = ("Diagnosis", "Probability", "Alarm", "Status")
UNAVAILABLE = ("unavailable",) * len(ENTITIES)
AWKWARD_NAMES = ["aa:bb", "aa_bb", "AA:BB", "{{ 7 * 7 }}", "Zoë 100%", "~", "x" * 128]


def test_a_wearers_life_in_home_assistant(broker, gateway_with, tmp_path):
    folder, client = tmp_path / "home-assistant", broker.client("vitalgate/g/status")
    folder.mkdir()
    stream = "allow_new_classes = true\nsilence_s = 3600"
    gateway = gateway_with("[home_assistant]\nrefresh_s = 2", stream=stream).start()
    command = [os.environ["HOME_ASSISTANT_PYTHON"], RUNNER, folder, str(broker.port)]

    def entities(device):
        return json.loads((folder / "states.json").read_text()).get(f"{device} (s)", {})

    def expect(device, *states):
        def is_shown():
            shown = entities(device)
            reason, names = shown.pop("Reason", None), shown.pop("Alarms", None)
            if states and states[2] == "on" and names in (None, "none"):
                return False
            if states and (reason == "unknown") != (states[-1] == "ok"):
                return False
            return shown == dict(zip(ENTITIES, states, strict=False))

        wait_until(is_shown)

    send(client, "early", WELL)
    with running(command, folder / "log") as process:
        wait_until(lambda: (folder / "states.json").exists() or process.poll(), 180)
        assert process.poll() is None, (folder / "log").read_text()
        expect("early", "well", "95.3", "off", "ok")

        for name in AWKWARD_NAMES:
            send(client, name, ILL, ILL)
        send(client, "backlog", WELL | {"time": time.time() - 7200})
        for name in AWKWARD_NAMES:
            expect(name, "ill", "95.3", "on", "ok")
        expect("backlog", "no_data", "unknown", "unknown", "no_data")

        send(client, "early", UNREADABLE)
        send(client, "aa:bb", UNREADABLE)
        expect("early", "poor_signal", "unknown", "unknown", "poor_signal")
        expect("aa:bb", "poor_signal", "unknown", "on", "poor_signal")

        # Frozen, it leaves `online` standing, as after a power cut that took the broker too.
        gateway.process.send_signal(signal.SIGSTOP)
        expect("aa_bb", *UNAVAILABLE)
        assert client.payloads() == [b"online"]
        gateway.process.send_signal(signal.SIGCONT)
        expect("aa_bb", "ill", "95.3", "on", "ok")

        (tmp_path / "s.onnx").write_bytes(toy_model(classes=("None", "{{ 7 * 7 }}")))
        expect("aa_bb", "outdated", "unknown", "unknown", "outdated")  # `ill` is no rule any more
        send(client, "aa_bb", ILL, ILL)
        send(client, "early", WELL)
        expect("aa_bb", "None (0)", "95.3", "on", "ok")
        expect("early", "{{ 7 * 7 }} (1)", "95.3", "off", "ok")

        gateway.kill()
        expect("early", *UNAVAILABLE)
        gateway.start()
        expect("early", "{{ 7 * 7 }} (1)", "95.3", "off", "ok")

        gateway.stop()
        (tmp_path / "s.onnx").write_bytes(number_model())
        gateway.start()
        send(client, "early", WELL)
        of_a_number = {"Value", "Low", "High", "Alarm", "Alarms", "Status", "Reason"}
        wait_until(lambda: set(entities("early")) == of_a_number)
        (tmp_path / "s.onnx").write_bytes(toy_model())
        wait_until(lambda: set(entities("early")) == {*ENTITIES, "Alarms", "Reason"})

        edit_config(gateway, "silence_s = 3600", "silence_s = 1")
        expect("early", "no_data", "unknown", "unknown", "no_data")
        edit_config(gateway, "silence_s = 1", "silence_s = 1\nforget_after_s = 1")
        wait_until(lambda: (folder / "states.json").read_text() == "{}")
    assert (folder / "log").read_text() == ""
