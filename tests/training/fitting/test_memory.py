"""What a model learns from a wearer's earlier windows, on simulated wearers."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.model.memory import Recall
from vitalgate_training import evaluate, train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.fitting.memory import recall_of

WINDOW = Window(16, 16, 1)
WEARERS, WINDOWS = 12, 60


def recorded(ill, levels):
    """Simulated: [wearers, windows] of a slow vital sign at these levels."""
    wearers, places = np.indices(ill.shape).reshape(2, -1)
    noise = np.random.default_rng(0).normal(size=(ill.size, 1, WINDOW.samples))
    x = (100 + levels.reshape(-1, 1, 1) + noise).astype(np.float32)
    labels, start_s = np.where(ill.ravel(), "ill", "well"), places * 16.0
    names = wearers.astype(str)
    inputs = (Input("pulse"),)
    return Dataset(
        x, inputs, WINDOW, labels, wearers, "subject", names, names, start_s, start_s + 15
    )


def spells(seed, length=6):
    chances = np.random.default_rng(seed).random((WEARERS, WINDOWS // length))
    return (chances < 0.25).repeat(length, 1)


def unlike_wearers(ill, seed, apart=15):
    """Illness adds 5 to the level, and wearers differ by up to twice `apart`."""
    random = np.random.default_rng(seed)
    usual = random.permutation(np.linspace(-apart, apart, len(ill)))[:, None]
    return recorded(ill, usual + 5 * ill + random.normal(size=ill.shape))


def noisy_wearers(ill, seed):
    return recorded(ill, 5 * (ill + np.random.default_rng(seed).normal(0, 0.8, ill.shape)))


def trained(dataset, folder, **settings):
    train(dataset, folder / "model.onnx", detect="ill", settings={"folds": 2} | settings, jobs=1)
    return Model.load(folder / "model.onnx")


def auroc(model, dataset):
    return roc_auc_score(dataset.labels == "ill", model.run(dataset.x, recall_of(dataset))[0][:, 0])


@pytest.fixture(scope="module")
def with_baseline(tmp_path_factory):
    return trained(unlike_wearers(spells(0), 0), tmp_path_factory.mktemp("baseline"))


def test_a_new_wearer_is_judged_against_their_own_usual(with_baseline):
    unseen = unlike_wearers(spells(1), 1)
    assert auroc(with_baseline, unseen) > 0.93
    assert auroc(with_baseline, replace(unseen, recordings=None)) < 0.75


def test_a_lasting_illness_does_not_become_the_usual(with_baseline):
    """It lasts thirty times as long as a spell in training, and nine times the wearer's health."""
    ill = np.tile(np.arange(200) >= 20, (WEARERS, 1))
    unseen = unlike_wearers(ill, 2)
    alarming = (
        with_baseline.diagnose(unseen.x, recall_of(unseen)).label_index.reshape(ill.shape) == 0
    )
    assert alarming[:, -40:].mean() > 0.9
    assert alarming[:, 5:20].mean() < 0.15


def test_an_illness_that_shows_by_itself_outlasts_all_memory(tmp_path):
    """These wearers are ill from their first window, so nothing shows their usual."""
    model = trained(unlike_wearers(spells(0), 0, apart=3), tmp_path)
    assert model.card.memory.size == 4, "it has a baseline"
    ill = np.ones((WEARERS, 300), bool)
    unseen = unlike_wearers(ill, 3, apart=3)
    alarming = model.diagnose(unseen.x, recall_of(unseen)).label_index.reshape(ill.shape) == 0
    is_above_the_well = unseen.x.reshape(WEARERS, -1).mean(1) > 104.5
    assert is_above_the_well.sum() >= 6
    assert alarming[is_above_the_well, -40:].mean() > 0.9


def test_an_answer_depends_on_no_later_window_and_on_none_past_the_bound(with_baseline):
    one = unlike_wearers(spells(4).reshape(1, -1), 4)
    whole = with_baseline.run(one.x, recall_of(one))[0]
    part = with_rows(one, np.arange(100, 101 + with_baseline.card.memory.windows))
    answers = with_baseline.run(part.x, recall_of(part))[0]
    assert answers[-1] == pytest.approx(whole[99 + len(part.x)], abs=1e-5)
    assert answers[0] == pytest.approx(with_baseline.run(part.x[:1])[0][0], abs=1e-6)


def test_an_unfamiliar_window_leaves_no_trace(with_baseline):
    x = unlike_wearers(spells(5), 5).x[:3]
    recall = Recall.of_recordings(np.zeros(3), np.arange(3) * 16.0)
    answers = with_baseline.diagnose(x * [[[1000]], [[1000]], [[1]]], recall)
    assert answers.label_index[:2].tolist() == [-1, -1]
    assert answers.probabilities[2] == pytest.approx(with_baseline.run(x)[0][2], abs=1e-6)


def test_recent_evidence_steadies_answers_and_every_score_counts_it(tmp_path):
    dataset, unseen = (noisy_wearers(spells(seed, 15), seed) for seed in (0, 1))
    model = trained(dataset, tmp_path, folds=5)
    remembering, forgetting = auroc(model, unseen), auroc(model, replace(unseen, recordings=None))
    assert remembering > forgetting + 0.05
    (of_file,) = evaluate(unseen, model=tmp_path / "model.onnx")
    assert of_file["auroc"] == pytest.approx(remembering, abs=1e-3)
    (of_method,) = evaluate(dataset, folds=4, settings={"folds": 2}, jobs=1)
    forgetting = auroc(model, replace(dataset, recordings=None))
    assert min(of_method["auroc"], model.card.performance["auroc"]) > forgetting + 0.02


def test_the_time_since_the_start_is_not_learnt(tmp_path):
    """Everyone falls ill at about the same time, and the sensor only warms up."""
    onsets = np.random.default_rng(0).integers(25, 35, (WEARERS, 1))
    ill = np.arange(WINDOWS) >= onsets
    warming = unlike_wearers(np.zeros_like(ill), 0).x.mean(2).reshape(ill.shape) - 100
    warming += np.arange(WINDOWS) / 10
    assert trained(recorded(ill, warming), tmp_path).card.memory is None


@pytest.mark.parametrize("why", ["one label in each recording", "far apart", "no spells", "asked"])
def test_memory_stays_off(tmp_path, why):
    dataset = noisy_wearers(spells(0, 1 if why == "no spells" else 15), 0)
    if why == "one label in each recording":
        dataset = replace(dataset, recordings=(np.arange(len(dataset.x)) // 15).astype(str))
    if why == "far apart":
        dataset = replace(dataset, start_s=dataset.start_s * 3, time_s=dataset.start_s * 3 + 15)
    assert trained(dataset, tmp_path, memory=why != "asked").card.memory is None
