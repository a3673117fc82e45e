"""CPU for each shape of message, through the core with a trivial model and no broker.

Usage: python -m tests.benchmarks.payloads

The values are simulated. Each shape is timed at its usual size, and at ten times that.
"""

import json
import time

import cbor2
import numpy as np

from tests.support.core import T0, Core
from tests.support.models import toy_model
from vitalgate_edge.messages import Incoming
from vitalgate_edge.model.card import Window

RATE_HZ, MESSAGES, BATCH = 50, 1000, 50
TOPIC = 'topic = "in/{device}"\n'


def senml(times, x):
    return [
        {"n": f"d:{name}", "t": t, "v": v}
        for t, row in zip(times, x.tolist(), strict=True)
        for name, v in zip("xyz", row, strict=True)
    ]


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
    "native, one stamp": ("", 3, 25, lambda t, x: {"time": t[0], **columns(x)}),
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
    "senml-cbor": ('preset = "senml-cbor"', 3, 5, lambda t, x: cbor2.dumps(senml(t, x))),
    "theengs": ('preset = "theengs"', 1, 1, lambda _, x: {"id": "d", "rssi": -60, "x": x[0, 0]}),
    "esphome": ('preset = "esphome"', 1, 1, lambda _, x: b"%f" % x[0, 0]),
}


def cpu_us(config, channels, samples, make):
    window = Window(200, 50, RATE_HZ) if samples > 1 else None
    core = Core(toy_model("xyz"[:channels], window), TOPIC + config)
    x = np.random.default_rng(0).normal(size=(MESSAGES, samples, channels)).round(4)
    times = T0 + np.arange(MESSAGES * samples).reshape(MESSAGES, samples) / RATE_HZ
    bodies = [make(*pair) for pair in zip(times.tolist(), x, strict=True)]
    messages = [
        Incoming(b"in/d", b if isinstance(b, bytes) else json.dumps(b).encode(), 1) for b in bodies
    ]
    began_s = time.process_time()
    for start in range(0, MESSAGES, BATCH):
        core.gateway.receive(messages[start : start + BATCH], core.now)
    used_s = time.process_time() - began_s
    assert set(core.statuses) == {"ok"}, core.reasons[:1]
    return used_s / MESSAGES * 1e6


if __name__ == "__main__":
    print("| Shape | Channels x samples | CPU µs | With ten times the samples |\n|---|---|---|---|")
    for name, (config, channels, samples, make) in SHAPES.items():
        usual = f"{cpu_us(config, channels, samples, make):.0f}"
        large = f"{cpu_us(config, channels, 10 * samples, make):.0f}" if samples > 1 else ""
        print(f"| {name} | {channels} x {samples} | {usual} | {large} |")
