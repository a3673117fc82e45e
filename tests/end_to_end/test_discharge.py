"""`vitalgate discharge`, with the real daemon running, stopped and killed."""

import os
import shutil
import signal

import pytest

from tests.support.broker import wait_until
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.alarm_list import stored_alarms
from vitalgate_edge.cli.main import main
from vitalgate_edge.storage import requests

EPISODES, STATE = "vitalgate/g/episode/s/p1", "vitalgate/g/state/s/p1"


@pytest.fixture
def client(broker):
    return broker.client("vitalgate/#")


@pytest.fixture
def gateway(tmp_path, broker, client):
    """One whose wearer `p1` is in an episode."""
    with GatewayProcess(tmp_path, broker.url, {"s": toy_model()}).start() as process:
        for _ in range(2):
            client.publish("in/s/p1", {"a": 3, "b": 3})
        wait_until(lambda: [state for state in client.heard(STATE) if state["alarm"]])
        yield process


def discharge(gateway, device="p1"):
    return main(["discharge", str(gateway.config), device])


def assert_the_next_wearer_starts_afresh(gateway, client):
    wait_until(lambda: client.payloads(STATE)[-1] == b"")
    client.wait_for(EPISODES, 2)
    client.publish("in/s/p1", {"a": 4, "b": 4})
    assert wait_until(lambda: client.payloads(STATE)[-1] and client.heard(STATE))[-1]["alarm"] == 0
    events = {event["id"]: event["event"] for event in client.heard(EPISODES)}
    assert list(events.values()) == ["start", "abandoned"]
    assert requests.waiting(gateway.state) == []
    assert "p1" not in gateway.log


def test_a_running_gateway_answers_and_a_power_cut_undoes_nothing(gateway, client, capsys):
    assert discharge(gateway, "p2") == 2
    assert "knows no wearer called 'p2'" in capsys.readouterr().err
    assert discharge(gateway) == 0
    assert "abandoned the open episode of ill in `s`" in capsys.readouterr().out
    wait_until(lambda: client.payloads(STATE)[-1] == b"")
    gateway.kill()
    shutil.rmtree(gateway.runtime)
    gateway.start()
    assert_the_next_wearer_starts_afresh(gateway, client)


def test_a_stopped_gateway_discharges_when_it_starts(gateway, client, capsys):
    gateway.stop()
    assert discharge(gateway, "p2") == 2
    assert "knows no wearer called 'p2'" in capsys.readouterr().err
    assert discharge(gateway) == 0
    (gateway.state / "request-0.json").write_bytes(b"\0")
    gateway.start()
    assert_the_next_wearer_starts_afresh(gateway, client)
    assert "request-0.json is damaged" in gateway.log


def test_a_request_outlasts_a_kill_of_both_sides(gateway, client):
    gateway.process.send_signal(signal.SIGSTOP)
    requests.leave(gateway.state, requests.Request("discharge", "p1")).close()
    gateway.kill()
    gateway.start()
    assert_the_next_wearer_starts_afresh(gateway, client)


def test_a_request_is_private_to_the_owner_of_the_state(tmp_path):
    if os.geteuid() == 0:
        os.chown(tmp_path, 12345, 12345)
    requests.leave(tmp_path, requests.Request("discharge", "p1")).close()
    (path,) = tmp_path.iterdir()
    assert (path.stat().st_uid, path.stat().st_mode & 0o777) == (tmp_path.stat().st_uid, 0o600)


def test_a_gateway_that_has_never_run_knows_nobody(tmp_path, capsys):
    gateway = GatewayProcess(tmp_path, "mqtt://127.0.0.1", {"s": toy_model()})
    assert discharge(gateway) == 2
    assert "no wearer is known" in capsys.readouterr().err
    assert not gateway.state.exists()


def test_a_device_whose_alarm_waits_changes_hands_only_by_force(tmp_path, broker, client, capsys):
    models, page = {"s": toy_model()}, "[web]\nport = 0"
    with GatewayProcess(tmp_path, broker.url, models, tables=page).start() as gateway:
        config = str(gateway.config)
        assert main(["admit", config, "bed-4", "--device", "p1"]) == 0
        for _ in range(2):
            client.publish("in/s/p1", {"a": 3, "b": 3})
        wait_until(lambda: stored_alarms(gateway.state))
        assert main(["admit", config, "bed-4", "--device", "p1", "--device", "p2"]) == 0
        assert main(["admit", config, "bed-5", "--device", "p1"]) == 2
        assert main(["discharge", config, "p1"]) == 2
        assert "acknowledge it first, or add --force" in capsys.readouterr().err
        assert main(["discharge", config, "p1", "--force"]) == 0


def test_people_their_limits_and_their_alarms_outlast_a_power_cut(tmp_path, broker, client, capsys):
    stream = '[streams.s]\ntopic = "in/s/{device}"\nchannels = { temperature_c = "t" }'
    with GatewayProcess(tmp_path, broker.url, {}, tables=stream) as gateway:
        admit = ["admit", str(gateway.config), "bed-4"]
        assert main([*admit, "--limit", "feaver.above=39"]) == 2
        assert main([*admit, "--device", "p1", "--name", "Simulated One"]) == 0
        gateway.start()
        assert main([*admit, "--limit", "fever.above=39"]) == 0
        assert "bed-4 has p1" in capsys.readouterr().out
        for degrees in (38.5, 39.5):
            client.publish("in/s/p1", {"t": degrees})
        (start,) = client.wait_for(EPISODES, 1)
        assert (start["name"], start["person"], start["value"]) == ("fever", "bed-4", 39.5)
        wait_until(lambda: b"answered_s" in (gateway.state / "roster.log").read_bytes())
        gateway.kill()
        shutil.rmtree(gateway.runtime)
        gateway.start()
        wait_until(lambda: client.heard(STATE)[-1]["status"] == "no_data")
        assert client.heard(STATE)[-1]["alarms"] == "fever"
        assert discharge(gateway, "bed-4") == 0
        end = client.wait_for(EPISODES, 2)[-1]
        assert (end["event"], end["person"], end["since"]) == ("abandoned", "bed-4", start["since"])
        assert not any(b"Simulated" in body for body in client.payloads("vitalgate/#"))
