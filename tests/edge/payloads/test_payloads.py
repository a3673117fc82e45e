"""Made-up messages in the shapes that real wearables send."""

import struct
from copy import deepcopy
from pathlib import Path
from unittest.mock import patch

import cbor2
import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import senders
from tests.support.core import T0, Core, config_of
from tests.support.models import WINDOW, toy_model
from vitalgate_edge.errors import Refusal
from vitalgate_edge.model.card import Input
from vitalgate_edge.payloads.sources import sources_for
from vitalgate_edge.payloads.tracks import TrackReader

EXAMPLES = Path(__file__).parent / "examples"
NAN = float("nan")
MOVESENSE_CLOCK = 'time = { path = "Body.Timestamp", unit = "ms", epoch = "boot" }\n'
MAX30102 = """topic = "health/vitals"
device = "deviceId"
invalid = [-999]
channels = { hr = "vitals.heartRate", spo2 = "vitals.spO2" }"""
SENML = 'topic = "senml"\npreset = "senml"'
SENML_READINGS = [
    ("band-demo-05", "hr", [70, 72], [T0, T0 + 1]),
    ("band-demo-05", "contact", [1], [T0 + 1]),
    ("band-demo-05", "skin", [36.5], [T0 + 1.5]),
    ("band-demo-06", "hr", [64], [T0 + 2]),
]

# For each file: its topic, its stream's config, and each device, input, values and times.
CASES = {
    "sensor_logger.json": (
        "sensor-logger",
        """preset = "sensor-logger"
        channels = { x = "accelerometer.x", w = "gyroscope.z", full = "battery.batteryLevel" }""",
        [
            ("phone-demo-01", "x", [0.05, 0.06, 0.07], [T0, T0 + 0.01, T0 + 0.021]),
            ("phone-demo-01", "w", [0.003], [T0 + 0.004]),
            ("phone-demo-01", "full", [0.8], [T0 + 0.015]),
        ],
    ),
    "sensor_logger_watch.json": (
        "sensor-logger",
        """preset = "sensor-logger"
        channels.x = { path = "wrist motion.accelerationX", scale = 1000 }""",
        [("phone-demo-01", "x", [11, 14], [T0, T0 + 0.02])],
    ),
    "polar_recorder_ecg.json": (
        "polar_recorder/ECG/A1B2C3D4",
        'preset = "polar-ecg"\nchannels.ecg = "voltage"',
        [("A1B2C3D4", "ecg", range(-100, 261, 5), 599_616_050 + np.arange(73) / 130)],
    ),
    "polar_recorder_hr.json": (
        "polar_recorder/HR/A1B2C3D4",
        'preset = "polar-hr"\nchannels.rr = "rrsMs"',
        [("A1B2C3D4", "hr", [96], [T0]), ("A1B2C3D4", "rr", [618, 631], [T0])],
    ),
    "polar_script_rr.json": (
        "in/p1",
        'topic = "in/{device}"\ntime = "ts"',
        [("p1", "hr", [67], [T0 + 0.25]), ("p1", "rr_ms", [893.6], [T0 + 0.25])],
    ),
    "theengs_polar_h10.json": (
        "home/TheengsGateway/BTtoMQTT/020000AABB01",
        'preset = "theengs"',
        [("02:00:00:AA:BB:01", "bpm", [77], None)],
    ),
    "theengs_mi_band.json": (
        "home/TheengsGateway/BTtoMQTT/020000AABB02",
        'preset = "theengs"\nchannels.hr = "act_bpm"',
        [("02:00:00:AA:BB:02", "hr", [88], None), ("02:00:00:AA:BB:02", "steps", [4312], None)],
    ),
    "esphome_state.txt": (
        "bedside/sensor/heart_rate/state",
        'preset = "esphome"\nchannels.hr = "heart_rate"',
        [("bedside", "hr", [74], None)],
    ),
    "esphome_state_nan.txt": (
        "bedside/sensor/heart_rate/state",
        'preset = "esphome"',
        [("bedside", "heart_rate", [NAN], None)],
    ),
    "tasmota_sensor.json": (
        "tele/thermo-demo/SENSOR",
        """topic = "tele/{device}/SENSOR"
        time = { path = "Time", zone = "+01:00" }
        channels = { skin = "MLX90614.OBJTMP", room = "MLX90614.AMBTMP" }""",
        [("thermo-demo", "skin", [36.4], [T0]), ("thermo-demo", "room", [21.9], [T0])],
    ),
    "zigbee2mqtt_state.json": (
        "zigbee2mqtt/bedroom/climate",
        'topic = "zigbee2mqtt/{device...}"\ntime = "last_seen"',
        [
            ("bedroom/climate", "temperature", [21.6], [T0]),
            ("bedroom/climate", "battery", [91], [T0]),
        ],
    ),
    "movesense_ecg.json": (
        "in/p1",
        f"""topic = "in/{{device}}"\n{MOVESENSE_CLOCK}rate_hz = 125
        channels.ecg = {{ path = "Body.Samples", scale = 0.000381469726563 }}""",
        [("p1", "ecg", np.linspace(-0.152588, 0.419617, 16), [482])],
    ),
    "movesense_acc.json": (
        "in/p1",
        f'topic = "in/{{device}}"\n{MOVESENSE_CLOCK}rate_hz = 52\npaths = "Body.ArrayAcc[].{{0}}"',
        [("p1", "x", [0.11, 0.12, 0.13, 0.14], [482]), ("p1", "z", [9.79] * 4, [482])],
    ),
    "movesense_hr.json": (
        "in/p1",
        'topic = "in/{device}"\nchannels = { hr = "Body.average", rr = "Body.rrData" }',
        [("p1", "hr", [69.5], None), ("p1", "rr", [866], None)],
    ),
    "emotibit_mqtt.json": (
        "Emotibit/demo-0007",
        """topic = "Emotibit/{device}"
        time = { path = "timestamp", marks = "last" }
        paths = "sensors.{0}"
        channels = { ppg.rate_hz = 100, eda.rate_hz = 15, skintemp.rate_hz = 1 }""",
        [
            ("demo-0007", "ppg", range(5000, 5100), [T0]),
            ("demo-0007", "eda", np.linspace(0.4, 0.54, 15), [T0]),
            ("demo-0007", "skintemp", [33.25], [T0]),
        ],
    ),
    "banglejs_espruinohub.json": (
        "/ble/advertise/02:00:00:aa:bb:03/espruino",
        'topic = "/ble/advertise/{device}/espruino"\ncontact = { path = "conf", at_least = 90 }',
        [("02:00:00:aa:bb:03", "bpm", [81], None)],
    ),
    "ad8232_single_value.json": (
        "/v1.6/devices/ecg-demo",
        'topic = "/v1.6/devices/{device}"\nchannels.ecg = { path = "ecg.value", offset = -2048 }',
        [("ecg-demo", "ecg", [-61], None)],
    ),
    "max30102_vitals.json": (
        "health/vitals",
        MAX30102,
        [("oximeter-demo-03", "hr", [73], None), ("oximeter-demo-03", "spo2", [97], None)],
    ),
    "max30102_no_finger.json": (
        "health/vitals",
        MAX30102,
        [("oximeter-demo-03", "hr", [NAN], None), ("oximeter-demo-03", "spo2", [NAN], None)],
    ),
    "esp32_axis_arrays.json": (
        "in/p1",
        'topic = "in/{device}"\nrate_hz = 50',
        [("p1", "x", [0.01, 0.02, 0.03, 0.04], None), ("p1", "z", [0.98, 0.99, 1.01, 1.02], None)],
    ),
    "senml_pack.json": ("senml", SENML, SENML_READINGS),
    "senml_pack.cbor": ("senml", 'topic = "senml"\npreset = "senml-cbor"', SENML_READINGS),
    "senml_relative.json": (
        "senml",
        SENML,
        [("band-demo-05", "hr", [70, 71, 73], [T0 - 2, T0 - 1, T0])],
    ),
}


def inputs_of(expected):
    return list(dict.fromkeys(name for _, name, _, _ in expected))


def readings(payload, topic, stream, names):
    (source,) = sources_for(config_of(stream).streams["s"], [Input(name) for name in names])
    parts = source.pattern.match(topic)
    for run in source.decoder.decode(payload, parts.get("channel"), T0):
        columns = np.frombuffer(run.values, np.float32).reshape(run.count, -1).T
        times = np.frombuffer(run.times).tolist() if run.times else run.time_s and [run.time_s]
        for index, values in zip(source.decoder.tracks[run.track][0], columns, strict=True):
            yield run.device or parts["device"], names[index], values.tolist(), times


@pytest.mark.parametrize("file", CASES)
def test_each_example_gives_its_readings(file):
    topic, stream, expected = CASES[file]
    found = list(readings((EXAMPLES / file).read_bytes(), topic, stream, inputs_of(expected)))
    assert found == [
        (
            device,
            name,
            pytest.approx(list(values), rel=1e-5, nan_ok=True),
            None if times is None else pytest.approx(list(times), abs=1e-5, rel=0),
        )
        for device, name, values, times in expected
    ]


def test_a_senml_extension_that_must_be_understood_is_refused():
    with pytest.raises(Refusal, match="must be understood"):
        list(readings((EXAMPLES / "senml_must_reject.json").read_bytes(), "senml", SENML, ["hr"]))


def send_example(file, model):
    topic, stream, _ = CASES[file]
    return Core(model, stream).send((EXAMPLES / file).read_bytes(), topic)


def test_a_strap_whose_clock_was_never_set_takes_the_phones_time():
    window = msgspec.structs.replace(WINDOW, samples=73, rate_hz=130)
    (diagnosis,) = send_example("polar_recorder_ecg.json", toy_model(["ecg"], window)).said()
    assert (diagnosis["time"], diagnosis["status"]) == (T0 + 0.6, "ok")


def test_three_rates_in_one_message_stamped_at_its_end_make_a_window():
    inputs = [
        Input("ppg"),
        Input("eda", rate_hz=15),
        Input("skintemp", rate_hz=1, may_be_flat=True),
    ]
    core = send_example("emotibit_mqtt.json", toy_model(inputs, type(WINDOW)(200, 100, 100)))
    body = msgspec.json.decode((EXAMPLES / "emotibit_mqtt.json").read_bytes())
    core.send_all((body | {"timestamp": T0 + s} for s in (1, 2, 3)), topic="Emotibit/demo-0007")
    # The first window starts with the first temperature, which is at the first message's stamp.
    assert [(d["time"], d["status"]) for d in core.said()] == [(T0 + 1.99, "ok"), (T0 + 2.99, "ok")]


def test_no_finger_and_no_contact_are_poor_signals():
    assert send_example("max30102_no_finger.json", toy_model(["hr", "spo2"])).statuses == [
        "poor_signal"
    ]
    core = Core(toy_model(["bpm"]), CASES["banglejs_espruinohub.json"][1])
    core.send_all(({"bpm": 81, "conf": c} for c in (93, 12)), topic="/ble/advertise/x/espruino")
    assert core.statuses == ["ok", "poor_signal"]


def test_a_record_is_gathered_from_a_topic_for_each_channel():
    core = Core(toy_model(["hr", "spo2"], gain=0.01), 'preset = "esphome"')
    for channel, value in [("hr", 70), ("wifi", 1), ("hr", 60), ("spo2", 100), ("spo2", 90)]:
        core.send(b"%d" % value, f"bedside/sensor/{channel}/state")
    core.wait(299).wait(2).send(b"65", "bedside/sensor/hr/state")
    assert [d["p_ill"] for d in core.said()] == [
        pytest.approx(1 / (1 + np.exp(-0.8)), abs=1e-6),
        None,
    ]
    assert core.statuses == ["ok", "no_data"]


BINARY = """topic = "in/{device}"
format = "binary"
header = { seconds = ">u4" }
sample = { a = "<i2", b = "<f4" }
time = { path = "seconds", epoch = "2000" }"""
FRAME = struct.pack(">I", 86_400) + struct.pack("<hfhf", -5, 0.5, 7, 1.5)


def test_binary_frames():
    time = [946_684_800 + 86_400]
    assert list(readings(FRAME, "in/p1", BINARY, ["a", "b"])) == [
        ("p1", "a", [-5, 7], time),
        ("p1", "b", [0.5, 1.5], time),
    ]
    with pytest.raises(Refusal, match="samples of 6"):
        list(readings(FRAME[:-1], "in/p1", BINARY, ["a", "b"]))


def test_a_mapped_key_that_is_absent_is_refused_by_name():
    with pytest.raises(Refusal, match=r"`vitals\.spO2` is absent"):
        list(readings(b'{"vitals": {"heartRate": 1}}', "health/vitals", MAX30102, ["hr", "spo2"]))


SEEDS = [
    ((EXAMPLES / file).read_bytes(), topic, stream, inputs_of(expected))
    for file, (topic, stream, expected) in CASES.items()
] + [
    (FRAME, "in/p1", BINARY, ["a", "b"]),
    (
        (EXAMPLES / "sensor_logger.json").read_bytes(),
        "sensor-logger",
        """preset = "sensor-logger"
        channels.a = { path = "none.x", otherwise = ["accelerometer.x", "gyroscope.x"] }""",
        ["a"],
    ),
    (
        cbor2.dumps({"a": [1, 2.5], "time": T0}),
        "in/p1",
        'topic = "in/{device}"\nformat = "cbor"',
        ["a"],
    ),
    (
        b'{"time": [1767225600, 1767225601], "a": [1, null]}',
        "in/p1",
        'topic = "in/{device}"',
        ["a"],
    ),
]
ODD_VALUES = st.recursive(
    st.sampled_from(
        [None, True, "", "nan", "1e999", "0001-01-01T00:00+23:00", -1, 0, 1e308, 10**400, T0]
    )
    | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ntv"), inner),
    max_leaves=4,
)


def mutated(document, data, values=ODD_VALUES):
    """The document with one part of it replaced or left out."""
    if isinstance(document, dict | list) and document and data.draw(st.integers(0, 5)):
        key = data.draw(
            st.sampled_from(list(document if isinstance(document, dict) else range(len(document))))
        )
        document[key] = mutated(document[key], data, values)
        if not data.draw(st.integers(0, 7)):
            del document[key]
        return document
    # A copy, or the next mutation would change the strategy's own lists.
    return deepcopy(data.draw(values))


@settings(max_examples=600)
@given(st.sampled_from(SEEDS), st.booleans(), st.data())
def test_fuzzed_messages_are_diagnosed_or_refused(seed, windowed, data):
    payload, topic, stream, names = seed
    codec = (
        (cbor2.loads, cbor2.dumps)
        if "cbor" in stream
        else (msgspec.json.decode, msgspec.json.encode)
    )
    if payload[:1] in b"{[\x85\xa2" and data.draw(st.integers(0, 3)):
        fuzzed = codec[1](mutated(codec[0](payload), data))
    else:
        at = data.draw(st.integers(0, len(payload)))
        fuzzed = (
            payload[:at]
            + data.draw(st.binary(max_size=4))
            + payload[at + data.draw(st.integers(0, 4)) :]
        )
    core = Core(toy_model(tuple(names), WINDOW if windowed else None), stream)
    core.send_all([payload, fuzzed, fuzzed, payload], 1, topic).wait(5)
    assert not [reason for reason in core.reasons if "internal" in reason]
    assert len(core.said()) == core.output.diagnoses
    assert all(d["time"] > 0 for d in core.said())


def outcome(payload, topic, stream, names):
    try:
        return repr(list(readings(payload, topic, stream, names)))
    except Refusal:
        return "refused"


JSON_SEEDS = [seed for seed in SEEDS if seed[0][:1] == b"{" and "senml" not in seed[2]]
PARTS = st.sampled_from([None, True, "x", "7", 7, 0.5, T0, [], [1, 2], [[1]], {}, [{}], {"x": 1}])


@settings(max_examples=300)
@given(st.sampled_from(JSON_SEEDS), st.data())
def test_an_outline_of_json_reads_as_the_whole_document_does(seed, data):
    """CBOR is parsed whole."""
    payload, topic, stream, names = seed
    document = mutated(msgspec.json.decode(payload), data, PARTS)
    as_json, as_cbor = (
        outcome(encode(document), topic, f'format = "{name}"\n{stream}', names)
        for name, encode in [("json", msgspec.json.encode), ("cbor", cbor2.dumps)]
    )
    assert as_json == as_cbor


def plain_message(sender):
    signal = np.random.default_rng(0).normal(size=(50, 3))
    if sender == "polar":
        messages = senders.polar_ecg("p1", signal.ravel(), 130, T0)
        return 'preset = "polar-ecg"', [Input("ecg")], next(messages)[1]
    stream = """preset = "sensor-logger"
    channels.acc_z.path = "totalacceleration.z"
    channels.acc_z.otherwise = ["accelerometer.z", "gravity.z"]
    channels.acc_z.offset = 1"""
    messages = senders.sensor_logger("p1", signal, T0, sender, batch_s=0.04)
    return stream, [Input(f"acc_{axis}", unit="g") for axis in "xyz"], list(messages)[1][1]


@settings(max_examples=200)
@given(st.sampled_from(["polar", "ios", "android"]), st.data())
def test_compiled_paths_give_what_the_general_reader_does(sender, data):
    stream, inputs, document = plain_message(sender)
    (fast,), (general,) = (
        sources_for(config_of(f'format = "{name}"\n{stream}').streams["s"], inputs)
        for name in ("json", "cbor")
    )
    with patch.object(TrackReader, "read", side_effect=AssertionError("it was not compiled")):
        assert fast.decoder.decode(msgspec.json.encode(document), None, T0)
    for _ in range(3):
        found = []
        for source, encode in [(fast, msgspec.json.encode), (general, cbor2.dumps)]:
            try:
                found.append(source.decoder.decode(encode(document), None, T0))
            except Refusal:
                found.append("refused")
        assert repr(found[0]) == repr(found[1])
        document = mutated(document, data, PARTS | st.sampled_from([1e308, -1e308, 1e300]))


def test_a_key_that_json_escapes_and_a_whole_number_as_text_are_found():
    stream = """topic = "in"
    device = "id"
    channels = { a = 'rows[kind=1].say "a"', b = "other[kind=2].b" }"""
    body = {"id": 7, "rows": [{"kind": 1, 'say "a"': 3}], "other": [{"kind": 2, "b": 4}, {}]}
    (source,) = sources_for(config_of(stream).streams["s"], [Input("a"), Input("b")])
    runs = source.decoder.decode(msgspec.json.encode(body), None, T0)
    assert [(run.device, *struct.unpack("f", run.values)) for run in runs] == [("7", 3), ("7", 4)]
