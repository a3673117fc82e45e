"""The limits are lowered, so that a few thousand rows count as a large table."""

import numpy as np
import pytest

import vitalgate_training as vitalgate
from tests.benchmarks.simulated import large_table
from vitalgate_edge.errors import UserError
from vitalgate_training import methods
from vitalgate_training.api import training
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting import familiarity
from vitalgate_training.methods.auto import tables, training_set

QUICK = {"settings": {"trees": 4, "folds": 2}, "jobs": 1}


@pytest.fixture(autouse=True)
def low_limits(monkeypatch):
    monkeypatch.setattr(tables, "_ROWS_VALIDATED", 600)
    monkeypatch.setattr(training_set, "MANY_ROWS", 300)
    monkeypatch.setattr(familiarity, "_MOST_ROWS", 300)
    monkeypatch.setattr(methods, "_MOST_PUBLISHED_ROWS", 1000)


def test_a_sample_is_validated_and_all_rows_are_learnt():
    x, y, _, subjects = large_table(6000)
    y[:2] = "rare"
    model = vitalgate.train(x, y, groups=subjects, **QUICK)
    scores = model.card.performance
    assert (scores["rows"], scores["groups"]) == (6000, 300)
    assert "on a sample of 60" in scores["validation"]
    assert model.card.classes == ("ill", "rare", "well")
    new, truth, _, _ = large_table(2000, seed=1)
    assert np.mean(vitalgate.predict(model, new)["label"] == truth) > scores["accuracy"] + 0.03


def test_an_interval_from_a_sample_covers_new_rows():
    x, _, values, _ = large_table(3000)
    model = vitalgate.train(x, values, regress=True, **QUICK)
    new, _, truth, _ = large_table(1000, seed=1)
    (scores,) = vitalgate.evaluate(new, truth, model=model)
    assert scores["coverage"] >= 0.9 and scores["mae"] < model.card.performance["mae"]


def test_thinning_keeps_a_rare_class_and_the_shares():
    y = np.repeat([0, 1, 2], [7000, 2990, 10])
    rows, weights = training_set.thinned(1000, y, np.ones(len(y)), seed=0)
    assert np.bincount(y[rows]).tolist() == [495, 495, 10]
    np.testing.assert_allclose(np.bincount(y[rows], weights), [700, 299, 1])


def test_a_published_method_is_refused_before_any_fit():
    x, y, _, _ = large_table(1001)
    with pytest.raises(UserError, match=r"abcfs-svm would take too much .* limit is 1,000"):
        vitalgate.evaluate(x, y, method=["auto", "abcfs-svm"])


def test_onnxruntime_running_out_of_memory_is_no_traceback(vitalgate, monkeypatch):
    def widened(x):
        return x.op("Tile", x.graph.ints([1, 2**30]))

    monkeypatch.setattr(training, "training_data", lambda *_: run_graph(widened, np.ones((1, 1))))
    status, _, errors = vitalgate("train", "table.csv", "-o", "model.onnx")
    assert status == 2 and "ran out of memory" in errors
