import csv
import io

import numpy as np
import onnx
import pytest

from tests.support.hearts import beat_times, waveform
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.model.decision import STATUSES, Status
from vitalgate_training.api.training import train
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.features.bank import SignalFeatures
from vitalgate_training.features.beats.channels import with_signals

RATE_HZ, SECONDS = 130, 10
WINDOW = Window(RATE_HZ * SECONDS, RATE_HZ * SECONDS, RATE_HZ)
SCATTER = {"irregular": 0.2, "regular": 0.02}


def window_of(kind, bpm=70, scatter=0.02, seed=0):
    return waveform(kind, beat_times(SECONDS, bpm, scatter, seed), SECONDS, RATE_HZ, seed)


def dataset_of(channels, inputs, window=WINDOW):
    """Simulated windows of both rhythms; `channels` makes one from a rate, a scatter and a seed."""
    labels, rates = np.resize(list(SCATTER), 60), np.random.default_rng(0).uniform(55, 110, 60)
    x = np.array([channels(rates[i], SCATTER[labels[i]], i) for i in range(60)], np.float32)
    return Dataset(x, inputs, window, labels, np.arange(60) // 4, "subject")


@pytest.fixture(scope="module", params=["ecg", "ppg"])
def heart(request, tmp_path_factory):
    """A kind of signal, the path of a model for it, and that model."""
    kind, path = request.param, tmp_path_factory.mktemp("heart") / "model.onnx"
    train(dataset_of(lambda *a: [window_of(kind, *a)], (Input(kind),)), path, jobs=1)
    return kind, path, Model.load(path)


def diagnosed(model, *windows):
    return model.diagnose(np.array(windows)[:, None])


def test_rhythm_is_told_at_any_gain_offset_and_polarity(heart):
    kind, _, model = heart
    assert model.card.inputs[0].signal == kind
    x = np.array([window_of(kind, 80, scatter, 99) for scatter in SCATTER.values()])
    answers = diagnosed(model, *x)
    assert answers.label_index.tolist() == [0, 1]
    changed = diagnosed(model, *(x * (-1000 if kind == "ecg" else 1000) + 5000))
    assert changed.label_index.tolist() == [0, 1]
    assert changed.probabilities == pytest.approx(answers.probabilities, abs=1e-3)


def test_rate_variability_and_beats_are_the_windows_own(heart):
    kind, _, model = heart
    true_s, x = beat_times(SECONDS, 64, 0.05, 7), window_of(kind, 64, 0.05, 7)
    true_s = true_s[true_s < SECONDS]
    answers, marks_s = diagnosed(model, x), model.beats(x[None, None])[0]
    assert answers.measures["heart_rate_bpm"][0] == pytest.approx(
        60 / np.diff(true_s).mean(), abs=0.7
    )
    assert answers.measures["rmssd_ms"][0] == pytest.approx(
        1000 * np.mean(np.diff(true_s, 2) ** 2) ** 0.5, 0.15
    )
    assert marks_s[~np.isnan(marks_s)] == pytest.approx(true_s, abs=0.05)


def test_features_checks_and_rate_share_one_detector(heart):
    # Softsign levels the detector's input, and nothing else uses it.
    assert [node.op_type for node in onnx.load(heart[1]).graph.node].count("Softsign") == 1


def test_a_hole_does_not_slow_the_rate_or_upset_the_rhythm(heart):
    kind, _, model = heart
    x = window_of(kind, 90, 0.02, 3)
    x[500:680] = np.nan
    answers = diagnosed(model, x)
    assert answers.label_index[0] == 1
    assert answers.measures["heart_rate_bpm"][0] == pytest.approx(90, abs=2)


def test_noise_and_a_lead_off_are_poor_signals_with_reasons(heart):
    kind, _, model = heart
    noise = np.random.default_rng(0).normal(size=WINDOW.samples)
    stuck = np.where(np.arange(WINDOW.samples) < 600, window_of(kind), 3)
    answers = diagnosed(
        model, noise, noise.cumsum(), window_of(kind) + 12 * noise, stuck, noise * 1e38
    )
    assert {STATUSES[index] for index in answers.status_index} == {Status.POOR_SIGNAL}
    assert answers.reasons[0].startswith(f"{kind} shows too few clear heartbeats")
    assert answers.reasons[3].startswith(f"{kind} stands still")
    assert np.isnan([answers.measures["heart_rate_bpm"], answers.measures["rmssd_ms"]]).all()


def test_rounding_does_not_move_an_answer(heart):
    kind, _, model = heart
    random = np.random.default_rng(1)
    x = np.array([window_of(kind, 75, 0.08, seed) for seed in range(40)])
    x += random.normal(size=x.shape) * random.uniform(0, 0.4, (40, 1))
    nudged = x * (1 + 2e-7 * random.normal(size=x.shape))
    expected = diagnosed(model, *x).probabilities
    assert diagnosed(model, *nudged).probabilities == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("kind", ["ecg", "ppg"])
def test_the_other_windows_of_a_batch_change_no_feature(kind):
    bank = SignalFeatures(WINDOW, (Input(kind, signal=kind),))
    x = np.array([[window_of(kind, bpm, 0.1)] for bpm in (35, 70, 200, 70, 70)])
    x[3, :, 300:500], x[4] = np.nan, 0
    alone = np.vstack([bank.transform(window[None]) for window in x])
    assert bank.transform(x) == pytest.approx(alone, abs=1e-3)


def test_predict_prints_the_rate_or_leaves_it_blank(heart, vitalgate, write):
    kind, path, _ = heart
    samples = [*window_of(kind, 72), *np.random.default_rng(0).normal(size=WINDOW.samples)]
    lines = (f"{i / RATE_HZ:.4f},{value:.4f}\n" for i, value in enumerate(samples))
    _, out, _ = vitalgate("predict", path, write(f"time,{kind}\n{''.join(lines)}"))
    clean, noisy = csv.DictReader(io.StringIO(out))
    assert float(clean["heart_rate_bpm"]) == pytest.approx(72, abs=2) and clean["rmssd_ms"]
    assert noisy["heart_rate_bpm"] == noisy["rmssd_ms"] == "" and noisy["reason"]


def test_other_channels_keep_their_features_and_their_fences(tmp_path):
    def channels(bpm, scatter, seed):
        moving = np.random.default_rng(seed).normal(size=WINDOW.samples)
        return [moving, window_of("ppg", bpm, scatter, seed), window_of("ecg", bpm, scatter, seed)]

    dataset = dataset_of(channels, (Input("acc"), Input("pleth"), Input("MLII")))
    names = SignalFeatures(WINDOW, with_signals(dataset, ()).inputs).get_feature_names_out()
    assert {"acc: log RMS", "MLII: share of early beats"} <= set(names)
    train(
        dataset,
        tmp_path / "m.onnx",
        method="pca-ga-hksvm",
        settings={"population": 2, "generations": 1},
        jobs=1,
    )
    answers = Model.load(tmp_path / "m.onnx").diagnose(dataset.x[1] * [[[1000], [1], [1]]])
    assert answers.reasons[0].startswith("acc is about 1,000 times larger")
    assert 55 < answers.measures["heart_rate_bpm"][0] < 110


@pytest.mark.parametrize(
    ("window", "problem"), [(Window(640, 640, 64), "100 Hz"), (Window(260, 260, 130), "5 s")]
)
def test_a_slow_or_short_ecg_is_refused_only_if_beats_were_asked_for(window, problem, capsys):
    dataset = dataset_of(lambda *_: np.zeros((1, window.samples)), (Input("ecg"),), window)
    assert with_signals(dataset, ()).inputs[0].signal is None
    assert problem in capsys.readouterr().err
    with pytest.raises(UserError, match=problem):
        with_signals(dataset, ["ecg"])


def interval_model(name, path):
    def channels(bpm, scatter, seed):
        return [1000 * np.diff(beat_times(60, bpm, scatter, seed))[:32]]

    window = Window(32, 32, 1.2, events=True)
    train(dataset_of(channels, (Input(name, interval_s=0.001),), window), path, jobs=1)
    return Model.load(path)


def test_a_straps_intervals_give_a_rate_without_the_lost_and_the_impossible(tmp_path):
    rr_ms = np.resize([780.0, 820.0], 32)
    faulty = np.concatenate([rr_ms[:10], [np.nan, 90], rr_ms[12:]])
    answers = diagnosed(interval_model("rr_ms", tmp_path / "m.onnx"), rr_ms, faulty, rr_ms / 1000)
    assert answers.measures["heart_rate_bpm"] == pytest.approx([75, 75, np.nan], nan_ok=True)
    assert answers.measures["rmssd_ms"] == pytest.approx([40, 40, np.nan], 1e-4, nan_ok=True)


def test_intervals_too_random_for_a_heart_are_a_poor_signal(tmp_path):
    rr_ms = np.random.default_rng(0).exponential(800, (20, 32))
    answers = diagnosed(interval_model("rr_ms", tmp_path / "m.onnx"), *rr_ms)
    refused = answers.status_index == STATUSES.index(Status.POOR_SIGNAL)
    assert refused.mean() > 0.9
    assert answers.reasons[refused.argmax()].startswith("rr_ms is too random")


def test_strides_give_no_heart_rate(tmp_path):
    model = interval_model("stride_ms", tmp_path / "m.onnx")
    assert not diagnosed(model, np.resize([780.0, 820.0], 32)).measures
    assert model.beats(np.ones((1, 1, 32))) is None
