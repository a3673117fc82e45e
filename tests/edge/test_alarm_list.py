"""Alarms wait for an acknowledgement, with no history."""

import random
import shutil

import pytest

from tests.edge.dashboards.support import ILL, WEB, WELL, board, review
from tests.support.broker import wait_until
from tests.support.core import Core
from tests.support.models import toy_model
from tests.support.scenes import VITALS
from vitalgate_edge.alarm_list import FILE, Acknowledgement, AlarmList
from vitalgate_edge.core.events import Now
from vitalgate_edge.problems import Problems

ONE = [ILL, ILL, WELL, WELL, WELL]


def listed(folder, core, unsaved=b"", since=0):
    alarms = AlarmList(folder, problems := Problems())
    alarms.resume(unsaved, core.events[since:], core.gateway, core.now)
    return alarms, problems


def counts(alarms):
    return [(alarm.device, alarm.event, alarm.count) for alarm in alarms.waiting()]


@pytest.fixture
def core():
    return Core(toy_model(), 'topic = "in/{device}"')


def test_an_alarm_that_keeps_coming_back_takes_bounded_room_and_is_counted(core, tmp_path):
    alarms, _ = listed(tmp_path, core.send_all(ONE * 70, 1))
    (group,) = alarms.waiting_groups()
    assert counts(alarms) == [("p1", "end", 70)] and len(group) == 20
    alarms.acknowledge([Acknowledgement(group[-2].id, "A")] * 2 + [Acknowledgement("unknown")])
    assert counts(alarms) == [("p1", "end", 1)] and len(alarms.take_news()) == 1
    assert [alarm.acknowledged_by for alarm in alarms.acknowledged()] == ["A"]


@pytest.mark.parametrize("seed", range(5))
def test_events_that_are_replayed_after_a_kill_change_nothing(core, tmp_path, seed):
    chance, (alarms, _) = random.Random(seed), listed(tmp_path, core)
    checkpoint = b"", 0
    for _ in range(60):
        taken = len(core.events)
        core.send_all([chance.choice([ILL, WELL])] * 3, 1, f"in/p{chance.randrange(2)}")
        alarms.take(core.events[taken:], core.now.wall_s)
        if chance.random() < 0.2:
            alarms.acknowledge(Acknowledgement(alarm.id) for alarm in alarms.waiting()[:1])
        elif chance.random() < 0.05:
            checkpoint = alarms.unsaved(), len(core.events)
        assert sorted(counts(listed(tmp_path, core, *checkpoint)[0])) == sorted(counts(alarms))


def test_with_a_damaged_file_the_open_alarms_still_wait(core, tmp_path):
    (tmp_path / FILE).write_text('{"alarms": [{')
    core.send_all([*ONE, ILL, ILL], 1)
    alarms, problems = listed(tmp_path, core, since=len(core.events))
    assert counts(alarms) == [("p1", "start", 1)] and "damaged" in problems.texts[0]


def test_an_alarm_that_is_over_goes_after_a_week_and_an_open_one_stays(core, tmp_path):
    alarms, _ = listed(tmp_path, core.send_all([*ONE, ILL, ILL], 1))
    for days, count in [(6, 2), (8, 1)]:
        alarms.tend(Now(days * 86_400, core.now.wall_s + days * 86_400))
        assert counts(alarms) == [("p1", "start", count)]


def test_who_acknowledged_outlasts_a_power_cut_and_is_published(broker, gateway_with):
    gateway, client = gateway_with(WEB).start(), broker.client("vitalgate/g/review/#")
    for device in ("p1", "p2"):
        for record in ONE:
            client.publish(f"in/s/{device}", record)
    wait_until(lambda: [alarm["event"] for alarm in board(gateway)["waiting"]] == ["end"] * 2)
    ids = {alarm["device"]: alarm["id"] for alarm in board(gateway)["waiting"]}
    assert review(gateway, {"type": "acknowledgement", "id": ids["p1"], "by": "A"}).status == 200
    gateway.kill()
    shutil.rmtree(gateway.runtime)
    assert [alarm["device"] for alarm in board(gateway.start())["waiting"]] == ["p2"]
    review(gateway, {"type": "acknowledgement", "id": ids["p1"], "by": "B", "undo": True})
    assert len(board(gateway)["waiting"]) == 2
    said = [("acknowledged", "A"), ("unacknowledged", "B")]
    wait_until(lambda: list(dict.fromkeys((r["verdict"], r["by"]) for r in client.heard())) == said)


def test_an_acknowledged_alarm_waits_again_when_its_value_gets_much_worse(tmp_path):
    alarms, _ = listed(tmp_path, core := Core(None, VITALS).send({"sys": 85}))

    def waiting_after(pressure):
        alarms.note_worse(core.wait(900).send({"sys": pressure}).gateway, core.now.wall_s)
        return [(alarm.value, alarm.told) for alarm in alarms.waiting()]

    assert waiting_after(70) == [(70, ())]
    alarms.note_told(alarms.waiting_groups()[0], "nurse")
    alarms.acknowledge([Acknowledgement(alarms.waiting()[0].id)])
    assert waiting_after(66) == waiting_after(80) == []
    assert waiting_after(55) == [(55, ())]
