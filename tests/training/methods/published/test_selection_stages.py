import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict

from tests.support.published import planted
from vitalgate_edge.errors import UserError
from vitalgate_training.methods.published.bee_selection import BeeColonySelector, find_centres
from vitalgate_training.methods.published.data_perturbation import (
    PartitionSelector,
    common_top,
    distinct_partitions,
)
from vitalgate_training.methods.published.function_perturbation import (
    RIDGE,
    SwarmSelector,
    subset_error,
)
from vitalgate_training.methods.published.l1_selection import L1Selector
from vitalgate_training.methods.published.searches.bee_colony import BeeColony


def test_the_colony_finds_the_geometric_median():
    rng = np.random.default_rng(0)
    rows = rng.random((40, 3)) ** 3
    median = minimize(lambda centre: np.linalg.norm(rows - centre, axis=1).mean(), rows.mean(0)).x
    colony = BeeColony(size=10, generations=100)
    sources = find_centres(rows[None], np.full((1, 40), 1 / 40), colony, rng)
    np.testing.assert_allclose(np.median(sources[0], axis=0), median, atol=2e-3)


@pytest.mark.parametrize(
    ("selector", "width", "most"),
    [
        (BeeColonySelector(cycles=20, runs=4, tolerance=0), 12, 5),
        (PartitionSelector(initial_features=2, trees=15), 300, 2),
        (SwarmSelector(size_penalty=0.5), 20, 12),
        (L1Selector(l1=0.5, min_features=1), 300, 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_selectors_find_planted_columns(selector, width, most):
    x, y = planted(150, width, classes=3, gap=3)
    selector.fit(x[:, ::-1], y)
    assert selector.support_[-2:].all()
    assert selector.support_.sum() <= most
    assert selector.feature_ranking_[-2:].min() > np.median(selector.feature_ranking_)


def test_on_orthogonal_columns_the_lasso_is_a_soft_threshold():
    x, y = planted(64, 8, gap=1)
    x = np.linalg.qr(x - x.mean(0))[0] * 8
    pull = np.abs(x.T @ (2 * y - 1)) / 64
    expected = np.maximum(pull - 0.2 * pull.max(), 0)
    selector = L1Selector(l1=0.2, min_features=1).fit(x, y)
    np.testing.assert_allclose(selector.feature_ranking_.clip(0), expected, atol=1e-9)
    assert (selector.support_ == (expected > 0)).all()


def test_anova_drops_alike_partitions_down_to_the_minimum():
    sample = np.random.default_rng(0).normal(size=50)
    samples = [sample, sample + 0.01, sample + 3, sample + 0.1]
    assert distinct_partitions(samples, 0.05, minimum=1) == [0, 2]
    assert distinct_partitions(samples, 0.05, minimum=3) == [0, 2, 3]


def test_tops_are_widened_until_their_intersection_is_large_enough():
    orders = np.array([np.random.default_rng(seed).permutation(30) for seed in range(3)])
    for top in range(15, 30):
        common = set.intersection(*(set(order[:top]) for order in orders))
        assert set(common_top(orders.argsort(1), len(common))) == common


def test_pruning_everything_leaves_the_trees_no_say():
    # Only trees can see an exclusive or; F, which settles their ties, cannot.
    x = planted(300, 12, gap=0)[0]
    y = x[:, 0] * x[:, 1] > 0
    found = [
        PartitionSelector(initial_features=2, trees=20, min_partitions=2, pruning=pruning)
        .fit(x, y)
        .support_[:2]
        .all()
        for pruning in (0.01, 10.0)
    ]
    assert found == [True, False]


def test_the_swarms_fitness_is_a_cross_validated_ridge():
    x, y = planted(classes=3)
    folds, mask, truth = list(KFold(4).split(x)), np.arange(6) % 2 == 0, np.eye(3)[y]
    answers = cross_val_predict(Ridge(RIDGE), x[:, mask], truth, cv=folds)
    expected = np.sum((answers - truth) ** 2) / np.sum((truth - 1 / 3) ** 2)
    assert subset_error(x, y, folds)(mask) == pytest.approx(expected)


def test_the_swarms_choices_are_united():
    selector = SwarmSelector(generations=2).fit(*planted(width=20))
    assert len(selector.choices_) == 3
    assert (selector.support_ == selector.choices_.any(0)).all()


def test_the_swarms_refuse_a_whole_microarray():
    with pytest.raises(UserError, match="initial_features"):
        SwarmSelector().fit(*planted(10, 1001))
