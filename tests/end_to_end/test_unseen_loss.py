"""What a broker or a second gateway could lose for us is either kept, or shown."""

import json
import shutil
import signal
import socket
import subprocess
from itertools import count
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from tests.support.broker import Mosquitto, wait_until
from tests.support.core import RECENT, config_of
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from tests.support.watching import HEALTH, check, has_problem, health_shows
from vitalgate_edge.cli.main import main
from vitalgate_edge.daemon.name_clash import NameClash
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Decision
from vitalgate_edge.problems import Problems

MODEL, ANYONE = toy_model(), "allow_anonymous true\n"
DIAGNOSES, EPISODES = "vitalgate/g/diagnosis/#", "vitalgate/g/episode/#"
ILL, WELL = 3, -3


def gateway_for(folder, broker, /, stream="s", **options):
    options.setdefault("gateway", "health_every_s = 0.25")
    return GatewayProcess(folder, broker.url, {stream: MODEL}, **options)


def send(client, device, values, first=0):
    times = [RECENT + first + n for n in range(len(values))]
    client.publish(f"in/s/{device}", {"time": times, "a": values, "b": values})


def with_rights(rights):
    broker = Mosquitto(ANYONE + "acl_file {folder}/acl")
    (broker.folder / "acl").write_text(rights)
    return broker


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_of_two_gateways_with_one_name_the_second_stands_by(tmp_path, broker, protocol):
    client, options = broker.client("vitalgate/#"), {"broker": f'protocol = "{protocol}"'}
    with (
        gateway_for(tmp_path / "east", broker, **options).start() as east,
        gateway_for(tmp_path / "west", broker, **options) as west,
    ):
        assert "FAIL  use the name g: another gateway" in check(west).stdout
        assert "has the name g" not in east.log
        west.start(online=False)
        seconds = count()

        def stands_by_while_input_flows():
            send(client, "p1", [ILL], first=next(seconds))
            return "that one stands by" in east.log and "this one stands by" in west.log

        wait_until(stands_by_while_input_flows)
        health_shows(client, has_problem("has the name g"))
        assert "FAIL  use the name g" in check(east).stdout
        sent = set(range(1, next(seconds) + 1))
        wait_until(lambda: {d["seq"] for d in client.heard("vitalgate/g/diagnosis/s/p1")} == sent)
        west.stop()
        assert len({event["id"] for event in client.heard("vitalgate/g/episode/s/p1")}) == 1
        assert "online at" not in west.log
        assert "refused" not in east.log + west.log
        assert client.payloads("vitalgate/g/status")[-1] == b"online"


def test_a_gateway_that_stands_by_takes_over_from_one_that_has_stalled(tmp_path, broker):
    client = broker.client(DIAGNOSES)
    with (
        gateway_for(tmp_path / "east", broker).start() as east,
        gateway_for(tmp_path / "west", broker) as west,
    ):
        broker.client("vitalgate/g/instance").wait_for("#")
        east.process.send_signal(signal.SIGSTOP)  # its claim and its `online` stay
        west.start()
        assert "has the name" not in west.log
        east.process.send_signal(signal.SIGCONT)
        wait_until(lambda: "this one stands by" in east.log)
        send(client, "p1", [WELL])
        client.wait_for(DIAGNOSES)
        assert east.log.count("online at") == west.log.count("online at") - 1 == 1


def test_a_cloned_card_is_another_gateway_and_a_restart_is_not(tmp_path):
    config = replace(config_of().gateway, state_dir=tmp_path)

    def start():
        claims = []
        return NameClash(config, SimpleNamespace(notify=claims.append), Problems()), claims

    def yields(gateway, claim):
        gateway.find_holder([Incoming(claim.topic.encode(), claim.body, 0, False, True)])
        return gateway.holder is not None

    start()
    image = (tmp_path / "processes").read_bytes()
    first, claims = start()
    first.claim()
    assert not yields(start()[0], *claims)
    (tmp_path / "processes").write_bytes(image)  # the same host name and inode
    assert yields(start()[0], *claims)


def test_a_clash_is_suspected_where_the_claims_cannot_be_read(tmp_path):
    with (
        with_rights("topic write vitalgate/#\ntopic read in/#") as broker,
        gateway_for(tmp_path / "east", broker).start() as east,
        gateway_for(tmp_path / "west", broker).start(),
    ):
        wait_until(lambda: "perhaps another gateway has the name g" in east.log)


def test_a_message_that_no_stream_reads_is_counted(tmp_path, broker):
    client = broker.client(HEALTH)
    streams = '[streams.t]\ntopic = "in/{device}/p1"\nmodel = "s.onnx"'  # both are read as in/+/+
    with gateway_for(tmp_path, broker, tables=streams).start():
        client.publish("in/other/p2", b"{}")
        health = health_shows(client, lambda health: health["unrouted"])
        assert (health["received"], health["unrouted"], health["problems"]) == (1, 1, [])


def test_a_forbidden_topic_holds_up_no_other_and_an_end_follows_its_start(tmp_path):
    forbidden = "topic deny vitalgate/g/diagnosis/s/p0\ntopic readwrite #\n"
    with (
        with_rights(f"topic deny {EPISODES}\n{forbidden}") as broker,
        gateway_for(tmp_path, broker).start(),
    ):
        client = broker.client("vitalgate/#")
        send(client, "p0", [WELL])
        send(client, "p1", [ILL] * 2)
        health_shows(client, lambda health: health["refused"] >= 2)
        (broker.folder / "acl").write_text(forbidden)
        broker.reload()
        send(client, "p1", [WELL] * 3, first=2)
        assert [event["event"] for event in client.wait_for(EPISODES, 2)] == ["start", "end"]
        health_shows(client, lambda health: health["waiting"] == 1)


@pytest.mark.parametrize(
    ("limit", "protocol", "cause"),
    [
        ("message_size_limit", "5", "Packet too large"),
        ("max_packet_size", "3.1.1", "it closes the connection"),
    ],
)
def test_a_discovery_that_is_too_large_costs_no_diagnosis(tmp_path, limit, protocol, cause):
    options = {"tables": "[home_assistant]", "broker": f'protocol = "{protocol}"'}
    with (
        Mosquitto(f"{ANYONE}{limit} 1200") as broker,
        gateway_for(tmp_path, broker, **options).start() as gateway,
    ):
        client = broker.client("vitalgate/#")
        for number in range(15):
            send(client, f"p{number}", [WELL])
        health_shows(client, has_problem(f"homeassistant/device: {cause}"))
        for number in range(15):
            send(client, f"p{number}", [WELL], first=1)
        wait_until(lambda: len({diagnosis["id"] for diagnosis in client.heard(DIAGNOSES)}) == 30)
        output = check(gateway).stdout
        assert "FAIL  publish to homeassistant/device/" in output
        assert output.count("FAIL") == 1
        assert gateway.log.count("online at") <= 8
        assert "has the name" not in gateway.log


def test_a_subscription_that_ends_the_connection_costs_no_diagnosis(tmp_path):
    too_long = "/".join(["x" * 60] * 20)
    options = {"tables": f'[home_assistant]\nprefix = "{too_long}"', "broker": 'protocol = "3.1.1"'}
    with (
        Mosquitto(f"{ANYONE}max_packet_size 1200") as broker,
        gateway_for(tmp_path, broker, **options).start() as gateway,
    ):
        client = broker.client(DIAGNOSES)
        send(client, "p1", [WELL])
        client.wait_for(DIAGNOSES)
        wait_until(lambda: f"subscription to {too_long}/status (it closes" in gateway.log)


def test_a_slow_subscriber_sees_its_hole_and_gets_the_state_again(tmp_path):
    broker = Mosquitto(ANYONE + "max_queued_messages 100")
    with broker, gateway_for(tmp_path, broker).start(), (tmp_path / "heard").open("w") as file:
        command = ["mosquitto_sub", "-p", str(broker.port), "-q", "1", "-t", "vitalgate/g/+/s/p1"]

        def heard(key):
            lines = (tmp_path / "heard").read_text().split("\n")[:-1]
            return [message for message in map(json.loads, lines) if key in message]

        with subprocess.Popen([*command, "-h", "127.0.0.1"], stdout=file) as slow:
            try:
                client = broker.client(HEALTH)
                send(client, "p1", [WELL])
                wait_until(lambda: heard("episode_since"))
                slow.send_signal(signal.SIGSTOP)
                send(client, "p1", ([ILL] * 2 + [WELL] * 3) * 50 + [ILL] * 2, first=1)
                health_shows(client, lambda h: (h["diagnoses"], h["waiting"]) == (253, 0))
                slow.send_signal(signal.SIGCONT)
                state = wait_until(lambda: [s for s in heard("episode_since") if s["alarm"]])[0]
            finally:
                slow.kill()
        diagnoses = [d["seq"] for d in heard("status") if "episode_since" not in d]
        assert max(diagnoses) < state["seq"] == 253


def test_after_a_lost_state_folder_the_broker_keeps_no_alarm(tmp_path, broker):
    client, state = broker.client("vitalgate/#"), "vitalgate/g/state/s/p%251"
    client.publish("vitalgate/other/state/s/p1", {"alarm": 1}, retain=True)
    with gateway_for(tmp_path, broker).start() as gateway:
        send(client, "p%1", [ILL] * 2)
        wait_until(lambda: [message for message in client.heard(state) if message["alarm"]])
        gateway.kill()
        shutil.rmtree(gateway.state)
        gateway.start()
        send(client, "p2", [ILL] * 2)
        health_shows(client, has_problem("some with an open episode"))
        wait_until(lambda: client.payloads(state)[-1] == b"")
    assert [m.topic for m in client.messages if not m.payload] == [state]


def test_a_state_leaves_the_broker_unless_it_is_renewed(tmp_path, broker):
    with gateway_for(tmp_path, broker).start():
        send(broker.client(), "p1", [ILL])
        command = f"mosquitto_sub -h 127.0.0.1 -p {broker.port} -V 5 -C 1 -F %E -t +/g/state/#"
        assert 86_000 < int(subprocess.check_output(command.split(), timeout=30)) <= 86_400


@pytest.mark.parametrize(
    ("settings", "rights", "failure"),
    [
        ("", "", None),
        ("retain_available false", "", "FAIL  connect as the daemon does"),
        ("max_qos 0", "", "FAIL  publish to"),
        ("", "vitalgate/g/status", "FAIL  publish to vitalgate/g/status"),
        ("", "vitalgate/g/health", "FAIL  publish to vitalgate/g/health"),
        ("", "vitalgate/g/update/#", "FAIL  publish to vitalgate/g/update/"),
        ("", "homeassistant/#", "FAIL  publish to homeassistant/device/"),
    ],
)
def test_check_tries_all_that_run_will_do(tmp_path, capsys, settings, rights, failure):
    broker = Mosquitto(f"{ANYONE}acl_file {{folder}}/acl\n{settings}")
    (broker.folder / "acl").write_text(f"topic deny {rights or 'none'}\ntopic readwrite #\n")
    with broker:
        gateway = gateway_for(tmp_path, broker, tables="[home_assistant]\n[updates]")
        assert main(["check", str(gateway.config)]) == (2 if failure else 0)
        assert (failure or "ok    subscribe to vitalgate-updates/") in capsys.readouterr().out
        late = broker.client("#")
        late.publish("end", b"1", qos=0)
        late.wait_for("end")
        assert len(late.messages) == 1  # nothing is left retained


def test_check_tries_the_pages_port(tmp_path, broker, capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        gateway = gateway_for(tmp_path, broker, tables=f"[web]\nport = {other.getsockname()[1]}")
        assert main(["check", "--offline", str(gateway.config)]) == 2
    assert "FAIL  serve the live page" in capsys.readouterr().out


def test_a_stream_that_cannot_alarm_says_so(tmp_path, broker, capsys):
    models = {"s": toy_model(decision=Decision((1.0, 1.0))), "t": MODEL}
    with GatewayProcess(tmp_path, broker.url, models).start() as gateway:
        assert main(["check", str(gateway.config)]) == 0
        for said in (gateway.log, capsys.readouterr().out):
            assert "`s` can never raise an alarm" in said
            assert "`t` can never" not in said
