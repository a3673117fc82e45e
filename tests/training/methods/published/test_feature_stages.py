from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import rel_entr
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from tests.support.published import in_onnxruntime, planted
from vitalgate_training.methods.published import autoencoders
from vitalgate_training.methods.published.autoencoders import (
    DeepFeatures,
    Fessae,
    StackedSparseAutoencoder,
    group_sparsity,
    kl_sparsity,
    most_energetic,
)
from vitalgate_training.methods.published.bagging import SubspaceBagging
from vitalgate_training.methods.published.elm import ExtremeLearningMachine
from vitalgate_training.methods.published.fusion import WeightedFusion, fusion_weight
from vitalgate_training.methods.published.leaky_network import LeakyNetwork
from vitalgate_training.methods.published.linear_model import SwarmLinearModel, fit_linear_model
from vitalgate_training.methods.published.sample_pairs import SamplePairs
from vitalgate_training.methods.published.searches.particle_swarm import ParticleSwarm
from vitalgate_training.methods.published.wlppd import Wlppd, roughness


@pytest.mark.parametrize("size", [1, 4])
def test_a_partner_is_the_nearest_row_of_another_subject_whatever_the_labels(size):
    x, y = planted()
    groups = np.arange(len(x)) // size
    nearest = np.where(groups[:, None] == groups, np.inf, cdist(x, x)).argmin(1)
    for labels in (y, np.random.default_rng(0).permutation(y)):
        pairs = SamplePairs().fit_transform(x, labels, groups)
        np.testing.assert_array_equal(pairs, np.hstack([x, x[nearest]]))


def test_tied_partners_go_to_the_first_in_python_and_in_the_graph():
    codes = np.random.default_rng(0).integers(3, size=(400, 5))
    x = codes * float(np.float32(0.1))  # equal steps, but products that round
    exact = cdist(codes, codes[:100], "sqeuclidean")
    expected = np.hstack([x, x[np.where(exact == 0, np.inf, exact).argmin(1)]])
    pairs = SamplePairs().fit(x[:100])
    np.testing.assert_array_equal(pairs.transform(x), expected)
    np.testing.assert_array_equal(in_onnxruntime(pairs, x)[0], expected)


def test_the_sparsity_terms_have_their_closed_forms():
    hidden = torch.tensor([[0.3, 0.4, 0.1], [0.6, 0.8, 0.3]])
    mean = hidden.mean(0).numpy()
    divergence = rel_entr(0.1, mean) + rel_entr(0.9, 1 - mean)
    assert kl_sparsity(hidden, 0.1).item() == pytest.approx(divergence.sum(), rel=1e-5)
    assert group_sparsity(hidden, 2).item() == pytest.approx((0.5 + 0.1 + 1 + 0.3) / 2)


def test_the_embedding_unit_maximises_the_trace():
    features = planted(20, 7)[0]
    gram = features.T @ features
    best = max(combinations(range(7), 3), key=lambda kept: np.trace(gram[np.ix_(kept, kept)]))
    assert tuple(most_energetic(features, 3)) == best


def codes(autoencoder, x, y):
    return DeepFeatures(autoencoder=autoencoder).fit_transform(x, y)[:, x.shape[1] :]


@pytest.mark.parametrize(("beta", "sparse"), [(0, False), (300, True)])
def test_an_autoencoder_encodes_its_input_and_beta_makes_the_code_sparse(beta, sparse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 12))
    autoencoder = StackedSparseAutoencoder(hidden=[6], rho=0.1, beta=beta, tuning_steps=1)
    code = codes(autoencoder.set_params(pretraining_steps=150), x, np.arange(200) % 2)
    assert (code.mean() == pytest.approx(0.1, abs=0.02)) == sparse
    assert LinearRegression().fit(code, x).score(code, x) > 0.9


def test_fessae_feeds_the_input_to_each_layer_and_its_groups_quieten_the_code(monkeypatch):
    x, y = planted()
    settings = {"hidden": (8, 6), "tuning_steps": 1}
    fessae = Fessae(**settings).fit(x, y)
    assert set(fessae.network_.kept[1]) > set(range(6))
    trained = fessae.network_(torch.tensor(x)).softmax(1)
    np.testing.assert_allclose(fessae.predict_proba(x), trained)
    grouped = codes(fessae, x, y)
    monkeypatch.setattr(autoencoders, "group_sparsity", lambda hidden, first_group: 0)
    assert grouped.mean() < 0.9 * codes(fessae, x, y).mean()


def test_without_its_local_terms_wlppd_is_fishers_discriminant():
    x, y = planted()
    x = x @ np.random.default_rng(0).normal(size=(6, 6))
    wlppd = Wlppd(components=1, gamma=0, ridge=1e-12, locality=1, subspace_share=1)
    fisher = LinearDiscriminantAnalysis().fit_transform(x, y)
    assert abs(np.corrcoef(wlppd.fit_transform(x, y).T, fisher.T)[0, 1]) == pytest.approx(1)


def test_wlppd_aligns_its_subspaces_before_averaging():
    x, y = planted(600, classes=3)
    z = Wlppd(components=2, ridge=1e-6, locality=1, subspaces=12).fit_transform(x, y)
    # Each solution whitens the classes; misaligned ones would cancel.
    np.testing.assert_allclose(z[y == 0].std(0), 1, atol=0.15)


def test_roughness_is_the_graph_laplacians_form():
    x = planted(40)[0]
    edges = kneighbors_graph(x, 3).toarray()
    affinity = edges + edges.T
    laplacian = np.diag(affinity.sum(1)) - affinity
    np.testing.assert_allclose(roughness(x, 3), x.T @ laplacian @ x / edges.sum())


def test_the_swarm_reaches_least_squares_on_a_small_linear_model():
    x, y = planted(200, 2, gap=1)
    rng = np.random.default_rng(0)
    answers = 0.3 * np.eye(2)[y] + 0.7 * rng.dirichlet([1, 1], 200)
    a, b, e = fit_linear_model(answers, x, y, 0, ParticleSwarm(size=40, generations=150), rng)
    exact = LinearRegression().fit(np.column_stack([answers[:, 1], x]), y)
    np.testing.assert_allclose([a[1], *b[:, 1], e[1]], [*exact.coef_, exact.intercept_], atol=1e-3)


def test_the_linear_model_is_not_fooled_by_a_memorising_estimator():
    x, y = planted(400, gap=0)
    model = SwarmLinearModel(estimator=KNeighborsClassifier(1)).fit(x, y)
    assert np.abs(model.a_).max() < 0.2


def test_fusion_finds_a_planted_weight_and_ignores_a_useless_model():
    x, y = planted()
    truth, noise = np.eye(2)[y], np.random.default_rng(0).normal(size=(len(y), 2))
    assert fusion_weight(truth + 3 * noise, truth - noise, y) == pytest.approx(0.25)
    assert (
        WeightedFusion(first=DummyClassifier(), second=LogisticRegression()).fit(x, y).weight_ < 0.1
    )


def test_each_subset_has_its_share_of_the_columns():
    bag = SubspaceBagging(subsets=4).fit(*planted(width=10))
    assert [len(kept) for kept, _ in bag.members_] == [5] * 4
    assert len({tuple(kept) for kept, _ in bag.members_}) > 1


@pytest.mark.parametrize("model", [LeakyNetwork(), ExtremeLearningMachine()])
def test_networks_learn_an_exclusive_or(model):
    x = planted(600, 2, gap=0)[0]
    y = x[:, 0] * x[:, 1] > 0
    assert model.fit(x[:400], y[:400]).score(x[400:], y[400:]) > 0.9
