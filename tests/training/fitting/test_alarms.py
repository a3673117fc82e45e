"""Learning and scoring alarms, on simulated streams."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card, Decision, EpisodeRule, Input, Window
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.watch import Watch
from vitalgate_training.datasets.dataset import Dataset, LabelSpans
from vitalgate_training.fitting.alarms import learn_alarms
from vitalgate_training.fitting.decision_rule import Aims
from vitalgate_training.fitting.episodes import TrueEpisodes
from vitalgate_training.fitting.playback import Playback

WINDOW = Window(10, 10, 10.0)


def stream(labels, wearers, time_s=None):
    time_s = np.arange(len(labels)) + 0.9 if time_s is None else time_s
    x, names = np.zeros((len(labels), 1, 10), np.float32), wearers.astype(str)
    return Dataset(
        x, (Input("a"),), WINDOW, labels, wearers, "subject", names, names, time_s - 0.9, time_s
    )


@given(
    st.lists(
        st.tuples(
            st.sampled_from([-1, 0.3, 0.8]), st.sampled_from([1, 1, 1, 20, 300, 300, 50_000])
        ),
        min_size=3,
        max_size=40,
    ),
    st.builds(EpisodeRule, *[st.integers(1, 3)] * 2, st.none(), st.sampled_from([0, 0.5])),
)
def test_playback_raises_the_gateways_alarms(answers, rule):
    evidence, steps_s = np.array(answers, float).T
    rows, time_s = np.arange(len(answers)), steps_s.cumsum()
    truth = TrueEpisodes.of(stream(np.full(len(rows), "ill"), rows // 15, time_s), "ill")
    on = np.zeros(len(rows), bool)
    for first, last in zip(*Playback(truth, rows, evidence, 1).alarms(rule), strict=True):
        on[first : last + 1] = True
    decision = Decision((1, 1), detect="ill")
    card = Card(inputs=(), classes=("ill", "well"), window=WINDOW, decision=decision, method="")
    book, watches = Rulebook(card, episode=rule), [Watch() for _ in range(3)]
    for row, probability in enumerate(evidence):
        watch, label = watches[row // 15], "ill" if probability >= 0 else "well"
        watch.judge(book, time_s[row], 0, {}, True, label, probability)
        assert on[row] == bool(watch.names_on(book))


def test_windows_five_minutes_apart_alarm_as_they_do_in_the_gateway():
    rows = np.arange(6)
    truth = TrueEpisodes.of(stream(np.full(6, "ill"), rows * 0, 300.0 * rows), "ill")
    assert Playback(truth, rows, np.ones(6), 1).alarms(EpisodeRule()).first.tolist() == [2]


def test_episodes_are_the_labels_own_even_where_they_fill_no_window():
    dataset = stream(np.full(60, "well"), np.zeros(60, int))
    edges_s = np.array([0, 10.2, 10.4, 30, 30.3, 60])
    spans = LabelSpans(edges_s[:-1], edges_s[1:], np.array(["well", "ill"] * 2 + ["well"]))
    truth = TrueEpisodes.of(replace(dataset, spans={"0": spans}), "ill")
    evidence = np.where(np.isin(np.arange(60), [10, 50]), 1, -1)
    scores = truth.score(Playback(truth, np.arange(60), evidence, 1).alarms(EpisodeRule(1)))
    assert (scores["episodes"], scores["found"], scores["false_alarms"]) == (2, 1, 1)
    assert (scores["median_delay_s"], scores["false_alarms_per_hour"]) == pytest.approx((0.7, 60))


@pytest.fixture
def learn(card_for):
    def learn(windows_ill, gap, **aims):
        """Ten wearers with ten episodes each; `gap` is between the classes' scores."""
        random, rows = np.random.default_rng(0), np.arange(10_000)
        ill = (rows - 50) % 100 < windows_ill
        p = expit(random.normal(size=len(rows)) + np.where(ill, gap - 2, -2) - (gap > 9) * 4)
        dataset = stream(np.where(ill, "ill", "well"), rows // 1000)
        card = card_for(dataset.inputs, WINDOW, detect="ill")
        card, scores = learn_alarms(card, dataset, np.c_[p, 1 - p], Aims("ill", **aims), 0)
        return SimpleNamespace(rule=card.episode, **scores)

    return learn


def test_the_rule_suits_the_length_of_episodes(learn):
    brief, long, flawless = learn(1, 5), learn(30, 2.5), learn(30, 12)
    assert brief.rule.start_after == 1 and brief.rule.min_probability > 0.6
    assert brief.found >= 90 and brief.false_alarms < 20
    assert long.rule.start_after > 1 and long.found > 95 and long.false_alarms < 5
    assert flawless.rule == EpisodeRule()


def test_a_limit_on_false_alarms_holds_for_held_out_wearers(learn):
    strict, loose = (learn(1, 3.5, max_false_alarms=limit) for limit in (100, 1500))
    assert strict.false_alarms_per_day <= 100 < loose.false_alarms_per_day <= 1500
    assert 20 < strict.found < loose.found


def test_train_finds_jolts_that_fill_one_window(tmp_path, vitalgate):
    random, time_s = np.random.default_rng(0), np.arange(1600) / 20
    (folder := tmp_path / "jolts").mkdir()
    for wearer in range(4):
        jolt = (time_s + 1.3 * wearer) % 15.7 > 14.5
        signal = random.normal(size=len(time_s)) + 8 * jolt * np.sin(40 * time_s)
        labels = np.where(jolt, "jolt", "calm")
        frame = pd.DataFrame({"time": time_s, "a": signal.round(2), "label": labels})
        frame.to_csv(folder / f"{wearer}.csv", index=False)
    options, model = [folder, "--window=2s", "--detect=jolt", "--jobs=1"], tmp_path / "m.onnx"
    status, out, err = vitalgate("train", *options, "-o", model)
    assert status == 0 and "20 episodes of jolt are brief" in err and "of 20 episodes found" in out
    (scores,) = json.loads(vitalgate("evaluate", folder, "--model", model, "--json")[1])
    assert scores["alarms"]["found"] >= 19 and scores["alarms"]["false_alarms"] <= 1
    assert Model.load(model).card.window.hop < 40

    status, _, err = vitalgate("train", *options, "--hop=2s", "--max-false-alarms=1", "-o", model)
    assert status == 0 and "cannot confirm" in err and Model.load(model).card.window.hop == 40


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["2"], "needs --detect"),
        (["nan", "--detect=flu"], "a day"),
        (["2", "--detect=flu"], "recordings"),
    ],
)
def test_a_limit_that_means_nothing_is_refused(options, cause, clinic, tmp_path, vitalgate):
    clinic().to_csv(table := tmp_path / "t.csv", index=False)
    status, _, err = vitalgate("train", table, "-o", tmp_path / "m", "--max-false-alarms", *options)
    assert status == 2 and cause in err
