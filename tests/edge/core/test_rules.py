"""Measures, and the alarm rules that watch them."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import T0, Core, frames, noise
from tests.support.models import WINDOW, number_model, toy_model
from tests.support.scenes import RECORDS, STRAP, TOPIC, VITALS, beats, each_second
from vitalgate_edge.core.events import StateChanged
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Decision, EpisodeRule, Input, Window
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.roster import Roster


def seconds_to_alarm(**values):
    core = each_second(Core(None, VITALS), 20, hr=70, spo2=97)
    ((time_s,),) = each_second(core, 200, **{"hr": 70, "spo2": 97} | values).episodes("time")
    return time_s - T0 - 20


def test_a_stream_with_channels_needs_no_model():
    (said,) = Core(None, VITALS).send({"spo2": 97.3, "fallen": True}).said()
    assert (said["status"], said["model"], said["alarm"], said["alarms"]) == ("ok", "", 0, "")
    assert (said["spo2_percent"], said["fallen"], said["heart_rate_bpm"]) == (97.3, 1, None)


def test_a_delay_shortens_as_the_value_gets_worse():
    assert 10 <= seconds_to_alarm(spo2=70) < seconds_to_alarm(spo2=86) < seconds_to_alarm(spo2=89)
    assert 10 <= seconds_to_alarm(hr=30) < seconds_to_alarm(hr=38)
    assert max(seconds_to_alarm(**v) for v in ({"spo2": 70}, {"hr": 30}, {"hr": 190})) < 15


@pytest.mark.parametrize("before_s", [0, 30])
@pytest.mark.parametrize("dip", [86, 60])
def test_a_brief_dip_raises_nothing(before_s, dip):
    core = each_second(each_second(Core(None, VITALS), before_s, spo2=97), 5, spo2=dip)
    assert each_second(core, 60, spo2=97).said("episode") == []


@pytest.mark.parametrize(
    ("body", "name", "within_s"),
    [
        ({"t": 39.2}, "fever", 0),
        ({"sys": 80}, "low_pressure", 0),
        ({"sys": 200}, "high_pressure", 0),
        ({"spo2": 85}, "low_oxygen", 5),
    ],
)
def test_a_spot_reading_alarms_alone_and_the_next_one_ends_it(body, name, within_s):
    core = Core(None, VITALS).send(body).wait(within_s)
    assert core.episodes() == [("start", name)]
    assert (core.state["alarm"], core.state["alarms"]) == (1, name)
    core.wait(3600).send({"t": 37, "sys": 120, "spo2": 97}).wait(5)
    assert core.said("episode")[-1]["event"] == "end"
    assert core.state["alarm"] == 0


@pytest.mark.parametrize("seconds", [1, 4, 9])
def test_a_brief_check_in_which_every_reading_is_low_alarms(seconds):
    core = each_second(Core(None, VITALS), seconds, spo2=82).wait(6)
    assert core.episodes() == [("start", "low_oxygen")]


def test_one_stamp_from_the_future_does_not_make_a_cuffs_next_reading_late():
    core = Core(None, VITALS).send({"time": T0 + 3000, "sys": 120}).wait(600)
    core.send({"time": core.now.wall_s, "sys": 70})
    assert core.episodes("name", "late") == [("low_pressure", 0)]


def test_a_spot_reading_in_a_backlog_is_not_lost_to_the_next():
    sent = [{"time": T0 - 900 + 400 * i, "spo2": value} for i, value in enumerate([85, 97, 97])]
    assert Core(None, VITALS).send_all(sent).episodes("event") == [("start",), ("end",)]


def test_each_rule_has_its_own_episode():
    core = each_second(Core(None, VITALS), 30, hr=30, spo2=70)
    assert core.state["alarms"] == "bradycardia|low_oxygen"
    each_second(core, 30, hr=190, spo2=70)
    assert core.episodes("event", "name", "priority", "value", "alarm")[2:] == [
        ("end", "bradycardia", "high", 190, 1),
        ("start", "tachycardia", "medium", 190, 1),
    ]
    assert core.said()[-1]["alarms"] == "low_oxygen|tachycardia"


@pytest.mark.parametrize(
    "body", [{"spo2": 255, "hr": 255}, {"spo2": 0, "hr": 0}, {"spo2": 127, "hr": 70}]
)
def test_an_impossible_value_is_missing_and_in_time_no_signal(body):
    core = each_second(each_second(Core(None, VITALS), 10, spo2=97, hr=70), 29, battery=80, **body)
    assert (core.said("episode"), core.state["spo2_percent"]) == ([], None)
    ((name, reason, alarm),) = each_second(core, 5, **body).episodes(
        "name", "reason", "alarm", equipment=1
    )
    assert (name, alarm, core.episodes()) == ("no_signal", 0, [])
    assert "impossible" in reason
    assert each_second(core, 2, spo2=97, hr=70).state["alarms"] == ""


def test_a_low_battery_is_no_alarm_of_the_patient():
    state = Core(None, VITALS).send({"spo2": 97, "battery": 5}).state
    assert (state["alarms"], state["alarm"], state["episode_since"]) == ("low_battery", 0, None)


def test_a_value_is_judged_though_the_model_finds_it_unfamiliar():
    model = toy_model(["spo2_percent", Input("sex", categories=("f", "m"))])
    core = each_second(Core(model), 15, spo2_percent=60, sex="?")
    assert set(core.statuses) == {"unfamiliar"}
    assert core.episodes() == [("start", "low_oxygen")]


def test_a_value_does_not_wait_for_the_rest_of_its_record():
    core = Core(toy_model(["temperature_c", "b"]), TOPIC + "optional = true")
    assert core.send({"temperature_c": 40}).episodes() == [("start", "fever")]
    assert core.said() == []


def test_an_estimated_heart_rate_has_the_default_rules():
    core = each_second(Core(number_model(name="heart_rate_bpm")), 15, a=18)
    assert core.episodes("name", "value") == [("bradycardia", 18)]


def test_a_slow_pulse_from_a_strap_does_not_wait_for_a_window():
    core = beats(Core(STRAP), 30, 2000)
    assert (core.episodes(), core.said()) == ([("start", "bradycardia")], [])
    assert (core.state["heart_rate_bpm"], core.state["alarm"]) == (30, 1)


def test_the_state_never_shows_a_stale_measure():
    core = beats(Core(STRAP), 100, 800)
    assert (core.state["status"], core.state["heart_rate_bpm"]) == ("ok", 75)
    core.events.clear()
    assert beats(core, 28, 2143).state["heart_rate_bpm"] == pytest.approx(28, abs=0.5)
    assert StateChanged("s", "p1") in core.events and core.state["alarms"] == "bradycardia"
    assert core.wait(20).state["heart_rate_bpm"] is None


def test_a_measure_that_stops_leaves_the_state_while_others_go_on():
    core = each_second(each_second(Core(None, VITALS), 10, spo2=97, hr=70), 5, hr=70)
    assert (core.state["spo2_percent"], core.said()[-1]["spo2_percent"]) == (97, None)
    assert each_second(core, 30, hr=70).state["spo2_percent"] is None
    assert core.episodes(equipment=1) == [("start", "no_signal")]


@pytest.mark.parametrize(("every_s", "quiet_s"), [(1, 30), (60, 180), (86_400, 3 * 86_400)])
def test_no_signal_goes_by_the_wearers_own_pace(every_s, quiet_s):
    core = each_second(Core(None, VITALS), 10 * every_s, every_s, spo2=97)
    assert core.wait(quiet_s - 2).said("episode") == []
    assert core.state["status"] == "no_data" or every_s == 60
    assert core.wait(3).episodes("name", "since", equipment=1) == [("no_signal", T0 + 10 * every_s)]
    assert (core.state["status"], core.state["alarms"]) == ("no_data", "no_signal")
    assert core.send({"spo2": 97}).episodes("event", equipment=1) == [("start",), ("end",)]


def test_one_reading_or_a_sender_of_bursts_is_not_missed():
    assert Core(None, VITALS).send({"spo2": 97}).wait(400).wait(86_400).said("episode") == []
    core = Core(None, VITALS)
    for _ in range(10):
        core.send_all({"spo2": 97} for _ in range(100))
        for _ in range(60):
            core.wait(1)
    assert core.said("episode") == []


def test_an_unreadable_signal_is_no_signal():
    core = Core(toy_model(window=WINDOW)).send_live(frames(noise(160) - 3, 8))
    core.send_live(frames(noise(16 * 40) * 0, 8, T0 + 10))
    ((time_s, reason),) = core.episodes("time", "reason", equipment=1)
    assert 39 < time_s - T0 < 43 and "flat" in reason


def test_our_own_outage_gives_devices_time_to_come_back():
    core = each_second(Core(None, VITALS), 10, spo2=97)
    core.gateway.tick(
        later := type(core.now)(core.now.steady_s + 600, T0 + 610), is_listening=False
    )
    core.now = later
    assert core.wait(25).said("episode") == []
    assert core.wait(6).episodes(equipment=1) == [("start", "no_signal")]


@pytest.mark.parametrize("is_silent", [False, True])
@pytest.mark.parametrize("noisy_s", [100, 600])
def test_recurring_noise_does_not_hide_an_illness(noisy_s, is_silent):
    model = toy_model(window=Window(60, 20, 2), episode=EpisodeRule(9, 6))
    core = Core(model)
    for start_s in range(0, 4 * (80 + noisy_s), 80 + noisy_s):
        core.send_live(frames(noise(160, start_s) + 3, 10, T0 + start_s, 2))
        if not is_silent:
            core.send_live(frames(noise(2 * noisy_s) * float("nan"), 10, T0 + start_s + 80, 2))
    assert core.episodes() == [("start", "ill")]


def test_an_illness_that_shows_as_two_classes_in_turn_alarms():
    core = Core(toy_model(decision=Decision((1, 1))), TOPIC + 'alarm = ["ill", "well"]')
    core.send_all({"time": T0 + i, "a": (-1) ** i, "b": 0} for i in range(4))
    assert core.episodes() == [("start", "ill"), ("start", "well")]


def test_the_config_adds_changes_and_removes_rules():
    tables = """
        [alarms.fall]\nmeasure = "fallen"\nabove = 0\npriority = "high"
        [alarms.low_oxygen]\nbelow = 94\nfor_s = 20
        [alarms.bradycardia]\nenabled = false
        [alarms.fever]\nunless = ["fall"]
    """
    core = each_second(Core(None, VITALS, tables), 30, spo2=60, hr=20, fallen=True, t=40)
    assert core.episodes("name", "time") == [("fall", T0 + 1), ("low_oxygen", T0 + 21)]


def test_a_class_has_a_rule_of_its_name():
    core = each_second(Core(toy_model(), tables='[alarms.ill]\npriority = "low"'), 2, a=1, b=1)
    assert core.episodes("name", "priority") == [("ill", "low")]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ("[alarms.bradicardia]\nbelow = 30", "needs a `measure`"),
        (
            '[alarms.x]\nmeasure = "spo2"\nbelow = 30',
            "no stream gives `spo2`; they give .*spo2_percent",
        ),
        ('[alarms.x]\nmeasure = "fallen"', "needs `above` or `below`"),
        ("[alarms.fever]\nbelow = 39", "must be under"),
        ('[alarms.fever]\nstreams = ["t"]', "no stream `t`"),
        ("[alarms.no_signal]\nbelow = 3", "takes no `below`"),
    ],
)
def test_a_rule_that_could_never_work_is_refused(table, cause):
    with pytest.raises(UserError, match=cause):
        Core(None, VITALS, table)


def test_a_rule_that_goes_abandons_its_episode():
    core = Core(toy_model(["temperature_c"], gain=-1)).send({"temperature_c": 40})
    core.swap(toy_model(["a"])).wait(1)
    assert core.episodes() == [("start", "fever"), ("abandoned", "fever")]
    assert core.state["alarm"] == 0


@given(st.integers())
def test_every_rules_events_alternate_and_agree_with_the_state(seed):
    rng, core, on = random.Random(seed), Core(None, VITALS), set()
    for _ in range(12):
        choices = {
            "hr": [20, 70, 190, 255],
            "spo2": [60, 97, None],
            "t": [37, 39],
            "battery": [5, 80],
        }
        body = {key: rng.choice(values) for key, values in choices.items() if rng.random() < 0.7}
        every_s = rng.choice([1, 7, 400, 50_000])
        each_second(core, every_s * rng.randint(1, 15), every_s, fallen=False, **body)
    for event in core.said("episode"):
        assert (event["event"] == "start") != (event["name"] in on)
        assert 0 <= event["no_data_s"] <= event["duration_s"]
        on ^= {event["name"]}
    assert on == set(core.state["alarms"].split("|")) - {""}


@pytest.mark.parametrize(("spo2", "low_s"), [(70, 7), (86, 24)])
def test_stray_good_readings_hide_no_danger(spo2, low_s):
    core = each_second(Core(None, VITALS), 10, spo2=97)
    for _ in range(3):
        each_second(each_second(core, low_s, spo2=spo2), 1, spo2=95)
    assert core.episodes("event", "name", "since", "no_data_s") == [
        ("start", "low_oxygen", T0 + 11, 0)
    ]


@pytest.mark.parametrize(("table", "well_s"), [("", 10), ("[alarms.low_oxygen]\nfor_s = 10", 1)])
def test_brief_dips_do_not_add_up(table, well_s):
    core = Core(None, VITALS, table)
    for _ in range(10):
        each_second(each_second(core, well_s + 2, spo2=97), 9, spo2=70)
    assert core.episodes() == []


def test_a_temperature_that_wavers_about_its_limit_gives_one_episode():
    core = each_second(Core(None, VITALS), 90, 30, t=37)
    for _ in range(10):
        each_second(each_second(core, 60, 30, t=38.1), 120, 30, t=37.9)
    assert core.episodes() == [("start", "fever")]
    assert each_second(core, 600, 30, t=37.9).episodes()[1:] == [("end", "fever")]


def test_nulls_between_the_readings_of_a_cuff_are_no_lost_signal():
    core = Core(None, VITALS)
    for _ in range(4):
        each_second(each_second(core, 5, 5, spo2=97, sys=120), 295, 5, spo2=97, sys=None)
    assert core.said("episode") == []
    each_second(core, 700, 5, spo2=97, sys=None)
    assert core.episodes(equipment=1) == [("start", "no_signal")]


def test_a_removed_rule_about_the_equipment_ends_as_one():
    core = Core(toy_model(["battery_percent"], gain=-1)).send({"battery_percent": 5})
    core.swap(toy_model(["a"])).wait(1)
    assert core.episodes("event", "priority", equipment=1) == [
        ("start", "low"),
        ("abandoned", "low"),
    ]


def test_a_first_message_that_covers_a_minute_is_not_missed_before_the_next():
    core = Core(None, VITALS)
    for _ in range(3):
        core.send({"time": [core.now.wall_s - s for s in range(59, -1, -1)], "spo2": [97] * 60})
        for _ in range(60):
            core.wait(1)
    assert core.said("episode") == []


def test_uploads_that_take_some_seconds_have_the_pace_of_their_rounds():
    core = Core(None, VITALS)
    for upload in range(5):
        for second in range(-114, 6):
            core.wait(0.05).send({"time": T0 + 120 * upload + second, "spo2": 97})
        if upload == 2:
            core.events.clear()
        for _ in range(114):
            core.wait(1)
    assert core.said("episode") == []


def test_a_steady_signal_is_missed_before_a_long_hop_ends():
    core = Core(toy_model(window=Window(1600, 1600, 16))).send_live(frames(noise(1760) - 3, 16))
    for _ in range(32):
        core.wait(1)
    assert (core.state["status"], core.state["alarms"]) == ("no_data", "no_signal")


def test_a_removed_rule_is_abandoned_at_the_last_reading():
    core = beats(Core(STRAP), 30, 2000).swap(RECORDS, forced=True).wait(1)
    assert core.episodes("event", "time")[1:] == [("abandoned", pytest.approx(T0 + 30, abs=0.1))]


@pytest.mark.parametrize("every_s", [1, 60])
def test_a_reboot_does_not_slow_the_wearers_pace(tmp_path, every_s):
    before, core = (
        each_second(Core(None, VITALS), 10 * every_s, every_s, spo2=97),
        Core(None, VITALS),
    )
    Roster(tmp_path, Problems()).save(before.gateway, before.now)
    Roster(tmp_path, Problems()).restore(core.gateway, core.wait(3600).now)
    core.gateway.tick(core.now, is_listening=False)
    each_second(core, 2 * every_s, every_s, spo2=97).wait(max(30, 3 * every_s) + 1)
    assert core.episodes(equipment=1) == [("start", "no_signal")]
