"""Folds, calibration and the decision rule, against planted answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, softmax

from vitalgate_edge.model.decision import choose_labels, plausible_classes
from vitalgate_training.datasets.folds import split
from vitalgate_training.fitting.decision_rule import Aims, fit_rule
from vitalgate_training.methods.calibration import Calibration


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=40).filter(
        lambda rows: len({group for _, group in rows}) > 1
    ),
    st.integers(2, 6),
)
def test_folds_test_each_row_once_and_keep_groups_whole(rows, n_folds):
    y, groups = np.array(rows).T
    folds = split(y, groups, n_folds, seed=0)
    assert sorted(np.concatenate([test for _, test in folds])) == list(range(len(y)))
    for train, test in folds:
        assert len(train) and len(test) and len(train) + len(test) == len(y)
        assert not set(groups[train]) & set(groups[test])


@pytest.mark.parametrize("groups", [None, np.arange(120) // 4])
def test_folds_spread_a_rare_class(groups):
    y = np.arange(120) < 20
    assert [y[test].sum() for _, test in split(y, groups, 5, seed=3)] == [4] * 5


def planted(n_rows, seed=0, shift=0.0):
    """Labels, and their true logits."""
    random = np.random.default_rng(seed)
    logits = random.normal(shift, 1.5, n_rows)
    return (random.random(n_rows) < expit(logits)).astype(int), logits


def pair(logits):
    return np.column_stack([expit(-logits), expit(logits)])


def calibration_of(logits, y):
    return Calibration.fit(pair(logits), y, np.arange(len(y)), np.bincount(y) / len(y))


@pytest.mark.parametrize(("slope", "bias"), [(2, 0), (0.5, 0), (1, 1), (0.6, -0.7)])
def test_calibration_undoes_a_planted_distortion(slope, bias):
    y, logits = planted(5000)
    distorted = slope * logits + bias
    error = calibration_of(distorted, y).apply(pair(distorted)) - pair(logits)
    assert np.abs(error).mean() < 0.025


def test_a_few_rows_barely_move_a_calibrated_model():
    samples = [planted(32, seed) for seed in range(40)]
    moves = [calibration_of(logits, y).apply(pair(logits)) - pair(logits) for y, logits in samples]
    assert np.abs(moves).mean() < 0.015


def test_calibration_never_reverses_the_ranking():
    y, logits = planted(2000)
    calibrated = calibration_of(-logits, y).apply(pair(np.linspace(-5, 5, 50)))
    assert (np.diff(calibrated[:, 1]) > 0).all()


def rule_and_new_rows(**aims):
    (y, logits), (new_y, new_logits) = (planted(6000, seed, shift=-2.5) for seed in (0, 1))
    priors = np.bincount(y) / len(y)
    rule = fit_rule(pair(logits), y, np.arange(len(y)), priors, ["well", "ill"], Aims(**aims))
    return rule, new_y, pair(new_logits)


def test_a_rare_class_is_called_about_as_well_as_a_common_one():
    rule, y, probabilities = rule_and_new_rows()
    right = choose_labels(rule, probabilities) == y
    assert right[y == 1].mean() == pytest.approx(right[y == 0].mean(), abs=0.06)


@pytest.mark.parametrize("sensitivity", [0.6, 0.95])
def test_the_operating_point_holds_on_new_rows(sensitivity):
    rule, y, probabilities = rule_and_new_rows(detect="ill", min_sensitivity=sensitivity)
    assert choose_labels(rule, probabilities)[y == 1].mean() == pytest.approx(sensitivity, abs=0.04)


@pytest.mark.parametrize("coverage", [0.9, 0.97])
def test_each_class_is_covered_on_new_rows(coverage):
    rule, y, probabilities = rule_and_new_rows(coverage=coverage)
    plausible = plausible_classes(rule, probabilities)
    for label in (0, 1):
        assert plausible[y == label, label].mean() == pytest.approx(coverage, abs=0.025)


def test_one_hard_class_of_many_does_not_stay_in_every_set():
    def planted_classes(seed):
        random = np.random.default_rng(seed)
        logits = random.normal(size=(8000, 4)) * [3, 3, 3, 1] - [0, 0, 0, 0.5]
        return softmax(logits, 1), (logits + random.gumbel(size=logits.shape)).argmax(1)

    (probabilities, y), (new, new_y) = planted_classes(0), planted_classes(1)
    priors, shares = np.bincount(y) / len(y), []
    for detect in (None, "d"):
        rule = fit_rule(probabilities, y, np.arange(len(y)), priors, list("abcd"), Aims(detect))
        plausible = plausible_classes(rule, new)
        covered = plausible[np.arange(len(new)), new_y]
        assert covered.mean() > 0.89
        assert covered[new_y == 3].mean() == pytest.approx(0.9 if detect else 0.85, abs=0.03)
        shares.append((plausible.sum(1) > 1).mean())
    assert shares[0] < shares[1]
