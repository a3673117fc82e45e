"""Each patient's data stays in their own stay, and an erase takes one stay and no more."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.edge.dashboards.support import WELL
from tests.edge.history.support import ONE_EPISODE, day, signal
from tests.support.core import T0, Core, frames
from tests.support.models import RATE_HZ, toy_model
from vitalgate_edge.history import queries
from vitalgate_edge.history.reviews import AlarmVerdict
from vitalgate_edge.storage import requests, reserve


def stays(ward):
    with ward.saved().history.reading() as db:
        return [(stay["stay"], stay["discharged"] is not None) for stay in queries.stays(db)]


def test_a_discharge_keeps_one_patient_from_the_next_also_after_a_kill(ward_with):
    ward = ward_with().play(signal((30, -2), (30, 2)))
    unsaved = ward.discharge("p1").history.unsaved()
    ward.saved().history.on_resume(unsaved, [])
    ward.play(signal((20, -2))).saved()
    (episode,) = ward.report(stay=0)["episodes"]
    assert (episode["event"], episode["acknowledged"]) == ("abandoned", None)
    assert (ward.report()["episodes"], ward.signals()) == ([], [])
    assert day(ward)["worn_s"] == pytest.approx(20, abs=2)
    assert ward.history.latest_episodes("", 50) == ward.alarms.waiting() == []


def backlog(ward, start_s, *stretches):
    return ward.send_all(frames(signal(*stretches), RATE_HZ, start_s))


def people(ward):
    with ward.saved().history.reading() as db:
        keys = "device", "person", "person_name"
        return [(*(s[key] for key in keys), not s["discharged"]) for s in queries.stays(db)]


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_backlog_goes_to_the_earlier_stay_and_never_to_the_next_patient(ward_with, is_erased):
    ward = ward_with(stream="record = true").admit("bed-1", "p1", name="A")
    ward.play(signal((10, -2))).wait(7200).ask("erase" if is_erased else "discharge", "bed-1")
    ward.admit("bed-1", "p1", name="B").wait(60).play(signal((20, -2)))
    backlog(ward, T0 + 3600, *ONE_EPISODE).wait(5).saved()
    assert {d["late"] for d in ward.said() if T0 + 3600 < d["time"] < T0 + 4000} == {1}
    assert people(ward) == [("p1", "bed-1", "A", False), ("p1", "bed-1", "B", True)][is_erased:]
    assert (ward.report()["episodes"], day(ward)["worn_s"]) == ([], pytest.approx(20, abs=2))
    assert [len(found.times_s) for found in ward.signals()] == [20 * RATE_HZ]
    if not is_erased:
        (episode,) = (e for e in ward.report(stay=0)["episodes"] if not e["equipment"])
        assert (episode["late"], episode["event"], episode["has_signal"]) == (1, "end", True)
        assert [len(found.times_s) for found in ward.signals(stay=0)] == [150 * RATE_HZ]


def test_a_backlog_that_spans_a_discharge_is_parted_there(ward_with):
    ward = ward_with(stream="record = true").play(signal((10, -2))).wait(3600).discharge("p1")
    end_s = ward.people.handover_of("p1").time_s
    backlog(ward.wait(3600).play(signal((10, -2))), round(end_s) - 30.5, (60, -2)).wait(5).saved()
    (earlier,), (later,) = ward.signals(stay=0), ward.signals()
    assert earlier.times_s[-1] < end_s <= later.times_s[0] + 1e-5
    assert len(earlier.times_s) + len(later.times_s) == 80 * RATE_HZ
    worn_s = [day(ward, stay=at)["worn_s"] for at in (0, 1)]
    assert worn_s == pytest.approx([40, 40], abs=3)


def test_the_next_patients_device_may_have_a_clock_that_is_behind(ward_with):
    ward = ward_with(stream="record = true").play(signal((10, -2))).discharge("p1")
    ward.send_all(frames(signal((120, 2)), RATE_HZ, T0 - 7200), 1).saved()
    assert [(e["event"], e["late"]) for e in ward.report()["episodes"]] == [("start", 0)]
    assert ward.signals()[0].times_s[-1] == pytest.approx(T0 - 7080, abs=1)


def test_a_stay_knows_its_person_through_a_new_name_and_a_change_of_hands(ward_with):
    ward = ward_with(toy_model()).send(WELL).send(WELL, "in/p2").admit("p1", "p1", name="A")
    ward.admit("bed-2", "p2", name="B").wait(60).send(WELL, "in/p2").admit("bed-2", name="C")
    expected = [("p1", "p1", "A", True), ("p2", "p2", None, False), ("p2", "bed-2", "C", True)]
    assert people(ward) == expected


@pytest.mark.parametrize("how", ["admitted", "discharged", "while the history was off"])
def test_a_device_that_the_gateway_had_forgotten_still_changes_hands(ward_with, how):
    ward = ward_with(toy_model()).admit("bed-1", "p1").send(WELL).saved()
    ward.history.on_tick()
    del ward.gateway.streams["s"].wearers["p1"]
    if how == "discharged":
        assert ward.ask("discharge", "bed-1") == "its history is kept apart"
    elif how == "admitted":
        ward.admit("bed-2", "p1")
    else:
        Core.admit(ward, "bed-2", "p1").saved().history.on_resume(b"", [])
    ward.wait(60).send(WELL)
    assert [(person, is_open) for _, person, _, is_open in people(ward)] == [
        ("bed-1", False),
        ("p1" if how == "discharged" else "bed-2", True),
    ]


def test_a_command_that_is_served_again_ends_no_second_stay(ward_with):
    ward = ward_with().play(signal((10, -2)))
    assert ward.ask("discharge", "p1") == "its history is kept apart"
    ward.play(signal((10, -2))).saved()
    ward.history.on_request(requests.Request("discharge", "p1", id="request-1"))
    assert stays(ward) == [(1, True), (2, False)]
    assert ward.ask("discharge", "p7", id="request-2") is None


def test_an_erase_takes_one_stay_and_its_number_is_not_given_again(ward_with):
    ward = ward_with()
    for _ in range(2):
        ward.play(signal(*ONE_EPISODE)).discharge("p1")
    ward.play(signal(*ONE_EPISODE)).ask("erase", "p1", stay=2)
    assert stays(ward) == [(1, True), (3, False)]
    assert [ward.report(stay=at)["episodes"][0]["has_signal"] for at in (0, 1)] == [True, True]
    assert ward.ask("erase", "p1") == "its history is erased"
    ward.play(signal((10, -2))).saved().ask("erase", "p1", stay=3)
    assert stays(ward) == [(1, True), (4, False)]


def test_erasing_leaves_no_trace_in_the_file(ward_with):
    ward = ward_with(toy_model())
    for device in ("patient-17", "p1"):
        value = 1234.5678 if device == "patient-17" else 3
        ward.send_all([{"a": value, "b": 3}] * 2 + [WELL] * 3, 1, f"in/{device}")
    episode = ward.saved().report(device="patient-17")["episodes"][0]
    ward.history.review([AlarmVerdict(episode["wearer"], episode["id"], "true", note="private")])
    secrets = b"patient-17", b"private", np.float32(1234.5678).tobytes()

    def found():
        content = b"".join(file.read_bytes() for file in ward.path.parent.iterdir())
        return [secret in content for secret in secrets]

    assert all(found())
    ward.ask("erase", "patient-17")
    assert not any(found())
    assert ward.report()["episodes"][0]["has_signal"]


def test_a_full_disk_gets_room_for_a_request_from_the_reserve(tmp_path, monkeypatch):
    reserve.refill(tmp_path)
    size = (path := tmp_path / "reserve").stat().st_size
    requests.leave(tmp_path, requests.Request("discharge", "p1")).close()
    assert path.stat().st_size == size
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0))
    for _ in range(2):
        reserve.make_room(tmp_path, size)
        reserve.refill(tmp_path)
    left = path.stat().st_size
    requests.leave(tmp_path, requests.Request("discharge", "p1")).close()
    assert 0 < path.stat().st_size < left < size / 10
