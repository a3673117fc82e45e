"""Which model a stream runs after its file has been replaced, with or without a restart."""

import pytest

from tests.support.core import loaded
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.config import load_config
from vitalgate_edge.daemon.model_files import load_models, remember_models
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.models import Pushed, Record, Store

GOOD, BETTER, OTHER = toy_model(), toy_model(gain=2), toy_model(classes=("x", "y"))


@pytest.fixture
def gateway(tmp_path):
    """One that has run, on `GOOD`."""
    process = GatewayProcess(tmp_path, "mqtt://127.0.0.1", {"s": GOOD})
    process.state.mkdir()
    start(process)
    return process


def start(gateway, content=None):
    if content is not None:
        (gateway.folder / "s.onnx").write_bytes(content)
    config, problems = load_config(gateway.config), Problems()
    remember_models(config, models := load_models(config, problems), problems)
    return models["s"].digest, " ".join(problems.texts)


def add_to_stream(gateway, line):
    gateway.config.write_text(f"{gateway.config.read_text()}\n{line}")


@pytest.mark.parametrize(
    ("content", "cause"), [(GOOD[:-40], "cannot use"), (b"", "cannot use"), (OTHER, "classes")]
)
def test_the_last_good_model_is_kept_through_restarts(gateway, content, cause):
    for _ in range(2):
        digest, problem = start(gateway, content)
        assert digest == loaded(GOOD).digest
        assert cause in problem
    assert start(gateway, BETTER) == (loaded(BETTER).digest, "")
    (gateway.folder / "s.onnx").unlink()
    assert start(gateway)[0] == loaded(BETTER).digest
    assert len(list(gateway.state.glob("models/*.onnx"))) == 1


def test_other_classes_are_taken_when_allowed(gateway):
    add_to_stream(gateway, "allow_new_classes = true")
    assert start(gateway, OTHER) == (loaded(OTHER).digest, "")


def test_a_config_that_fits_only_the_new_classes_gets_them_and_it_is_said(gateway):
    add_to_stream(gateway, 'alarm = ["x"]')
    assert start(gateway, OTHER) == (loaded(OTHER).digest, "`s` has new classes: x, y")


def test_a_mistake_in_the_config_is_not_blamed_on_the_model(gateway):
    add_to_stream(gateway, 'alarm = ["mistyped"]')
    with pytest.raises(UserError, match="mistyped"):
        start(gateway)


def test_a_damaged_copy_is_never_run_and_is_mended_while_the_file_is_good(gateway):
    (copy,) = gateway.state.glob("models/*.onnx")
    copy.write_bytes(BETTER)
    with pytest.raises(UserError, match=r"s\.onnx"):
        start(gateway, b"")
    start(gateway, GOOD)
    assert copy.read_bytes() == GOOD


def test_a_refused_file_leaves_a_pushed_model_running_and_is_no_rollback(gateway):
    store = Store(load_config(gateway.config), "s")
    entry = Pushed(loaded(BETTER).digest.ljust(64, "0"), 1, ())
    store.write(Record(pushed=(entry,), configured=store.configured_sha256()), BETTER)
    for content in (GOOD[:-40], OTHER):
        assert start(gateway, content)[0] == loaded(BETTER).digest
        assert store.load(None).digest == loaded(GOOD).digest


@pytest.mark.parametrize("noted", ["builtin:af-rr", "2f4729d6c8739d10"], ids=["now", "in 0.2.0"])
def test_an_upgrade_of_a_ready_made_model_undoes_no_push(gateway, noted):
    text, record = (
        gateway.config.read_text(),
        Record(pushed=(Pushed("0", 1, ()),), configured=noted),
    )
    for name, stands in [("builtin:af-rr", True), ("builtin:apnea-rr", False)]:
        gateway.config.write_text(text.replace("s.onnx", name))
        assert bool(Store(load_config(gateway.config), "s").standing(record)) == stands


@pytest.mark.parametrize("content", [BETTER, b""], ids=["good", "refused"])
def test_a_file_that_500_streams_share_is_loaded_once(gateway, monkeypatch, content):
    for number in range(499):
        add_to_stream(gateway, f'[streams.s{number}]\ntopic = "in{number}"\nmodel = "s.onnx"')
    config, loads, problems = load_config(gateway.config), [], Problems()
    running = load_models(config)
    (gateway.folder / "s.onnx").write_bytes(content)
    monkeypatch.setattr(Model, "load", lambda path, load=Model.load: loads.append(0) or load(path))
    models = load_models(config, problems, running, config.streams)
    assert {model.digest for model in models.values()} == {loaded(content or GOOD).digest}
    assert (len(loads), len(problems.texts)) == (1, 0 if content else 1)
