"""Decode the Bluetooth SIG's standard measurements. Bad bytes raise `Refusal`, and nothing else."""

import math
from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from vitalgate_edge.bluetooth.status import Condition
from vitalgate_edge.errors import Refusal

_MMHG_PER_KPA = 7.50062
_FASTEST_PULSE_BPM = 400
# An oximeter's status: an early estimate, demonstration, test, calibrating, unavailable,
# questionable or invalid.
_UNTRUSTED_STATUS = 0b1111_1100_0100_0000
_FROM_STORAGE = 1 << 9
# Its sensor's status: off the user, displaced or unplugged; and any bit but "display updating".
_SENSOR_OFF, _SENSOR_FAULT = 0b1010_1000_0000_0000, 0b1111_1111_1111_1110
# A cuff's status: movement, a loose cuff or a wrong position. An irregular pulse is no fault.
_CUFF_FAULT = 0b10_0011


class Reading(NamedTuple):
    values: dict[str, Any]
    """By channel, in the channel's unit. A value that cannot be trusted is None."""
    condition: Condition = Condition.OK
    taken: datetime | None = None
    """By the device's own clock, which has no zone."""


class Fields:
    """Takes little-endian fields from the front of a message."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    @property
    def left(self) -> int:
        return len(self._data) - self._at

    def take(self, size: int) -> bytes:
        if size > self.left:
            raise Refusal("it ends before its last field")
        self._at += size
        return self._data[self._at - size : self._at]

    def unsigned(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def sfloat(self) -> float:
        return _medical_float(self.unsigned(2), 12, 4)

    def date(self) -> datetime | None:
        year, (month, day, hour, minute, second) = self.unsigned(2), self.take(5)
        try:
            return datetime(year, month, day, hour, minute, second)
        except ValueError:  # zeros stand for a date that is not known
            return None


def signed(number: int, bits: int) -> int:
    """The lowest bits of a number, as two's complement."""
    half = 1 << bits >> 1
    return ((number + half) & ((1 << bits) - 1)) - half


def _medical_float(raw: int, mantissa_bits: int, exponent_bits: int) -> float:
    """IEEE 11073's decimal float. Its five special values, infinities included, give NaN."""
    if abs(raw - (1 << mantissa_bits - 1)) <= 2:
        return math.nan
    return float(f"{signed(raw, mantissa_bits)}e{signed(raw >> mantissa_bits, exponent_bits)}")


def _up_to(limit: float, value: float) -> float | None:
    """Devices also send zero, or all ones, where they have no reading."""
    return round(value, 2) if 0 < value <= limit else None


def _judged(values: dict[str, Any], condition: Condition, taken: datetime | None = None) -> Reading:
    if condition is not Condition.OK:
        values = dict.fromkeys(values)
    elif all(value is None for value in values.values()):
        condition = Condition.POOR_SIGNAL
    return Reading(values, condition, taken)


def heart_rate(data: bytes) -> Reading:
    fields = Fields(data)
    flags = fields.unsigned(1)
    rate_bpm = fields.unsigned(2 if flags & 1 else 1)
    fields.take(2 if flags & 8 else 0)  # energy
    values: dict[str, Any] = {"heart_rate_bpm": _up_to(_FASTEST_PULSE_BPM, rate_bpm)}
    if flags & 16 and fields.left:
        ticks = [fields.unsigned(2) for _ in range((fields.left + 1) // 2)]
        values["rr_ms"] = [round(count / 1.024, 1) or None for count in ticks]
    if flags & 6 == 4:  # it can sense contact, and senses none
        return _judged(values, Condition.NOT_WORN)
    return _judged(values, Condition.OK if rate_bpm else Condition.NO_PULSE)


def oximeter_continuous(data: bytes) -> Reading:
    fields = Fields(data)
    flags, values = fields.unsigned(1), _oxygen_and_pulse(fields)
    fields.take(4 * (flags & 3).bit_count())  # the same pair, averaged faster and slower
    return _judged(values, _oximeter_condition(fields, flags >> 2, is_dated=False))


def oximeter_spot(data: bytes) -> Reading:
    fields = Fields(data)
    flags, values = fields.unsigned(1), _oxygen_and_pulse(fields)
    date = fields.date() if flags & 1 else None
    taken = None if flags & 16 else date  # its clock is not set
    return _judged(values, _oximeter_condition(fields, flags >> 1, taken is not None), taken)


def _oxygen_and_pulse(fields: Fields) -> dict[str, Any]:
    return {
        "spo2_percent": _up_to(100, fields.sfloat()),
        "heart_rate_bpm": _up_to(_FASTEST_PULSE_BPM, fields.sfloat()),
    }


def _oximeter_condition(fields: Fields, flags: int, is_dated: bool) -> Condition:
    status, sensor = fields.unsigned(2 if flags & 1 else 0), fields.unsigned(3 if flags & 2 else 0)
    if sensor & _SENSOR_OFF:
        return Condition.NOT_WORN
    is_of_unknown_age = status & _FROM_STORAGE and not is_dated
    is_bad = status & _UNTRUSTED_STATUS or sensor & _SENSOR_FAULT or is_of_unknown_age
    return Condition.POOR_SIGNAL if is_bad else Condition.OK


def temperature(data: bytes) -> Reading:
    fields = Fields(data)
    flags, degrees = fields.unsigned(1), _medical_float(fields.unsigned(4), 24, 8)
    values = {"temperature_c": _up_to(100, (degrees - 32) / 1.8 if flags & 1 else degrees)}
    return _judged(values, Condition.OK, fields.date() if flags & 2 else None)


def blood_pressure(data: bytes) -> Reading:
    fields = Fields(data)
    flags = fields.unsigned(1)
    scale = _MMHG_PER_KPA if flags & 1 else 1
    values = {
        "systolic_mmhg": _up_to(400, fields.sfloat() * scale),
        "diastolic_mmhg": _up_to(400, fields.sfloat() * scale),
    }
    fields.take(2)  # the mean pressure
    taken = fields.date() if flags & 2 else None
    # Beurer's BM85 sends a user's number that its flags leave out, and its pulse high byte first.
    is_beurer = flags & 0b1_1100 == 0b1_0100 and fields.left == 5
    if flags & 4:
        pulse = fields.take(2)
        rate_bpm = pulse[1] if is_beurer and not pulse[0] else Fields(pulse).sfloat()
        values["heart_rate_bpm"] = _up_to(_FASTEST_PULSE_BPM, rate_bpm)
    fields.take(1 if flags & 8 or is_beurer else 0)
    is_bad = flags & 16 and fields.unsigned(2) & _CUFF_FAULT
    return _judged(values, Condition.POOR_SIGNAL if is_bad else Condition.OK, taken)


def battery_percent(data: bytes) -> int | None:
    return data[0] if data and data[0] <= 100 else None


def uuid(short: int) -> str:
    return f"{short:08x}-0000-1000-8000-00805f9b34fb"


class Profile(NamedTuple):
    title: str
    service: str
    decode: Callable[[bytes], Reading]
    is_continuous: bool
    """Otherwise the device sleeps between readings, and may hand over stored ones just once."""


# By the measurement's characteristic.
PROFILES = {
    uuid(0x2A37): Profile("heart rate", uuid(0x180D), heart_rate, True),
    uuid(0x2A5F): Profile("oxygen", uuid(0x1822), oximeter_continuous, True),
    uuid(0x2A5E): Profile("oxygen", uuid(0x1822), oximeter_spot, False),
    uuid(0x2A1C): Profile("temperature", uuid(0x1809), temperature, False),
    uuid(0x2A35): Profile("blood pressure", uuid(0x1810), blood_pressure, False),
}
BATTERY = uuid(0x2A19)
# Current Time and Date Time, which both begin with a date.
CLOCKS = uuid(0x2A2B), uuid(0x2A08)
