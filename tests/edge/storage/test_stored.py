"""What an earlier release stored must open whole. The samples are simulated; never redo one."""

import json
import shutil
from pathlib import Path

import msgspec
import pytest

from tests.support.core import T0, config_of, frames, noise
from vitalgate_edge.config import GatewayConfig
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.engine import Ledger
from vitalgate_edge.incoming import Incoming
from vitalgate_edge.model import Model
from vitalgate_edge.problems import Problems
from vitalgate_edge.signal.clocks import Now

SAMPLES = sorted((Path(__file__).parents[1] / "stored").iterdir())
# Each sample's gateway had all but the last of these, and a broker that took nothing.
MESSAGES = [Incoming(b"in/p1", json.dumps(body).encode()) for body in frames(noise(56) + 3, 4)]
NOW = Now(1000, T0)


def open_ledger(sample, folder, problems):
    settings = GatewayConfig("g", folder / "state", folder / "runtime")
    config = msgspec.structs.replace(config_of(), gateway=settings)
    return Ledger(Gateway(config, {"s": Model.load(sample / "model.onnx")}), problems)


@pytest.mark.parametrize("with_journal", [False, True])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_model_and_a_gateways_state_open_whole(sample, tmp_path, with_journal):
    shutil.copytree(sample / "state", tmp_path / "state")
    # A journal is tied to its state's path, so a first run has to make its place.
    (first := open_ledger(sample, tmp_path, Problems())).close()
    (first.folders.runtime / "journal.log").unlink()
    if with_journal:
        shutil.copy(sample / "journal.log", first.folders.runtime)
    ledger = open_ledger(sample, tmp_path, problems := Problems())
    ledger.receive(MESSAGES[-1:], NOW)
    waiting = [json.loads(letter.body) for letter in ledger.courier.outbox.take(100)]
    ((_, device),) = ledger.gateway.devices()
    ledger.close()
    assert problems.texts == []
    assert device.episode.since_s == T0 + 1.938
    assert [body.get("event") or body["label"] for body in waiting] == [
        *("ill", "ill", "start", "ill"),
        *["ill"] * with_journal,
    ]
