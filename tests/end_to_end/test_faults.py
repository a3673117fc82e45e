"""The promises of docs/reliability.md, against a real Mosquitto and the real daemon."""

import json
import os
import random
import resource
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.broker import Mosquitto, wait_until
from tests.support.core import RECENT, Core, frames, loaded, noise
from tests.support.daemon import VITALGATE, GatewayProcess
from tests.support.models import WINDOW, toy_model
from tests.support.proxy import Proxy
from tests.support.watching import HEALTH, check, has_problem, health_shows
from vitalgate_edge.model.card import TestVector

RECORDS, WINDOWS = toy_model(), toy_model(window=WINDOW, gain=10)
DIAGNOSES = "vitalgate/g/diagnosis/#"
PROTOCOLS = pytest.mark.parametrize("protocol", ["5", "3.1.1"])


def gateway_for(tmp_path, url, model, **options):
    return GatewayProcess(tmp_path, url, {"s": model}, gateway="health_every_s = 0.25", **options)


def record(serial):
    return {"time": RECENT + serial, "a": 1, "b": 1}


def serials(client):
    """Those of the records diagnosed so far, in order, without repeats."""
    return list(dict.fromkeys(round(d["time"] - RECENT) for d in client.heard(DIAGNOSES)))


@PROTOCOLS
def test_kills_change_no_diagnosis_and_no_episode(tmp_path, broker, protocol):
    chance = random.Random(0)
    sent = {f"p{n}": frames(noise(1200, n), size, RECENT) for n, size in enumerate([1, 3, 4, 8])}
    core = Core(WINDOWS, start_s=RECENT)
    for device, messages in sent.items():
        core.send_all(messages, topic=f"in/{device}")
    expected = {body for _, body in core.published}
    queue = sorted((m["time"], device, json.dumps(m)) for device in sent for m in sent[device])
    kills = chance.sample(range(len(queue)), 5)
    client = broker.client(DIAGNOSES, "vitalgate/g/episode/#")
    with gateway_for(
        tmp_path, broker.url, WINDOWS, broker=f'protocol = "{protocol}"'
    ).start() as gateway:
        for index, (_, device, body) in enumerate(queue):
            sending = client.publish(f"in/s/{device}", body)
            if index in kills:
                sending.wait_for_publish()
                time.sleep(chance.uniform(0, 0.003))
                gateway.kill()
                gateway.start()
        wait_until(lambda: set(client.payloads()) >= expected)
        assert set(client.payloads()) == expected


def test_a_broker_that_is_absent_at_boot_and_then_restarts(tmp_path, broker):
    client = broker.client("vitalgate/#")
    broker.stop()
    with gateway_for(tmp_path, broker.url, RECORDS).start(online=False) as gateway:
        wait_until(lambda: "no connection" in gateway.log)
        broker.start()
        wait_until(lambda: b"online" in client.payloads("vitalgate/g/status"))
        for serial in range(900):
            client.publish("in/s/p1", record(serial))
            if serial in (300, 600):
                broker.stop()
                broker.start()
        wait_until(lambda: len(serials(client)) == 900)
        gateway.stop()
    wait_until(lambda: client.payloads("vitalgate/g/status")[-1] == b"offline")


def test_a_broker_that_forgets_everything_is_told_again(tmp_path, broker):
    with gateway_for(tmp_path, broker.url, RECORDS).start():
        client = broker.client("vitalgate/g/state/#")
        client.publish("in/s/p1", record(0))
        client.wait_for("#")
        broker.process.kill()
        broker.process.wait()
        broker.start()
        client = broker.client("vitalgate/#")
        assert client.wait_for("vitalgate/g/state/s/p1")[0]["label"] == "ill"
        health_shows(client, has_problem("had lost our session"))
        client.publish("in/s/p1", record(1))
        wait_until(lambda: 1 in serials(client))


def test_a_link_that_stalls_silently(tmp_path, broker):
    client = broker.client(DIAGNOSES)
    with (
        Proxy(broker.port) as proxy,
        gateway_for(
            tmp_path, proxy.url, RECORDS, broker="keepalive_s = 3", stream="silence_s = 4"
        ).start(),
    ):
        for serial in range(400):
            client.publish("in/s/p1", record(serial)).wait_for_publish()
            if serial == 200:
                proxy.stall()
        wait_until(lambda: len(serials(client)) == 400)
        assert serials(client) == list(range(400))
        assert {d["status"] for d in client.heard(DIAGNOSES)} == {"ok"}


def cut_power_with_a_backlog(gateway, broker, count):
    """Leave `count` diagnoses, or nearly, waiting on the disk, and none of what was in memory."""
    client = broker.client(DIAGNOSES)
    client.publish(
        "in/s/p1", {"time": [RECENT + n for n in range(count)], "a": [1] * count, "b": [1] * count}
    )
    wait_until(lambda: client.messages)
    broker.process.send_signal(signal.SIGSTOP)
    time.sleep(1)  # the promise
    gateway.kill()
    shutil.rmtree(gateway.runtime)
    broker.process.send_signal(signal.SIGCONT)
    return client


def test_after_a_power_cut_the_state_goes_first_and_then_the_backlog_in_order(tmp_path, broker):
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        early = cut_power_with_a_backlog(gateway, broker, 6000)
        time.sleep(0.3)
        client = broker.client(DIAGNOSES, "vitalgate/g/state/#")
        gateway.start()
        wait_until(lambda: len(serials(early)) == 6000)
        assert serials(early) == list(range(6000))
        first = next(message for message in client.messages if not message.retain)
        assert first.topic == "vitalgate/g/state/s/p1"
        assert json.loads(first.payload)["alarm"] == 1


def test_damaged_state_is_salvaged_and_the_loss_is_said(tmp_path, broker):
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        client = cut_power_with_a_backlog(gateway, broker, 6000)
        segments = sorted((gateway.state / "outbox").iterdir())
        for path in [*segments[-1:], *gateway.state.glob("*.*")]:
            path.write_bytes(path.read_bytes()[:-10])
        watcher = broker.client(HEALTH)
        gateway.start()
        health_shows(watcher, has_problem("are lost"))
        wait_until(lambda: len(serials(client)) == 5999)


def test_a_full_disk_stops_no_diagnosis(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with gateway_for(tmp_path, broker.url, RECORDS) as gateway:
        gateway.process = subprocess.Popen(
            [*VITALGATE, "run", gateway.config],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)),
        )
        health = health_shows(client, has_problem("cannot store"))
        assert not health["can_store"]
        client.publish("in/s/p1", record(0))
        client.wait_for(DIAGNOSES)
        gateway.stop()
        assert b"cannot store" in gateway.process.communicate()[1]


def test_a_state_folder_that_cannot_be_made_stops_no_diagnosis(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with gateway_for(tmp_path, broker.url, RECORDS) as gateway:
        gateway.state.touch()
        gateway.start()
        client.publish("in/s/p1", record(0))
        client.wait_for(DIAGNOSES)
        health_shows(client, has_problem("cannot store"))


@PROTOCOLS
def test_a_refused_publish_is_shown_and_sent_once_it_is_allowed(tmp_path, protocol):
    rights = "topic readwrite #\n"
    broker = Mosquitto("allow_anonymous true\nacl_file {folder}/acl")
    (broker.folder / "acl").write_text(f"topic deny vitalgate/g/diagnosis/s/#\n{rights}")
    with (
        broker,
        gateway_for(
            tmp_path, broker.url, RECORDS, broker=f'protocol = "{protocol}"'
        ).start() as gateway,
    ):
        client = broker.client("vitalgate/#")
        for serial in range(30):
            client.publish("in/s/p1", record(serial))
        checked = check(gateway)
        assert checked.returncode == 2
        assert "FAIL  publish to vitalgate/g/diagnosis/s/" in checked.stdout
        assert "ok    publish to vitalgate/g/episode/s/" in checked.stdout
        health = health_shows(client, lambda health: health["refused"] >= 30)
        assert (health["delivered"], health["waiting"]) == (1, 30)  # the episode got through
        assert "refused a publish to vitalgate/g/diagnosis" in gateway.log
        gateway.kill()
        (broker.folder / "acl").write_text(rights)
        broker.reload()
        gateway.start()
        wait_until(lambda: serials(client) == list(range(30)))


def test_a_refused_subscription_is_shown(tmp_path):
    plugin = next(Path("/usr/lib").glob("**/mosquitto_dynamic_security.so"))
    broker = Mosquitto(
        f"allow_anonymous true\nplugin {plugin}\nplugin_opt_config_file {{folder}}/rights"
    )
    access = {"publishClientSend": True, "publishClientReceive": True, "subscribe": False}
    (broker.folder / "rights").write_text(json.dumps({"defaultACLAccess": access}))
    with broker, gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        wait_until(lambda: "refused our subscription to in/s/+ (Not authorized)" in gateway.log)
        checked = check(gateway)
        assert "FAIL  subscribe to in/s/+" in checked.stdout


def test_a_broker_that_speaks_only_mqtt_3(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with (
        Proxy(broker.port, only_mqtt_3=True) as proxy,
        gateway_for(tmp_path, proxy.url, RECORDS).start(),
    ):
        client.publish("in/s/p1", record(0))
        health_shows(client, lambda health: health["delivered"] == 1)


def test_a_backlog_at_the_broker_is_never_shed(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        gateway.stop()
        for serial in range(4000):
            sending = client.publish("in/s/p1", {"a": 1, "b": 1} if serial % 2 else record(serial))
        sending.wait_for_publish()
        gateway.start()
        health = health_shows(client, lambda health: health["delivered"] == 4001)
        assert (health["shed"], health["diagnoses"]) == (0, 4000)
        assert len({d["id"] for d in client.wait_for(DIAGNOSES, 4000)}) == 4000


def test_junk_is_counted_and_leaves_no_trace_in_the_log(tmp_path, broker):
    client = broker.client("vitalgate/#")
    client.publish("in/s/old", record(9), retain=True).wait_for_publish()
    junk = [
        bytes(30_000_000),
        b"[" * 500_000,
        b'{"a": "SECRET", "b": 1}',
        b'{"a": NaN}',
        b"\xff",
        b"",
    ]
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        for payload in junk:
            client.publish("in/s/patient-x", payload)
        client.publish("in/s/" + "x" * 5000, record(8))
        client.publish("in/s/", record(7))
        client.publish("in/s/p1", record(0))
        health_shows(client, lambda health: (health["rejected"], health["delivered"]) == (8, 1))
        assert serials(client) == [0]
        assert "larger than" in client.heard("vitalgate/g/rejected")[0]["reason"]
        assert b"SECRET" not in b"".join(client.payloads())
        assert "SECRET" not in gateway.log
        assert "patient-x" not in gateway.log


def test_a_silent_wearer_gets_no_data(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with gateway_for(
        tmp_path, broker.url, RECORDS, stream="silence_s = 0.5\nforget_after_s = 1"
    ).start():
        client.publish("in/s/p1", record(0))
        assert [d["status"] for d in client.wait_for(DIAGNOSES, 2)] == ["ok", "no_data"]
        wait_until(lambda: client.payloads("vitalgate/g/state/s/p1")[-1] == b"")


def test_the_watchdog_is_fed_by_the_working_loop_alone(tmp_path, broker):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(broker.folder / "notify"))
        systemd.settimeout(30)
        environment = os.environ | {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000000"}
        with gateway_for(tmp_path, broker.url, RECORDS).start(env=environment) as gateway:
            assert [systemd.recv(64) for _ in range(3)] == [
                b"READY=1",
                b"WATCHDOG=1",
                b"WATCHDOG=1",
            ]
            # A config that is a pipe with no writer makes the reload hang.
            gateway.config.unlink()
            os.mkfifo(gateway.config)
            gateway.reload()
            systemd.settimeout(1.5)
            with pytest.raises(TimeoutError):
                for _ in range(20):
                    systemd.recv(64)


def test_models_and_config_are_swapped_without_losing_a_sample(tmp_path, broker):
    client, messages = broker.client("vitalgate/#"), frames(noise(240), 4, RECENT)
    better = toy_model(window=WINDOW, gain=5)
    broken = toy_model(window=WINDOW, test_vectors=(TestVector([0] * 64, [0.9, 0.1]),))
    with gateway_for(tmp_path, broker.url, WINDOWS).start() as gateway:
        for message in messages[:7]:
            client.publish("in/s/p1", message)
        for content, cause in [
            (broken, "test vectors"),
            (toy_model(window=WINDOW, classes=("x", "y")), "classes"),
        ]:
            (tmp_path / "s.onnx").write_bytes(content)
            assert health_shows(client, has_problem(cause))["models"] == {
                "s": loaded(WINDOWS).digest
            }
        (tmp_path / "s.onnx").write_bytes(better)
        health_shows(client, lambda health: health["models"] == {"s": loaded(better).digest})
        text = gateway.config.read_text()
        gateway.config.write_text(text + "misspelt = 1")
        gateway.reload()
        health_shows(client, has_problem("misspelt"))
        gateway.config.write_text(text.replace("in/s/", "new/"))
        gateway.reload()
        wait_until(lambda: len(client.payloads("vitalgate/g/status")) == 2)
        for message in messages[7:]:
            client.publish("new/p1", message)
        assert (
            client.wait_for(DIAGNOSES, 27) == Core(better, start_s=RECENT).send_all(messages).said()
        )
        health_shows(client, lambda health: not health["problems"])


def test_a_restart_on_a_truncated_file_runs_the_last_good_model(tmp_path, broker):
    client = broker.client("vitalgate/#")
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        gateway.kill()
        (tmp_path / "s.onnx").write_bytes(RECORDS[:100])
        gateway.start()
        client.publish("in/s/p1", record(0))
        assert client.wait_for(DIAGNOSES)[0]["model"] == loaded(RECORDS).digest
        health_shows(client, has_problem("keeps the last good model"))
        assert "FAIL  `s` keeps the last good model" in check(gateway).stdout


def test_only_a_mistake_exits_with_the_status_that_systemd_does_not_retry(tmp_path):
    gateway = gateway_for(tmp_path, "mqtt://127.0.0.1:1", RECORDS, broker='username = "g"')
    text = gateway.config.read_text()
    # Reading this file gives an I/O error, as a failing card would.
    for path, status in [("/proc/self/mem", os.EX_TEMPFAIL), ("mistyped", 2)]:
        gateway.config.write_text(text.replace("username", f'password_file = "{path}"\nusername'))
        assert gateway.start(online=False).process.wait(30) == status


def test_a_second_daemon_is_locked_out(tmp_path, broker):
    with gateway_for(tmp_path, broker.url, RECORDS).start() as gateway:
        second = subprocess.run([*VITALGATE, "run", gateway.config], capture_output=True, text=True)
        assert (second.returncode, "another gateway" in second.stderr) == (2, True)
        gateway.stop()
    files = [path for folder in (gateway.state, gateway.runtime) for path in folder.rglob("*")]
    assert {path.stat().st_mode & 0o077 for path in files} == {0}
