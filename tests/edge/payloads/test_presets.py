"""What a preset gives an input that the config does not map."""

import json

import numpy as np
import pytest

from tests.support.core import T0, config_of
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.sources import sources_for

G = 9.80665


def decoded(stream, column, body):
    (source,) = sources_for(config_of(stream).streams["s"], [column])
    runs = source.decoder.decode(json.dumps(body).encode(), None, T0)
    return [value for run in runs for value in np.frombuffer(run.values, np.float32).tolist()]


def phone(**sensors):
    """Each sensor's x, by the milliseconds at which it was read."""
    records = [
        {"name": name, "time": T0 * 10**9 + ms * 10**6, "values": {"x": x}}
        for name, readings in sensors.items()
        for ms, x in readings.items()
    ]
    return {"deviceId": "p", "payload": records}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (phone(accelerometer={0: 1, 10: 2}, gravity={0: G, 10: -G}), [1 + G, 2 - G]),
        (phone(accelerometer={5: 1, 15: 2}, gravity={20: 4, 0: 0, 10: 2}), [2, 5]),
        (phone(accelerometer={0: 1, 10: 2}, gravity={5: G}), [1 + G, 2 + G]),
        (phone(accelerometer={0: 1}, gravity={0: 5}, totalacceleration={0: 7}), [7]),
        (phone(accelerometer={0: 1, 10: 2}), [1, 2]),
        (phone(gravity={0: G}, battery={0: 1}), []),
    ],
)
def test_a_phones_acceleration_has_its_gravity_back_and_the_models_unit(message, expected):
    for unit, scale in {"g": 1 / G, "m/s^2": 1}.items():
        found = decoded('preset = "sensor-logger"', Input("acc_x", unit), message)
        assert found == pytest.approx([value * scale for value in expected], rel=1e-4)


def test_a_sum_past_float32_is_refused():
    message = phone(accelerometer={0: 3e38}, gravity={0: 3e38})
    with pytest.raises(Refusal, match="too large"):
        decoded('preset = "sensor-logger"', Input("acc_x", "m/s^2"), message)


def test_a_sum_has_one_offset_and_needs_its_first_path():
    stream = """topic = "in/{device}"
    channels.a = { path = "total", otherwise = ["moving", "still"], scale = 2, offset = 100 }"""
    assert decoded(stream, Input("a"), {"moving": [1, 2], "still": 10}) == [122, 124]
    with pytest.raises(Refusal, match="`moving` is absent"):
        decoded(stream, Input("a"), {"still": 10})


def test_a_straps_microvolts_reach_a_model_in_its_unit_unless_the_config_maps_them():
    message = {"phoneTimestamp": T0 * 1000, "data": [{"timeStamp": 1, "voltage": 500}]}
    stream = 'preset = "polar-ecg"\n'
    assert decoded(stream, Input("ecg", "mV"), message) == [0.5]
    assert decoded(stream + 'channels.ecg = "voltage"', Input("ecg", "mV"), message) == [500]
