"""What the page and the metrics say, with a fake clock."""

import json
from pathlib import Path

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.edge.dashboards.support import ILL, UNREADABLE, WELL
from tests.support.core import T0, Core, frames, noise
from tests.support.models import RATE_HZ, toy_model
from vitalgate_edge.alarm_list import AlarmList
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.people import Person
from vitalgate_edge.dashboards import board, metrics
from vitalgate_edge.dashboards.admitting import Admission, Discharge, change
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.dashboards.snapshots import Snapshots
from vitalgate_edge.dashboards.traces import TRACE_POINTS
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Health
from vitalgate_edge.model.card import Window
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.roster import Roster

HEALTH = dict.fromkeys(Health.__struct_fields__, 0) | {"connected": True, "problems": []}


OXIMETER = (
    'channels = { spo2_percent = "o", heart_rate_bpm = "p", lactate = "l", battery_percent = "b" }'
)


class Ward(Core):
    def __init__(self, stream="", window=None, has_model=True):
        super().__init__(
            (has_model and toy_model(window=window)) or None, f'topic = "in/{{device}}"\n{stream}'
        )
        self.snapshots, self.alarms = Snapshots(), AlarmList(Path(), Problems())

    def snapshot(self, quiet_s=0, **health):
        health = Health(**HEALTH | {"models": {}, "drift": {}, "version": "1"} | health)
        gateway = self.gateway
        return self.snapshots.take(gateway.streams, gateway.people, health, quiet_s, self.now)

    def receive(self, messages):
        self.events = self.gateway.receive(messages, self.now)
        self.snapshots.note(self.events, self.gateway.streams, self.now.steady_s)
        self.alarms.take(self.events, self.now.wall_s)
        return self

    @property
    def site(self):
        return Site(self.snapshot(), None, self.alarms, Path(), False)

    def shown(self, **asked):
        found = board.board(self.site, self.now, board.BoardQuery(**asked))
        return json.loads(msgspec.json.encode(found))

    def column(self, key, **asked):
        return [one.get(key) for card in self.shown(**asked)["people"] for one in card["devices"]]

    @property
    def trace(self):
        return list(self.snapshot().wearers[0].trace)


def mixed_ward():
    ward = Ward().send(WELL, "in/silent").wait(301).send(WELL, "in/Calm")
    return ward.send(UNREADABLE, "in/loose").send_all([ILL, ILL], 1, "in/unwell")


def test_the_most_urgent_come_first_and_all_are_counted():
    ward = mixed_ward()
    assert ward.column("device") == ["unwell", "loose", "silent", "Calm"]
    assert ward.column("device", limit=1) == ["unwell"]
    assert ward.column("device", search="cALM") == ["Calm"]
    assert ward.column("device", only="no_answer") == ["loose"]
    assert ward.shown(limit=1, only="silent")["counts"] == dict.fromkeys(board.GROUPS, 1)


def test_no_alarm_hides_behind_the_limit_and_the_newest_is_first():
    ward = Ward().send(WELL, "in/calm")
    for number in range(5):
        ward.send_all([ILL, ILL], 1, f"in/p{number}")
    assert ward.column("device", limit=2) == ["p4", "p3", "p2", "p1", "p0"]
    assert ward.shown(search="calm")["in_alarm"] == 5


def test_a_search_puts_the_exact_id_first_and_filters_the_lists():
    ward = Ward().send(WELL, "in/p1")
    for device in ("p10", "p11", "q"):
        ward.send_all([ILL, ILL], 1, f"in/{device}")
    assert ward.column("device", search="P1") == ["p1", "p11", "p10"]
    assert [episode["device"] for episode in ward.shown(search="p1")["episodes"]] == ["p11", "p10"]


def test_an_alarm_keeps_its_name_and_start_and_is_listed_after_a_restart():
    ward = Ward().send_all([ILL, ILL, WELL], 1)
    for _ in range(2):
        (card,), (episode,) = ward.shown()["people"], ward.shown()["episodes"]
        for alarm in (*card["alarms"], episode):
            assert (alarm["name"], alarm["since"]) == ("ill", T0 + 1)
        assert (card["group"], ward.column("label")) == ("alarm", ["well"])
        ward.snapshots = Snapshots()


def test_a_person_has_one_card_with_each_alarm_by_priority_and_any_measure():
    ward = Ward(OXIMETER, has_model=False).admit("bed-4", "p1", "p2", "unheard", name="Named")
    for _ in range(15):
        ward.wait(1).send({"o": 97, "p": 190, "l": 2.5, "b": 5})
        ward.send({"o": 70, "p": 80, "l": 2.5, "b": 90}, "in/p2")
    shown = ward.shown(search="named")
    (card,) = shown["people"]
    assert [(alarm["name"], alarm["priority"], alarm["device"]) for alarm in card["alarms"]] == [
        ("low_oxygen", "high", "p2"),
        ("tachycardia", "medium", "p1"),
        ("low_battery", "low", "p1"),
    ]
    assert shown["streams"]["s"]["vitals"] == ["spo2_percent", "heart_rate_bpm", "lactate"]
    assert len(shown["episodes"]) == 3 and board.free_devices(ward.snapshot()) == []
    assert ward.column("readings")[0]["lactate"] == {"value": 2.5}
    assert ward.wait(60).column("readings")[0]["lactate"] == {"value": 2.5, "old_s": 60}
    text = metrics.metrics_text(ward.snapshot(), ward.now).decode()
    assert 'vitalgate_alarms{stream="s",name="low_oxygen",priority="high"} 1\n' in text


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (Admission("bed-4"), "someone else's id"),
        (Admission("bed-5", devices=["p1"]), "given to bed-4"),
        (Discharge("bed-4", Person("bed-4", T0 - 3600)), "someone else's id"),
        (Discharge("p1"), "given to bed-4"),
        (Admission("bed-5", Person("bed-5", T0)), "has been discharged"),
        (Admission("bed-4", Person("bed-4", T0), "A name"), "was changed"),
        (Admission("bed-5", devices=["bed-4"]), "given to bed-4"),
    ],
)
def test_a_form_that_was_open_too_long_changes_no_one_else(asked, cause):
    with pytest.raises(UserError, match=cause):
        change(Ward().admit("bed-4", "p1").site, asked)


def test_a_device_with_an_admitted_persons_id_is_not_offered():
    ward = Ward().admit("p1").send(WELL).send(WELL, "in/p2")
    assert [free["device"] for free in board.free_devices(ward.snapshot())] == ["p2"]


@pytest.mark.parametrize("devices", [[], ["p1", "p2"]])
def test_a_form_moves_no_device_whose_alarm_waits(devices):
    ward = Ward().admit("bed-4", "p1").send(ILL).send(ILL, "in/p2").wait(1)
    site = ward.send(ILL).send(ILL, "in/p2").site
    with pytest.raises(UserError, match="acknowledge it first"):
        change(site, Admission("bed-4", site.snapshot.people["bed-4"], devices=devices))


def test_a_past_patients_backlog_is_not_listed_under_the_next_ones_name():
    ward = Ward().admit("bed-4", "p1").send(WELL | {"time": T0}).discharge("bed-4")
    ward.admit("bed-4", "p1", name="The next").wait(10)
    ward.send_all([ILL | {"time": T0 - 300 + n} for n in range(2)])
    assert ward.episodes("person", "late") == [("bed-4", 1)] and ward.shown()["episodes"] == []


def test_a_wearer_whose_messages_are_refused_says_so():
    ward = Ward().send({"a": 1}, "in/new").send(WELL).wait(1).send(b"junk")
    assert ward.column("status") == ["refused", "ok"]
    assert ward.column("refusal") == ["the message has no `b`", "the message is not valid JSON"]
    assert ward.wait(1).send(b"junk").column("label") == [None, None]
    assert ward.wait(400).send(b"junk").column("status") == ["refused"]
    assert ward.wait(1).send(WELL).column("refusal") == [None]


def test_a_wearer_from_before_a_reboot_has_no_made_up_age(tmp_path):
    before, ward = Ward().send(WELL).wait(7200), Ward().wait(9000)
    Roster(tmp_path, Problems()).save(before.gateway, before.now)
    Roster(tmp_path, Problems()).restore(ward.gateway, ward.now)
    assert (ward.column("status"), ward.column("age_s")) == (["no_data"], [None])


def test_a_missing_answer_has_its_reason():
    (reason,) = Ward().send(UNREADABLE).column("reason")
    assert reason.startswith("too many values are missing")


def test_the_trace_follows_the_alarming_class_and_marks_episodes_and_gaps():
    ward = Ward()
    for record in (WELL, ILL, ILL, UNREADABLE):
        ward.wait(1).send(record).snapshot()
    assert ward.trace == [5, 95, 128 + 95, 128 + 127]


def test_other_classes_start_a_new_trace():
    ward = Ward().send(ILL)
    ward.snapshot()
    ward.swap(toy_model(classes=("af", "sinus")), forced=True)
    assert ward.trace == [127]


def test_memory_is_bounded():
    ward = Ward("forget_after_s = 400")
    for record in [ILL, ILL, WELL, WELL, WELL] * 60:
        snapshot = ward.wait(1).send(record).snapshot()
    assert len(snapshot.wearers[0].trace) == TRACE_POINTS and len(ward.shown()["episodes"]) < 60
    assert ward.wait(301).wait(301).snapshot().wearers == ()


def test_an_old_diagnosis_is_not_current():
    ward = Ward().send(WELL | {"time": T0 - 900}, "in/backlog")
    ward.send(WELL | {"time": T0 + 3600}, "in/fast-clock")
    assert ward.column("status") == ["outdated", "ok"]
    assert ward.column("behind_s") == [900, -3600]
    ward.now = Now(ward.now.steady_s + 400, T0 + 400)  # with no tick, as when input is held up
    assert ward.column("status") == ["outdated", "outdated"]


def test_a_diagnosis_is_current_once_its_slow_clock_has_kept_pace():
    ward = Ward()
    for _ in range(30):
        ward.wait(1).send(WELL | {"time": ward.now.wall_s - 900})
    assert ward.column("status") == ["ok"] and ward.column("behind_s") == [900]


def test_a_diagnosis_stays_current_until_the_next_window_is_due():
    minutes = Window(samples=120 * RATE_HZ, hop=120 * RATE_HZ, rate_hz=RATE_HZ)
    ward = Ward("silence_s = 5", minutes).send_all(frames(noise(230 * RATE_HZ), RATE_HZ), 1)
    assert (ward.output.diagnoses, ward.column("status")) == (1, ["ok"])


def test_a_repeated_record_does_not_replace_a_newer_one():
    first = ILL | {"time": T0 - 2}
    assert Ward().send_all([first, WELL | {"time": T0 - 1}, first]).column("label") == ["well"]


def test_a_snapshot_that_has_stopped_coming_is_trouble():
    ward = Ward()
    snapshot = ward.snapshot()
    assert snapshot.trouble(ward.now) is None
    assert ward.snapshot(quiet_s=4.5).trouble(ward.now) == "unanswered"
    assert snapshot.trouble(ward.wait(6).now) == "stalled"
    assert ward.snapshot(connected=False).trouble(ward.now) == "disconnected"


def test_prometheus_reads_the_metrics_and_they_name_no_wearer():
    ward, odd = mixed_ward(), 'a"b\\n'
    snapshot = ward.snapshot(received=12_345_678_901, models={odd: "3fa85f64"})
    text = metrics.metrics_text(snapshot, ward.now).decode()
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["vitalgate_received_total",] == 12_345_678_901
    assert samples["vitalgate_healthy",] == samples["vitalgate_open_episodes", "s"] == 1
    assert samples["vitalgate_wearers", "s", "ok"] == 2
    assert samples["vitalgate_model_info", odd, "3fa85f64"] == 1
    assert not any(wearer.latest.device in text for wearer in snapshot.wearers)
