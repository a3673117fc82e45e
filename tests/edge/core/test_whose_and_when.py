"""Data belongs to its own person and its own time."""

import pytest

from tests.support.core import T0, Core, frames, noise
from tests.support.models import toy_model
from tests.support.scenes import (
    BOTH,
    ILL,
    RECORDS,
    STRAP,
    TOPIC,
    VITALS,
    WELL,
    WINDOWS,
    beats,
    each_second,
)
from vitalgate_edge.core.events import Now
from vitalgate_edge.errors import UserError
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.roster import Roster

HOUR, DAY = 3600, 86_400
TWO_DEVICES = (
    'sources = [{ topic = "a/{device}", channels = { a = "a" } },'
    ' { topic = "b/{device}", channels = { b = "b" } }]'
)


def test_messages_say_whose_a_device_is():
    core = Core(None, VITALS).admit("bed-4", "p1", "p2", name="A. N.")
    core.send({"t": 40}).send({"t": 37}, "in/p2").send({"t": 37}, "in/p3")
    assert [said["person"] for said in core.said()] == ["bed-4", "bed-4", "p3"]
    assert core.episodes("person", "device") == [("bed-4", "p1")]
    assert not any(b"A. N." in body for _, body in core.published)
    assert core.discharge("bed-4").gateway.streams["s"].wearers.keys() == {"p3"}
    assert core.gateway.people.admitted == {}


def test_a_device_that_is_given_to_another_leaves_its_alarm_behind():
    core = Core(None, VITALS).admit("bed-4", "p1").send({"t": 40}).admit("bed-5", "p1")
    assert core.episodes("event", "person") == [("start", "bed-4"), ("abandoned", "bed-4")]
    assert core.send({"t": 37}).state["person"] == "bed-5"
    assert core.gateway.people.admitted["bed-4"].devices == []


def test_a_person_may_have_limits_of_their_own():
    core = Core(None, VITALS).admit("bed-4", "p1", limits={"fever": {"above": 39}})
    core.send({"t": 38.5}).send({"t": 38.5}, "in/p2")
    assert core.episodes("person") == [("p2",)]
    with pytest.raises(UserError, match="no stream has a rule `feaver`"):
        core.admit("bed-4", limits={"feaver": {"above": 39}})


@BOTH
@pytest.mark.parametrize("before_s", [HOUR, 100])
def test_a_backlog_from_before_a_discharge_is_not_the_next_patients(model, data, before_s):
    core = Core(model).admit("bed-4", "p1").send_live(data(-2 * HOUR, 5, WELL))
    core.discharge("bed-4").admit("bed-5", "p1").events.clear()
    core.send_all(data(-before_s, 20, ILL)).send_live(data(0, 10, WELL))
    assert core.episodes("event", "late", "person") == [("start", 1, "bed-4")]
    assert {(d["late"], d["person"], d["alarm"]) for d in core.said() if d["time"] >= T0} == {
        (0, "bed-5", 0)
    }


@BOTH
def test_a_slow_clock_still_alarms_after_a_discharge(model, data):
    core = Core(model).send_live(data(-600, 5, WELL), after_s=600).discharge()
    core.send_live(data(-590, 80, ILL), after_s=600)
    assert ("start", 0) in core.episodes("event", "late")


@BOTH
def test_an_old_upload_is_announced_as_past_with_its_age(model, data):
    core = Core(model).send_all(
        data(-3 * DAY, 20, ILL) + data(20 - 3 * DAY, 10, WELL), every_s=0.01
    )
    assert core.episodes("event", "late") == [("start", 1), ("end", 1)]
    assert core.episodes("age_s")[0][0] == pytest.approx(3 * DAY, abs=5)
    assert {said["late"] for said in core.said()} == {1}
    assert (core.state["alarm"], core.state["status"]) == (0, "no_data")
    assert "from the past" in core.state["reason"]


@BOTH
def test_an_upload_that_pauses_between_its_pages_is_no_clock(model, data):
    core = Core(model)
    for page in range(6):
        core.send_all(data(40 * page - DAY, 40, ILL), every_s=0.01).wait(12)
    assert {late for (late,) in core.episodes("late")} == {1}


@pytest.mark.parametrize(("well_s", "events"), [(0, [("start", 0)]), (300, [("end", 1)])])
def test_old_data_turns_live_only_if_it_is_still_on_when_it_catches_up(well_s, events):
    sent = [
        {"time": T0 - s, "a": ILL if s >= well_s else WELL, "b": 0} for s in range(HOUR, -1, -10)
    ]
    core = Core(RECORDS).send_all(sent)
    assert core.episodes("event", "late") == [("start", 1), *events]
    assert {since for (since,) in core.episodes("since")} == {T0 - HOUR}
    assert core.state["alarm"] == (not well_s)


def test_a_backlog_may_end_a_live_alarm():
    core = each_second(Core(RECORDS), 3, a=ILL, b=0)
    core.now = type(core.now)(core.now.steady_s + 2 * HOUR, core.now.wall_s + 2 * HOUR)
    core.send_all({"time": T0 + 4 + s, "a": WELL, "b": 0} for s in range(5))
    assert core.episodes("event", "late") == [("start", 0), ("end", 0)]


@BOTH
@pytest.mark.parametrize("lag_s", [HOUR, 3 * DAY, 20 * 365 * DAY])
def test_a_clock_that_is_merely_wrong_still_alarms(model, data, lag_s):
    core = Core(model).send_live(data(-lag_s, 20, ILL), after_s=lag_s)
    assert core.episodes("event", "late")[-1] == ("start", 0)
    assert core.state["alarm"] == 1


def test_a_spot_check_with_a_wrong_clock_alarms_from_its_second_reading():
    core = Core(None, VITALS).send({"time": T0 - DAY, "t": 37}).wait(HOUR)
    core.send({"time": T0 - DAY + HOUR - 40, "t": 40})
    assert core.episodes("name", "late") == [("fever", 0)]


@BOTH
@pytest.mark.parametrize("other_topic", ["in/p1", "in/p1/b"])
@pytest.mark.parametrize("apart_s", [2.1, 5, 12, 30])
def test_two_senders_with_clocks_apart_do_not_look_well(model, data, apart_s, other_topic):
    core = Core(model, 'topic = "in/{device}/#"')
    for well, ill in zip(data(0, 120, WELL), data(-apart_s, 120, ILL), strict=True):
        core.send_live([well]).send(ill, other_topic)
    present = [said for said in core.said() if not said["late"] and said["time"] > T0 + 60]
    assert {said["status"] for said in present} == {"poor_signal"}
    assert "two senders" in core.state["reason"] and "no_signal" in core.state["alarms"]
    assert core.send_live(data(120, 30, WELL)).state["status"] == "ok"


@BOTH
def test_one_of_two_devices_may_backfill(model, data):
    def send(bodies, name, is_live=True):
        for body in bodies:
            core.wait(max(0, body["time"] - core.now.wall_s) * is_live)
            core.send({"time": body["time"], name: body[name]}, f"{name}/p1")

    core, before, away, after = (
        Core(model, TWO_DEVICES),
        data(0, 20, WELL),
        data(20, 90, ILL),
        data(110, 10, WELL),
    )
    for body in before + away + after:
        send([body], "a")
        send([body] * (body not in away), "b")
    send(away, "b", is_live=False)
    core.wait(3)
    assert core.episodes("event", "late")[0] == ("start", 1)
    late = [said["time"] - T0 for said in core.said() if said["late"] and said["label"] == "ill"]
    assert late[0] < 23 and late[-1] > 107 and core.output.rejected == 0


@pytest.mark.parametrize("jump_s", [2 * HOUR, 365 * DAY])
def test_a_forward_step_of_our_clock_silences_no_spot_check(jump_s):
    def check(core):
        body = frames(noise(32, int(core.now.wall_s)) + ILL, 32, core.now.wall_s - 2)[0]
        return core.send(body).wait(5).wait(5).wait(600)

    core = check(Core(WINDOWS, TOPIC + "rate_hz = 16")).wait(0, wall_jump_s=jump_s)
    assert check(check(core)).statuses.count("ok") == 3


@BOTH
def test_a_jump_of_our_clock_does_not_make_a_live_wearer_late(model, data):
    core = Core(model).send_live(data(0, 10, WELL)).wait(0, wall_jump_s=365 * DAY)
    core.send_live(data(10, 10, ILL), after_s=365 * DAY)
    assert core.episodes("event", "late") == [("start", 0)]


@pytest.mark.parametrize(
    ("intervals", "cause"), [([0.8], "check its unit"), ([], "hold no rr_ms")], ids=["s", "none"]
)
def test_a_strap_that_gives_no_beats_is_told_why(intervals, cause):
    core = beats(Core(STRAP), 100, 800)
    for _ in range(35):
        core.wait(1).send({"time": core.now.wall_s, "rr_ms": intervals})
    assert (core.state["status"], core.state["alarms"]) == ("no_data", "no_signal")
    assert cause in core.state["reason"] and cause in core.said("episode")[0]["reason"]
    for _ in range(40):
        core.wait(1)
    assert core.state["reason"] == "nothing is coming; check the sensor and its link"


def test_an_old_spot_reading_stays_in_the_past_when_a_new_one_follows_at_once():
    core = Core(None, VITALS).send({"time": T0 - 2 * HOUR, "spo2": 80})
    core.send({"time": T0, "spo2": 97}).wait(6)
    assert core.episodes("event", "late") == [("start", 1), ("abandoned", 1)]


def test_a_stay_ends_when_that_was_asked_for_though_the_gateway_acts_later():
    core = Core(None, VITALS).admit("bed-4", "p1").send({"time": T0, "t": 37}).wait(600)
    core.gateway.discharge("bed-4", core.now, asked_s=T0 + 100)
    core.send({"time": T0 + 50, "t": 39}).send({"time": T0 + 200, "t": 40})
    assert core.episodes("late", "person") == [(1, "bed-4"), (0, "p1")]


@pytest.mark.parametrize("lag_s", [20, 600, -600])
def test_a_stay_ends_by_the_devices_own_clock(lag_s):
    core = Core(None, VITALS).admit("bed-4", "p1")
    core.send_live([{"time": T0 + s - lag_s, "spo2": 97} for s in range(40)], after_s=lag_s)
    core.discharge("bed-4").admit("bed-5", "p1").events.clear()
    core.send({"time": T0 + 30.5 - lag_s, "spo2": 97})
    core.send_live([{"time": T0 + s - lag_s, "spo2": 70} for s in range(41, 55)], after_s=lag_s)
    assert [said["person"] for said in core.said()] == ["bed-4"] + 14 * ["bed-5"]
    assert core.episodes("person", "late") == [("bed-5", 0)]


def test_a_backlog_may_reach_back_through_several_stays():
    core = Core(None, VITALS)
    for person in ("bed-4", "bed-5", "bed-6", "bed-7"):
        core.admit(person, "p1").wait(100)
    core.gateway.people.erase("bed-5")
    core.discharge("bed-7").send_all({"time": T0 + s, "t": 37} for s in (50, 150, 250, 350))
    assert [said["person"] for said in core.said()] == ["bed-4", "p1", "bed-6", "bed-7"]


@pytest.mark.parametrize("lag_s", [45, -600, 2 * HOUR, 365 * DAY])
def test_two_devices_of_one_wearer_need_not_agree_on_the_time(lag_s):
    core = Core(None, VITALS + 'wearers = { oximeter = "p1", strap = "p1" }')
    for second in range(100):
        core.wait(1).send({"time": core.now.wall_s, "spo2": 97}, "in/oximeter")
        core.send({"time": core.now.wall_s - lag_s, "hr": 30 if second > 60 else 70}, "in/strap")
    assert [(e["name"], e["late"]) for e in core.said("episode")] == [("bradycardia", 0)]
    assert (core.state["spo2_percent"], core.state["heart_rate_bpm"]) == (97, 30)
    for _ in range(35):
        core.wait(1).send({"time": core.now.wall_s - lag_s, "hr": 30}, "in/strap")
    assert (core.state["spo2_percent"], core.state["alarms"]) == (None, "bradycardia|no_signal")


def test_a_backlog_with_fewer_channels_is_still_late():
    core = each_second(Core(None, VITALS).wait(600), 5, spo2=97, battery=80)
    core.send_all({"time": T0 + s, "spo2": 70} for s in range(20))
    assert (core.episodes("late"), core.state["spo2_percent"]) == ([(1,)], 97)


def test_a_wrong_clock_that_uploads_every_few_minutes_still_alarms():
    core = Core(None, VITALS)
    for _ in range(4):
        core.send_all({"time": core.now.wall_s - DAY - s, "spo2": 70} for s in range(299, -1, -1))
        for _ in range(30):
            core.wait(10)
    assert core.episodes("event", "late")[-1] == ("start", 0)


def test_values_that_make_a_record_of_the_present_are_of_the_present():
    model = toy_model(["spo2_percent", "b"], gain=0)
    core = Core(model, TOPIC + "optional = true").send({"time": T0 + 200, "spo2_percent": 97})
    assert "low_oxygen" in each_second(core, 15, spo2_percent=70, b=0).state["alarms"]


@pytest.mark.parametrize("is_reboot", [False, True])
def test_a_cuffs_wrong_clock_is_known_after_a_discharge_or_a_reboot(tmp_path, is_reboot):
    core = Core(None, VITALS)
    for _ in range(2):
        core.send({"time": core.now.wall_s - DAY, "sys": 120}).wait(HOUR)
    if is_reboot:
        Roster(tmp_path, Problems()).save(core.gateway, core.now)
        core = Core(None, VITALS, start_s=core.now.wall_s)
        Roster(tmp_path, Problems()).restore(core.gateway, core.now)
    else:
        core.discharge()
    core.wait(600).send({"time": core.now.wall_s - DAY, "sys": 70})
    assert core.episodes("name", "late") == [("low_pressure", 0)]


@pytest.mark.parametrize("stamp_s", [lambda second: 60, lambda second: second // 60 * 60])
def test_a_clock_that_has_stopped_or_shows_only_minutes_delays_no_alarm(stamp_s):
    core = Core(None, 'topic = "in/{device}"\nchannels = { spo2_percent = "spo2" }')

    def send(seconds, spo2):
        bodies = ({"time": T0 + min(s, stamp_s(s)), "spo2": spo2, "count": s} for s in seconds)
        return core.send_all(bodies, every_s=1).episodes()

    assert send(range(125), 97) == []
    assert send(range(125, 155), 70) == [("start", "low_oxygen")]
    assert send(range(155, 300), 97) == [("start", "low_oxygen"), ("end", "low_oxygen")]
    assert {d["time"] for d in core.said()[61:]} == {T0 + stamp_s(s) for s in range(61, 300)}


def test_an_outage_between_two_messages_of_one_stamp_is_no_stopped_clock():
    core = Core(
        None, 'topic = "in/{device}"\nchannels = { spo2_percent = "o", heart_rate_bpm = "p" }'
    )
    bodies = [{"time": T0 + s, key: 95} for s in range(200) for key in "op"]
    core.send_live(bodies[:201])
    core.now = Now(core.now.steady_s + 120, core.now.wall_s + 120)
    for body in bodies[201:]:
        core.send(body)
    assert core.said("episode") == []
