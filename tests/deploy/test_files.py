"""What can be checked without root. scratch_root.sh runs the installer and the unit for real."""

import re
import shutil
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.deploy.shipped_broker import DEPLOY
from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE, GatewayProcess
from tests.support.gadgets import Strap
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main

UNIT = DEPLOY / "vitalgate.service"
MOSQUITTO_DEFAULT_WINDOW = 20


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def system_calls(name):
    if not name.startswith("@"):
        return {name}
    members = re.findall(r"(?m)^ +([@\w-]+)$", output("systemd-analyze", "syscall-filter", name))
    return set().union(*map(system_calls, members))


def test_the_scripts_pass_shellcheck():
    scripts = [*DEPLOY.glob("*.sh"), *Path(__file__).parent.glob("*.sh")]
    done = subprocess.run(["shellcheck", DEPLOY / "mosquitto/vitalgate-broker", *scripts])
    assert done.returncode == 0


def test_systemd_rates_the_unit_2_or_better():
    report = output("systemd-analyze", "security", "--offline=true", UNIT)
    assert float(re.search(r"exposure level for \S+ (\d+\.\d)", report)[1]) <= 2.0


def test_systemd_knows_every_line_of_the_unit(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(re.sub(r"(?m)^(Exec\w+=)\S+", r"\1/bin/true", UNIT.read_text()))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0
    assert UNIT.name not in done.stderr


def test_the_units_filters_allow_what_the_daemon_and_its_bridge_do(broker, radio, tmp_path):
    allowed = set()
    for denies, names in re.findall(r"(?m)^SystemCallFilter=(~?)(.*)", UNIT.read_text()):
        calls = set().union(*map(system_calls, names.split()))
        allowed = allowed - calls if denies else allowed | calls
    tables = "[web]\nport = 0\n[home_assistant]\n[updates]\n"
    radio.bring(strap := Strap("F0:00:00:00:00:0A"))
    tables += f'[bluetooth]\ndevices = ["{strap.address}"]'
    gateway = GatewayProcess(tmp_path, broker.url, {"pulse": toy_model()}, tables=tables)
    client, trace = broker.client("vitalgate/#"), tmp_path / "trace"
    # Under -D, our child is the daemon itself.
    daemon = subprocess.Popen(["strace", "-fDo", trace, *VITALGATE, "run", gateway.config])
    try:
        wait_until(lambda: client.payloads("vitalgate/g/status"))
        daemon.send_signal(signal.SIGHUP)
        client.publish("in/pulse/p17", {"a": 1, "b": 2})
        client.wait_for("vitalgate/g/diagnosis/#")
        wait_until(lambda: strap.subscribed)
    finally:
        daemon.terminate()
    assert daemon.wait() == 0

    text = trace.read_text()
    used = set(re.findall(r"(?m)^\d+ +(\w+)\(", text))
    assert {"connect", "flock", "fsync"} <= used
    # OpenBLAS does without mbind.
    assert used - allowed <= {"mbind"}
    assert set(re.findall(r"socket\((\w+)", text)) <= {"AF_INET", "AF_INET6", "AF_UNIX"}
    assert not re.search(r"PROT_WRITE\|PROT_EXEC|mprotect\(.*PROT_EXEC", text)


def test_the_config_is_valid_with_every_comment_taken_up(tmp_path):
    text = re.sub(r"(?m)^#(?=\S)", "", (DEPLOY / "gateway.toml").read_text())
    (tmp_path / "gateway.toml").write_text(text.replace("/var/lib/vitalgate", "state"))
    (tmp_path / "broker-password").write_text("secret")
    (tmp_path / "notify-url").write_text("json://127.0.0.1/")
    assert main(["check", "--offline", str(tmp_path / "gateway.toml")]) == 0


def test_a_reload_does_not_turn_dockers_restarts_off():
    compose = (DEPLOY / "docker/compose.yaml").read_text()
    settings = dict(re.findall(r"(?m)^ +(restart|stop_signal): (\S+)", compose))
    assert settings == {"restart": "always", "stop_signal": "SIGTERM"}


def test_telegrafs_batch_fills_within_the_brokers_window():
    config = tomllib.loads((DEPLOY / "dashboards/telegraf.conf").read_text())
    ours = re.search(
        r"max_inflight_messages (\d+)", (DEPLOY / "mosquitto/vitalgate.conf").read_text()
    )
    (output,) = config["outputs"]["influxdb"]
    assert output["metric_batch_size"] <= min(int(ours[1]), MOSQUITTO_DEFAULT_WINDOW)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "this system is 32-bit"),
        (["--mosquito"], "there is no option --mosquito"),
        (["--name"], "--name needs a value"),
        (["--config", "absent.toml"], "there is no config file absent.toml"),
        (["--model", "absent.onnx"], "there is no model file absent.onnx"),
    ],
)
def test_the_installer_refuses_before_it_changes_anything(tmp_path, arguments, cause):
    """It gets no other programs, so that it could not install here even if it tried."""
    (tmp_path / "getconf").write_text("#!/bin/sh\necho 32\n")
    (tmp_path / "getconf").chmod(0o755)
    for program in ("dirname", "readlink"):
        (tmp_path / program).symlink_to(shutil.which(program))
    done = subprocess.run(
        [DEPLOY / "install.sh", *arguments], env={"PATH": tmp_path}, capture_output=True, text=True
    )
    assert done.returncode == 2
    assert cause in done.stderr
