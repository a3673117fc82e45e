from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics

from vitalgate_edge.model.card import Decision
from vitalgate_training.datasets.classes import positive_class
from vitalgate_training.evaluation.measures import Metrics, bootstrap
from vitalgate_training.evaluation.outcomes import Outcomes
from vitalgate_training.evaluation.stability import stability


def noisy_outcomes(n_classes, groups, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(n_classes, size=len(groups))
    scores = np.exp(
        (np.eye(n_classes)[truth] + random.normal(size=(len(truth), n_classes))).round()
    )
    probabilities = scores / scores.sum(1, keepdims=True)
    return Outcomes.decided(truth, groups, probabilities, Decision((1,) * n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_measures_equal_scikit_learns_for_any_weighting(n_classes):
    outcomes = noisy_outcomes(n_classes, np.arange(200))
    y, labels, p = outcomes.truth, outcomes.labels, outcomes.probabilities
    weights = np.random.default_rng(1).integers(4, size=200).astype(float)
    found = Metrics(outcomes, 1 if n_classes == 2 else None).overall(weights[None])
    on = {"sample_weight": weights}
    averaged = {**on, "average": "binary" if n_classes == 2 else "macro"}
    tables = metrics.multilabel_confusion_matrix(y, labels, **on)[n_classes == 2 :]
    (tn, fp), (fn, tp) = tables.transpose(1, 2, 0)
    expected = {
        "accuracy": metrics.accuracy_score(y, labels, **on),
        "balanced_accuracy": metrics.balanced_accuracy_score(y, labels, **on),
        "sensitivity": metrics.recall_score(y, labels, **averaged),
        "precision": metrics.precision_score(y, labels, **averaged),
        "f1": metrics.f1_score(y, labels, **averaged),
        "mcc": metrics.matthews_corrcoef(y, labels, **on),
        "auroc": metrics.roc_auc_score(
            y, p[:, 1] if n_classes == 2 else p, multi_class="ovr", **on
        ),
        "log_loss": metrics.log_loss(y, p, **on),
        "specificity": np.mean(tn / (tn + fp)),
        "npv": np.mean(tn / (tn + fn)),
        "fpr": np.mean(fp / (tn + fp)),
        "fnr": np.mean(fn / (tp + fn)),
        "fdr": np.mean(fp / (tp + fp)),
    }
    assert {name: found[name][0] for name in expected} == pytest.approx(expected)


def test_repeating_a_subjects_rows_does_not_narrow_the_interval():
    once = noisy_outcomes(2, np.arange(100))
    rows = np.arange(100).repeat(9)
    repeated = Outcomes(*(values[rows] for values in vars(once).values()))
    accuracy, again = (bootstrap(each, 1, seed=0)["accuracy"] for each in (once, repeated))
    binomial = 2 * 1.96 * np.sqrt(accuracy.value * (1 - accuracy.value) / 100)
    assert np.ptp(accuracy.interval) == pytest.approx(binomial, rel=0.15)
    assert np.ptp(again.interval) == pytest.approx(binomial, rel=0.15)


def test_flawless_answers_on_few_subjects_leave_room_for_doubt():
    outcomes = noisy_outcomes(2, np.arange(20))
    flawless = bootstrap(replace(outcomes, labels=outcomes.truth), 1, seed=0)
    assert flawless["accuracy"].interval == pytest.approx((0.8316, 1), abs=1e-4)


def answered(truth, labels, n_classes):
    probabilities, rule = np.eye(n_classes)[labels], Decision((1,) * n_classes)
    return Outcomes.decided(truth, np.arange(len(truth)), probabilities, rule)


def test_a_flawless_share_is_bounded_by_the_rows_that_it_counts():
    truth, labels = np.repeat([0, 0, 1], [378, 17, 5]), np.repeat([0, 1, 1], [378, 17, 5])
    found = bootstrap(answered(truth, labels, 2), 1, seed=0)
    assert found["npv"].interval == pytest.approx((0.990, 1), abs=1e-3)
    assert found["sensitivity"].interval == pytest.approx((0.478, 1), abs=1e-3)
    turned = bootstrap(answered(truth, labels, 2), 0, seed=0)
    assert turned["precision"].interval == found["npv"].interval
    assert turned["fdr"].interval == pytest.approx((0, 0.010), abs=1e-3)


def test_a_class_that_is_never_answered_counts_against_the_mean():
    truth = np.repeat([0, 1, 2, 3], [60, 20, 10, 10])  # the model's fifth class does not occur
    found = bootstrap(answered(truth, 0 * truth, 5), None, seed=0)
    assert found["precision"].value == pytest.approx(0.6 / 4)
    assert found["fdr"].value == pytest.approx(1 - 0.6 / 4)
    assert found["npv"].value == pytest.approx((0 + 0.8 + 0.9 + 0.9) / 4)


def test_rare_classes_do_not_drop_out_of_the_resamples():
    truth = np.r_[np.arange(200) % 2, 2:14]
    found = bootstrap(answered(truth, truth % 2, 14), None, seed=0)
    for name in ("auroc", "balanced_accuracy", "precision"):
        assert found[name].resampled.mean() == pytest.approx(found[name].value, abs=0.005)


@pytest.mark.parametrize("seed", range(6))
def test_every_value_lies_in_its_interval(seed):
    groups = np.random.default_rng(seed).geometric(0.5, 40)
    for name, found in bootstrap(noisy_outcomes(9, groups, seed), None, seed).items():
        assert np.isnan(found.value) or found.interval[0] <= found.value <= found.interval[1], name


@pytest.mark.parametrize(
    ("classes", "detect", "positive"),
    [
        (["freeze", "no_freeze"], None, 0),
        (["absent", "present"], None, 1),
        (["AF", "Normal"], None, 0),
        (["diabetic", "nondiabetic"], None, 0),
        (["ckd", "notckd"], None, 0),
        (["AF", "NSR"], None, 0),
        (["case", "ctrl"], None, 0),
        (["Healthy", "not healthy"], None, 1),
        (["non-survivor", "survivor"], None, 0),
        (["-1", "+1"], None, 1),
        (["0", "1"], None, 1),
        (["1", "2"], None, None),
        (["AD", "HC"], None, None),
        (["benign", "normal"], None, None),
        (["no recovery", "remission"], None, None),
        (["a", "b", "c"], None, None),
        (["benign", "malignant"], "benign", 0),
    ],
)
def test_sensitivity_refers_to_the_disease(classes, detect, positive):
    assert positive_class(classes, detect) == positive


def test_stability_is_the_mean_over_pairs_of_folds():
    supports = np.array([[1, 1, 0, 0], [1, 0, 1, 0], [1, 1, 0, 0]], bool)
    rankings = [np.array([4.0, 3, 1, 1]), np.array([9.0, 1, 5, 2])]
    measured = stability(list(supports), rankings)
    assert measured["jaccard"] == pytest.approx((1 / 3 + 1 + 1 / 3) / 3)
    assert measured["spearman"] == pytest.approx(spearmanr(*rankings).statistic)
