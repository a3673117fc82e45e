"""A measure is a named number about a wearer. Only this table knows the usual ones by name."""

import math
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct


class Measure(Struct, frozen=True, omit_defaults=True):
    name: Annotated[str, Meta(min_length=1, max_length=256)]
    title: str | None = None
    unit: str | None = None
    decimals: Annotated[int, Meta(ge=0, le=40)] = 1
    """As many as a reader needs."""


class Usual(NamedTuple):
    measure: Measure
    lowest: float = -math.inf
    highest: float = math.inf
    """A device that sends a value outside these has no reading."""
    no_reading: float | None = None
    """A value between them that devices send for the same purpose."""
    is_equipment: bool = False
    is_detail: bool = False
    """It is no vital sign, so a ward's cards leave it out."""

    def is_possible(self, value: float) -> bool:
        return self.lowest <= value <= self.highest and value != self.no_reading


HEART_RATE, BEAT_INTERVAL = "heart_rate_bpm", "rr_ms"
USUAL = {
    usual.measure.name: usual
    for usual in [
        Usual(Measure(HEART_RATE, "Heart rate", "bpm", 0), 5, 350, no_reading=255),
        Usual(Measure("spo2_percent", "SpO2", "%", 0), 10, 100),
        Usual(Measure("temperature_c", "Temperature", "°C", 1), 10, 47),
        Usual(Measure("systolic_mmhg", "Systolic pressure", "mmHg", 0), 20, 350),
        Usual(Measure("diastolic_mmhg", "Diastolic pressure", "mmHg", 0), 5, 250),
        Usual(Measure("breaths_per_min", "Breathing", "/min", 0), 0, 150),
        Usual(Measure("rmssd_ms", "RMSSD", "ms", 0), 0, 5000, is_detail=True),
        Usual(Measure("battery_percent", "Battery", "%", 0), 0, 100, is_equipment=True),
    ]
}
COUNTS = {"normal_beats": False, "supraventricular_beats": True, "ventricular_beats": True}
"""These count the beats of one hop, so a report adds them up. True if such beats are a finding."""
EVENTS = {"pause_s": 2, "supraventricular_run_beats": 3, "ventricular_run_beats": 3}
"""These give the length of what ended in one hop. A report tells of those at least so long."""
IN_EVERY_DIAGNOSIS = (HEART_RATE, "rmssd_ms")
"""These keys are null, and not absent, in a stream that lacks the measure."""


def measure_named(name: str, unit: str | None = None, decimals: int = 2) -> Measure:
    """The usual measure of that name, if there is one."""
    return USUAL[name].measure if name in USUAL else Measure(name, None, unit, decimals)


def is_equipment(name: str) -> bool:
    return name in USUAL and USUAL[name].is_equipment
