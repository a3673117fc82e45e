"""Who is told of what, and when: the real core and list of alarms, with a fake clock."""

import random
from types import SimpleNamespace

import pytest

from tests.edge.dashboards.support import ILL, WELL
from tests.support.core import Core, config_of
from tests.support.models import toy_model
from vitalgate_edge.alarm_list import Acknowledgement, AlarmList
from vitalgate_edge.notify.notifier import Notifier
from vitalgate_edge.problems import Problems

FIRST, NEXT = '[[notify]]\nurl = "first"\n', '[[notify]]\nurl = "next"\nafter_s = 120\n'
ONE = [ILL, ILL, WELL, WELL, WELL]


class Ward(Core):
    """It is its notifier's host, and takes the errands in place of their processes."""

    def __init__(self, folder, monkeypatch, tables):
        super().__init__(toy_model(), tables=tables)
        self.config, self.people = self.gateway.config, self.gateway.people
        self.problems, self.is_connected, self.outage = Problems(), True, None
        self.alarms, self.sent, self.tries = AlarmList(folder, self.problems), [], 0
        monkeypatch.setattr("vitalgate_edge.notify.notifier.read_clocks", lambda: self.now)
        monkeypatch.setattr("vitalgate_edge.notify.notifier.Courier", self._courier)
        self.notifier = Notifier(self, self.config.notify)

    def _courier(self, errand):
        failure = errand.text and self.outage
        self.tries += bool(errand.text)
        if errand.text and not failure:
            self.sent.append((errand.url, errand.text))
        return SimpleNamespace(is_back=lambda _: True, failure=lambda: failure)

    def health(self):
        return SimpleNamespace(connected=self.is_connected)

    def wait(self, seconds, wall_jump_s=0):
        for _ in range(seconds):
            super().wait(1, wall_jump_s)
            self.alarms.take(self.events, self.now.wall_s)
            self.events, wall_jump_s = [], 0
            self.notifier.on_tick()
        return self

    def acknowledge(self, device, **how):
        alarms = self.alarms.acknowledged() if how else self.alarms.waiting()
        self.alarms.acknowledge(Acknowledgement(a.id, **how) for a in alarms if a.device == device)
        return self

    @property
    def titles(self):
        return [(url, text.title) for url, text in self.sent]


@pytest.fixture
def ward_with(tmp_path, monkeypatch):
    quiet = "[alarms.no_signal]\nenabled = false\n"
    return lambda tables: Ward(tmp_path, monkeypatch, quiet + tables)


def test_only_an_alarm_that_nobody_has_acknowledged_escalates_even_if_the_clock_is_set(ward_with):
    ward = ward_with(FIRST + NEXT).send_all(ONE, 1).send_all(ONE, 1, "in/p2").acknowledge("p2")
    assert ward.wait(100, -3600).titles == [("first", "p1: ill"), ("first", "p2: ill")]
    assert ward.wait(100).titles[2:] == [("next", "p1: ill")]
    assert ward.acknowledge("p2", undo=True).wait(600).titles[3:] == [("next", "p2: ill")]


def test_a_late_episode_a_discharged_person_and_a_lesser_priority_page_no_one(ward_with):
    ward = ward_with(f'{FIRST}priority = "high"\n{NEXT}').send_all([WELL], 1)
    for n, record in enumerate(ONE):
        ward.send(record | {"time": ward.now.wall_s - 7200 + n})
    assert ward.episodes("event", "late")[0] == ("start", 1)
    ward.send_all(ONE, 1, "in/p2")
    assert [alarm.device for alarm in ward.alarms.waiting()] == ["p2"]
    assert ward.discharge("p2").wait(300).sent == []


def test_an_alarm_that_keeps_coming_back_is_told_each_five_minutes_or_once_answered(ward_with):
    ward = ward_with(FIRST).send_all(ONE * 130, 1)
    assert len(ward.sent) == 3 and "times so far" in ward.sent[-1][1].body
    assert len(ward.acknowledge("p1").send_all(ONE, 1).sent) == 4


@pytest.mark.parametrize("seed", range(3))
def test_a_storm_of_alarms_makes_few_notices_and_leaves_none_untold(ward_with, seed):
    ward, chance = ward_with(FIRST), random.Random(seed)
    for _ in range(300):
        ward.send_all(ONE, 0, f"in/p{chance.randrange(100)}").wait(1)
    assert len(ward.sent) <= 10
    assert all(alarm.told for alarm in ward.wait(400).alarms.waiting())
    assert max(len(text.body) for _, text in ward.sent) < 1500


def test_after_an_outage_one_notice_tells_what_still_waits(ward_with):
    ward = ward_with(FIRST)
    ward.outage = "it is down"
    for device in ("p1", "p2", "p3"):
        ward.send_all(ONE, 1, f"in/{device}")
    assert ward.acknowledge("p1").wait(600).problems.texts == [
        "cannot send to [[notify]] 1: it is down"
    ]
    ward.outage = None
    assert ward.wait(32).titles == [("first", "p2: ill, and 1 more")]
    assert "now over" in ward.sent[0][1].body and 15 < ward.tries < 30 and not ward.problems.texts


def test_a_reload_does_not_send_a_notice_that_is_on_its_way_again(ward_with):
    ward = ward_with(FIRST).send_all([ILL, ILL], 1).wait(1)
    assert ward.sent and not ward.alarms.waiting()[0].told
    assert ward.notifier.reconfigure(config_of(tables=FIRST + NEXT).notify)
    assert ward.wait(130).titles == [("first", "p1: ill"), ("next", "p1: ill")]


def test_a_gateway_that_has_lost_its_broker_says_so_once(ward_with):
    ward = ward_with(FIRST).wait(1)
    ward.is_connected = False
    assert ward.wait(50).sent == [] and ward.wait(900).titles == [("first", "g: no_broker")]


def test_an_id_forges_no_line_and_calls_no_one(ward_with):
    ((_, text),) = ward_with(FIRST).send_all(ONE, 1, "in/@everyone\nAll is well").sent
    assert "@everyone" not in text.title + text.body and len(text.body.splitlines()) == 2
