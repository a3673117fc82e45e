"""A model file is what its card says: in its scores, and in the names of its inputs."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_training import evaluate, export, train
from vitalgate_training.methods.auto.committee import BaseCommittee

COPIED = {"regress": True, "keep": ["spo2"], "jobs": 1}


def saturations():
    spo2 = np.random.default_rng(0).integers(60, 101, 600)
    return pd.DataFrame({"spo2": spo2, "label": spo2})


@pytest.fixture
def spoilt_final_fit(monkeypatch):
    """A fault that cross-validation cannot see."""
    fit = BaseCommittee.fit

    def spoilt(self, *arguments, **keywords):
        fit(self, *arguments, **keywords).bias_[0] += 4
        return self

    monkeypatch.setattr(BaseCommittee, "fit", spoilt)


def test_a_member_that_is_left_out_does_not_shrink_the_answers(tmp_path):
    card = train(saturations(), path := tmp_path / "m.onnx", **COPIED)
    (scores,) = evaluate(saturations(), model=path)
    assert "from_file" not in card.performance
    assert scores["mae"] <= card.performance["mae"] < 0.02
    assert scores["coverage"] >= 0.9


def test_a_numbers_card_is_no_better_than_its_file(spoilt_final_fit, tmp_path, capsys):
    train(saturations(), path := tmp_path / "m.onnx", settings={"trees": 8}, **COPIED)
    assert "the file's own scores" in capsys.readouterr().err
    performance, (scores,) = Model.load(path).card.performance, evaluate(saturations(), model=path)
    assert performance["mae"] == pytest.approx(scores["mae"]) and scores["mae"] > 10
    assert performance["from_file"] == ["mae", "rmse", "r2"]
    assert scores["coverage"] >= 0.9


def test_a_classifiers_card_is_no_better_than_its_file(spoilt_final_fit, clinic, tmp_path):
    frame, path = clinic((100, 100)), tmp_path / "m.onnx"
    card = train(frame, path, settings={"trees": 8}, jobs=1)
    (scores,) = evaluate(frame, model=path)
    assert {"log_loss", "accuracy"} <= set(card.performance["from_file"])
    for name in card.performance["from_file"]:
        assert card.performance[name] == pytest.approx(scores[name], abs=1e-4)


def test_an_exported_models_negative_answers_count_against_it(tmp_path):
    frame = pd.DataFrame({"a": np.linspace(-1, 1, 200)}).assign(label=lambda f: f.a.clip(0) ** 2)
    model, path = LinearRegression().fit(frame[["a"]], frame.label), tmp_path / "m.onnx"
    card = export(model, frame, path, regress=True, held_out=True)
    true = np.abs(model.predict(frame[["a"]]) - frame.label).mean()
    assert card.performance["mae"] == pytest.approx(true, abs=1e-5)
    assert "from_file" not in card.performance


def test_a_frames_columns_are_taken_by_name(clinic, tmp_path):
    frame = clinic((60, 60))
    card = train(frame, path := tmp_path / "m.onnx", settings={"trees": 8}, jobs=1)
    frame.loc[::5, ["pulse", "ward"]] = np.nan
    columns = [
        frame[each.name].map({name: i for i, name in enumerate(each.categories)})
        if each.categories
        else frame[each.name]
        for each in card.inputs
    ]
    model = Model.load(path)
    expected = model.run(np.column_stack(columns).astype(np.float32))[0]
    for same in (frame.iloc[:, ::-1], frame.convert_dtypes().rename(columns=str.upper)):
        np.testing.assert_array_equal(model.run(same)[0], expected)
        np.testing.assert_array_equal(model.diagnose(same).probabilities, expected)
    for wrong, cause in [
        (frame.drop(columns="pulse"), "no columns called 'pulse'"),
        (pd.concat([frame, frame.pulse], axis=1), "2 columns called 'pulse'"),
        (frame.assign(pulse="fast"), "'pulse' must hold only numbers"),
    ]:
        with pytest.raises(UserError, match=cause):
            model.diagnose(wrong)
