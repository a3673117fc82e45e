"""What is remembered, for how long, and what a failing disk costs."""

import os
import time

import numpy as np
import pytest

from tests.edge.dashboards.support import ILL, WELL
from tests.edge.history.support import signal
from tests.support.broker import wait_until
from tests.support.core import T0
from tests.support.models import RATE_HZ, number_model, toy_model
from vitalgate_edge.config.addons import HistoryConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import purging, queries
from vitalgate_edge.history.database import open_to_write
from vitalgate_edge.history.reviews import Acknowledgement, Mark, Verdict
from vitalgate_edge.model.card import Input, Window

DAY_S = 86_400
ONE_EPISODE = (60, -2), (20, 2), (60, -2)


def day(ward, **whose):
    days = ward.report(**whose)["days"]
    return {key: figures[0] for key, figures in days.items() if isinstance(figures, list)}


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


def test_a_discharge_keeps_one_patient_from_the_next_also_after_a_kill(ward_with):
    ward = ward_with().play(signal((30, -2), (30, 2)))
    ward.history._writer.commit = lambda: None
    unsaved = ward.discharge("p1").history.unsaved()
    ward.saved().history.on_resume(unsaved, [])
    ward.play(signal((20, -2))).saved()
    assert [e["event"] for e in ward.report(stay=0)["episodes"]] == ["abandoned"]
    assert (ward.report()["episodes"], ward.signals()) == ([], [])
    assert day(ward)["worn_s"] == pytest.approx(20, abs=2)
    with ward.history.reading() as db:
        assert queries.waiting_alarms(db) == queries.latest_episodes(db, "", 50) == []


def test_reviews_are_stored_and_published(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    second, first = ward.report()["episodes"]
    with ward.history.reading() as db:
        (waiting,) = queries.waiting_alarms(db)
    assert (waiting["count"], waiting["id"]) == (2, second["id"])
    ward.history.review([Verdict(1, first["id"], "false", "well", "=loose strap")])
    ward.history.review([Acknowledgement(1, waiting["newest"]), Mark(1, T0 + 55, T0 + 58, "ill")])
    for wrong in (Mark(1, T0, T0 + 5, "ill"), Verdict(1, "none", "true")):
        with pytest.raises(UserError, match="stored"):
            ward.history.review([Verdict(1, first["id"], "true"), wrong])
    found = [(e["verdict"], e["truth"], e["note"]) for e in ward.saved().report()["episodes"]]
    assert found == [(None, None, None), ("false", "well", "=loose strap"), ("marked", "ill", "")]
    assert [review["verdict"] for review in ward.reviews] == ["false", "acknowledged", "marked"]
    assert {review["topic"] for review in ward.reviews} == {"vitalgate/g/review/s/p1"}


def test_clips_go_after_ten_days_and_the_rest_after_thirty_unless_reviewed(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    ward.history.review([Verdict(1, ward.report()["episodes"][0]["id"], "true")])
    db = open_to_write(ward.saved().path)

    def after(days):
        while purging.expire(db, ward.path, HistoryConfig(), time.time() + days * DAY_S):
            pass
        return [e["has_signal"] for e in ward.report()["episodes"]], day(ward)["worn_s"] > 0

    assert after(9) == ([True, True], True)
    assert after(11) == after(29) == ([True, False], True)
    assert after(31) == ([True], False)


def test_the_cap_drops_raw_signal_first_and_reviewed_clips_last(ward_with):
    ward = ward_with().play(signal(*ONE_EPISODE, *ONE_EPISODE)).saved()
    ward.history.review([Verdict(1, ward.report()["episodes"][-1]["id"], "true")])
    db, settings = open_to_write(ward.saved().path), HistoryConfig(max_mb=1)

    def add(is_clip, start_s):
        row = [is_clip, start_s, start_s + 50, int(time.time()) + 1, os.urandom(50_000)]
        db.execute("INSERT INTO chunks VALUES (NULL, 1, ?, 1, ?, ?, 1, ?, ?)", row)
        while purging.trim(db, ward.path, settings, time.time()):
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


def test_erasing_leaves_no_trace_in_the_file(ward_with):
    ward = ward_with(toy_model())
    for device in ("patient-17", "p1"):
        value = 1234.5678 if device == "patient-17" else 3
        ward.send_all([{"a": value, "b": 3}] * 2 + [WELL] * 3, 1, f"in/{device}")
    episode = ward.saved().report(device="patient-17")["episodes"][0]
    ward.history.review([Verdict(episode["wearer"], episode["id"], "true", note="a private note")])
    secrets = b"patient-17", b"a private note", np.float32(1234.5678).tobytes()

    def found():
        content = b"".join(file.read_bytes() for file in ward.path.parent.iterdir())
        return [secret in content for secret in secrets]

    assert all(found())
    assert purging.erase(open_to_write(ward.path), ward.path, "patient-17", time.time()) == 1
    assert not any(found())
    assert ward.report()["episodes"][0]["has_signal"]


@pytest.mark.parametrize("damaged_bytes", [slice(0, 100), slice(-3072, None)])
def test_a_damaged_file_is_set_aside_and_what_can_be_read_is_kept(ward_with, damaged_bytes):
    ward = ward_with().play(signal(*ONE_EPISODE * 3))
    ward.history.close()
    content = bytearray(ward.path.read_bytes())
    content[damaged_bytes] = b"\xa5" * len(content[damaged_bytes])
    ward.path.write_bytes(content)
    ward.saved()

    def is_mended():
        try:
            with ward.history.reading() as db:
                queries.signals(db, 1, 0, 2 * T0)
        except OSError:
            return False
        ward.history.on_tick()
        return ward.path.with_name("damaged.db").exists()

    wait_until(is_mended)
    episodes = ward.play(signal(*ONE_EPISODE)).saved().report()["episodes"]
    assert len(episodes) == (1 if damaged_bytes.start == 0 else 4)
    assert episodes[0]["has_signal"]


def test_what_waits_for_a_failing_disk_is_bounded_and_episodes_go_last(ward_with, monkeypatch):
    monkeypatch.setattr("vitalgate_edge.history.writer._MOST_WAITING_BYTES", 20_000)
    ward = ward_with()
    ward.history.close()
    ward.play(signal(*[(10, -2), (10, 2)] * 15))
    kinds = [type(change).__name__ for change in ward.history._writer.unsaved]
    assert kinds.count("Began") == 15 and 0 < kinds.count("Chunk") < 15
    ward.history.on_tick()
    assert "some history was lost" in ward.problems.texts[0]
