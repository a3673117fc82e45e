"""The bytes of Polar's measurement service, PMD. Bad bytes raise `Refusal`, and nothing else."""

import math
import struct
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from vitalgate_edge.bluetooth.profiles import Fields, signed
from vitalgate_edge.errors import Refusal

CONTROL = "fb005c81-02e7-f387-1cad-8acd2d8df0c8"
DATA = "fb005c82-02e7-f387-1cad-8acd2d8df0c8"
LIST_SETTINGS, START, STOP = 1, 2, 3
ALREADY_SO = 6
REFUSALS = {
    3: "it does not offer that",
    10: "the adapter's packets are too small for it (the MTU must be at least 232)",
    12: "it is busy, or in another mode",
    13: "it is charging",
}
_FEATURES, _ANSWER, _STOPPED = 0x0F, 0xF0, 0x01
_RATE, _FACTOR = 0, 5
# Rate, bits, range, channels and factor.
_SETTING_BYTES = {_RATE: 2, 1: 2, 2: 2, 4: 1, _FACTOR: 4}
_COMPRESSED = 0x80
# A real frame holds well under a tenth of this.
_MAX_SAMPLES = 2000


class Kind(IntEnum):
    """Each is named after its signal in the config."""

    ecg = 0
    ppg = 1
    acc = 2


_WANTED_RATE_HZ = {Kind.ecg: 130, Kind.ppg: 55, Kind.acc: 50}
# For each kind and format of frame: its channels, the bytes of a value, and how many of its units
# make a mV, a g, or a count of light.
_LAYOUTS: dict[tuple[int, int], tuple[int, int, int]] = {
    (Kind.ecg, 0): (1, 3, 1000),
    (Kind.ppg, 0): (4, 3, 1),
    (Kind.ppg, _COMPRESSED): (4, 3, 1),
    (Kind.acc, 1): (3, 2, 1000),
    (Kind.acc, _COMPRESSED): (3, 2, 1),
    (Kind.acc, _COMPRESSED | 1): (3, 2, 1000),
}


class Answer(NamedTuple):
    opcode: int
    kind: int
    status: int
    has_more: bool
    parameters: bytes


class Frame(NamedTuple):
    kind: Kind
    last_sample_ns: int
    """On the strap's clock."""
    columns: list[list[int]]
    """Each channel's values, as they were sent."""
    per_unit: int


def offered(features: bytes) -> list[Kind]:
    """From what reading the control point gives."""
    mask = features[1] if len(features) > 1 and features[0] == _FEATURES else 0
    return [kind for kind in Kind if mask >> kind & 1]


def answer(data: bytes) -> Answer | None:
    """None for the control point's other messages."""
    if len(data) < 4 or data[0] != _ANSWER:
        return None
    return Answer(data[1], data[2], data[3], any(data[4:5]) and not data[3], data[5:])


def stopped(data: bytes) -> list[Kind]:
    """The streams that the sensor says it has stopped by itself."""
    return [kind for kind in Kind if kind in data[1:] and data[0] == _STOPPED]


def _settings(parameters: bytes) -> dict[int, list[int]]:
    fields, found = Fields(parameters), {}
    while fields.left > 1 and (size := _SETTING_BYTES.get(setting := fields.unsigned(1))):
        found[setting] = [fields.unsigned(size) for _ in range(fields.unsigned(1))]
    return {setting: values for setting, values in found.items() if values}


def start_settings(kind: Kind, listed: bytes) -> bytes:
    """From those that the sensor lists: the rate nearest to ours, and the most of all else."""
    chosen, wanted_hz = b"", _WANTED_RATE_HZ[kind]
    for setting, values in _settings(listed).items():
        value = min(values, key=lambda hz: abs(hz - wanted_hz)) if setting == _RATE else max(values)
        if setting != _FACTOR:
            chosen += bytes([setting, 1]) + value.to_bytes(_SETTING_BYTES[setting], "little")
    return chosen


def factor(parameters: bytes) -> float:
    """What the answer to a start says to multiply the samples by."""
    if not (values := _settings(parameters).get(_FACTOR)):
        return 1.0
    (number,) = struct.unpack("<f", values[0].to_bytes(4, "little"))
    if not 0 < number < math.inf:
        raise Refusal("its factor is not a positive number")
    return float(number)


def frame(data: bytes) -> Frame:
    fields = Fields(data)
    kind, time_ns, form = fields.unsigned(1) & 0x3F, fields.unsigned(8), fields.unsigned(1)
    if (kind, form) not in _LAYOUTS:
        raise Refusal(f"it is a frame of type {kind} and format {form}, which is not known")
    channels, size, per_unit = _LAYOUTS[kind, form]
    plain = fields.take(channels * size if form & _COMPRESSED else fields.left)
    if not plain or len(plain) % (channels * size):
        raise Refusal("it does not hold whole samples")
    values = [
        int.from_bytes(plain[at : at + size], "little", signed=True)
        for at in range(0, len(plain), size)
    ]
    # A compressed frame goes on with blocks of differences, each from the sample before.
    while fields.left:
        bits, count = fields.unsigned(1), fields.unsigned(1) * channels
        if bits > 32 or len(values) + count > _MAX_SAMPLES * channels:
            raise Refusal("it has an impossible block of samples")
        packed = fields.unsigned((bits * count + 7) // 8)
        values += [signed(packed >> place * bits, bits) for place in range(count)]
    columns = [values[channel::channels] for channel in range(channels)]
    if form & _COMPRESSED:
        columns = [list(accumulate(column)) for column in columns]
    return Frame(Kind(kind), time_ns, columns, per_unit)


def channels_of(frame: Frame, factor: float) -> dict[str, list[float]]:
    """The ECG in mV, acceleration in g, and the PPG as the mean of its three light sensors."""
    if frame.kind is Kind.ecg:
        return {"ecg": [value / frame.per_unit for value in frame.columns[0]]}
    if frame.kind is Kind.ppg:
        return {"ppg": [round(sum(lit) / 3, 1) for lit in zip(*frame.columns[:3], strict=True)]}
    to_mg = 1000 * factor / frame.per_unit
    return {
        f"acc_{axis}": [round(value * to_mg) / 1000 for value in column]
        for axis, column in zip("xyz", frame.columns, strict=True)
    }
