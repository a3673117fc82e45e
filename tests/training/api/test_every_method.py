"""What must hold for each registered method, through `train` and `evaluate`."""

import numpy as np
import onnx
import pytest

from vitalgate_edge.model import Model
from vitalgate_training import evaluate, train
from vitalgate_training.datasets.given import load
from vitalgate_training.datasets.loading import DataOptions
from vitalgate_training.methods import METHODS

QUICK = {
    "auto": {"folds": 2},
    "sp-dfsaela": {
        "subsets": 2,
        "folds": 2,
        "hidden": [4],
        "pretraining_steps": 2,
        "tuning_steps": 2,
    },
    "dsae-pso": {
        "hidden": [8, 4],
        "pretraining_steps": 3,
        "tuning_steps": 15,
        "iterations": 5,
        "folds": 2,
    },
    "abcfs-svm": {"cycles": 10, "runs": 2, "folds": 2, "max_features": 3},
    "ihegs-dnn": {"trees": 4, "partitions": 2, "min_partitions": 2, "generations": 2, "steps": 40},
    "pca-ga-hksvm": {"population": 4, "generations": 1, "folds": 2},
}


@pytest.fixture(params=METHODS)
def quickly(request):
    return {"method": request.param, "settings": QUICK[request.param], "jobs": 1}


def test_a_table_with_gaps_categories_and_tiny_classes(quickly, clinic, tmp_path):
    frame, new = clinic((40, 30, 2, 1)), clinic((100, 100), seed=1)
    card = train(frame, path := tmp_path / "model.onnx", **quickly)
    onnx.checker.check_model(path, full_check=True)
    assert card.classes == ("allergy", "cold", "flu", "healthy")
    assert "site" not in [column.name for column in card.inputs]
    assert card.holds_training_rows == (card.method not in ("auto", "dsae-pso", "ihegs-dnn"))
    assert evaluate(new, model=path)[0]["per_class"]["healthy"]["auroc"] > 0.7

    model, x = Model.load(path), load(new, DataOptions(), card).x
    together = model.run(x)[0]
    assert together.dtype == np.float32
    np.testing.assert_allclose(together.sum(1), 1, atol=1e-5)
    alone = np.vstack([model.run(x[[row]])[0] for row in range(20)])
    np.testing.assert_allclose(alone, together[:20], atol=1e-5)


def test_windows_of_two_classes(quickly, tremors, tmp_path):
    card = train(tremors, path := tmp_path / "model.onnx", **quickly)
    assert card.shape == (2, 64)
    assert card.performance["validation"] == "cross-validated by subject"
    assert card.performance["auroc"] > 0.9
    assert b"patient-" not in path.read_bytes()


def test_shuffled_labels_score_at_chance(quickly, clinic):
    """Each subject's rows are alike and share a random label, so any leak would score high."""
    random = np.random.default_rng(0)
    people = clinic((60, 60)).assign(subject=np.arange(120), label=["a", "b"] * 60)
    frame = people.loc[people.index.repeat(2)].reset_index(drop=True)
    frame["noise"] += random.normal(0, 0.01, len(frame))
    (scores,) = evaluate(frame, folds=2, **quickly)
    assert 0.35 < scores["auroc"] < 0.65
    assert scores["log_loss"] < 0.85
