"""The history of a real daemon, and its commands."""

import csv
import io
import json
import random
import resource
import shutil
import stat
import time

from tests.edge.dashboards.support import ILL, WEB, WELL, board, fetch, review, send
from tests.edge.history.support import HISTORY, run, stored_episodes
from tests.support.broker import wait_until
from vitalgate_edge.cli.main import main
from vitalgate_edge.history import queries
from vitalgate_edge.history.database import open_to_read
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.storage import requests

EPISODES = "vitalgate/g/episode/#"


def test_kills_lose_no_episode_or_sample_and_double_none(broker, gateway_with):
    gateway = gateway_with(HISTORY, stream="record = true")
    client, rng = broker.client(EPISODES), random.Random(0)
    # The padding fills the journal, so that checkpoints come between the kills.
    story, time_s = [ILL, ILL, WELL, WELL, WELL] * 12 + [ILL, ILL], time.time() - 1000
    for _ in range(4):
        gateway.start()
        for record in story:
            time_s += 1
            for device in range(5):
                send(client, device, record | {"time": time_s, "padding": "x" * 20_000})
        time.sleep(rng.uniform(0, 0.3))
        gateway.kill()
    gateway.start()

    def said():
        return {(e["device"], e["since"], e["event"]) for e in client.heard()}

    wait_until(lambda: len(said()) == 5 * (49 + 48))
    ended = {key[:2] for key in said() if key[2] == "end"}
    wanted = sorted(key for key in said() if key[2] == "end" or key[:2] not in ended)
    gateway.stop()
    assert sorted((e["device"], e["since"], e["event"]) for e in stored_episodes(gateway)) == wanted
    with open_to_read(gateway.state / "history" / "history.db") as db:
        stored = [
            queries.signals(db, stay["id"], 0, time_s + 1) for stay in queries.stays(db, "s", None)
        ]
    assert [len(signal.times_s) for (signal,) in stored] == [4 * len(story)] * 5


def test_the_commands_list_keep_apart_export_and_erase(broker, gateway_with, tmp_path):
    gateway, client = gateway_with(HISTORY + WEB).start(), broker.client(EPISODES)
    config = gateway.config
    story = enumerate([WELL, ILL, ILL, WELL, WELL, WELL], int(time.time()) - 6)
    send(client, "=p1", *(record | {"time": time_s} for time_s, record in story))
    send(client, "patient-17", ILL, ILL)
    _, end, _ = client.wait_for(EPISODES, 3)
    first, _ = wait_until(lambda: len(found := stored_episodes(gateway)) == 2 and found)
    verdict = {"type": "verdict", "wearer": first["wearer"], "id": first["id"], "verdict": "true"}
    assert review(gateway, verdict | {"note": '=1+1, "so"\nthere'}).status == 200
    (listed,) = json.loads(run("history", config, "--device", "=p1", "--json"))
    assert set(listed) >= set(EpisodeEvent.__struct_fields__)
    assert {key: listed[key] for key in end} == end | {"id": first["id"], "label": "ill"}
    for path in (gateway.state / "history").iterdir():
        assert stat.S_IMODE(path.stat().st_mode) == 0o600

    run("discharge", config, "=p1")
    assert run("history", config, "--device", "=p1", "--json") == "[]\n"
    assert "patient-17 --present: stay 1" in run("erase", config, "patient-17", status=2)
    assert "no present stay" in run("erase", config, "patient-71", "--present", status=2)
    assert "1 episodes or marks" in run("erase", config, "patient-17", "--present")
    gateway.kill()
    gateway.start().stop()
    stored = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".onnx"]
    assert [p for p in stored if "outbox" not in p.parts and b"patient-17" in p.read_bytes()] == []
    (row,) = csv.DictReader(io.StringIO(run("history", config)))
    assert (row["device"], row["note"], row["stay"]) == ("'=p1", '\'=1+1, "so"\nthere', "1")

    assert "ill 2" in run("dataset", config, "-o", tmp_path / "data")
    (table,) = (tmp_path / "data").iterdir()
    assert table.read_text().splitlines()[::3] == ["subject,a,b,label", "'=p1,3.0,3.0,ill"]
    assert "not an empty folder" in run("dataset", config, "-o", tmp_path / "data", status=2)
    assert "not running" in run("erase", config, "=p1")
    assert stored_episodes(gateway) == []


def test_a_persons_stay_is_listed_exported_and_erased_on_all_their_devices(
    broker, gateway_with, tmp_path, capfd
):
    def vitalgate(command, *arguments, status=0):
        assert main([command, str(gateway.config), *map(str, arguments)]) == status
        return "".join(capfd.readouterr())

    gateway, client = gateway_with(HISTORY).start(), broker.client(EPISODES)
    for name, devices, events in [("First", ["p1", "p2"], 2), ("Second", ["p1"], 5)]:
        vitalgate("admit", "bed-4", "--name", name, *(f"--device={d}" for d in devices))
        for device in devices:
            send(client, device, ILL | {"b": events}, ILL | {"a": events})
        client.wait_for(EPISODES, events)
        if name == "First":
            vitalgate("discharge", "bed-4")
    assert "Subjects: 2" in vitalgate("dataset", "--person", "bed-4", "-o", tmp_path / "data")
    assert vitalgate("history", "--person", "bed-4").count(",bed-4,") == 1
    assert "stay 1 of p1 and stay 1 of p2 (bed-4, First;" in vitalgate("erase", "bed-4")
    assert [(e["device"], e["stay"]) for e in stored_episodes(gateway)] == [("p1", 2)]
    assert "bed-4 --present" in vitalgate("erase", "bed-4", status=2)


def test_a_discharge_outlasts_a_power_cut_at_once(broker, gateway_with):
    gateway, client = gateway_with(HISTORY).start(), broker.client(EPISODES)
    send(client, "p1", ILL, ILL)
    wait_until(lambda: stored_episodes(gateway))
    assert main(["discharge", str(gateway.config), "p1"]) == 0
    gateway.kill()
    shutil.rmtree(gateway.runtime)
    gateway.start()
    send(client, "p1", ILL | {"a": 5}, ILL | {"b": 5})
    wait_until(lambda: len(stored_episodes(gateway)) == 2)
    assert sorted(episode["stay"] for episode in stored_episodes(gateway)) == [1, 2]


def test_a_full_disk_stops_no_diagnosis_and_loses_no_episode(broker, gateway_with):
    gateway, client = gateway_with(HISTORY + WEB).start(), broker.client(EPISODES)
    send(client, "p1", ILL, ILL)
    wait_until(lambda: stored_episodes(gateway))
    # No file may grow past this, which the history's log has reached and the daemon's has not.
    limit = (gateway.state / "history" / "history.db-wal").stat().st_size
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    send(client, "p2", ILL, ILL)
    client.wait_for(EPISODES, 2)
    wait_until(lambda: "cannot store the history" in str(board(gateway)["health"]["problems"]))
    shown = board(gateway)
    assert [[e["device"] for e in shown[key]] for key in ("waiting", "episodes")] == [
        ["p2", "p1"]
    ] * 2
    assert (
        review(gateway, {"type": "acknowledgement", "id": shown["waiting"][0]["id"]}).status == 200
    )
    assert [alarm["device"] for alarm in board(gateway)["waiting"]] == ["p1"]
    resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    wait_until(lambda: [bool(e["acknowledged"]) for e in stored_episodes(gateway)] == [False, True])
    wait_until(lambda: board(gateway)["health"]["problems"] == [])


def test_an_accepted_review_is_published_after_a_kill(broker, gateway_with):
    gateway, client = gateway_with(HISTORY + WEB).start(), broker.client("vitalgate/g/review/#")
    send(client, "p1", ILL, ILL)
    (alarm,) = wait_until(lambda: stored_episodes(gateway))
    assert review(gateway, {"type": "acknowledgement", "id": alarm["id"], "by": "A"}).status == 200
    gateway.kill()
    gateway.start()
    said = wait_until(client.heard)[0]
    assert (said["id"], said["verdict"], said["by"]) == (alarm["id"], "acknowledged", "A")


def test_a_stopped_gateways_journal_brings_nothing_of_an_erased_stay_back(broker, gateway_with):
    gateway, client = gateway_with(HISTORY, stream="record = true").start(), broker.client()
    for device in ("p1", "p2"):
        send(client, device, ILL, ILL)
    wait_until(lambda: len(stored_episodes(gateway)) == 2)
    gateway.kill()
    assert "not running" in run("erase", gateway.config, "p1", "--present")
    assert [episode["device"] for episode in stored_episodes(gateway)] == ["p2"]
    gateway.start()
    wait_until(lambda: not requests.waiting(gateway.state))
    gateway.stop()
    with open_to_read(gateway.state / "history" / "history.db") as db:
        assert [stay["device"] for stay in queries.stays(db)] == ["p2"]


def test_writes_need_the_login_and_our_own_page(broker, gateway_with, tmp_path):
    (tmp_path / "token").write_text(token := "a-token-for-reviews")
    gateway = gateway_with(f'{HISTORY}{WEB}token_file = "token"').start()
    send(broker.client(), "p1", ILL, ILL)
    wait_until(lambda: stored_episodes(gateway))
    seen = {"type": "acknowledgement", "id": stored_episodes(gateway)[0]["id"]}
    login = {"Authorization": f"Bearer {token}"}
    assert review(gateway, seen).status == 401
    for headers in (
        {"Origin": "https://site.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"Content-Type": "text/plain"},
    ):
        assert review(gateway, seen, **login, **headers).status == 403
    mark = {"type": "mark", "wearer": 1, "since": 0, "until": 2e9, "label": "ill"}
    for wrong in (
        {"note": "x" * 2001},
        {"label": " "},
        {"since": 3e9},
        {"wearer": 2**70},
        {"x": 1},
    ):
        assert review(gateway, seen, mark | wrong, **login).status == 400
    for path in ("report.json?wearer=1", "signal.json?wearer=1&from_s=nan&to_s=1", "stay.json"):
        assert fetch(gateway, f"/{path}", **login).status == 400
    assert stored_episodes(gateway)[0]["acknowledged"] is None
    assert review(gateway, seen, mark, **login).status == 200
    wait_until(lambda: stored_episodes(gateway)[0]["acknowledged"])
