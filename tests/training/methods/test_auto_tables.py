import numpy as np
import onnx
import pytest
from sklearn.datasets import make_classification, make_moons
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import estimator_checks_generator

from vitalgate_edge.model.card import Input
from vitalgate_training.api.training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.running import run_graph
from vitalgate_training.methods.auto import AutoClassifier
from vitalgate_training.methods.auto.members import Forest
from vitalgate_training.methods.auto.stacking import blend


def quick():
    return AutoClassifier(trees=5, folds=2)


def test_scikit_learn_contract():
    for estimator, check in estimator_checks_generator(quick()):
        if "array_api" not in check.func.__name__:  # it would skip itself
            check(estimator)


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(150, 8, 2), (150, 8, 5), (40, 700, 2), (2100, 8, 3)]
)
def test_the_graph_answers_as_the_classifier_does(rows, columns, classes):
    x, y = make_classification(rows, columns, n_informative=5, n_classes=classes, random_state=0)
    x[:, 0], x[:, 1], x[:, 2], x[:, 3] = np.exp(2 * x[:, 0]), x[:, 1] + 1e5, 3, x[:, 3] * 1e-9
    x[np.random.default_rng(0).random(x.shape) < 0.1] = np.nan
    x = x.astype(np.float32)
    classifier = quick().fit(x, y)
    x = np.vstack([x, x[:20] * -1000])
    found = run_graph(classifier.to_graph, x)
    np.testing.assert_allclose(found, classifier.predict_proba(x), atol=2e-5)


def test_a_curved_boundary_is_learnt_among_noise_columns():
    x, y = make_moons(600, noise=0.15, random_state=0)
    x = np.column_stack([x, np.random.default_rng(0).normal(size=(600, 6))])
    assert quick().fit(x[:300], y[:300]).score(x[300:], y[300:]) > 0.92


def test_held_out_answers_find_nothing_in_wide_noise():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(120, 2000)), np.arange(120) % 2
    classifier = quick().fit(x, y)
    assert classifier.support_.sum() == classifier.max_columns
    assert roc_auc_score(y, classifier.predict_proba(x)[:, 1]) > 0.95
    assert roc_auc_score(y, classifier.out_of_fold_proba_[:, 1]) < 0.65


def test_held_out_answers_do_not_recognise_the_subject():
    random, groups = np.random.default_rng(0), np.arange(400) // 5
    x, y = random.normal(size=(80, 20))[groups] + random.normal(0, 0.1, (400, 20)), groups % 2
    leaky, honest = (quick().fit(x, y, g).out_of_fold_proba_[:, 1] for g in (None, groups))
    assert roc_auc_score(y, honest) < 0.7 < 0.95 < roc_auc_score(y, leaky)


def test_a_class_of_one_row_is_no_fault():
    x, y = make_classification(60, 5, random_state=0)
    y[0] = 2
    classifier = quick().fit(x, y)
    np.testing.assert_allclose(classifier.out_of_fold_proba_.sum(1), 1)
    assert classifier.score(x, y) > 0.8


def test_no_leaf_is_drawn_round_one_row():
    members = quick().fit(*make_classification(200, 5, flip_y=0.3, random_state=0)).members_
    forests = [m.ensemble for m in members if isinstance(getattr(m, "ensemble", None), Forest)]
    assert min(tree.tree_.n_node_samples.min() for f in forests for tree in f.trees) == 2


def test_the_file_holds_no_value_of_any_training_row(tmp_path):
    x, y = make_classification(120, 12, random_state=0)
    x, inputs = np.exp(x).astype(np.float32), tuple(Input(f"c{i}") for i in range(12))
    card = train(
        Dataset(x, inputs, None, y.astype(str), np.arange(120), "row"), tmp_path / "m.onnx"
    )
    graph = onnx.load(tmp_path / "m.onnx").graph
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    tensors = [*graph.initializer, *(each.t for each in attributes if each.HasField("t"))]
    stored = [onnx.numpy_helper.to_array(tensor).ravel() for tensor in tensors]
    stored = np.concatenate([*stored, *(list(each.floats) for each in attributes)])
    assert len(stored) > 5000
    # Among thousands of thresholds, one may equal a value by chance.
    assert np.isin(x, stored.astype(np.float32)).sum(1).max() <= 1
    assert card.holds_training_rows is False


def test_on_noise_no_member_leans_toward_the_subjects_with_many_rows():
    """20 ill subjects of 25 rows weigh as much as 100 well ones of one row."""
    random, groups = np.random.default_rng(0), np.r_[np.arange(20).repeat(25), 20:120]
    x, y = random.normal(size=(600, 8)), groups < 20
    classifier = AutoClassifier(trees=30, folds=2).fit(x, y, groups)
    seen = classifier.preprocessing_.apply(new := random.normal(size=(500, 8)))
    forests = [member.ensemble for member in classifier.members_ if hasattr(member, "ensemble")]
    assert len(forests) == 2
    for forest in forests:
        assert forest.predict_proba(seen[0])[:, 1].mean() == pytest.approx(0.5, abs=0.08)
    assert classifier.predict_proba(new)[:, 1].mean() == pytest.approx(y.mean(), abs=0.04)


def test_boosting_can_cut_a_far_tail_a_rare_flag_and_a_marker_that_is_mostly_zero():
    random, rows = np.random.default_rng(0), np.arange(8000)
    marker = random.lognormal(0, 1.5, 8000) * (rows % 70 == 0)
    x = np.column_stack([random.lognormal(size=8000), rows < 40, marker])
    y = (x[:, 0] > 12) | (x[:, 1] > 0) | (x[:, 2] > 1)
    boosting = quick().fit(x, y, rows // 2).members_[-1].ensemble
    well, ill = [[9, 0, 0], [1, 0, 0.5]], [[16, 0, 0], [1, 1, 0], [1, 0, 2]]
    assert boosting.predict([*well, *ill]).tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("seed", [9, 11, 15])
def test_the_vote_for_a_number_goes_to_the_member_that_is_right(seed):
    """On these seeds, L-BFGS-B stops early and leaves votes with members that are wrong."""
    random = np.random.default_rng(seed)
    straight, curved, noise = random.normal(size=(3, 5000)) * [[0.85], [0.5], [0.2]]
    followed = np.array([0, 0, 0, 0.7, 0.4, 0.3, 0.7, 1])[:, None]
    evidence = straight + followed * curved + random.normal(0, 0.02, (8, 5000))
    y = straight + curved + noise
    votes = blend(evidence, y, np.ones(5000), np.full(8, 1 / 8), 50)
    assert np.abs(votes @ evidence - y).mean() < 1.03 * np.abs(noise).mean()
