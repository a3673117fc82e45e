"""`--regress`, from files to answers."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from vitalgate_edge.cli.main import main
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_training import evaluate, train
from vitalgate_training.datasets.loading import DataOptions, load_for_training

QUICK = {"regress": True, "jobs": 1, "settings": {"trees": 8}}
RATE_HZ = 25


def scores_table(rows, seed=0):
    random = np.random.default_rng(seed)
    a, b = random.normal(size=(2, rows)).round(3)
    ward = random.choice(["east", "west"], rows)
    label = 10 * a + 5 * (ward == "west") + random.normal(size=rows)
    return pd.DataFrame({"a": a, "b": b, "ward": ward, "label": label.round(2)})


def printed(capsys, *arguments):
    capsys.readouterr()
    assert not main(list(map(str, arguments)))
    return capsys.readouterr().out


def predictions(capsys, *arguments):
    return list(csv.DictReader(io.StringIO(printed(capsys, "predict", *arguments))))


@pytest.fixture(scope="module")
def table_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "m.onnx"
    train(scores_table(200), path, alarm_above=15, **QUICK)
    return path


def test_new_rows_get_close_values_and_an_interval_that_covers(table_model):
    (scores,) = evaluate(scores_table(2000, seed=1), model=table_model)
    assert scores["mae"] < 1 < scores["rmse"] < 1.3 and scores["r2"] > 0.98
    assert 0.85 < scores["coverage"] < 0.95 and scores["has_skill"]
    assert scores["sensitivity"] > 0.85 and not scores["on_training_data"]


def test_scores_on_the_training_rows_are_marked(table_model, tmp_path):
    (scores,) = evaluate(scores_table(200), model=table_model, report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert scores["on_training_data"] and "own training data" in page and "Features: auto" in page


def test_predict_prints_what_evaluate_scores(table_model, tmp_path, capsys):
    table = scores_table(50, seed=2)
    table.loc[0, "a"] = 1e4
    table.to_csv(path := tmp_path / "t.csv", index=False, sep=";", decimal=",")
    strange, *rows = predictions(capsys, table_model, path)
    assert list(strange) == ["status", "value", "low", "high", "truth", "reason"]
    assert (strange["status"], strange["value"]) == ("unfamiliar", "")
    value, low, high, truth = np.array([list(row.values())[1:5] for row in rows], float).T
    (scores,) = evaluate(table[1:], model=table_model)
    assert np.abs(value - truth).mean() == pytest.approx(scores["mae"], abs=1e-4)
    assert [row["status"] == "uncertain" for row in rows] == list((low <= 15) & (high > 15))
    assert "above 15; an alarm starts" in printed(capsys, "inspect", table_model)


def test_a_model_that_can_only_learn_who_is_who_has_no_skill(tmp_path, capsys):
    random, people = np.random.default_rng(0), np.arange(240) // 12
    age, score = random.normal(60, 10, (2, 20)).round(1)[:, people]
    table = pd.DataFrame({"subject": people, "age": age, "x": random.normal(size=240)})
    table.assign(label=score).to_csv(path := tmp_path / "t.csv", index=False)
    options = path, "--regress", "--jobs=1", "--set=trees=4"
    model = tmp_path / "m.onnx"
    assert "no skill" in printed(capsys, "train", *options, "-o", model)
    assert "no skill" in printed(capsys, "inspect", model)
    report = tmp_path / "r.html"
    assert "no skill" in printed(capsys, "evaluate", *options, "--folds=2", "--report", report)
    assert all(part in report.read_text() for part in ("no skill", "Bland-Altman", "Each subject"))
    rows = predictions(capsys, model, path)
    assert {row["status"] for row in rows} == {"uncertain"}
    assert np.ptp([float(row["value"]) for row in rows]) < 1


def test_cross_validation_and_inspect_speak_of_a_number(tmp_path, capsys):
    scores_table(80).to_csv(path := tmp_path / "t.csv", index=False)
    options = "--regress", "--method=all", "--folds=2", "--jobs=1", "--set=trees=4", "--json"
    (scores,) = json.loads(printed(capsys, "evaluate", path, *options))
    assert scores["mae"] < scores["baseline"]["mae"] / 3 and scores["coverage"] > 0.7
    assert "80 rows: a number from" in printed(capsys, "inspect", path, "--regress")


def running(folder, people, seed):
    """Simulated: a pulse under steps that are three times as strong, and an accelerometer."""
    random, time = np.random.default_rng(seed), np.arange(96 * RATE_HZ) / RATE_HZ
    folder.mkdir()
    for person in range(people):
        bpm = 115 + 45 * np.sin(time / 12 + random.uniform(0, 7))
        cadence_hz = 2 + 0.7 * np.sin(time / 9 + random.uniform(0, 7))
        pulse, steps = (np.sin(2 * np.pi * hz.cumsum() / RATE_HZ) for hz in (bpm / 60, cadence_hz))
        values = np.column_stack([pulse + 3 * steps, steps, steps / 2, 1 - steps])
        values += random.normal(0, 0.05, values.shape)
        table = pd.DataFrame(values, columns=["light", "acc_x", "acc_y", "acc_z"])
        table.assign(time=time, rate_bpm=bpm).round(3).to_csv(folder / f"{person}.csv", index=False)
    return folder


def test_a_rate_is_found_under_stronger_movement_and_raises_alarms(tmp_path, capsys):
    options = {"target": "rate_bpm", "regress": True, "window": "6s", "hop": "3s", "jobs": 1}
    card = train(running(tmp_path / "a", 4, 0), tmp_path / "m.onnx", alarm_above=140, **options)
    assert (card.quantity.unit, card.quantity.has_skill) == ("bpm", True)
    rows = predictions(capsys, tmp_path / "m.onnx", running(tmp_path / "b", 2, 1), "--target=6")
    rows = pd.DataFrame(rows)[["value", "truth", "alarm"]].replace("", np.nan).astype(float)
    assert (rows.value - rows.truth).abs().mean() < 5
    assert rows.alarm[rows.truth > 157].mean() > 0.7 and not rows.alarm[rows.truth < 85].any()
    (scores,) = evaluate(tmp_path / "b", model=tmp_path / "m.onnx", target="rate_bpm")
    alarms = scores["alarms"]
    assert alarms["found"] >= alarms["episodes"] - 1 > 0 and not alarms["false_alarms"]


def test_a_window_takes_the_mean_of_the_numbers_that_it_has(tmp_path):
    label = np.r_[np.arange(20.0), [np.nan] * 5, [30] * 5, [np.nan] * 10]
    table = pd.DataFrame({"time": np.arange(40), "a": np.arange(40) % 3, "label": label})
    table.to_csv(path := tmp_path / "r.csv", index=False)
    dataset = load_for_training(path, DataOptions(regress=True, window=10))
    assert dataset.values.tolist() == [4.5, 14.5, 30]


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({}, {"regress": False}, "add --regress"),
        ({}, {"method": "abcfs-svm"}, "abcfs-svm was published for classes"),
        ({}, {"detect": "high"}, "--alarm-above"),
        ({}, {"min_sensitivity": 0.9}, "are for classes"),
        ({}, {"alarm_above": 1, "alarm_below": 2}, "the first the lower"),
        ({}, {"regress": False, "alarm_above": 1}, "need --regress"),
        ({"label": "mild"}, {}, "needs a number for a label.*'mild'"),
        ({"label": 3}, {}, "nothing to learn"),
        ({"b": lambda table: table.label * 18}, {}, "'b' is a copy of the label"),
    ],
)
def test_refusals_name_their_cause(tmp_path, change, options, cause):
    with pytest.raises(UserError, match=cause):
        train(scores_table(60).assign(**change), tmp_path / "m.onnx", **QUICK | options)


@pytest.mark.parametrize("scale", [1e-7, 1e7])
def test_the_unit_of_the_number_changes_nothing(tmp_path, table_model, scale):
    table = scores_table(200)
    train(table.assign(label=table.label * scale), tmp_path / "m.onnx", **QUICK)
    x = np.array([[1, 0, 0], [-1, 1, 1]], np.float32)
    usual, scaled = (Model.load(path).run(x)[0] for path in (table_model, tmp_path / "m.onnx"))
    assert scaled / scale == pytest.approx(usual, abs=0.2)
