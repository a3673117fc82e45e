"""`scan`, `check`, `run` and `bluetooth`, as their users meet them."""

import io
import os
import signal
import sys
from datetime import datetime
from pathlib import Path

import pytest

from tests.edge.dashboards.support import running
from tests.support import gadgets
from tests.support.bluez import Radio
from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE, GatewayProcess
from tests.support.gadgets import ACC, ECG, H10, Cuff, Gadget, Oximeter, Strap
from tests.support.models import toy_model
from vitalgate_edge.cli import check_bluetooth, scan
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import load_config

A, B, C, D = (f"F0:00:00:00:00:0{letter}" for letter in "ABCD")
QUICKLY = ["--seconds", "0.2"]


@pytest.fixture(autouse=True)
def _hurry(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(scan, "LISTEN_S", 0.2)
    monkeypatch.setattr(scan, "_REPORT_LISTEN_S", 0.9)
    monkeypatch.setattr(check_bluetooth, "LISTEN_S", 0.2)
    monkeypatch.setattr(check_bluetooth, "LOOK_S", 0.2)


@pytest.fixture
def vitalgate(capsys, monkeypatch):
    def run(*arguments, typed=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        return main(list(map(str, arguments))), "".join(capsys.readouterr())

    return run


def test_scan_lists_wearables_and_connects_to_none(radio, vitalgate):
    radio.bring(far := Oximeter(A), near := H10(B), Gadget(C))
    far.rssi, near.name = -90, "Polar\x1b[2J H10"
    status, said = vitalgate("scan", *QUICKLY)
    assert (status, radio.attempts) == (0, [])
    assert [" ".join(line.split()) for line in said.splitlines()] == [
        f"{B} Polar [2J H10 -60 dBm heart rate",
        f"{A} Oximeter 3150 -90 dBm oxygen",
    ]


@pytest.mark.parametrize("command", ["scan", "monitor"])
def test_it_says_what_is_missing(radio, vitalgate, monkeypatch, command):
    def complaint(*arguments):
        status, said = vitalgate(command, *arguments, *QUICKLY)
        assert status == 2
        return said

    assert "no wearable is in range" in complaint()
    assert "not a Bluetooth address" in complaint("H10")
    assert "adapter hci1 is missing" in complaint("--adapter", "hci1")
    radio.power(False)
    assert "rfkill unblock" in complaint(A)
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/nonexistent")
    assert "apt install bluez" in complaint()


def test_scan_pairs_with_a_passkey_and_leaves_stored_readings_alone(radio, vitalgate):
    cuff = Cuff(A, protected=[gadgets.PRESSURE], passkey=123456, lasting_address=D)
    radio.bring(cuff, H10(B))
    cuff.measure(datetime.now(), 120, 80)
    cuff.show_itself()
    assert "pairing failed" in vitalgate("scan", A, typed="654321\n")[1]
    status, said = vitalgate("scan", A, B, typed="123456\n")
    assert (status, radio.bonded, cuff.uploads) == (0, {cuff}, 0)
    assert f"its address is {D}" in said and "offers heart rate, ecg, acc" in said


def test_a_report_has_no_reading_and_names_no_device(radio, vitalgate):
    radio.bring(h10 := H10(A, ecg_mv=[1.234]), Strap(B))
    h10.bpm = 171
    status, said = vitalgate("scan", "--report", A, *QUICKLY)
    assert (status, radio.attempts, h10.streaming) == (0, [A], {})
    assert "firmware 3.2.0" in said and "of 229 to 229 bytes, flags 0000" in said
    said = said[said.index("hci0") :]
    for private in ("171", "10ab", "1234", "1.234", "d20400", A, B, "A1B2C3D4", "SERIAL"):
        assert private not in said


def test_monitor_asks_remembers_and_writes_a_config(radio, vitalgate, tmp_path):
    radio.bring(H10(A), Strap(B), Oximeter(C))
    first, second = tmp_path / "first.toml", tmp_path / "second.toml"
    assert "none was chosen" in vitalgate("monitor", *QUICKLY)[1]
    assert (
        vitalgate(
            "monitor", "--write-config", first, "--adapter=hci0", *QUICKLY, typed="9\n1, 3\n"
        )[0]
        == 0
    )
    assert vitalgate("monitor", "--write-config", second, *QUICKLY)[0] == 0
    assert load_config(first).bluetooth.devices == load_config(second).bluetooth.devices == (A, C)
    assert load_config(second).bluetooth.adapter == "hci0"
    assert "exists already" in vitalgate("monitor", "--write-config", first, *QUICKLY)[1]
    assert radio.attempts == []


def test_monitor_reads_intervals_only_for_a_plain_strap(radio, vitalgate, tmp_path):
    radio.bring(H10(A), Strap(B), oximeter := Oximeter(C))
    for number, (given, has_rhythm) in enumerate([([A, C], False), ([], False), ([A, B], True)]):
        config = tmp_path / f"{number}.toml"
        assert vitalgate("monitor", *given, "--write-config", config, *QUICKLY)[0] == 0
        assert ("rhythm" in load_config(config).streams) == has_rhythm
        oximeter.leave()


def write_bridge_config(folder, broker, *addresses, more=""):
    folder.mkdir(exist_ok=True)
    (config := folder / "bridge.toml").write_text(
        f'gateway.name = "bedroom"\nbroker.url = "{broker.url}"\n'
        f"bluetooth.devices = {list(addresses)}\n{more}"
    )
    return config


def test_check_tells_each_state_apart(radio, broker, vitalgate, tmp_path):
    radio.bring(Strap(A), unworn := Strap(B), Oximeter(C, battery=7))
    unworn.is_worn = False
    config = write_bridge_config(tmp_path, broker, A, B, C, D)
    status, said = vitalgate("check", config)
    assert status == 0
    for told in (f"{A}) is connected", f"{B}) is not worn", f"{C}): battery low", f"{D} is out of"):
        assert told in said
    radio.unplug()
    assert "FAIL  use Bluetooth: the Bluetooth adapter is missing" in vitalgate("check", config)[1]
    assert vitalgate("check", "--offline", config)[0] == 0


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def test_a_wearer_walks_between_a_gateway_and_a_second_bridge(radio, broker, vitalgate, tmp_path):
    def problems():
        return " ".join(
            (client.heard("vitalgate/g/health") or [{"problems": ["?"]}])[-1]["problems"]
        )

    def state():
        return client.wait_for(f"vitalgate/g/state/vitals/{A}")[-1]

    tables = (
        f'[bluetooth]\ndevices = ["{A}"]\n'
        '[streams.vitals]\npreset = "bluetooth"\nsilence_s = 1\n'
        '[streams.moving]\npreset = "bluetooth"\nmodel = "builtin:activity"\n'
    )
    client = broker.client("vitalgate/g/#", "bluetooth/bridges/g")
    radio.bring(h10 := H10(A))
    h10.beat_every_s = 0.1
    config = write_bridge_config(tmp_path / "other", broker, A, more='bluetooth.signals = ["ecg"]')
    with (
        GatewayProcess(tmp_path, broker.url, {"s": toy_model()}, tables=tables) as gateway,
        Radio() as other_radio,
    ):
        other_radio.start()
        command = ["env", f"DBUS_SYSTEM_BUS_ADDRESS={other_radio.address}", *VITALGATE, "bluetooth"]
        with running([*command, config], tmp_path / "other.log") as other:
            gateway.start()
            wait_until(lambda: h10.streaming == {ACC: 50})
            wait_until(lambda: b'"ok"' in b"".join(client.payloads("bluetooth/bridges/g")))
            assert f"{A}) is connected" in vitalgate("check", gateway.config)[1]

            os.kill(int(*children_of(gateway.process)), signal.SIGKILL)
            client.publish("in/s/p1", {"a": 1, "b": 2})
            client.wait_for("vitalgate/g/diagnosis/s/p1")
            wait_until(lambda: "ended with status -9" in gateway.log)
            # The next bridge takes over the connection that BlueZ still holds.
            wait_until(lambda: h10.commands.count(bytes([3, ACC])) and h10.streaming)

            h10.leave()
            wait_until(lambda: "out of range" in problems())
            wait_until(lambda: "out of range" in (state()["reason"] or ""))
            other_radio.bring(h10)
            wait_until(lambda: ECG in h10.streaming and not problems())
            wait_until(lambda: state()["status"] == "ok")
            heard = {d["device"] for d in client.heard("vitalgate/g/diagnosis/vitals/#")}
            assert heard == {A, "_check"}
            other.terminate()
            assert (other.wait(30), ECG in h10.streaming) == (0, False)

            radio.bring(h10)
            wait_until(lambda: h10.is_connected and gadgets.DATA in h10.subscribed)
            gateway.kill()
            wait_until(lambda: not (h10.is_connected or h10.streaming))


def test_a_gateway_without_the_table_imports_nothing_of_bluetooth(broker, tmp_path):
    gateway = GatewayProcess(tmp_path, broker.url, {"s": toy_model()})
    with gateway.start(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}):
        assert "vitalgate_edge.daemon.service" in gateway.log
        assert not any(name in gateway.log for name in ("bleak", "edge.bluetooth", "amqtt"))
