"""`backup` and `restore`."""

import json
import shutil
import zipfile

import pytest

from tests.deploy.shipped_broker import ShippedBroker
from tests.edge.dashboards.support import ILL, WELL, send
from tests.edge.history.support import stored_episodes
from tests.edge.storage.test_stored import STORED
from tests.support.broker import wait_until
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main
from vitalgate_edge.fleet.archive import MANIFEST

DIAGNOSES = "vitalgate/g/diagnosis/s/p1"


@pytest.fixture(autouse=True)
def no_broker_of_this_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("VITALGATE_BROKER_DIR", str(tmp_path / "no-broker"))


@pytest.fixture
def clinic(tmp_path):
    """The config of a gateway that an earlier release ran, and its backup."""
    config = shutil.copytree(STORED / "format-2" / "clinic", tmp_path / "clinic") / "gateway.toml"
    assert run("backup", config, "-o", tmp_path / "saved") == 0
    return config, tmp_path / "saved"


def run(*arguments):
    return main(list(map(str, arguments)))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_running_gateway_moves_to_a_new_card_without_its_live_alarms(site):
    gateway, saved = site.gateway(tables="[history]"), site.folder / "saved"
    site.run("admit", gateway.config, "bed-4", "--device", "p1")
    site.start(gateway)
    site.push(pushed := toy_model(gain=2))
    send(site.client, "p1", ILL, ILL)
    wait_until(lambda: b"episodes" in (gateway.state / "roster.log").read_bytes())
    assert site.run("backup", gateway.config, "-o", saved)[0] == 0
    assert saved.stat().st_mode & 0o777 == 0o600
    assert "is running" in site.run("restore", saved, gateway.config, "--force")[2]
    gateway.kill()
    shutil.rmtree(gateway.folder)
    status, out, _ = site.run("restore", saved, gateway.config)
    assert status == 0 and "erased" in out
    site.start(gateway)
    assert [site.health()[key] for key in ("people", "alarms", "unacknowledged")] == [1, 0, 0]
    wait_until(lambda: [episode["event"] for episode in stored_episodes(gateway)] == ["abandoned"])
    # A central broker, which the gateway cannot read, learns from this that the alarm is over.
    state = site.client.wait_for("vitalgate/g/state/s/p1")[-1]
    assert (state["status"], state["alarm"], site.health()["problems"]) == ("no_data", 0, [])
    send(site.client, "p1", WELL)
    said = wait_until(lambda: [d for d in site.client.heard(DIAGNOSES) if d["label"] == "well"])[-1]
    assert (said["person"], said["model"], said["alarm"]) == ("bed-4", site.digest(pushed), 0)


def test_an_earlier_releases_history_comes_back_whole_in_another_folder(clinic, tmp_path, capsys):
    (config, saved), printed = clinic, []
    moved = tmp_path / "new" / "card.toml"
    assert run("restore", saved, moved) == 0
    for each in (config, moved):
        capsys.readouterr()
        assert run("history", each, "--json") == 0
        printed.append(json.loads(capsys.readouterr().out))
    assert printed[0] == printed[1] != [] and run("check", moved, "--offline") == 0


def test_nothing_is_overwritten_unasked(clinic, capsys):
    config, saved = clinic
    config.write_text(edited := f"{config.read_text()}# edited\n")
    (config.parent / "state" / "alarms.json").write_text("{}")
    before = contents(config.parent)
    assert run("restore", saved, config) == run("backup", config, "-o", config) == 2
    assert contents(config.parent) == before and str(config) in capsys.readouterr().err
    assert run("restore", saved, config, "--force") == 0 and config.read_text() != edited
    assert sorted(map(str, contents(config.parent / "state"))) == [
        "history/history.db",
        "roster.log",
    ]


def test_a_backup_that_is_damaged_or_newer_changes_nothing(clinic, tmp_path, capsys):
    saved, target = clinic[1], tmp_path / "new" / "gateway.toml"
    whole = saved.read_bytes()
    with zipfile.ZipFile(saved) as file:
        members = {name: file.read(name) for name in file.namelist()}
    half = len(whole) // 2
    for damaged in (b"", whole[:-30], whole[:half] + bytes(64) + whole[half + 64 :]):
        saved.write_bytes(damaged)
        assert run("restore", saved, target) == 2 and "damaged" in capsys.readouterr().err
    manifest = json.loads(members[MANIFEST])
    outside = manifest["entries"][-1] | {"name": "../outside"}
    for change, cause in [
        ({"format": 2, "entries": None}, "newer"),
        ({"formats": {"history": 99}}, "newer"),
        ({"entries": [outside]}, "damaged"),
    ]:
        with zipfile.ZipFile(saved, "w") as file:
            changed = {MANIFEST: json.dumps(manifest | change), "state/../outside": "x"}
            for name, content in (members | changed).items():
                file.writestr(name, content)
        assert run("restore", saved, target) == 2 and cause in capsys.readouterr().err
    assert not target.parent.exists()


def test_it_says_if_the_files_owner_does_not_exist_yet(clinic, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("os.geteuid", lambda: 0)
    monkeypatch.setattr("pwd.getpwnam", {}.__getitem__)
    assert run("restore", clinic[1], tmp_path / "new" / "gateway.toml") == 0
    assert "run the installer" in capsys.readouterr().err


def test_old_logins_and_the_old_authority_work_on_a_newly_installed_broker(clinic, monkeypatch):
    config, saved = clinic
    with ShippedBroker() as old:
        old.add("wearable", "p17")
        monkeypatch.setenv("VITALGATE_BROKER_DIR", str(old.folder))
        assert run("backup", config, "-o", saved) == 0
        new = ShippedBroker()
        new.add("gateway", "fresh")
        new.passwords |= old.passwords
        monkeypatch.setenv("VITALGATE_BROKER_DIR", str(new.folder))
        assert run("restore", saved, config, "--force") == 0
        with new:
            assert new.login("p17", authority=old.folder / "ca.crt").admitted
            assert new.manage("list").stdout.split() == ["p17", "wearable"]
