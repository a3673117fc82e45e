"""Made-up wearers who are well or ill, for the core."""

import pytest

from tests.support.core import T0, frames, noise
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.model.card import Input, Window

TOPIC = 'topic = "in/{device}"\n'
VITALS = TOPIC + (
    'channels = { heart_rate_bpm = "hr", spo2_percent = "spo2", temperature_c = "t", '
    'systolic_mmhg = "sys", battery_percent = "battery", fallen = "fallen" }\n'
)
STRAP = toy_model([Input("rr_ms", interval_s=0.001)], Window(96, 16, 1.3, events=True), gain=-1)
RECORDS, WINDOWS = toy_model(), toy_model(window=WINDOW)
ILL, WELL, HOUR = 2, -2, 3600


def records(start_s, *levels, step_s=1):
    return [{"time": T0 + start_s + i * step_s, "a": a, "b": a} for i, a in enumerate(levels)]


def signal(start_s, seconds, level):
    return frames(noise(16 * seconds, int(abs(start_s))) + level, 4, T0 + start_s)


def rows(start_s, seconds, level):
    return records(start_s, *[level] * seconds)


def each_second(core, seconds, every_s=1, **values):
    for _ in range(seconds // every_s):
        core.wait(every_s).send({"time": core.now.wall_s, **values})
    return core


def beats(core, seconds, interval_ms):
    for beat in range(int(1000 * seconds / interval_ms)):
        rr_ms = interval_ms + beat % 2 / 10  # or they would be a flat line
        core.wait(rr_ms / 1000).send({"time": core.now.wall_s, "rr_ms": [rr_ms]})
    return core


BOTH = pytest.mark.parametrize(
    ("model", "data"), [(RECORDS, rows), (WINDOWS, signal)], ids=["records", "windows"]
)
