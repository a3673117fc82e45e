import numpy as np
import pytest

from vitalgate_training.features.running import run_graph
from vitalgate_training.methods.auto.boosting import SoftTrees


@pytest.fixture(scope="module")
def fitted():
    """Trees for three classes that no line parts, and rows that they did not see."""
    x = np.random.default_rng(0).normal(size=(1500, 8)).astype(np.float32)
    y = np.where(x[:, 0] > 1, 2, np.abs(x[:, 1]) > 0.8)
    return SoftTrees.fit(x[:1000], y[:1000], np.ones(1000), 60, 3, 0), x[1000:], y[1000:]


def test_limits_on_either_side_are_learnt(fitted):
    trees, x, y = fitted
    assert (trees.logits(x, x).argmax(1) == y).mean() > 0.95


def test_the_graph_gives_the_same_logits(fitted):
    trees, x, _ = fitted
    found = run_graph(lambda x: trees.to_graph(x, x), x)
    assert found == pytest.approx(trees.logits(x, x), abs=1e-4)


def test_a_row_at_a_threshold_does_not_jump(fitted):
    trees, x, _ = fitted
    rows = np.tile(x[:1], (2, 1))
    rows[:, trees.columns[0, 0]] = trees.thresholds[0, 0] + np.array([-1e-6, 1e-6])
    assert np.ptp(trees.logits(rows, rows), axis=0).max() < 1e-4
