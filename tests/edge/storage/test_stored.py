"""What an earlier release stored must open whole. The samples are simulated; never redo one."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.support.core import T0, config_of, frames, noise
from vitalgate_edge.config import GatewayConfig, load_config
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.problems import Problems

SAMPLES = sorted((Path(__file__).parents[1] / "stored").iterdir())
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
    assert wearer.episode.since_s == T0 + 1.938
    assert [body.get("event") or body["label"] for body in waiting] == [
        *("ill", "ill", "start", "ill"),
        *["ill"] * with_journal,
    ]


@pytest.mark.parametrize("name", ["ward", "phones"])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_ward_goes_on_as_the_release_that_stored_it_did(sample, name, tmp_path):
    """One has a boot clock, held runs, joined wearers, open episodes and a pushed model. In the
    other, channels that now share a track have one each."""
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
        assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-5)


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
