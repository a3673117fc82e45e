"""The history carries any measures and any rules, without knowing one by name."""

import numpy as np
import pytest

from tests.edge.history.support import day, signal
from tests.support.core import T0, frames
from tests.support.models import RATE_HZ, WINDOW, toy_model
from vitalgate_edge.history.reviews import AlarmVerdict
from vitalgate_edge.model.card import EpisodeRule

CHANNELS = 'channels = { spo2_percent = "o", glucose = "g" }'
RULE = '[alarms.high_sugar]\nmeasure = "glucose"\nabove = 10\nfor_s = 5\npriority = "low"\n'


def readings(*stretches):
    return [
        {"o": oxygen, "g": sugar} for seconds, oxygen, sugar in stretches for _ in range(seconds)
    ]


@pytest.fixture
def ward(ward_with):
    """Two alarms that overlap, and then silence."""
    story = readings((200, 97, 5), (30, 88, 5), (60, 88, 12), (60, 97, 12), (50, 97, 5))
    return ward_with(None, CHANNELS, tables=RULE).send_all(story, 1).wait(600).saved()


def test_a_stream_with_no_model_has_a_trend_of_each_measure(ward):
    measures = ward.report()["total"]["measures"]
    assert measures["glucose"] == {"low": [5], "mean": [pytest.approx(7.1)], "high": [12]}
    assert measures["spo2_percent"]["low"] == [88]
    assert ward.report()["timeline"]["measures"]["glucose"]["high"][:4] == [5, 12, 12, 5]


def test_episodes_overlap_and_those_of_the_equipment_count_in_no_burden(ward):
    found = ward.report()
    listed = [(e["name"], e["priority"], e["measure"], e["event"]) for e in found["episodes"]]
    assert listed == [
        ("no_signal", "medium", None, "start"),
        ("high_sugar", "low", "glucose", "end"),
        ("low_oxygen", "high", "spo2_percent", "end"),
    ]
    by_name = {name: each["in_episode_s"][0] for name, each in found["total"]["by_name"].items()}
    assert by_name == pytest.approx({"low_oxygen": 100, "high_sugar": 130}, abs=2)
    figures = day(ward)
    assert (figures["episodes"], figures["equipment_episodes"]) == (2, 1)
    assert figures["in_episode_s"] == pytest.approx(160, abs=2)


def test_each_alarm_waits_for_its_own_acknowledgement(ward):
    ward.acknowledge({alarm.name: alarm.id for alarm in ward.alarms.waiting()}["high_sugar"])
    left = [(alarm.name, alarm.equipment) for alarm in ward.alarms.waiting()]
    assert [e["name"] for e in ward.report()["episodes"] if e["acknowledged"]] == ["high_sugar"]
    assert sorted(left) == [("low_oxygen", 0), ("no_signal", 1)]


def test_a_rule_on_a_measure_has_a_clip_from_before_its_onset_which_a_verdict_does_not_label(ward):
    ((layout, times_s, values),) = ward.signals()
    assert [column.name for column in layout.inputs] == ["spo2_percent", "glucose"]
    episode = ward.report()["episodes"][-1]
    assert times_s[0] <= episode["since"] - 10 and times_s[-1] >= episode["raised"] + 9
    np.testing.assert_array_equal(np.diff(times_s), 1)
    assert values[times_s == episode["since"] - 1].tolist() == [[97, 5]]
    ward.history.review([AlarmVerdict(1, episode["id"], "true")])
    assert ward.report()["episodes"][-1]["labelled_from_s"] is None


def test_a_clip_has_the_onset_however_long_the_alarm_took_to_confirm(ward_with):
    model = toy_model(window=WINDOW, episode=EpisodeRule(start_after=240))
    ward = ward_with(model).play(values := signal((100, -2), (150, 2))).saved()
    ((_, times_s, found),) = ward.signals()
    assert [times_s[0] - T0, times_s[-1] - T0] == pytest.approx([90, 231], abs=1)
    np.testing.assert_array_equal(found, values[np.rint((times_s - T0) * RATE_HZ).astype(int)])


def test_an_old_episode_that_is_still_on_when_its_data_catches_up_is_one_episode(ward_with):
    ward = ward_with().wait(3600)
    old = frames(signal((20, -2), (3580, 2)), 20 * RATE_HZ)
    ward.send_all(old).play(signal((20, 2), (20, -2)))
    assert ward.episodes("event", "late") == [("start", 1), ("start", 0), ("end", 0)]
    ward.saved().history.on_resume(b"", ward.events)
    (episode,) = ward.saved().report()["episodes"]
    assert (episode["id"], episode["late"]) == (ward.episodes("id")[1][0], 0)
    assert (episode["event"], episode["duration_s"]) == ("end", pytest.approx(3600, abs=3))
