"""Someone who is admitted must be seen, and what they are given must work."""

import pytest

from tests.support.core import Core
from tests.support.scenes import VITALS, each_second
from vitalgate_edge.errors import UserError


def lost(core):
    return core.episodes("event", "person", equipment=1)


def idle(core, seconds):
    for _ in range(seconds):
        core.wait(1)
    return core


@pytest.mark.parametrize("values", [None, {"hr": 255, "spo2": 255}, {"hr": 70, "spo2": 255}])
def test_a_sensor_that_fails_as_it_is_given_to_someone_is_missed(values):
    core = each_second(Core(None, VITALS), 20, hr=70, spo2=97).admit("bed-1", "p1")

    def go_on(seconds):
        return each_second(core, seconds, **values) if values else idle(core, seconds)

    assert not lost(go_on(25))
    assert lost(go_on(10)) == [("start", "bed-1")]
    assert all(core.episodes("reason", equipment=1)[0])
    assert lost(each_second(core, 5, hr=70, spo2=97))[1:] == [("end", "bed-1")]


def test_a_sensor_that_goes_on_working_is_not_missed():
    core = each_second(Core(None, VITALS), 20, hr=70, spo2=97).admit("bed-1", "p1")
    assert not lost(each_second(core, 300, hr=70, spo2=97))


def test_a_sensor_that_never_gives_a_reading_is_missed_only_on_someone_admitted():
    assert not lost(each_second(Core(None, VITALS), 100, spo2=255))
    core = each_second(Core(None, VITALS).admit("bed-1", "p1").wait(3600), 25, spo2=255)
    assert not lost(core) and lost(each_second(core, 10, spo2=255)) == [("start", "bed-1")]


def test_a_cuff_keeps_its_own_pace_for_the_next_person():
    core = each_second(Core(None, VITALS), 4 * 3600, 3600, sys=120).admit("bed-1", "p1")
    assert not lost(core.wait(7200)) and lost(core.wait(7200)) == [("start", "bed-1")]


def slow_cuff(readings):
    """Its clock is three minutes slow. The last reading is the next patient's."""
    core = Core(None, VITALS).admit("first", "p1")
    for _ in range(readings):
        core.wait(3600).send({"time": core.now.wall_s - 180, "sys": 120})
    core.wait(600).discharge("first").admit("next", "p1").wait(60)
    return idle(core.send({"time": core.now.wall_s - 180, "sys": 70}), 60)


def test_two_readings_show_that_a_cuffs_clock_is_slow():
    assert slow_cuff(2).episodes("name", "person", "late") == [("low_pressure", "next", 0)]


def test_a_reading_that_may_be_the_last_patients_does_not_leave_the_next_one_quiet():
    ((person, reason),) = slow_cuff(1).episodes("person", "reason", equipment=1)
    assert person == "next" and "clock" in reason


@pytest.mark.parametrize("limits", [{"low_oxygen": {"below": 0.88}}, {"fever": {"above": 100.4}}])
def test_a_limit_in_another_unit_is_refused(limits):
    with pytest.raises(UserError, match="must be between"):
        Core(None, VITALS).admit("bed-1", "p1", limits=limits)


def test_a_device_that_the_config_renames_is_given_by_its_new_id():
    with pytest.raises(UserError, match="calls mac1 p17"):
        Core(None, VITALS + 'wearers = { mac1 = "p17" }').admit("bed-1", "mac1")
