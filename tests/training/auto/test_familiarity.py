import statistics

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.api.training import train
from vitalgate_training.fitting.familiarity import Familiarity


def fitted(x, y=None, window=None, inputs=None):
    inputs = inputs or tuple(Input(f"c{i}") for i in range(x.shape[1]))
    y = np.arange(len(x)) % 2 if y is None else y
    return Familiarity(window, inputs).fit(x.astype(np.float32), y, np.arange(len(x)) // 5)


def refused(check, x):
    return np.mean(~(check.novelty(x) <= 1))


def records(rows, seed):
    """Simulated: a temperature, a skewed laboratory value, a tick and a signed score."""
    random = np.random.default_rng(seed)
    columns = [random.normal(37, 0.7, rows), random.lognormal(0, 0.6, rows)]
    return np.column_stack([*columns, random.integers(2, size=rows), random.normal(size=rows)])


def test_a_column_in_the_wrong_unit_is_unfamiliar():
    check, new = fitted(records(300, 0)), records(2000, 1)
    assert refused(check, new) < 0.02
    for column, factor in [(0, 1000), (0, 0.001), (0, 2.7), (1, 1000), (1, 0.001), (3, 1000)]:
        assert refused(check, new * np.where(np.arange(4) == column, factor, 1)) > 0.95


@pytest.mark.parametrize("factor", [2.2, 1 / 2.2, 9.8, 1 / 18])
def test_a_small_factor_is_caught_in_a_column_of_narrow_range(factor):
    random = np.random.default_rng(0)
    x = np.column_stack([random.normal(170, 9, 600), random.lognormal(0, 1, 600)])
    check = fitted(x[:300])
    assert refused(check, x[300:]) <= 0.02
    assert refused(check, x[300:] * [factor, 1]) == 1


def test_fahrenheit_is_not_celsius_either_way():
    celsius = records(300, 0)
    fahrenheit = celsius * [1.8, 1, 1, 1] + [32, 0, 0, 0]
    assert refused(fitted(celsius), fahrenheit) == refused(fitted(fahrenheit), celsius) == 1


def test_glucose_in_millimoles_is_named_and_a_high_one_is_answered(data, tmp_path):
    train(data / "tables/pima.csv", tmp_path / "pima.onnx", jobs=1)
    model = Model.load(tmp_path / "pima.onnx")
    table = pd.read_csv(data / "tables/pima.csv")[[column.name for column in model.card.inputs]]
    table = table[table["plasma_glucose"] > 0]
    reasons = model.diagnose(
        table.assign(plasma_glucose=table["plasma_glucose"] / 18).to_numpy()
    ).reasons
    assert None not in reasons
    assert statistics.mode(reasons) == (
        "plasma_glucose is about 10 times smaller than in training; check its unit"
    )
    assert (
        np.mean(model.diagnose(table.assign(plasma_glucose=300).to_numpy()).label_index >= 0) > 0.98
    )


def test_missing_values_are_familiar_and_infinite_ones_are_not():
    x = records(100, 0)
    check = fitted(np.column_stack([x, np.full(100, np.nan)]))
    rows = [[np.nan] * 5, [37, np.nan, 0, 0, 5], [np.inf, 1, 0, 0, 0], [37, 1, 0, -1e38, 0]]
    assert (check.novelty(np.array(rows)) > 1).tolist() == [False, False, True, True]


def test_a_rare_class_far_from_the_rest_is_familiar():
    x, y = records(5000, 0), np.arange(5000) % 1250 == 0
    x[y, 1] = [200, 260, 310, 400]
    assert refused(fitted(x, y.astype(int)), np.array([[37, 450, 0, 0]])) == 0


def test_a_category_is_no_quantity():
    x = np.column_stack([records(100, 0)[:, 0], np.arange(100) % 2])
    check = fitted(x, inputs=(Input("t"), Input("kind", categories=tuple("abcdefghij"))))
    assert refused(check, np.array([[37, 9]])) == 0


def test_real_records_of_new_patients_are_familiar(data):
    table = pd.read_csv(data / "tables/wdbc.csv")
    y, x = pd.factorize(table.pop("label"))[0], table.to_numpy()
    check = fitted(x[::2], y[::2])
    assert max(refused(check, x[1::2][y[1::2] == label]) for label in (0, 1)) <= 0.02
    assert refused(check, x * 1000) == refused(check, x / 1000) == 1
    assert refused(check, x[:, ::-1]) == 1


def test_a_new_wearer_is_familiar_and_a_wrong_unit_or_sensor_is_not(data):
    def windows(run):
        values = pd.read_csv(data / f"recordings/daphnet/{run}.csv.gz").iloc[:, 1:-1].to_numpy()
        return sliding_window_view(values, 256, axis=0)[::128].astype(np.float32)

    check = fitted(np.vstack([windows("S05R01"), windows("S08R01")]), window=Window(256, 64, 64))
    new = windows("S01R02")
    assert refused(check, new) <= 0.02
    one_axis = np.where(np.arange(9) == 4, 0.001, 1)[:, None]
    assert refused(check, new / 1000) == refused(check, new * 1000) == 1
    assert refused(check, new * one_axis) > 0.95
    slow_wave = 300 * np.sin(np.arange(256) / 50) + new.mean(2, keepdims=True)
    assert refused(check, slow_wave) > 0.95


@pytest.mark.parametrize("value", [np.inf, 3e38])
def test_a_window_that_overflows_is_unfamiliar(value):
    x = np.random.default_rng(0).normal(size=(30, 2, 32))
    check = fitted(x, window=Window(32, 32, 8))
    x[:, 0, 5], x[::2, 0, 6] = value, -value
    assert refused(check, x) == 1
