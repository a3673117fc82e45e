"""The convolutional network, on simulated windows and a small part of its budget."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from sklearn.metrics import roc_auc_score

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting import ensemble
from vitalgate_training.fitting.convolution import learning
from vitalgate_training.fitting.convolution.augmentation import augmented
from vitalgate_training.fitting.convolution.views import Views

ONE_CHANNEL = (Input("a"),)
AXES = tuple(Input(f"acc_{axis}", "g") for axis in "xyz")


@pytest.fixture(autouse=True)
def small_budget(monkeypatch):
    monkeypatch.setattr(ensemble, "_FEWEST_WINDOWS", 300)


def simulated(x, y, inputs=ONE_CHANNEL):
    window, groups = Window(x.shape[2], x.shape[2], 32), np.arange(len(x)) // 30
    return Dataset(x.astype(np.float32), inputs, window, y.astype(str), groups, "subject")


def pairs_of_bumps(seed):
    """Only the order of a narrow bump and a wide one tells the classes apart."""
    random = np.random.default_rng(seed)
    y, places = random.integers(2, size=300), np.arange(48) - random.uniform(12, 36, (300, 1))
    places *= np.where(y, 1, -1)[:, None]
    x = np.exp(-((places - 4) ** 2) / 2) + np.exp(-((places + 4) ** 2) / 10)
    return simulated((x + random.normal(0, 0.1, x.shape))[:, None], y)


def has_network(dataset, path, **settings):
    train(dataset, path, settings={"folds": 2, "boosting": False} | settings, jobs=1)
    return any("dilations" in str(node.attribute) for node in onnx.load(path).graph.node)


def test_the_network_reads_a_shape_that_the_features_miss(tmp_path):
    dataset, unseen = pairs_of_bumps(0), pairs_of_bumps(1)
    paths = [tmp_path / name for name in ("with.onnx", "without.onnx")]
    assert has_network(dataset, paths[0])
    assert not has_network(dataset, paths[1], network=False)
    joined, alone = (
        roc_auc_score(unseen.labels, Model.load(path).run(unseen.x)[0][:, 1]) for path in paths
    )
    assert joined > 0.98 > 0.94 > alone


def test_a_seed_fixes_the_weights():
    views = np.random.default_rng(0).normal(size=(50, 2, 8)).astype(np.float32)
    y = np.arange(50) % 2
    first, again, other = (learning.learn(views, y, 2, 20, seed)[0][0] for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_few_subjects_get_no_network(tmp_path):
    assert not has_network(replace(pairs_of_bumps(0), groups=np.arange(300) // 75), tmp_path / "m")


def test_views_show_a_reversed_axis_where_direction_counts():
    x = np.random.default_rng(0).normal([[0.2], [0.9], [-0.4]], 0.3, (5, 3, 64))
    views = Views.of(simulated(x, np.zeros(5), AXES), use_gain=True, either_way=False)
    upright, turned = (run_graph(views.outlines, each) for each in (x, x * [[-1], [-1], [1]]))
    assert np.abs(upright - turned).max() > 1


@pytest.mark.parametrize("use_gain", [True, False])
def test_views_ignore_a_reversed_axis_and_bear_holes(use_gain):
    x = np.random.default_rng(0).normal([[0.2], [0.9], [-0.4]], 0.3, (5, 3, 300))
    x[0, :, 50:90] = x[1] = np.nan
    views = Views.of(simulated(x, np.zeros(5), AXES), use_gain, either_way=True)
    seen = run_graph(views.to_graph, x)
    assert np.isfinite(seen).all() and seen.shape[2] == 100
    assert np.allclose(seen, run_graph(views.to_graph, x * [[-1], [1], [-1]]), atol=1e-5)
    assert np.allclose(seen, run_graph(views.to_graph, x * 3), atol=1e-4) != use_gain


def test_augmentation_turns_a_sensor_whole_and_keeps_the_order_of_events():
    random = np.random.default_rng(0)
    x = random.normal(size=(200, 3, 64)).astype(np.float32)
    changed = augmented(x, [np.arange(3)], True, random)
    gains = np.linalg.norm(changed, axis=1) / np.linalg.norm(x, axis=1)
    assert np.nanstd(gains, 1).max() < 1e-4 < np.nanstd(gains)
    assert 0.1 < np.isnan(changed).any((1, 2)).mean() < 0.4
    assert np.nanstd(changed / x, 2).mean() > 0.1
