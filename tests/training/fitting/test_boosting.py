"""Boosted trees beside the committee for windows, on simulated vital signs."""

import numpy as np
from sklearn.metrics import roc_auc_score

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.fitting import ensemble


def ill_when_both_are_high_or_neither(seed):
    random = np.random.default_rng(seed)
    levels = random.normal(size=(600, 2, 1))
    x = (100 + 10 * levels + random.normal(size=(600, 2, 8))).astype(np.float32)
    labels = np.where((levels > 0.4).sum((1, 2)) == 1, "well", "ill")
    inputs = Input("pulse"), Input("pressure")
    return Dataset(x, inputs, Window(8, 8, 1), labels, np.arange(600) // 30, "subject")


def test_trees_find_an_interaction_that_the_committee_misses(tmp_path, monkeypatch):
    monkeypatch.setattr(ensemble, "_FEWEST_WINDOWS", 600)
    monkeypatch.setattr(ensemble, "_TREES", 100)
    dataset, unseen = map(ill_when_both_are_high_or_neither, (0, 1))
    scores = {}
    for boosting in (True, False):
        train(dataset, tmp_path / "model.onnx", settings={"folds": 2, "boosting": boosting}, jobs=1)
        ill = Model.load(tmp_path / "model.onnx").run(unseen.x)[0][:, 0]
        scores[boosting] = roc_auc_score(unseen.labels == "ill", ill)
    assert 1 - scores[True] < (1 - scores[False]) / 2
