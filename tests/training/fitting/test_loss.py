"""Model files on windows with holes, and on sensors that are worn or set wrongly."""

from dataclasses import replace

import numpy as np
import pytest

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import MAX_LOST, Input, Window
from vitalgate_edge.model.decision import STATUSES, Status
from vitalgate_training.api.training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.subsets import with_rows
from vitalgate_training.datasets.usable import usable
from vitalgate_training.fitting.loss import with_holes

AXES = tuple(Input(f"acc_{axis}") for axis in "xyz")
POOR, UNFAMILIAR = STATUSES.index(Status.POOR_SIGNAL), STATUSES.index(Status.UNFAMILIAR)


def trained(dataset, folder, **options):
    train(dataset, folder / "model.onnx", jobs=1, **options)
    return Model.load(folder / "model.onnx")


def simulated(x, y, inputs=AXES):
    window, groups = Window(x.shape[2], x.shape[2], 32), np.arange(len(x)) // 20
    return Dataset(x.astype(np.float32), inputs, window, y.astype(str), groups, "subject")


def waves(y, channels=3):
    """Simulated: a slow wave for class 0 and a faster one for class 1, with noise."""
    random = np.random.default_rng(0)
    cycles = (3 + 6 * y)[:, None, None] * np.linspace(0, 1, 64)
    x = np.sin(2 * np.pi * (cycles + random.random((len(y), channels, 1))))
    return x + random.normal(0, 0.1, x.shape)


def losing(x, frame, share):
    lost = np.random.default_rng(0).random((len(x), 1, x.shape[2] // frame)) < share
    return np.where(lost.repeat(frame, 2), np.nan, x)


@pytest.fixture(scope="module")
def ankle(data, tmp_path_factory):
    """A model of freezing, and the windows of a wearer whom it never saw, with their classes."""
    options = DataOptions(window="4s", hop="2s", columns=["ankle_*"], detect="freeze")
    dataset = load_for_training(data / "recordings/daphnet", options)
    is_new = dataset.subjects == "S07"
    model = trained(with_rows(dataset, ~is_new), tmp_path_factory.mktemp("ankle"), detect="freeze")
    return model, dataset.x[is_new], np.searchsorted(model.card.classes, dataset.labels[is_new])


@pytest.mark.parametrize("frame", [4, 16])
def test_labels_outlast_the_loss_of_one_frame_in_twenty(ankle, frame):
    model, x, y = ankle
    whole, holed = (model.diagnose(each).label_index for each in (x, losing(x, frame, 0.05)))
    assert np.mean(holed >= 0) >= 0.95
    assert np.mean(holed == whole) >= 0.95
    assert np.sum(holed[y == 0] == 0) >= 0.9 * np.sum(whole[y == 0] == 0) > 0
    assert np.sum(holed[y == 1] == 0) <= np.sum(whole[y == 1] == 0)


def test_more_loss_than_the_file_states_is_a_poor_signal(ankle):
    model, x, _ = ankle
    assert model.card.window.max_lost == MAX_LOST
    x = x[100:102].copy()
    x[0, 1, -64:], x[1, 1, -65:] = np.nan, np.nan
    answers = model.diagnose(x)
    assert (answers.status_index == POOR).tolist() == [False, True]
    assert answers.reasons[1] == (
        "ankle_vertical is missing too many samples; the model needs at least 75% of them"
    )


@pytest.mark.parametrize("signs", [(-1, -1, 1), (1, -1, -1), (1, 1, -1), (-1, 1, -1)])
def test_a_sensor_upside_down_or_on_the_other_leg_gets_the_same_answers(ankle, signs):
    model, x, _ = ankle
    upright, turned = model.diagnose(x), model.diagnose(x * np.array(signs)[:, None])
    np.testing.assert_allclose(turned.probabilities, upright.probabilities, atol=1e-3)
    assert np.mean(turned.label_index == upright.label_index) > 0.995


def test_a_freeze_that_clipping_hides_is_flagged(ankle):
    model, x, y = ankle
    found = x[(y == 0) & (model.diagnose(x).label_index == 0)]
    answers = model.diagnose(found.clip(-1100, 1100))
    assert np.mean(answers.label_index == 1) <= 0.1
    flagged = np.flatnonzero(answers.status_index == POOR)
    assert all("is cut off at its peaks" in answers.reasons[row] for row in flagged)


def test_direction_is_learnt_where_it_is_the_answer_and_a_turned_sensor_is_flagged(tmp_path):
    y = np.arange(120) % 2
    gravity = np.column_stack([0 * y + 8, 0 * y, 6 * y - 3])
    x = waves(0 * y) + gravity[..., None]
    model = trained(simulated(x, y), tmp_path)
    assert np.mean(model.diagnose(x).label_index == y) > 0.95
    answers = model.diagnose(x * [[-1], [-1], [1]])
    assert set(answers.status_index) == {UNFAMILIAR}
    assert answers.reasons[0].startswith("acc_x points another way than in training")


def test_a_published_method_answers_across_holes_and_either_way_up(tmp_path):
    y = np.arange(60) % 2
    x = waves(y) + 2
    model = trained(simulated(x, y), tmp_path, method="pca-ga-hksvm", detect="1")
    assert np.mean(model.diagnose(losing(-x, 2, 0.05)).label_index == y) >= 0.95


def test_a_short_recording_is_answered_where_training_had_such(tmp_path):
    y = np.arange(120) % 2
    x = waves(y, 1)
    x[::3, :, 24:] = np.nan
    model = trained(usable(replace(simulated(x, y, AXES[:1]), grouped_by="row")), tmp_path)
    assert (model.card.window.shortest, model.card.window.max_lost) == (24, MAX_LOST)
    assert np.mean(model.diagnose(x).label_index == y) > 0.95
    x[0, :, 12:], x[1, :, 10:40] = np.nan, np.nan
    assert model.diagnose(x[:2]).status_index.tolist() == [POOR, POOR]


def test_a_channel_that_often_rests_may_be_flat_while_another_varies(tmp_path):
    y = np.arange(120) % 2
    x = waves(y, 2)
    x[::5, 1] = np.arange(64) // 40  # a wrist that moves once
    inputs = Input("eda"), Input("wrist")
    model = trained(usable(replace(simulated(x, y, inputs), grouped_by="row")), tmp_path)
    x[0, 1], x[1, 0], x[2] = 1, 1, 1
    answers = model.diagnose(x[:3])
    assert answers.label_index.tolist() == [0, -1, -1]
    assert answers.reasons[1].startswith("eda is a flat line")


@pytest.mark.parametrize("samples", [2, 7, 64, 1001])
def test_simulated_loss_only_removes_and_stays_within_its_limit(samples):
    x = np.random.default_rng(0).normal(size=(200, 2, samples)).astype(np.float32)
    holed = with_holes(x, np.random.default_rng(0))
    lost = np.isnan(holed)
    assert lost.mean(2).max() <= MAX_LOST
    assert lost.any() == (samples > 2)
    assert (holed == x)[~lost].all()
