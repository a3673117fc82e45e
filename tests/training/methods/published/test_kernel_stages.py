import numpy as np
import pytest
from scipy.special import softmax
from sklearn.datasets import make_circles
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.metrics.pairwise import linear_kernel, polynomial_kernel, rbf_kernel
from sklearn.preprocessing import scale
from sklearn.svm import SVC

from tests.support.published import planted
from vitalgate_training.methods.calibration import Calibration
from vitalgate_training.methods.published.components import PrincipalComponents
from vitalgate_training.methods.published.kernels import Kernel, hybrid_mix
from vitalgate_training.methods.published.sampling import thin
from vitalgate_training.methods.published.standardizer import Standardizer
from vitalgate_training.methods.published.svm import MARGIN_LOG_ODDS, KernelSvm, solve, votes
from vitalgate_training.methods.published.tuned_svm import GeneticSvm, GridSvm


def test_without_a_limit_the_standardizer_is_scikit_learns():
    x = planted()[0]
    x[::7, 2] = np.nan
    expected = scale(SimpleImputer(strategy="median").fit_transform(x))
    np.testing.assert_allclose(Standardizer(limit=1e9).fit_transform(x), expected, atol=1e-12)
    assert Standardizer(limit=3).fit(x).transform(x + 1e6).max() == pytest.approx(3)


def test_components_are_scikit_learns():
    x = planted()[0] * [9, 5, 3, 1, 0.5, 0.1]
    np.testing.assert_allclose(PrincipalComponents().fit_transform(x), PCA(0.95).fit_transform(x))


def test_the_hybrid_kernel_is_the_papers_sum():
    x, alphas, g = scale(planted()[0]), np.array([0.2, 0.3, 0.5]), 0.7
    singles = rbf_kernel(x), linear_kernel(x), polynomial_kernel(x)
    rbf, linear, poly = (gram / gram.diagonal().mean() for gram in singles)
    parts = [g * rbf + (1 - g) * linear, g * rbf + (1 - g) * poly, g * linear + (1 - g) * poly]
    kernel = Kernel.scaled_to(x, hybrid_mix(alphas, g), sharpness=1, degree=3)
    np.testing.assert_allclose(kernel.gram(x), np.tensordot(alphas, parts, 1))


@pytest.mark.parametrize("classes", [2, 4])
def test_the_margins_of_an_rbf_machine_are_libsvms(classes):
    x, y = planted(classes=classes)
    x = scale(x)
    svm = KernelSvm(folds=None).fit(x, y)
    margins = svm.kernel_(x, svm.support_vectors_) @ svm.weights_ + svm.intercepts_
    expected = SVC(decision_function_shape="ovo").fit(x, y).decision_function(x)
    np.testing.assert_allclose(margins, -expected[:, None] if classes == 2 else expected, atol=5e-3)


def test_a_class_that_a_fold_lacks_never_wins():
    x, y = planted(gap=8)
    weights, intercepts = solve(x @ x.T, 2 * y, classes=3, penalty=1)
    assert (votes(x @ x.T @ weights + intercepts, 3).argmax(1) == 2 * y).all()


def test_votes_recover_the_probabilities_behind_consistent_pairs():
    p = np.array([0.5, 0.3, 0.2])
    margins = np.log([[p[0] / p[1], p[0] / p[2], p[1] / p[2]]]) / MARGIN_LOG_ODDS
    np.testing.assert_allclose(np.exp(votes(margins, 3)), [p])


def test_platt_finds_a_planted_slope():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 3))
    y = rng.multinomial(1, softmax(2.5 * scores, axis=1)).argmax(1)
    assert Calibration.fit_scores(scores, y).slope == pytest.approx(2.5, abs=0.15)


def test_thinning_spares_rare_classes_and_probabilities_keep_their_frequency():
    y = np.repeat([0, 1], [1900, 100])
    assert np.bincount(y[thin(y, 300, np.random.default_rng(0))]).tolist() == [200, 100]
    x = planted(2000)[0]
    svm = KernelSvm(max_rows=300).fit(x, y)
    assert len(svm.support_vectors_) <= 300
    assert svm.predict_proba(x)[:, 1].mean() == pytest.approx(0.05, abs=0.015)


def test_the_searches_find_a_kernel_that_parts_circles():
    x, y = make_circles(200, noise=0.08, factor=0.5, random_state=0)

    def score(model):
        return model.fit(x[:100], y[:100]).score(x[100:], y[100:])

    hybrid = GeneticSvm()
    assert min(score(hybrid), score(GridSvm())) > 0.95
    assert score(GeneticSvm(kernel="linear")) < 0.75
    np.testing.assert_allclose(hybrid_mix(hybrid.alphas_, hybrid.gamma_), hybrid.svm_.mix)


def test_a_rare_class_weighs_in_the_final_machine_as_it_did_in_the_search():
    """Unweighted, the hinge loss gives up on a rare class that overlaps, and ranks it badly."""
    rng, y = np.random.default_rng(0), (np.arange(5000) % 10 == 0) * 1
    x = rng.normal(size=(5000, 4)) + y[:, None] * [1, 0, 0, 0]
    answers = GridSvm(folds=2).fit(x[:2500], y[:2500]).predict_proba(x[2500:])[:, 1]
    assert roc_auc_score(y[2500:], answers) > roc_auc_score(y[2500:], x[2500:, 0]) - 0.04
    assert answers.mean() == pytest.approx(0.1, abs=0.015)
