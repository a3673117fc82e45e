"""What the core makes of the bridge's messages."""

import numpy as np
import pytest

from tests.support.core import T0, Core, config_of
from tests.support.hearts import beat_times, waveform
from vitalgate_edge.bluetooth.settings import Settings
from vitalgate_edge.builtin import model_path
from vitalgate_edge.core.events import Excuse

PRESET, TOPIC = 'preset = "bluetooth"', "bluetooth/p1"


def frames(rate_hz, size, **channels):
    count = len(next(iter(channels.values())))
    return [
        {"time": round(T0 + (first + size - 1) / rate_hz, 4)}
        | {name: values[first : first + size].tolist() for name, values in channels.items()}
        for first in range(0, count - size, size)
    ]


@pytest.mark.parametrize(
    ("model", "acc_hz"),
    [("ecg", 50), ("af-ppg", 50), ("af-rr", 50), ("activity", 50.6), ("activity", 52)],
)
def test_each_model_takes_its_own_messages_from_among_all(model, acc_hz):
    beats_s = beat_times(110, bpm=72)
    still = np.random.default_rng(0).normal(0, 0.005, (3, 110 * 50)) + np.c_[[0, 0.98, 0.1]]
    bodies = [
        *frames(130.17, 73, ecg=waveform("ecg", beats_s, 110, 130.17)),
        *frames(55.1, 40, ppg=380_000 - 500 * waveform("ppg", beats_s, 110, 55.1)),
        *frames(acc_hz, 36, **dict(zip(("acc_x", "acc_y", "acc_z"), still, strict=True))),
        *(
            {"time": T0 + int(at_s + 1), "heart_rate_bpm": 72, "rr_ms": [1000 * step_s]}
            for at_s, step_s in zip(beats_s[1:].tolist(), np.diff(beats_s).tolist(), strict=True)
        ),
    ]
    core = Core(model_path(f"builtin:{model}").read_bytes(), PRESET)
    answers = core.send_live(sorted(bodies, key=lambda body: body["time"]), TOPIC, 0.2).said()
    assert answers and not core.rejections
    assert {answer["status"] for answer in answers} <= {"ok", "uncertain"}
    if model != "activity":
        assert answers[-1]["heart_rate_bpm"] == pytest.approx(72, abs=2)


def test_bad_readings_raise_no_signal_and_say_why():
    core = Core(None, PRESET)
    good = {"spo2_percent": 97, "heart_rate_bpm": 60, "battery_percent": 80}
    core.send_live([{"time": T0 + second} | good for second in range(20)], TOPIC)
    core.output.excuses = {("s", "p1"): Excuse("the device is not worn", False)}
    bad = {"spo2_percent": None, "heart_rate_bpm": None}
    core.send_live([{"time": T0 + second} | bad for second in range(20, 60)], TOPIC)
    assert (core.episodes(), core.episodes(equipment=1)) == ([], [("start", "no_signal")])
    assert (core.state["status"], core.state["reason"]) == ("poor_signal", "the device is not worn")


@pytest.mark.parametrize(("stated", "alarms"), [("", []), ("silence_s = 900", ["no_signal"])])
def test_a_cuff_alarms_for_a_new_reading_and_may_then_sleep(stated, alarms):
    core = Core(None, f"{PRESET}\n{stated}")
    core.send({"time": T0 - 86_400, "systolic_mmhg": 85}, TOPIC)
    for minute in range(3):
        time = {"time": T0 + 60 * minute - 20}
        core.send(time | {"systolic_mmhg": 190}, TOPIC).send(time | {"battery_percent": 50}, TOPIC)
        core.output.excuses = {("s", "p1"): Excuse("the device sleeps", True)}
        core.wait(60)
    for _ in range(60):
        core.wait(60)
    assert [e for e in core.episodes("event", "name", "late") if not e[2]] == [
        ("start", "high_pressure", 0)
    ]
    assert [name for _, name in core.episodes(equipment=1)] == alarms


@pytest.mark.parametrize(
    ("stream", "inputs", "signals"),
    [
        (PRESET, ["ecg"], ("ecg",)),
        (PRESET, ["rr_ms"], ()),
        ('preset = "polar-ecg"', ["ecg"], ()),
        (f'{PRESET}\nchannels = {{ a = "ppg", b.path = "acc_z" }}', ["a", "b"], ("acc", "ppg")),
    ],
)
def test_only_signals_that_a_stream_reads_are_asked_for(stream, inputs, signals):
    config = config_of(stream, "[bluetooth]")
    assert Settings.of(config, lambda _: inputs).bluetooth.signals == signals
