"""Drift, on simulated people and on the biopsies that come with scikit-learn."""

import json

import numpy as np
import pytest

from tests.support.broker import wait_until
from tests.support.core import Core, frames, loaded
from tests.support.daemon import GatewayProcess
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.model.drift import make_profile
from vitalgate_training import train
from vitalgate_training.demo.examples import wdbc


def profiled(x, people, **options):
    model = loaded(toy_model(**options))
    profile = make_profile(model.card, x, model.run(x)[0], people)
    return toy_model(profile=profile, **options)


def drift_of(core):
    return core.gateway.streams["s"].diagnoser.drift()


def sent(model, rows, devices):
    core = Core(model)
    for number, row in enumerate(rows):
        core.send(row, f"in/p{number % devices}")
    return core


def as_rows(x):
    return [dict(zip("abcd", row, strict=True)) for row in x.tolist()]


@pytest.fixture(scope="module")
def biopsies(tmp_path_factory):
    table, path = wdbc().sample(frac=1, random_state=0), tmp_path_factory.mktemp("m") / "m.onnx"
    train(table[:250], path, jobs=1, detect="malignant")
    return path.read_bytes(), table[250:]


@pytest.mark.parametrize("devices", [1, 20, 500])
def test_a_shift_of_one_deviation_names_its_input_and_then_clears(devices):
    x = np.random.default_rng(devices).normal(size=(4, 500, 4)).astype("f4")
    core = sent(profiled(x[0], 500, inputs="abcd"), as_rows(x[1]), devices)
    assert drift_of(core) == ([], [])
    for part, moved in (x[2] + [0, 0, 1, 0], ["c"]), (x[3], []):
        for number, row in enumerate(as_rows(part)):
            core.send(row, f"in/p{number % devices}")
        assert drift_of(core).inputs == moved


@pytest.mark.parametrize("others", [0, 30])
def test_one_ill_person_is_no_drift(others):
    chance = np.random.default_rng(0)
    model = profiled(chance.normal(size=(500, 4)).astype("f4"), 500, inputs="abcd")
    core = sent(model, as_rows(chance.normal(size=(others, 4))), 30)
    core.send_all(as_rows(chance.normal([4, 0, 3, 0], 0.4, (300, 4))), topic="in/ill")
    assert core.said()[-1]["alarm"] and drift_of(core) == ([], [])


def test_a_signal_with_another_gain_shows_among_many_wearers_and_not_in_one():
    chance = np.random.default_rng(0)
    model = profiled(chance.normal(size=(900, 2, 32)).astype("f4"), 300, window=WINDOW)
    for wearers, moved in (1, []), (20, ["b"]):
        core = Core(model)
        for wearer in range(wearers):
            core.send_all(frames(chance.normal(size=(96, 2)) * [1, 2], 8), topic=f"in/p{wearer}")
        assert drift_of(core).inputs == moved


def test_a_ward_of_well_or_of_ill_people_has_not_drifted(biopsies):
    model, unseen = biopsies
    for _, rows in unseen.groupby("label"):
        assert drift_of(sent(model, rows.to_dict("records"), 1)) == ([], [])
    ill = unseen[unseen["label"] == "malignant"].to_dict("records")
    assert drift_of(sent(model, ill, len(ill))) == ([], ["malignant"])


def test_a_clinics_form_in_other_units_has_drifted(biopsies):
    model, unseen = biopsies
    rows = (unseen[:100].drop(columns="label") * 10).to_dict("records")
    assert drift_of(sent(model, rows, 1)).inputs


def test_the_profile_holds_no_row(biopsies):
    profile = loaded(biopsies[0]).card.profile
    assert np.shape(profile.means) == (2, len(profile.spreads))
    rows = wdbc()[[column.name for column in loaded(biopsies[0]).card.inputs]].to_numpy()
    assert (np.abs(rows[:, None] - profile.means) / profile.spreads).max(2).min() > 0.3


def test_health_names_the_inputs_that_moved(biopsies, broker, tmp_path):
    model, unseen = biopsies
    scaled = unseen[unseen["label"] == "benign"][:200].drop(columns="label") * 1.25
    client = broker.client("vitalgate/g/health")
    with GatewayProcess(tmp_path, broker.url, {"s": model}, gateway="health_every_s = 0.2") as g:
        g.start()
        for row in scaled.to_dict("records"):
            client.publish("in/s/clinic", json.dumps(row).encode())
        health = wait_until(lambda: [h for h in client.heard() if h["drift"]])[-1]
    assert any("fractal" in name for name in health["drift"]["s"])
    assert "`s` has drifted from its training data in" in health["problems"][0]


def test_the_problem_follows_the_inputs_that_have_moved(broker, tmp_path):
    x = np.random.default_rng(0).normal(size=(500, 4)).astype("f4")
    models, client = {"s": profiled(x, 500, inputs="abcd")}, broker.client("vitalgate/g/health")
    with GatewayProcess(tmp_path, broker.url, models, gateway="health_every_s = 0.1") as gateway:
        gateway.start()
        client.wait_for("vitalgate/g/health")
        for shift, moved in ([0, 0, 2, 0], "c"), ([0, 0, 1.5, -3], "dc"), ([0, 0, 0, -2], "d"):
            for row in as_rows(x[:400] + shift):
                client.publish("in/s/clinic", json.dumps(row).encode())
            wait_until(lambda m=moved: client.heard()[-1]["drift"] == {"s": list(m)})
            (problem,) = client.heard()[-1]["problems"]
            assert f" in {', '.join(moved)}: " in problem
    assert gateway.log.count("has drifted") == 1
