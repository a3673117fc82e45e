"""Tests and intervals keep their promises on simulated subjects who differ."""

import numpy as np
import pytest
from scipy.special import expit

from vitalgate_edge.model.card import Decision
from vitalgate_training.evaluation.alarm_scores import AlarmScores
from vitalgate_training.evaluation.counts import rate_interval, share_interval
from vitalgate_training.evaluation.outcomes import Outcomes
from vitalgate_training.evaluation.paired import p_values
from vitalgate_training.evaluation.summary import HEADLINE
from vitalgate_training.fitting.episodes import Alarms, TrueEpisodes


def two_methods(random, n_subjects, lead=0.0):
    """Equally good on average, unless the second has a `lead`, though each suits some subjects."""
    groups = np.repeat(np.arange(n_subjects), random.integers(10, 40, n_subjects))
    truth = (random.random(len(groups)) < random.uniform(0.2, 0.8, n_subjects)[groups]).astype(int)
    shared = random.normal(size=len(groups))
    for skill in (1, 1 + lead):
        own = random.normal(skill, 0.5, n_subjects)[groups] * (2 * truth - 1)
        p = expit(own + shared + random.normal(size=len(groups)))
        yield Outcomes.decided(truth, groups, np.c_[1 - p, p], Decision((1, 1)))


def share_starred(n_subjects, n_trials, lead=0.0):
    random = np.random.default_rng(n_subjects)
    tests = [p_values(*two_methods(random, n_subjects, lead), 1, 0) for _ in range(n_trials)]
    return np.mean([[test[name] < 0.05 for name in HEADLINE] for test in tests])


def test_equal_methods_are_seldom_starred_and_a_better_one_usually_is():
    assert share_starred(4, 20, lead=3) == 0
    assert share_starred(7, 200) < 0.085  # 5%, and two standard errors
    assert share_starred(9, 20, lead=1.5) > 0.8


@pytest.mark.parametrize("n_subjects", [4, 15])
def test_intervals_of_few_events_cover_the_truth(n_subjects):
    random, covered = np.random.default_rng(0), []
    for _ in range(500):
        episodes, days = random.poisson(5, n_subjects) + 1, random.uniform(0.2, 2, n_subjects)
        found = random.binomial(episodes, random.beta(4, 1, n_subjects))
        false = random.poisson(days * random.gamma(1, 3, n_subjects))
        (low, high), (least, most) = share_interval(found, episodes), rate_interval(false, days)
        covered.append((low <= 0.8 <= high, least <= 3 <= most))
    assert (np.mean(covered, 0) > 0.92).all()


def test_nothing_found_in_four_rows_proves_little():
    assert share_interval(np.zeros(4), np.ones(4)) == pytest.approx((0, 0.602), abs=1e-3)
    assert share_interval(np.eye(4)[0], np.ones(4)) == pytest.approx((0.006, 0.806), abs=1e-3)
    assert rate_interval(np.zeros(4), np.ones(4) / 4) == pytest.approx((0, 3.689), abs=1e-3)


def test_an_alarm_that_was_already_on_has_no_delay_and_counts_as_time_in_false_alarm(tremors):
    # Each subject has 20 windows of 2 s, and shakes from the ninth to the fifteenth.
    alarms = Alarms(np.array([0, 29, 41]), np.array([19, 34, 42]))
    scored = AlarmScores(TrueEpisodes.of(tremors, "tremor"), alarms)
    whole, first = scored.of(), scored.of(tremors.groups == 0)
    assert [whole[n] for n in ("found", "already_on", "false_alarms")] == [2, 1, 1]
    assert whole["median_delay_s"] == pytest.approx(4, abs=0.05)
    assert np.isnan(first["median_delay_s"]) and first["false_alarms"] == 0
    assert first["share_in_false_alarm"] == pytest.approx(12 / 20)
    assert np.argsort(-scored.errors_per_hour())[[0, 1, -1]].tolist() == [2, 0, 1]
