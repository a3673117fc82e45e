"""CPU for each shape of message, through the core with a trivial model and no broker.

Usage: python -m tests.benchmarks.payloads

The values are simulated. Each shape is timed at its usual size, at ten times that, and with stamps
that jitter, as a phone's do. Beside each figure is its ratio to a native message of the same
samples and stamps: one stamp, or one for each sample.
"""

import json
import time

import cbor2
import numpy as np

from tests.support.core import T0, Core
from tests.support.models import toy_model
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Window

RATE_HZ, MESSAGES, BATCH = 50, 400, 50
ROUNDS = 5
# The mean delay of a stamp that jitters.
JITTER_S = 0.008
TOPIC = 'topic = "in/{device}"\n'


def senml(times, x):
    return [
        {"n": f"d:{name}", "t": t, "v": v}
        for t, row in zip(times, x.tolist(), strict=True)
        for name, v in zip("xyz", row, strict=True)
    ]


def senml_cbor(times, x):
    labels = {"n": 0, "t": 6, "v": 2}
    return cbor2.dumps([{labels[key]: v for key, v in each.items()} for each in senml(times, x)])


def native(times, x):
    return {"time": times[0], **columns(x)}


def native_record(_times, x):
    return {"x": x[0, 0]}


def native_stamped(times, x):
    return {"time": times, **columns(x)}


def columns(x):
    return dict(zip("xyz", x.T.tolist(), strict=False))


def sensor_logger(times, x, sensors=("totalacceleration",)):
    rows = [dict(zip("xyz", row, strict=True)) for row in x.tolist()]
    records = [
        {"name": name, "time": round(t * 1e9), "values": row}
        for t, row in zip(times, rows, strict=True)
        for name in sensors
    ]
    return {"deviceId": "d", "payload": records}


def iphone(times, x):
    return sensor_logger(times, x, ("accelerometer", "gravity"))


def polar_hr(times, x):
    contact = {"contactStatus": True, "contactStatusSupported": True}
    return {"phoneTimestamp": round(times[-1] * 1000), "data": [columns(x) | contact]}


def binary(times, x):
    return np.float64(times[0]).tobytes() + x.astype("<f4").tobytes()


def polar_ecg(times, x):
    data = [
        {"timeStamp": round((t - T0) * 1e9), "x": v}
        for t, (v,) in zip(times, x.tolist(), strict=True)
    ]
    return {"phoneTimestamp": round(times[-1] * 1000), "data": data}


BINARY = 'format = "binary"\nheader.time = "<f8"\nsample = { x = "<f4", y = "<f4", z = "<f4" }'
PHONE = 'preset = "sensor-logger"\n' + "".join(
    f'channels.{x} = {{ path = "totalacceleration.{x}", scale = 0.102, '
    f'otherwise = ["accelerometer.{x}", "gravity.{x}"] }}\n'
    for x in "xyz"
)
POLAR_ECG = 'preset = "polar-ecg"\nchannels.x.scale = 0.001'
# For each shape: its config, channels, usual samples a message, and makers of its messages and of
# native ones.
SHAPES = {
    "native, one stamp": ("", 3, 25, native, native),
    "native, a stamp for each sample": ("", 3, 25, native_stamped, native_stamped),
    "binary": (BINARY, 3, 25, binary, native),
    "`sensor-logger`, Android": (PHONE, 3, 25, sensor_logger, native_stamped),
    "`sensor-logger`, iOS": (PHONE, 3, 25, iphone, native_stamped),
    "`polar-ecg`": (POLAR_ECG, 1, 73, polar_ecg, native_stamped),
    "`polar-hr`": ('preset = "polar-hr"', 1, 2, polar_hr, native),
    "`senml`": ('preset = "senml"', 3, 5, senml, native_stamped),
    "`senml-cbor`": ('preset = "senml-cbor"', 3, 5, senml_cbor, native_stamped),
    "`theengs`": (
        'preset = "theengs"',
        1,
        1,
        lambda _, x: {"id": "d", "rssi": -60, "x": x[0, 0]},
        native_record,
    ),
    "`esphome`": ('preset = "esphome"', 1, 1, lambda _, x: b"%f" % x[0, 0], native_record),
}


def messages_of(channels, samples, make, jitter_s):
    random = np.random.default_rng(0)
    x = random.normal(size=(MESSAGES, samples, channels)).round(4)
    times = T0 + np.arange(MESSAGES * samples).reshape(MESSAGES, samples) / RATE_HZ
    times += random.exponential(jitter_s, times.shape)
    bodies = [make(*pair) for pair in zip(times.tolist(), x, strict=True)]
    return [
        Incoming(b"in/d", b if isinstance(b, bytes) else json.dumps(b).encode(), 1) for b in bodies
    ]


def cpu_us(config, model, messages):
    core = Core(model, TOPIC + config)
    began_s = time.process_time()
    for start in range(0, MESSAGES, BATCH):
        core.receive(messages[start : start + BATCH])
    used_s = time.process_time() - began_s
    assert set(core.statuses) == {"ok"}, (set(core.statuses), core.reasons[:1])
    return used_s / MESSAGES * 1e6


def cell(config, channels, samples, makers, jitter_s=0):
    """The least of some rounds, which alternate with those of the native message."""
    model = toy_model("xyz"[:channels], Window(200, 50, RATE_HZ) if samples > 1 else None)
    ours, theirs = (messages_of(channels, samples, each, jitter_s) for each in makers)
    rounds = [(cpu_us(config, model, ours), cpu_us("", model, theirs)) for _ in range(ROUNDS)]
    own_us, native_us = np.min(rounds, 0)
    return f"{own_us:.0f}" + f" ({own_us / native_us:.1f}x)" * bool(config)


if __name__ == "__main__":
    print(
        "| Shape | Channels x samples | Usual size | Ten times the samples | Stamps that jitter |"
    )
    print("|---" * 5 + "|")
    for name, (config, channels, samples, *makers) in SHAPES.items():
        sizes = [(samples, 0), (10 * samples, 0), (samples, JITTER_S)][: 3 if samples > 1 else 1]
        cells = [cell(config, channels, count, makers, jitter_s) for count, jitter_s in sizes]
        row = f"| {name} | {channels} x {samples} | {' | '.join(cells)} |"
        print(row + " |" * (3 - len(cells)), flush=True)
