"""What an earlier release stored must open whole. The samples are simulated; never redo one."""

import csv
import io
import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import pytest

from tests.support.core import T0, config_of, frames, noise
from vitalgate_edge.cli.main import main
from vitalgate_edge.config import GatewayConfig, load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.problems import Problems

STORED = Path(__file__).parents[1] / "stored"
SAMPLES = sorted(STORED.iterdir())
# Each sample's gateway had all but the last of these, and a broker that took nothing.
MESSAGES = [Incoming(b"in/p1", json.dumps(body).encode()) for body in frames(noise(56) + 3, 4)]
NOW = Now(1000, T0)


def open_engine(config, models, journal, problems):
    """A journal is tied to its state's path, so a first run has to make its place."""
    state = config.gateway.state_dir
    shutil.copytree(state, kept := state.with_name("kept"))
    (first := Engine(Gateway(config, models), Problems())).close()
    shutil.copytree(kept, state, dirs_exist_ok=True)
    (first.folders.runtime / "journal.log").unlink()
    if journal:
        shutil.copy(journal, first.folders.runtime)
    return Engine(Gateway(config, models), problems)


@pytest.mark.parametrize("with_journal", [False, True])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_model_and_a_gateways_state_open_whole(sample, tmp_path, with_journal):
    shutil.copytree(sample / "state", tmp_path / "state")
    settings = GatewayConfig("g", tmp_path / "state", tmp_path / "runtime")
    config = msgspec.structs.replace(config_of(), gateway=settings)
    models, problems = {"s": Model.load(sample / "model.onnx")}, Problems()
    engine = open_engine(config, models, with_journal and sample / "journal.log", problems)
    engine.receive(MESSAGES[-1:], NOW)
    waiting = [json.loads(result.body) for result in engine.publisher.outbox.take(100)]
    ((_, wearer),) = engine.gateway.wearers()
    engine.close()
    assert problems.texts == []
    assert wearer.episode_since_s == T0 + 1.938
    assert [body.get("event") or body["label"] for body in waiting] == [
        *("ill", "ill", "start", "ill"),
        *["ill"] * with_journal,
    ]


@pytest.mark.parametrize("name", ["ward", "phones"])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_ward_goes_on_as_the_release_that_stored_it_did(sample, name, tmp_path):
    """The wards have joined wearers, half-filled windows and open episodes. The first also has a
    boot clock, held runs and a pushed model; the second has a number's episodes and a model's
    memory. In the first phones, channels that now share a track have one each."""
    ward = shutil.copytree(sample / name, tmp_path / "ward")
    config, problems = load_config(ward / "gateway.toml"), Problems()
    engine = open_engine(config, load_models(config, problems), ward / "journal.log", problems)
    for message in json_lines(ward / "messages.jsonl"):
        now = Now(NOW.steady_s + message["after_s"], NOW.wall_s + message["after_s"])
        engine.receive([Incoming(message["topic"].encode(), message["payload"].encode())], now)
    published = [json.loads(result.body) for result in engine.publisher.outbox.take(1000)]
    engine.close()
    expected = json_lines(ward / "published.jsonl")
    assert problems.texts == []
    assert len(published) == len(expected)
    for ours, theirs in zip(published, expected, strict=True):
        if "event" in theirs and "name" in ours:  # a new event's id also tells its rule
            theirs.pop("id", None)
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-5)


def test_open_episodes_of_a_class_and_of_a_number_outlast_a_reboot_into_a_new_release(tmp_path):
    """A reboot leaves the roster and the outbox, and no journal."""
    ward = shutil.copytree(STORED / "format-2" / "ward", tmp_path / "ward")
    config, problems = load_config(ward / "gateway.toml"), Problems()
    engine = open_engine(config, load_models(config, problems), None, problems)
    for second in range(5, 9):
        for device in ("p1", "p2"):
            body = json.dumps({"time": T0 + second, "a": 70}).encode()
            now = Now(time.monotonic(), T0 + second)
            engine.receive([Incoming(f"number/{device}".encode(), body)], now)
    for body in frames(noise(64) - 3, 16, T0 + 5):
        now = Now(time.monotonic(), body["time"] + 1)
        engine.receive([Incoming(b"class/p1", json.dumps(body).encode())], now)
    published = [json.loads(result.body) for result in engine.publisher.outbox.take(1000)]
    engine.close()
    assert problems.texts == []
    ended = [(e["stream"], e["device"], e["since"]) for e in published if e.get("event") == "end"]
    assert ended == [
        ("number", "p1", T0 + 2),
        ("number", "p2", T0 + 3),
        ("class", "p1", T0 + 1.938),
    ]


@pytest.mark.parametrize("model", sorted(STORED.glob("*/models/*.onnx")), ids=lambda p: p.stem)
def test_a_model_of_each_kind_answers_as_it_did_in_its_release(model, capfd):
    assert not main(["predict", str(model), str(model.with_suffix(".csv"))])
    ours = csv_rows(capfd.readouterr().out)
    expected = csv_rows(model.with_name(f"{model.stem}-answers.csv").read_text())
    assert len(ours) == len(expected) > 1
    for row, theirs in zip(ours, expected, strict=True):
        assert {key: row[key] for key in theirs} == pytest.approx(theirs, abs=1e-4)


def csv_rows(text):
    rows = list(csv.DictReader(io.StringIO(text)))
    for row in rows:
        for key, cell in row.items():
            with suppress(ValueError):
                row[key] = float(cell)
    return rows


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
