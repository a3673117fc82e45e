"""`export --regress`: a user's own regressor gives the same values from the file."""

import lightgbm
import numpy as np
import pytest
import xgboost
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVR

from tests.training.api.test_numbers import scores_table
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_training import evaluate, export

TABLE = scores_table(120).assign(label=lambda table: table.label + 60)
X, Y = TABLE[["a", "b"]], TABLE.label
FEW = {"n_estimators": 8}
REGRESSORS = [
    linear_model.LinearRegression(),
    linear_model.LassoCV(cv=2),
    linear_model.SGDRegressor(),
    make_pipeline(StandardScaler(), SVR()),
    MLPRegressor(hidden_layer_sizes=(4,), solver="lbfgs", tol=1, random_state=0),
    ensemble.RandomForestRegressor(**FEW),
    ensemble.GradientBoostingRegressor(**FEW),
    ensemble.HistGradientBoostingRegressor(loss="poisson", max_iter=8),
    xgboost.XGBRegressor(**FEW),
    xgboost.XGBRegressor(objective="reg:gamma", **FEW),
    lightgbm.LGBMRegressor(verbose=-1, **FEW),
    lightgbm.LGBMRegressor(objective="poisson", verbose=-1, **FEW),
]


def answers_of(model, tmp_path):
    export(model, X.assign(label=Y), tmp_path / "m.onnx", regress=True)
    return Model.load(tmp_path / "m.onnx").diagnose(X.to_numpy()).probabilities.T


@pytest.mark.parametrize("model", REGRESSORS, ids=lambda model: type(model).__name__)
def test_the_file_gives_the_models_values_and_no_interval(model, tmp_path):
    value, low, _ = answers_of(model.fit(X, Y), tmp_path)
    assert value == pytest.approx(model.predict(X), abs=1e-3) and np.isnan(low).all()


def test_saved_boosters_and_onnx_files_are_taken(tmp_path):
    light, extreme, linear = (REGRESSORS[i].fit(X, Y) for i in (-2, -4, 0))
    light.booster_.save_model(tmp_path / "l.txt")
    extreme.save_model(tmp_path / "x.json")
    graph = to_onnx(linear, X.to_numpy(np.float32)[:1])
    for saved, model in (
        (tmp_path / "l.txt", light),
        (tmp_path / "x.json", extreme),
        (graph, linear),
    ):
        assert answers_of(saved, tmp_path)[0] == pytest.approx(model.predict(X), abs=1e-3)


def test_held_out_rows_set_an_interval_that_covers(tmp_path):
    encoder = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    table, path = scores_table(100), tmp_path / "m.onnx"
    model = make_pipeline(encoder, linear_model.Ridge()).fit(table.iloc[:, :3], table.label)
    card = export(model, scores_table(400, 1), path, regress=True, held_out=True, alarm_below=-9)
    assert card.quantity.has_skill and card.quantity.alarm_below == -9
    assert 0.85 < evaluate(scores_table(1000, 2), model=path)[0]["coverage"] < 0.95


@pytest.mark.parametrize(
    ("model", "target", "regress", "cause"),
    [
        (linear_model.Ridge(), Y, False, "add --regress"),
        (linear_model.Ridge(), np.log(Y), True, "far worse than a constant"),
        (linear_model.Ridge(), np.c_[Y, Y], True, "one finite number"),
        (linear_model.LogisticRegression(), Y > 60, True, "no classes"),
    ],
    ids=["no flag", "logarithm", "two outputs", "classifier"],
)
def test_refusals_name_their_cause(tmp_path, model, target, regress, cause):
    with pytest.raises(UserError, match=cause):
        export(model.fit(X, target), X.assign(label=Y), tmp_path / "m.onnx", regress=regress)
