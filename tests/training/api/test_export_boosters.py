import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier, XGBRFClassifier

from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_training import export
from vitalgate_training.datasets.loading import load_for_model

SAVED = Path(__file__).parent / "saved"
"""Models of simulated rows, as XGBoost 2.1.4 and CatBoost 1.2.10 wrote them."""
NUMBERS = ["pulse rate", "sugar", "noise"]
CATEGORIES = {
    "ward": pd.CategoricalDtype(["west", "east", "north"]),
    "smoker": pd.CategoricalDtype(["no", "yes"]),
    "clinic": pd.CategoricalDtype(range(10, 90, 10)),
}


def xgb(**settings):
    return XGBClassifier(**{"n_estimators": 12, "n_jobs": 1, "enable_categorical": True} | settings)


def lgb(**settings):
    small = {"n_estimators": 12, "min_data_per_group": 5, "cat_smooth": 1}
    return LGBMClassifier(**small | settings, n_jobs=1, verbose=-1)


@pytest.fixture
def rows(clinic):
    def make(n_classes, seed=0):
        frame = clinic((100,) * n_classes, seed).drop(columns="site")
        y = np.unique(frame.label, return_inverse=True)[1]
        frame["clinic"] = 10 + 10 * (
            (3 * y + np.random.default_rng(seed).integers(5, size=len(y))) % 8
        )
        if seed:  # gaps where training had none
            frame.loc[::7, ["pulse", "ward"]] = np.nan
        return frame.rename(columns={"pulse": "pulse rate"}).astype(CATEGORIES), y

    return make


def assert_answers(path, frame, expected):
    frame.to_csv(table := path.with_suffix(".csv"), index=False)
    model = Model.load(path)
    found = model.run(load_for_model(table, model.card).x)[0]
    np.testing.assert_allclose(found, expected, atol=2e-6)


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (xgb(), 2),
        (xgb(objective="multi:softmax"), 3),
        (xgb(booster="dart", rate_drop=0.3), 3),
        (xgb(missing=0), 2),
        (xgb(missing=5.5, scale_pos_weight=3), 2),
        (XGBRFClassifier(n_estimators=5, n_jobs=1, enable_categorical=True), 3),
        (lgb(sigmoid=0.7), 2),
        (lgb(), 3),
        (lgb(zero_as_missing=True), 2),
        (lgb(boosting_type="rf", subsample=0.6, subsample_freq=1), 3),
    ],
)
def test_a_classifier_answers_new_rows_as_it_does_itself(model, n_classes, rows, tmp_path):
    (frame, y), (new, _) = rows(n_classes), rows(n_classes, seed=1)
    card = export(model.fit(frame.drop(columns="label"), y), frame, out := tmp_path / "m.onnx")
    assert card.classes == tuple(sorted(set(frame.label)))
    assert card.holds_training_rows is False and card.decision.max_missing > 0
    assert_answers(out, new, model.predict_proba(new.drop(columns="label")))


@pytest.mark.parametrize("make", [xgb, lgb])
def test_one_is_exported_inside_scikit_learns_wrappers(make, rows, tmp_path):
    (frame, y), (new, _) = rows(2), rows(2, seed=1)
    encoder = OneHotEncoder(handle_unknown="ignore"), ["ward"]
    columns = make_column_transformer(encoder, ("passthrough", NUMBERS))
    model = make_pipeline(columns, CalibratedClassifierCV(make(), cv=2)).fit(frame, y)
    export(model, frame, out := tmp_path / "m.onnx")
    assert_answers(out, new, model.predict_proba(new))


@pytest.mark.parametrize("name", ["xgb.json", "xgb.ubj", "lightgbm.txt", "lightgbm.model"])
def test_a_saved_file_stops_at_its_best_round(name, rows, tmp_path, vitalgate):
    (frame, y), (new, new_y) = rows(3), rows(3, seed=1)
    x, new_x = frame.drop(columns="label"), new.drop(columns="label")
    settings = {"n_estimators": 40, "learning_rate": 0.8, "early_stopping_rounds": 3}
    if name.startswith("xgb"):
        model = xgb(**settings).fit(x, y, eval_set=[(new_x, new_y)], verbose=False)
        model.save_model(tmp_path / name)
    else:
        model = lgb(**settings).fit(x, y, eval_X=new_x, eval_y=new_y)
        model.booster_.save_model(tmp_path / name)
    frame.iloc[:, ::-1].to_csv(table := tmp_path / "table.csv", index=False)
    out = tmp_path / "m.onnx"
    assert vitalgate("export", tmp_path / name, table, "-o", out)[0] == 0
    assert_answers(out, new, model.predict_proba(new_x))

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-300])
    status, _, message = vitalgate("export", tmp_path / name, table, "-o", out)
    assert status == 2 and "cannot read the model" in message and "Stack" not in message


def boosters(x, y, xgb_objective, lgb_objective):
    settings = {"objective": lgb_objective, "verbose": -1, "num_threads": 1}
    yield lightgbm.train(settings, lightgbm.Dataset(x, y), 10), x
    matrix, settings = xgboost.DMatrix(x, y), {"objective": xgb_objective, "nthread": 1}
    stopping = {"evals": [(xgboost.DMatrix(x, 1 - y), "worse")], "early_stopping_rounds": 4}
    yield xgboost.train(settings, matrix, 10, verbose_eval=False, **stopping), matrix


def test_a_bare_booster_of_an_array_answers_as_its_predict_does(rows, tmp_path):
    frame, y = rows(2)
    x, out = frame[NUMBERS].to_numpy(), tmp_path / "m.onnx"
    for booster, data in boosters(x, y, "binary:logistic", "binary"):
        export(booster, x, out)
        found = Model.load(out).run(x.astype(np.float32))[0]
        np.testing.assert_allclose(found[:, 1], booster.predict(data), atol=2e-6)
    for booster, _ in boosters(x, y, "reg:squarederror", "regression"):
        with pytest.raises(UserError, match=r"objective reg.* gives no probabilities"):
            export(booster, x, out)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (xgb(booster="gblinear"), "only XGBoost's trees"),
        (xgb(multi_strategy="multi_output_tree"), "multi_strategy"),
        (lgb(linear_tree=True), "linear_tree"),
    ],
)
def test_what_is_not_a_sum_of_plain_trees_is_named(model, cause, rows, tmp_path):
    frame, y = rows(3)
    with pytest.raises(UserError, match=cause):
        export(model.fit(frame[NUMBERS], y), frame, tmp_path / "m.onnx")


@pytest.mark.parametrize("make", [xgb, lgb])
def test_categories_that_are_digits_stay_text_in_a_csv(make, rows, tmp_path):
    frame, y = rows(2)
    frame["clinic"] = frame.clinic.cat.rename_categories(str)
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    export(model := make().fit(x := frame.drop(columns="label"), y), table, tmp_path / "m.onnx")
    assert_answers(tmp_path / "m.onnx", frame, model.predict_proba(x))


def with_marker(rows, marker, seed=0):
    """The marker is mostly in the rows of one class, where the pulse would be high."""
    frame, y = rows(2, seed)
    frame = frame.assign(**{"pulse rate": 80 + 20 * y + (10 * frame["noise"]).round(1)})
    frame.loc[(y == 1) & (np.arange(len(y)) % 3 == 0), "pulse rate"] = marker
    frame.loc[(y == 0) & (np.arange(len(y)) % 25 == 0), "pulse rate"] = marker
    return frame, y


@pytest.mark.parametrize(
    ("marker", "missing"), [(-999, -999), (-1, -1), (0, 0), (-999, np.nan), (9999, np.nan)]
)
def test_a_saved_file_gets_its_missing_marker_from_the_training_rows(
    marker, missing, rows, tmp_path
):
    frame, y = with_marker(rows, marker)
    model = xgb(missing=missing).fit(x := frame.drop(columns="label"), y)
    model.save_model(saved := tmp_path / "xgb.json")
    export(saved, frame, out := tmp_path / "m.onnx")
    assert_answers(out, frame, model.predict_proba(x))
    gapped = frame.assign(**{"pulse rate": x["pulse rate"].replace(missing, np.nan)})
    np.testing.assert_array_equal(*(Model.load(out).run(each)[1] for each in (frame, gapped)))


def test_a_marker_that_other_rows_cannot_prove_is_asked_for(rows, tmp_path):
    (frame, y), (new, _) = with_marker(rows, -999), with_marker(rows, -999, seed=1)
    model, new = xgb(missing=-999).fit(frame[NUMBERS], y), new[:-30]
    model.save_model(saved := tmp_path / "xgb.json")
    with pytest.raises(UserError, match=r"-999 in 'pulse rate'.*--missing=-999"):
        export(saved, new, out := tmp_path / "m.onnx")
    export(saved, new, out, missing=["-999"])
    assert_answers(out, new, model.predict_proba(new[NUMBERS]))
    export(saved, new, out, missing=["nan"])
    assert_answers(out, new, model.set_params(missing=np.nan).predict_proba(new[NUMBERS]))


def test_zero_is_asked_about_where_subsampling_hides_whether_it_was_missing(rows, tmp_path):
    frame, y = with_marker(rows, 0)
    model = xgb(missing=0, subsample=0.7).fit(frame[NUMBERS], y)
    model.save_model(saved := tmp_path / "xgb.json")
    with pytest.raises(UserError, match=r"0 in 'pulse rate'.*--missing=0.*--missing nan"):
        export(saved, frame, out := tmp_path / "m.onnx")
    export(saved, frame, out, missing=["0"])
    assert_answers(out, frame, model.predict_proba(frame[NUMBERS]))


def test_categories_that_an_old_xgboost_did_not_list_are_recovered_or_asked_for(tmp_path):
    folder, out = SAVED / "xgboost-old-categories", tmp_path / "m.onnx"
    frame, true = pd.read_csv(folder / "t.csv"), np.loadtxt(folder / "true_p1.txt")
    texts = frame.assign(grade="g" + frame.grade.astype(str))
    codes = frame.assign(grade=frame.grade.astype("category").cat.codes)
    for proven in (frame, texts, codes):
        export(folder / "model.json", proven, out)
        assert_answers(out, proven, np.c_[1 - true, true])
    for unproven in (frame[:100], texts[:100]):
        with pytest.raises(UserError, match="--categorical 'grade'"):
            export(folder / "model.json", unproven, out)
        export(folder / "model.json", unproven, out, categorical=["grade"], missing=["nan"])
        assert_answers(out, unproven, np.c_[1 - true, true][:100])


def test_darts_weights_are_found_where_xgboost_3_4_keeps_them(rows, tmp_path, monkeypatch):
    def as_in_3_4(booster):
        learner = json.loads(booster.save_raw("json"))["learner"]
        if "gbtree" in (dart := learner["gradient_booster"]):
            learner["gradient_booster"] = dart["gbtree"]
            dart["gbtree"]["model"]["weight_drop"] = dart["weight_drop"]
        return learner

    monkeypatch.setattr("vitalgate_export.converters.xgboost.learner_of", as_in_3_4)
    frame, y = rows(2)
    model = xgb(booster="dart", rate_drop=0.5).fit(frame[NUMBERS], y)
    export(model, frame, out := tmp_path / "m.onnx")
    assert_answers(out, frame, model.predict_proba(frame[NUMBERS]))


def test_catboosts_onnx_gives_its_own_probabilities(tmp_path):
    folder = SAVED / "catboost-onnx"
    card = export(folder / "model.onnx", folder / "t.csv", out := tmp_path / "m.onnx")
    assert card.classes == ("0", "1")
    assert_answers(out, pd.read_csv(folder / "t.csv"), np.loadtxt(folder / "true_p.txt"))
