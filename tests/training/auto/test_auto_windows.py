import numpy as np
import pytest

from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.api.training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.encoding import encode
from vitalgate_training.methods import apply_settings
from vitalgate_training.methods.auto import AutoWindowClassifier, auto_for

SUBJECTS = np.arange(240) // 20


def simulated(y, hz, size, unit=None):
    """Four seconds of a noisy wave in each of two channels, for twelve subjects."""
    random = np.random.default_rng(0)
    hz = np.broadcast_to(hz, len(y)) * random.lognormal(0, 0.1, len(y))
    phase = 2 * np.pi * (hz[:, None, None] * np.arange(128) / 32 + random.random((len(y), 2, 1)))
    x = np.sin(phase) * np.reshape(size, (-1, 1, 1))
    x += random.normal(size=x.shape) * 0.1 * np.maximum(np.reshape(size, (-1, 1, 1)), 0.1)
    inputs, window = (Input("left", unit), Input("right", unit)), Window(128, 128, 32)
    return Dataset(x.astype(np.float32), inputs, window, y.astype(str), SUBJECTS, "subject")


def fitted(dataset):
    return auto_for(dataset).fit(encode(dataset), dataset.labels, dataset.groups)


def held_out_accuracy(classifier, y):
    return np.mean(classifier.out_of_fold_proba_.argmax(1) == y)


def test_a_gain_that_goes_with_the_subjects_label_is_not_learnt(tmp_path):
    y = SUBJECTS % 2
    dataset = simulated(y, 1 + 0.3 * y, 1 + 2 * y)
    train(dataset, tmp_path / "m.onnx")
    model = Model.load(tmp_path / "m.onnx")
    plain, rescaled = (model.run(dataset.x * np.float32(gain))[0] for gain in (1, 3))
    np.testing.assert_allclose(rescaled, plain, atol=1e-3)
    assert np.mean(plain.argmax(1) == y) > 0.8


@pytest.mark.parametrize(("hz_step", "unit"), [(0, None), (0.3, "mg")])
def test_gain_counts_where_it_is_all_there_is_or_is_calibrated(hz_step, unit):
    y = SUBJECTS % 2
    classifier = fitted(simulated(y, 1 + hz_step * y, 1 + 2 * y, unit))
    assert classifier.uses_gain_
    assert held_out_accuracy(classifier, y) > 0.98


def test_a_sensor_at_rest_is_not_taken_for_a_tremor(tmp_path):
    state = np.arange(240) % 4
    y = (state == 0).astype(int)
    dataset = simulated(y, np.where(y, 5, 1.5), np.where(state == 1, 0, 1))
    classifier = fitted(dataset)
    assert classifier.rest_ is not None
    assert held_out_accuracy(classifier, y) > 0.95
    train(dataset, tmp_path / "m.onnx")  # which proves the graph against the classifier
    faint_tremor = dataset.x[y == 1] / 100
    loud, faint = (
        Model.load(tmp_path / "m.onnx").run(x)[0] for x in (faint_tremor * 100, faint_tremor)
    )
    assert faint[:, 1].mean() < 0.5 < loud[:, 1].mean()


def test_a_subjects_trait_is_not_learnt_from_how_often_they_are_ill():
    often_ill = SUBJECTS % 2 == 0
    y = (np.arange(240) % 20 < np.where(often_ill, 14, 6)).astype(int)
    dataset = simulated(y, np.where(often_ill, 1, 4), np.ones(240))
    ill = fitted(dataset).predict_proba(encode(dataset))[:, 1]
    assert abs(ill[often_ill].mean() - ill[~often_ill].mean()) < 0.15


def test_a_word_is_not_taken_for_true():
    with pytest.raises(UserError, match="'network' is true or false, not 'no'"):
        apply_settings({"auto": AutoWindowClassifier()}, {"network": "no"})
