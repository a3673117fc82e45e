"""`--normal`, on simulated tables and windows."""

import numpy as np
import pandas as pd
import pytest

from tests.support.core import Core
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_training import evaluate, train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.fitting.loss import with_holes


def people(seed, count=400, ill=0.0):
    """Weight follows height. The ill have a fever."""
    random = np.random.default_rng(seed)
    height, fever, noise, pulse = random.normal(size=(4, count))
    is_ill = random.random(count) < ill
    columns = {
        "height": 170 + 10 * height,
        "weight": 70 + 10 * height + 3 * noise,
        "temperature": 36.8 + 0.3 * fever + 3 * is_ill,
        "pulse": 70 + 8 * pulse,
        "rash": np.zeros(count),
    }
    return pd.DataFrame(columns | {"label": np.where(is_ill, "flu", "healthy")})


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """From a table with no labels, in which a few rows are ill."""
    folder = tmp_path_factory.mktemp("normal")
    people(0, ill=0.03).drop(columns="label").to_csv(folder / "people.csv", index=False)
    train(folder / "people.csv", folder / "model.onnx", normal=True)
    return folder / "model.onnx"


def test_the_ill_are_unusual_and_the_input_is_named(path):
    model = Model.load(path)
    well, ill = (model.diagnose(people(1, ill=share)) for share in (0, 1))
    assert model.card.alarming_labels == ("unusual",)
    assert 0 < np.mean(well.label_index == 0) < 0.07
    assert [reason is None for reason in well.reasons] == (well.label_index == 1).tolist()
    assert np.mean([reason == "unusual in temperature" for reason in ill.reasons]) > 0.85


@pytest.mark.parametrize(("name", "value"), [("pulse", 1e6), ("pulse", 3e38), ("rash", 1)])
def test_a_value_never_seen_alarms_and_is_not_refused(path, name, value):
    answers = Model.load(path).diagnose(people(2, 20).assign(**{name: value}))
    assert (answers.label_index == 0).all()
    assert all(reason.startswith(f"unusual in {name}") for reason in answers.reasons)


@pytest.mark.parametrize("pulse", [20, 120])
def test_one_value_far_out_alarms_though_the_rest_are_ordinary(path, pulse):
    ordinary = people(2).drop(columns="label").median().to_frame().T
    assert Model.load(path).diagnose(ordinary.assign(pulse=pulse)).reasons == ["unusual in pulse"]


def test_labels_under_another_name_are_not_taken_for_an_input():
    table = people(4, ill=0.3).rename(columns={"label": "Diagnosis"})
    with pytest.raises(UserError, match="give --target 'Diagnosis'"):
        train(table, normal=True)
    assert len(train(table, normal=True, target="Diagnosis").card.inputs) == 5


def test_evaluate_scores_the_file_and_the_method(path):
    table = people(3, ill=0.3)
    for scores in (*evaluate(table, model=path), *evaluate(table, normal=True, jobs=1)):
        assert scores["method"] == "normal" and scores["auroc"] > 0.97


def test_labelled_ill_rows_are_not_learnt(tmp_path):
    train(people(4, ill=0.6), tmp_path / "m.onnx", normal=True)
    assert np.mean(Model.load(tmp_path / "m.onnx").diagnose(people(5, ill=1)).label_index) < 0.02


def test_what_cannot_work_is_refused(path, tmp_path):
    table, out = people(6, ill=0.3), tmp_path / "m.onnx"
    coded = table.assign(label=np.where(table["label"] == "flu", "a", "b"))
    with pytest.raises(UserError, match="which of the classes"):
        train(coded, out, normal=True)
    assert evaluate(coded, model=path, detect="a")[0]["auroc"] > 0.97
    with pytest.raises(UserError, match="add --normal"):
        train(people(6), out)
    with pytest.raises(UserError, match="needs 10 healthy rows"):
        train(people(6, 5), out, normal=True)
    with pytest.raises(UserError, match="takes no --method"):
        train(table, out, normal=True, coverage=0.8)
    with pytest.raises(UserError, match="usual_share"):
        train(table, out, normal=True, settings={"usual_share": 95})
    with pytest.raises(UserError, match="some ill rows"):
        evaluate(people(6), normal=True)


def walks(seed, tremor=0.0):
    random, time_s = np.random.default_rng(seed), np.arange(64) / 32
    x = 0.3 * np.sin(2 * np.pi * (1.5 * time_s + random.random((300, 4, 1))))
    x += random.normal([[0], [1], [0], [2]], 0.03, x.shape)
    x[:, 3] += tremor * np.sin(2 * np.pi * 6 * time_s)
    inputs = (*(Input(f"acc_{axis}", "g") for axis in "xyz"), Input("emg"))
    groups = np.arange(300) // 15
    return Dataset(x.astype(np.float32), inputs, Window(64, 64, 32), None, groups, "subject")


def test_a_tremor_is_unusual_but_lost_samples_and_an_upside_down_sensor_are_not(tmp_path):
    train(walks(0), tmp_path / "m.onnx", normal=True)
    model, x = Model.load(tmp_path / "m.onnx"), walks(1).x
    turned = x * np.float32([[-1], [-1], [1], [1]])
    assert model.run(turned)[0] == pytest.approx(model.run(x)[0], abs=1e-3)
    assert np.mean(model.diagnose(x).label_index == 0) < 0.1
    assert np.mean(model.diagnose(with_holes(x, np.random.default_rng(0))).label_index == 0) < 0.3
    assert model.diagnose(walks(2, tremor=1).x).reasons.count("unusual in emg") > 270


def test_a_recording_needs_no_labels(tmp_path):
    samples = np.hstack(walks(0).x).T
    recording = pd.DataFrame(samples, columns=["acc_x", "acc_y", "acc_z", "emg"])
    recording.assign(time=recording.index / 32).to_csv(tmp_path / "walk.csv", index=False)
    train(tmp_path / "walk.csv", tmp_path / "m.onnx", normal=True, window="2s")
    answers = Model.load(tmp_path / "m.onnx").diagnose(walks(2, tremor=1).x)
    assert np.mean(answers.label_index == 0) > 0.9


def test_a_gateway_alarms_with_the_reason_and_does_not_take_it_for_lost_signal(path):
    record = {"height": 170, "weight": 70, "temperature": 41, "pulse": 70, "rash": 0}
    core = Core(path.read_bytes()).send_all([record | {"temperature": 36.8}, *[record] * 20], 5)
    assert core.episodes("event", "name", "reason") == [
        ("start", "unusual", "unusual in temperature")
    ]
    assert not core.episodes(equipment=1)
    assert (core.state["alarm"], core.state["reason"]) == (1, "unusual in temperature")
