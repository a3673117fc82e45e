"""CPU for each shape of message, through the core with a trivial model and no broker.

Usage: python -m tests.benchmarks.payloads

The values are simulated. Each shape is timed at its usual size, at ten times that, and with stamps
that jitter, as a phone's do. Beside each figure is its ratio to a native message of the same
samples, with one stamp.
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
ROUNDS = 3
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


def columns(x):
    return dict(zip("xyz", x.T.tolist(), strict=False))


def sensor_logger(times, x):
    rows = [dict(zip("xyz", row, strict=True)) for row in x.tolist()]
    records = [
        {"name": "accelerometer", "time": round(t * 1e9), "values": row}
        for t, row in zip(times, rows, strict=True)
    ]
    return {"deviceId": "d", "payload": records}


def polar_ecg(times, x):
    data = [
        {"timeStamp": round((t - T0) * 1e9), "x": v}
        for t, (v,) in zip(times, x.tolist(), strict=True)
    ]
    return {"phoneTimestamp": round(times[-1] * 1000), "data": data}


# For each shape: its config, channels, usual samples a message, and a maker of messages.
SHAPES = {
    "native, one stamp": ("", 3, 25, native),
    "native, a stamp each": ("", 3, 25, lambda t, x: {"time": t, **columns(x)}),
    "binary": (
        'format = "binary"\nheader.time = "<f8"\nsample = { x = "<f4", y = "<f4", z = "<f4" }',
        3,
        25,
        lambda t, x: np.float64(t[0]).tobytes() + x.astype("<f4").tobytes(),
    ),
    "sensor-logger": (
        'preset = "sensor-logger"\n'
        + "".join(f'channels.{x} = "accelerometer.{x}"\n' for x in "xyz"),
        3,
        25,
        sensor_logger,
    ),
    "polar-ecg": ('preset = "polar-ecg"', 1, 73, polar_ecg),
    "polar-hr": (
        'preset = "polar-hr"',
        1,
        2,
        lambda t, x: {
            "phoneTimestamp": round(t[-1] * 1000),
            "data": [columns(x) | {"contactStatus": True}],
        },
    ),
    "senml": ('preset = "senml"', 3, 5, senml),
    "senml-cbor": ('preset = "senml-cbor"', 3, 5, senml_cbor),
    "theengs": ('preset = "theengs"', 1, 1, lambda _, x: {"id": "d", "rssi": -60, "x": x[0, 0]}),
    "esphome": ('preset = "esphome"', 1, 1, lambda _, x: b"%f" % x[0, 0]),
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


def cell(config, channels, samples, make, jitter_s=0):
    """The least of some rounds, which alternate with those of the native message."""
    model = toy_model("xyz"[:channels], Window(200, 50, RATE_HZ) if samples > 1 else None)
    ours, theirs = (messages_of(channels, samples, each, jitter_s) for each in (make, native))
    rounds = [(cpu_us(config, model, ours), cpu_us("", model, theirs)) for _ in range(ROUNDS)]
    own_us, native_us = np.min(rounds, 0)
    return f"{own_us:.0f} ({own_us / native_us:.1f}x)"


if __name__ == "__main__":
    print("| Shape | Channels x samples | CPU µs | Ten times the samples | Stamps that jitter |")
    print("|---" * 5 + "|")
    for name, (config, channels, samples, make) in SHAPES.items():
        sizes = [(samples, 0), (10 * samples, 0), (samples, JITTER_S)][: 3 if samples > 1 else 1]
        cells = [cell(config, channels, count, make, jitter_s) for count, jitter_s in sizes]
        print(f"| {name} | {channels} x {samples} | {' | '.join(cells)} |", flush=True)
