"""What is remembered, for how long, and what a failing disk costs."""

import os
import sqlite3
import time

import numpy as np
import pytest

from tests.edge.dashboards.support import ILL, WELL
from tests.edge.history.support import ONE_EPISODE, day, signal
from tests.support.core import T0
from tests.support.models import RATE_HZ, number_model, toy_model
from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.history import purging
from vitalgate_edge.history.database import open_to_write
from vitalgate_edge.history.reviews import AlarmVerdict
from vitalgate_edge.model.card import Input, Window

DAY_S = 86_400


def test_a_clip_holds_the_very_samples_around_an_alarm_however_long_it_lasts(ward_with):
    values = signal((60, -2), (600, 2), (60, -2))
    ward = ward_with().play(values).saved()
    ((_, times_s, found),) = ward.signals()
    (episode,) = ward.report()["episodes"]
    assert episode["has_signal"] and episode["duration_s"] == pytest.approx(600, abs=2)
    assert times_s[0] == pytest.approx(episode["from_s"] - 10, abs=0.5)
    assert times_s[-1] == pytest.approx(episode["raised"] + 10, abs=0.5)
    at = np.rint((times_s - T0) * RATE_HZ).astype(int)
    assert (np.diff(at) == 1).all()
    np.testing.assert_array_equal(found, values[at])


def test_a_clip_of_heartbeats_keeps_each_interval_once(ward_with):
    window = Window(samples=16, hop=4, rate_hz=1.2, events=True)
    ward = ward_with(toy_model([Input("rr", interval_s=1.0), "b"], window))
    intervals_s = np.random.default_rng(0).uniform(0.4, 1.3, 120).round(3)
    for beat, (rr, time_s) in enumerate(zip(intervals_s, intervals_s.cumsum(), strict=True)):
        ward.wait(rr).send({"time": T0 + time_s, "rr": rr, "b": rr + (5 if beat > 60 else -5)})
    ((_, times_s, values),) = ward.saved().signals()
    first = np.abs(T0 + intervals_s.cumsum() - times_s[0]).argmin()
    assert len(values) > 30
    np.testing.assert_array_equal(values[:, 0], intervals_s[first : first + len(values)])


def test_the_days_summary_counts_wear_answers_and_burden(ward_with):
    ward = ward_with().play(signal((100, -2), (30, 2), (50, -2), (10, 2), (10, -2)))
    ward.wait(600).play(np.zeros((100 * RATE_HZ, 2))).saved()  # off, and then a flat line
    figures = day(ward)
    expected = {"worn_s": 300, "analysable_s": 200, "in_episode_s": 40, "longest_s": 30}
    assert {key: figures[key] for key in expected} == pytest.approx(expected, abs=3)
    assert figures["episodes"] == 2
    timeline = ward.report()["timeline"]
    assert [worn > 0 for worn in timeline["worn_s"][:8]] == [1, 1, 0, 0, 0, 0, 1, 1]
    assert timeline["answer"]["high"][0] > 0.85 > 0.15 > timeline["answer"]["low"][0]


def test_a_number_is_summarised_in_place_of_a_probability(ward_with):
    ward = ward_with(number_model(alarm_above=150)).send_all([{"a": a} for a in (60, 160, 170)], 1)
    days = ward.saved().report()["days"]
    assert days["answer"] == {"low": [60], "mean": [130], "high": [170]}
    assert (days["episodes"], ward.signals()[0].layout.is_table) == ([1], True)


def test_events_that_come_again_after_a_kill_change_nothing(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE))
    unsaved = ward.history.unsaved()
    before = day(ward.saved()), ward.report()["episodes"], ward.signals()[0].values.tolist()
    ward.history.on_resume(unsaved, ward.events)
    assert (
        day(ward.saved()),
        ward.report()["episodes"],
        ward.signals()[0].values.tolist(),
    ) == before


def test_episodes_at_one_instant_stay_apart(ward_with):
    ward = ward_with(toy_model()).send_all([ILL, ILL, WELL, WELL, WELL] * 3 + [ILL, ILL]).saved()
    assert sorted(e["event"] for e in ward.report()["episodes"]) == ["end"] * 3 + ["start"]


def test_a_start_or_an_end_that_the_history_missed_is_made_up_for(ward_with):
    ward = ward_with(toy_model()).send_all([ILL, ILL], 1).saved()
    told, ward.history.on_events = ward.history.on_events, lambda _: None
    ward.send_all([WELL] * 3 + [ILL] * 2, 1)
    ward.history.on_events = told
    ward.history.on_resume(b"", [])
    assert [e["event"] for e in ward.saved().report()["episodes"]] == ["start", "abandoned"]
    ward.send_all([WELL] * 3, 1)
    assert [e["event"] for e in ward.saved().report()["episodes"]] == ["end", "abandoned"]


def test_clips_go_after_ten_days_and_the_rest_after_thirty_unless_reviewed(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    ward.history.review([AlarmVerdict(1, ward.report()["episodes"][0]["id"], "true")])

    def after(days):
        while ward.write(lambda db: purging.expire(db, ward.path, HistoryConfig(), days * DAY_S)):
            pass
        return [e["has_signal"] for e in ward.report()["episodes"]], day(ward)["worn_s"] > 0

    assert after(9) == ([True, True], True)
    assert after(11) == after(29) == ([True, False], True)
    assert after(31) == ([True], False)


@pytest.mark.parametrize("wrong_s", [365 * DAY_S, -T0], ids=["a year ahead", "1970"])
def test_no_wrong_clock_deletes_anything(ward_with, monkeypatch, wrong_s):
    ward = ward_with()
    for offset_s in (0, wrong_s, 0, wrong_s):
        monkeypatch.setattr("time.time", lambda offset_s=offset_s: T0 + offset_s)
        ward.saved().play(signal((10, -2), (10, 2), (15, -2))).saved().saved()
    assert [episode["has_signal"] for episode in ward.report()["episodes"]] == [True] * 4
    assert day(ward)["worn_s"] == pytest.approx(140, abs=2)


def test_the_days_are_counted_on_across_restarts(ward_with, monkeypatch):
    ward, monotonic = ward_with().play(signal(*ONE_EPISODE)).saved(), time.monotonic
    kept = []
    for days in (6, 12):
        monkeypatch.setattr("time.monotonic", lambda days=days: monotonic() + days * DAY_S)
        kept += [episode["has_signal"] for episode in ward.saved().saved().report()["episodes"]]
    assert kept == [True, False]


def test_only_one_connection_may_write(ward_with):
    with pytest.raises(sqlite3.OperationalError, match="another program is writing"):
        open_to_write(ward_with().saved().path)


def test_the_cap_drops_raw_signal_first_and_reviewed_clips_last(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    ward.history.review([AlarmVerdict(1, ward.report()["episodes"][-1]["id"], "true")])
    ward.history.close()
    db, settings = open_to_write(ward.path), HistoryConfig(max_mb=1)

    def add(is_clip, start_s):
        row = [is_clip, start_s, start_s + 50, 1000, os.urandom(50_000)]
        db.execute("INSERT INTO chunks VALUES (NULL, 1, ?, 1, ?, ?, 1, ?, ?)", row)
        while purging.trim(db, ward.path, settings, 1000):
            pass
        assert sum(file.stat().st_size for file in ward.path.parent.iterdir()) < 1e6
        return [e["has_signal"] for e in ward.report()["episodes"]]

    purging.limit_log(db, settings)
    for minute in range(60):
        assert add(0, T0 + DAY_S + 60 * minute) == [True, True]
    kept = [row[0] for row in db.execute("SELECT start_s FROM chunks WHERE NOT is_clip")]
    assert len(kept) > 10 and kept == [T0 + DAY_S + 60 * m for m in range(60 - len(kept), 60)]
    assert [add(1, T0 + 2 * DAY_S) for _ in range(30)][-1] == [False, True]
    assert day(ward)["worn_s"] > 0


def test_what_waits_for_a_failing_disk_is_bounded_and_episodes_go_last(ward_with, monkeypatch):
    monkeypatch.setattr("vitalgate_edge.history.writer._MOST_WAITING_BYTES", 20_000)
    ward = ward_with()
    ward.history.close()
    ward.play(signal(*[(10, -2), (10, 2)] * 15))
    kinds = [type(change).__name__ for change in ward.history._writer.unsaved]
    assert kinds.count("Began") == 15 and 0 < kinds.count("Chunk") < 15
    ward.history.on_tick()
    assert "some history was lost" in ward.problems.texts[0]
