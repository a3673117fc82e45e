"""What a preset gives an input that the config does not map."""

import json

import numpy as np
import pytest

from tests.support.core import T0, config_of
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input, Window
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


@pytest.mark.parametrize(("preset", "kind"), [("polar-ecg", "ECG"), ("polar-hr", "HR")])
def test_polar_recorder_is_read_with_its_prefix_empty_unless_a_topic_is_set(preset, kind):
    def read(stream):
        (source,) = sources_for(config_of(stream).streams["s"], [Input("a")])
        topics = [f"{prefix}/{kind}/AB12" for prefix in ("polar_recorder", "", "other")]
        return source.pattern.filters, [source.pattern.match(topic) for topic in topics]

    named, strap, stream = f"polar_recorder/{kind}/", {"device": "AB12"}, f'preset = "{preset}"'
    assert read(stream) == ([f"{named}+", f"/{kind}/+"], [strap, strap, None])
    assert read(f'{stream}\ntopic = "{named}{{device}}"') == ([f"{named}+"], [strap, None, None])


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


ROWS = 'topic = "in/{device}"\npaths = "rows[].{0}"\ntime = "rows[].t"\n'
AXES = [Input(f"acc_{axis}", "m/s^2") for axis in "xyz"]
SIGNAL = Window(200, 50, 50)


def decoder_of(stream, inputs, window=SIGNAL):
    (source,) = sources_for(config_of(stream).streams["s"], inputs, window)
    return source.decoder


@pytest.mark.parametrize(
    ("stream", "window", "tracks"),
    [
        ('preset = "sensor-logger"', SIGNAL, [(0, 1, 2)]),
        ('preset = "sensor-logger"\nchannels.acc_y = "gyroscope.y"', SIGNAL, [(0, 2), (1,)]),
        (ROWS, SIGNAL, [(0, 1, 2)]),
        (ROWS + "channels.acc_x.optional = true", SIGNAL, [(0,), (1, 2)]),
        (ROWS + "channels.acc_z.rate_hz = 100", SIGNAL, [(0, 1), (2,)]),
        (ROWS, None, [(0,), (1,), (2,)]),
        (ROWS, Window(64, 64, 1, events=True), [(0,), (1,), (2,)]),
        (ROWS.replace("rows[].t", "t"), SIGNAL, [(0,), (1,), (2,)]),
        ('topic = "in/{device}"\npreset = "senml"', SIGNAL, [(0,), (1,), (2,)]),
    ],
)
def test_channels_share_a_track_only_if_they_must_have_the_same_times(stream, window, tracks):
    assert [channels for channels, _ in decoder_of(stream, AXES, window).tracks] == tracks


def test_a_shared_track_is_put_in_order_as_a_whole():
    records = [
        {"name": "accelerometer", "time": (T0 + s) * 10**9, "values": {"x": s, "y": 0, "z": -s}}
        for s in (2, 1)
    ]
    payload = json.dumps({"deviceId": "p", "payload": records}).encode()
    (run,) = decoder_of('preset = "sensor-logger"', AXES).decode(payload, None, T0)
    assert np.frombuffer(run.times).tolist() == [T0 + 1, T0 + 2]
    assert np.frombuffer(run.values, np.float32).tolist() == [1, 0, -1, 2, 0, -2]


def test_channels_on_one_track_keep_their_own_units_and_sums():
    stream = ROWS + (
        'channels.a = { path = "none", otherwise = ["a", "more"], scale = 2 }\n'
        'channels.b = { path = "none", otherwise = ["b", "absent"], offset = 100 }'
    )
    rows = [{"t": T0 + n, "a": n, "b": n, "more": 10} for n in (1, 2)]
    decoder = decoder_of(stream, [Input("a"), Input("b")])
    (run,) = decoder.decode(json.dumps({"rows": rows}).encode(), None, T0)
    assert np.frombuffer(run.values, np.float32).tolist() == [22, 101, 24, 102]


def test_a_row_whose_channels_differ_in_length_needs_them_to_be_optional():
    payload = json.dumps({"rows": [{"t": T0, "a": [1, 2], "b": [3]}]}).encode()
    inputs = [Input("a"), Input("b")]
    with pytest.raises(Refusal, match=r"`rows\[\]\.b` does not have the samples"):
        decoder_of(ROWS, inputs).decode(payload, None, T0)
    runs = decoder_of(ROWS + "optional = true", inputs).decode(payload, None, T0)
    assert [run.count for run in runs] == [2, 1]
