import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.published import in_onnxruntime, planted, quick
from vitalgate_training.methods.published.abcfs_svm import AbcfsSvm
from vitalgate_training.methods.published.dsae_pso import DsaePso
from vitalgate_training.methods.published.ihegs_dnn import IhegsDnn
from vitalgate_training.methods.published.pca_ga_hksvm import PcaGaHksvm
from vitalgate_training.methods.published.sp_dfsaela import SpDfsaela

METHODS = [SpDfsaela, DsaePso, AbcfsSvm, IhegsDnn, PcaGaHksvm]
DEEP = {"hidden": (12, 8, 6), "subsets": 2, "feature_share": 0.5}
VARIANTS = [
    (SpDfsaela, DEEP, True),
    (SpDfsaela, {"classifier": "rf"}, True),
    (SpDfsaela, {"classifier": "elm", "pairs": False, "reduction": False}, False),
    (SpDfsaela, {"pairs": False, "deep_features": False}, True),
    (DsaePso, {"hidden": (8, 4)}, False),
    (DsaePso, {"linear_model": False}, False),
    (AbcfsSvm, {}, True),
    (AbcfsSvm, {"selection": False}, True),
    (IhegsDnn, {"initial_features": 4}, False),
    (IhegsDnn, {"selection": False}, False),
    (PcaGaHksvm, {}, True),
    (PcaGaHksvm, {"kernel": "poly"}, True),
]


def awkward(seed):
    """Coded values that tie, gaps, an empty and a constant column, and a class of one row."""
    x, y = planted(90, 8, classes=3, seed=seed)
    x = x.round()
    x[np.random.default_rng(seed).random(x.shape) < 0.1] = np.nan
    x[:, 6], x[:, 7], y[0] = np.nan, 5.0, 3
    return x, y


@pytest.mark.parametrize(("kind", "settings", "holds_rows"), VARIANTS)
def test_the_graph_answers_as_the_method_does(kind, settings, holds_rows):
    x, y = awkward(0)
    model = quick(kind, **settings).fit(x, y, groups=np.arange(len(y)) // 3)
    rows = np.vstack([x, awkward(1)[0], np.full((1, 8), np.nan), np.full((1, 8), 2.0**100)])
    # The file has no input for a column outside `support_`.
    read = np.where(getattr(model, "support_", True), rows, 0)
    proba, holds = in_onnxruntime(model, read)
    np.testing.assert_allclose(proba, model.predict_proba(rows), atol=1e-6, equal_nan=False)
    assert holds == holds_rows


@pytest.mark.parametrize("kind", METHODS)
def test_an_answer_does_not_depend_on_its_batch(kind):
    model, rows = quick(kind).fit(*awkward(0)), awkward(1)[0][:20]
    alone = np.vstack([model.predict_proba(row[None]) for row in rows])
    np.testing.assert_allclose(alone, model.predict_proba(rows), atol=1e-9)


@pytest.mark.parametrize("kind", METHODS)
def test_true_labels_are_learnt_and_shuffled_ones_score_at_chance(kind):
    x, y = planted(800)
    shuffled = np.random.default_rng(0).permutation(y)
    for labels, low, high in [(y, 0.9, 1), (shuffled, 0.42, 0.58)]:
        proba = quick(kind).fit(x[:200], labels[:200]).predict_proba(x[200:])
        assert low < roc_auc_score(labels[200:], proba[:, 1]) < high


def test_held_out_answers_know_nothing_of_their_subjects_labels():
    # Each subject's rows are near copies with one random label: any leak would score near 1.
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 4
    x = rng.normal(size=(150, 10))[groups] + rng.normal(0, 0.01, (600, 10))
    y = rng.integers(2, size=150)[groups]
    model = quick(SpDfsaela, classifier="rf").fit(x, y, groups)
    assert roc_auc_score(y, model.predict_proba(x)[:, 1]) > 0.9
    assert roc_auc_score(y, model.out_of_fold_proba_[:, 1]) < 0.62


@pytest.mark.parametrize("kind", METHODS)
def test_each_class_may_be_a_single_subject(kind):
    x, y = planted(40)
    proba = quick(kind).fit(x, y, groups=y).predict_proba(x)
    assert roc_auc_score(y, proba[:, 1]) > 0.8


@pytest.mark.parametrize("kind", METHODS)
def test_columns_that_never_vary_give_one_answer(kind):
    x = np.ones((12, 3))
    proba = quick(kind).fit(x, np.arange(12) % 2).predict_proba(x * np.arange(12)[:, None])
    np.testing.assert_allclose(proba, np.tile(proba[0], (12, 1)), equal_nan=False)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (PcaGaHksvm(kernel="sigmoid"), "kernel"),
        (DsaePso(hidden=[8, 0]), "hidden"),
        (SpDfsaela(rho=1.0), "rho"),
    ],
)
def test_a_bad_setting_is_named(model, named):
    with pytest.raises(ValueError, match=named):
        model.fit(*planted(20))


def test_methods_without_a_network_do_not_load_torch():
    imports = "; ".join(f"import {kind.__module__}" for kind in (AbcfsSvm, PcaGaHksvm))
    code = f"{imports}; import sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
