"""Each patient's data stays in their own stay, and an erase takes one stay and no more."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.edge.dashboards.support import WELL
from tests.edge.history.support import ONE_EPISODE, day, signal
from tests.support.models import toy_model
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
    assert ward.history.alarms("", 50) == ([], [])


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
