"""Late data never changes the present, and an alarm is about one stretch of time."""

import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import T0, Core
from tests.support.models import toy_model
from tests.support.scenes import BOTH, HOUR, ILL, RECORDS, WELL, WINDOWS, records, signal
from vitalgate_edge.core.events import Discharged, Now
from vitalgate_edge.core.spans import Spans


def episodes(core, *keys):
    return core.episodes(*keys or ("event", "late"))


def present(core):
    return core.gateway.streams["s"].wearers["p1"].latest


@BOTH
def test_old_health_does_not_end_a_live_alarm(model, data):
    core = Core(model).send_live(data(0, 10, ILL))
    before = present(core)
    core.send_all(data(-600, 30, WELL))
    assert present(core) is before
    assert sum(diagnosis["late"] for diagnosis in core.said()) >= 30
    core.send_live(data(10, 5, ILL) + data(15, 10, WELL))
    assert episodes(core) == [("start", 0), ("end", 0)]
    assert episodes(core, "no_data_s")[1] == (0,)


@BOTH
def test_old_illness_is_an_episode_of_the_past(model, data):
    core = Core(model).send_live(data(0, 10, WELL))
    core.send_all(data(-86_400, 10, ILL) + data(-86_390, 10, WELL) + data(-86_380, 10, ILL))
    assert present(core).alarm == 0
    core.wait(400)
    assert episodes(core) == [("start", 1), ("end", 1), ("start", 1), ("abandoned", 1)]
    assert all(0 < duration_s < 15 for (duration_s,) in episodes(core, "duration_s"))


@BOTH
def test_a_clock_that_is_set_back_becomes_the_present_again(model, data):
    core = Core(model).send_live(data(0, 10, ILL))
    core.send_live(data(10 - HOUR, 90, ILL) + data(100 - HOUR, 10, WELL), after_s=HOUR)
    live = [
        (event, s) for event, late, s in episodes(core, "event", "late", "duration_s") if not late
    ]
    assert [event for event, _ in live] == ["start", "end"]
    assert 30 < live[1][1] < 105
    assert (present(core).label, present(core).alarm) == ("well", 0)


@BOTH
def test_a_second_fast_replay_alarms_again(model, data):
    core = Core(model).send_all(data(0, 200, WELL)).wait(5).send_all(data(5, 20, ILL))
    assert episodes(core) == [("start", 0)]


def test_a_long_replay_repeats_no_episode():
    sent = records(0, *[ILL, ILL, WELL, WELL, WELL] * 940, step_s=0.1)
    core = Core(RECORDS).send_all(sent)
    first = core.episodes("id")
    assert core.send_all(sent).wait(400).episodes("id") == first
    assert len(first) == 2 * 940


def test_answers_far_apart_are_not_in_a_row():
    core = Core(WINDOWS).send_live(signal(0, 2, ILL) + signal(8 * HOUR, 2, ILL)).wait(5)
    assert (core.statuses.count("ok"), episodes(core)) == (2, [])
    core = Core(RECORDS).send_live(records(0, WELL, WELL, ILL) + records(8 * HOUR, ILL))
    assert episodes(core) == []


def test_daily_records_are_in_a_row_and_keep_their_episode():
    core = Core(RECORDS).send_live(records(0, WELL, ILL, ILL, ILL, WELL, WELL, WELL, step_s=86_400))
    assert episodes(core, "event", "no_data_s") == [("start", 0), ("end", 0)]


@BOTH
def test_an_episode_says_how_much_of_it_had_no_data(model, data):
    core = Core(model).send_live(data(0, 10, ILL) + data(610, 10, WELL))
    ((duration_s, no_data_s),) = episodes(core, "duration_s", "no_data_s")[1:]
    assert (duration_s, no_data_s) == pytest.approx((612, 600), abs=1.5)


@BOTH
@pytest.mark.parametrize("is_live", [True, False])
def test_an_episode_does_not_outlast_days_of_silence(model, data, is_live):
    core = Core(model).send_live(data(0, 10, ILL))
    if is_live:
        assert present(core.wait(400).wait(3 * 86_400 - 410)).alarm == 0
    core.send_all(data(3 * 86_400, 10, WELL))
    assert episodes(core) == [("start", 0), ("abandoned", 0)]
    assert episodes(core, "duration_s")[1][0] < 10
    assert not any(d["alarm"] for d in core.said() if d["time"] > T0 + 86_400)


def test_a_discharge_ends_the_stay():
    core = Core(RECORDS).send_all(records(0, ILL, ILL))
    assert core.gateway.discharge("nobody", core.now) == []
    core.events += core.gateway.discharge("p1", core.now)
    assert Discharged("s", "p1") in core.events
    assert episodes(core) == [("start", 0), ("abandoned", 0)]
    assert core.send_all(records(2, ILL)).said()[-1]["alarm"] == 0


def test_samples_do_not_stay_through_a_long_silence():
    core = Core(WINDOWS).send_live(signal(0, 3, ILL)).wait(20)
    wearer = core.gateway.streams["s"].wearers["p1"]
    assert wearer.holds_samples
    assert not core.wait(600).gateway.streams["s"].wearers["p1"].holds_samples


@pytest.mark.parametrize("is_live", [True, False])
def test_the_repeated_hour_at_the_end_of_summer_time_comes_in_order(is_live):
    start_s = datetime(2026, 10, 24, 23, 30, tzinfo=UTC).timestamp()
    times_s = [start_s + 300 * i for i in range(36)]
    core = Core(RECORDS, 'topic = "in/{device}"\ntime = { path = "at", zone = "Europe/Paris" }')
    for time_s in times_s:
        at = datetime.fromtimestamp(time_s, ZoneInfo("Europe/Paris")).replace(tzinfo=None)
        core.wait((time_s if is_live else times_s[-1] + HOUR) - core.now.wall_s)
        core.send({"at": at.isoformat(), "a": 1, "b": 1})
    assert [d["time"] for d in core.said() if d["status"] == "ok"] == times_s


def test_untimed_values_that_waited_for_us_are_not_joined():
    core = Core(RECORDS, 'topic = "in/{device}/{channel}"\nformat = "text"').wait(1)
    core.now = Now(core.now.steady_s + 2 * HOUR, core.now.wall_s)  # away, so with no tick
    core.send(b"1", "in/p1/a").send(b"2", "in/p1/b")
    assert (core.said(), core.output.rejected) == ([], 2)
    assert core.wait(3).send(b"1", "in/p1/a").send(b"2", "in/p1/b").statuses == ["ok"]


def test_two_sources_on_one_topic_are_no_repeats_of_each_other():
    sources = (f'{{ topic = "in/{{device}}", channels = {{ {c} = "{c}" }} }}' for c in "ab")
    core = Core(RECORDS, f"sources = [{', '.join(sources)}]").send_all(records(0, ILL, WELL))
    assert core.statuses == ["ok", "ok"]


def test_one_pack_may_hold_both_of_a_wearers_devices():
    stream = 'topic = "in"\npreset = "senml"\nwearers = { x = "p1", y = "p1" }\noptional = true'
    pack = [{"bt": T0, "n": "x:a", "v": 1}, {"n": "y:b", "v": 2}]
    assert Core(RECORDS, stream).send(json.dumps(pack).encode(), "in").statuses == ["ok"]


@pytest.mark.parametrize(("supported", "status"), [(False, "ok"), (True, "poor_signal")])
def test_a_strap_that_cannot_sense_contact_is_trusted(supported, status):
    beat = {"hr": 60, "contactStatus": False, "contactStatusSupported": supported}
    core = Core(toy_model(["hr"]), 'preset = "polar-hr"')
    core.send({"phoneTimestamp": T0 * 1000, "data": [beat]}, "polar_recorder/HR/A1")
    assert core.statuses == [status]


@given(st.lists(st.integers(0, 2000), max_size=300))
def test_every_diagnosed_time_stays_known_in_bounded_memory(times_s):
    spans = Spans()
    for time_s in times_s:
        spans.add(time_s, near_s=2)
    assert all(time_s in spans for time_s in times_s)
    assert spans.edges_s == sorted(spans.edges_s)
    assert len(spans.edges_s) <= 128


@BOTH
def test_old_data_is_late_after_a_long_silence_too(model, data):
    core = (
        Core(model).send_live(data(0, 10, ILL)).wait(400).wait(400).send_all(data(-600, 20, WELL))
    )
    assert episodes(core) == [("start", 0)]


@BOTH
@pytest.mark.parametrize("every_s", [0, 0.2])
def test_what_was_missed_in_an_outage_has_its_own_episode(model, data, every_s):
    first, *live = data(1000, 10, WELL)
    core = Core(model).send_live([*data(0, 10, WELL), first])
    core.send_all(data(10, 20, ILL) + data(30, 10, WELL), every_s).send_all(live)
    assert episodes(core) == [("start", 1), ("end", 1)]


def test_readings_in_pairs_can_end_an_alarm():
    levels = [ILL, WELL, WELL, WELL]
    sent = [
        r
        for day, level in enumerate(levels)
        for r in records(day * 8 * HOUR, level, level, step_s=60)
    ]
    assert episodes(Core(RECORDS).send_live(sent)) == [("start", 0), ("end", 0)]
