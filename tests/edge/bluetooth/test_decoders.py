"""Real captures, another library's decoders, and arbitrary bytes."""

import struct
from contextlib import suppress
from datetime import datetime

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polar_python.parsers import parse_hr_data, parse_polar_data

from tests.support.gadgets import compressed_frame, date, plain_frame, sfloat
from vitalgate_edge.bluetooth import polar, profiles
from vitalgate_edge.bluetooth.polar import Kind
from vitalgate_edge.bluetooth.profiles import (
    blood_pressure,
    heart_rate,
    oximeter_continuous,
    oximeter_spot,
    temperature,
)
from vitalgate_edge.errors import Refusal

NOON = datetime(2026, 3, 1, 12)
OXYGEN = sfloat(95) + sfloat(725, -1)


@pytest.mark.parametrize(
    ("decode", "sent", "values", "taken"),
    [
        # Captured from a Polar H10, an unbranded strap, a thermometer and a Beurer BM85.
        (heart_rate, "103B5304", [59, [1081.1]], None),
        (heart_rate, "1634E404", [52, [1222.7]], None),
        (temperature, "06680100FFE207030A15340002", [36.0], (2018, 3, 10, 21, 52)),
        (
            blood_pressure,
            "566A0047000000EA07080B121F00003F000000",
            [106, 71, 63],
            (2026, 8, 11, 18, 31),
        ),
        # Made up.
        (
            blood_pressure,
            "167C0056006100E807060F11111B33000000",
            [124, 86, 51],
            (2024, 6, 15, 17, 17, 27),
        ),
        (oximeter_continuous, "00E8F384F3", [100, 90], None),
        (heart_rate, "19 2C01 FFFF 0002 0004", [300, [500, 1000]], None),
        (temperature, "01 DA0300FF", [37.0], None),
        (temperature, "02 720100FF 00000000000000", [37.0], None),
        (blood_pressure, "01 A0F0 6BF0 0000", [120.01, 80.26], None),
    ],
)
def test_good_readings(decode, sent, values, taken):
    reading = decode(bytes.fromhex(sent))
    assert list(reading.values.values()) == values
    assert (reading.condition, reading.taken) == ("ok", taken and datetime(*taken))


@pytest.mark.parametrize("special", [0x07FE, 0x07FF, 0x0800, 0x0801, 0x0802])
def test_a_special_value_is_missing_and_spoils_no_other(special):
    assert oximeter_continuous(struct.pack("<BHH", 0, special, 70)).values == {
        "spo2_percent": None,
        "heart_rate_bpm": 70,
    }
    reading = temperature(struct.pack("<BI", 0, special - 0x800 + 0x800000))
    assert reading[:2] == ({"temperature_c": None}, "poor_signal")


@pytest.mark.parametrize("bit", range(16))
def test_each_flag_of_an_oximeter_and_a_cuff(bit):
    def condition(reading):
        assert (set(reading.values.values()) == {None}) == (reading.condition != "ok")
        return reading.condition

    flag = struct.pack("<H", 1 << bit)
    by_status = "poor_signal" if bit == 6 or bit >= 10 else "ok"
    by_sensor = "not_worn" if bit in (11, 13, 15) else "poor_signal" if bit else "ok"
    assert condition(oximeter_spot(b"\x03" + OXYGEN + date(NOON) + flag)) == by_status
    assert condition(oximeter_spot(b"\x04" + OXYGEN + flag + b"\0")) == by_sensor
    assert (
        condition(oximeter_continuous(b"\x0f" + 3 * OXYGEN + b"\0\0" + flag + b"\0")) == by_sensor
    )
    by_cuff = "poor_signal" if bit in (0, 1, 5) else "ok"
    pressures = sfloat(120) + sfloat(80) + sfloat(93)
    assert condition(blood_pressure(b"\x1c" + pressures + sfloat(70) + b"\x01" + flag)) == by_cuff


def test_an_oximeters_unset_clock_dates_nothing_and_its_stored_reading_is_not_taken_for_new():
    assert oximeter_spot(b"\x01" + OXYGEN + date(NOON)).taken == NOON
    assert oximeter_spot(b"\x11" + OXYGEN + date(NOON))[1:] == ("ok", None)
    assert oximeter_spot(b"\x13" + OXYGEN + date(NOON) + b"\0\2").condition == "poor_signal"


def test_a_strap_without_contact_or_pulse_gives_no_rate():
    assert heart_rate(b"\x14\x3c\0\4")[:2] == ({"heart_rate_bpm": None, "rr_ms": None}, "not_worn")
    assert heart_rate(b"\0\0")[:2] == ({"heart_rate_bpm": None}, "no_pulse")


@pytest.mark.parametrize(
    ("sent", "samples"),
    [
        # The starts of captured frames. The compressed ones are cut to a block of two.
        ("00 91F770AA30495208 00 7A0000 670000 830000", [[122], [103], [131]]),
        (
            "01 0E1E98BEEA36ED0A 80 3B5E06066405BAC305940C00 0802 F97542CA376D703A",
            [
                [417339, 353286, 377786, 3220],
                [417332, 353403, 377852, 3166],
                [417387, 353512, 377964, 3224],
            ],
        ),
        (
            "02 9C58291384577307 81 FAFF2100F403 0602 83D0EBC6F1",
            [[-6, 33, 1012], [-3, 35, 1009], [-9, 41, 1016]],
        ),
        ("02 EA54A2428B455208 01 45FFE4FFB503", [[-187, -28, 949]]),
    ],
)
def test_captured_frames(sent, samples):
    assert np.transpose(polar.frame(bytes.fromhex(sent)).columns).tolist() == samples


def test_captured_answers():
    assert polar.offered(bytes.fromhex("0F0500")) == [Kind.ecg, Kind.acc]
    listed = polar.answer(bytes.fromhex("F0010000000001820001010E00")).parameters
    assert polar.start_settings(Kind.ecg, listed) == bytes.fromhex("00018200 01010E00")
    assert polar.factor(polar.answer(bytes.fromhex("F00200000000")).parameters) == 1
    assert polar.factor(bytes.fromhex("050140DA7F39")) == pytest.approx(0.000244)
    assert polar.answer(bytes.fromhex("F000010A")).status == 10


@pytest.mark.parametrize(
    ("kind", "form", "channels", "size"),
    [(0, 0, 1, 3), (1, 0, 4, 3), (1, 0x80, 4, 3), (2, 1, 3, 2), (2, 0x80, 3, 2), (2, 0x81, 3, 2)],
)
def test_polar_python_reads_the_same_samples(kind, form, channels, size):
    rng, factor = np.random.default_rng(form), 0.000244 if form == 0x80 else 1.0
    for bits in range(1, 8 * size - 1):
        samples = rng.integers(-(2**bits), 2**bits, (rng.integers(2, 40), channels))
        sent = (compressed_frame if form & 0x80 else plain_frame)(kind, 7, form, samples, size)
        ours, theirs = polar.frame(sent), parse_polar_data(bytearray(sent), lambda _: factor)
        assert np.array_equal(np.transpose(ours.columns), samples) and ours.last_sample_ns == 7
        values = np.transpose(list(polar.channels_of(ours, factor).values()))
        if kind == Kind.ppg:
            assert values[:, 0] == pytest.approx(np.array(theirs.samples)[:, :3].mean(1), abs=0.1)
        else:  # it cuts off a fraction of a mg, which we round
            expected = np.reshape(theirs.data, values.shape)
            assert 1000 * values == pytest.approx(expected, abs=1.001 * (factor != 1) + 1e-6)


@given(st.integers(1, 255), st.lists(st.integers(1, 4000), min_size=1, max_size=9))
def test_polar_python_reads_the_same_beats(bpm, ticks):
    sent = struct.pack(f"<BB{len(ticks)}H", 0x10, bpm, *ticks)
    ours, theirs = heart_rate(sent).values, parse_hr_data(bytearray(sent))
    assert ours["heart_rate_bpm"] == theirs.heartrate
    assert ours["rr_ms"] == pytest.approx(theirs.rr_intervals, abs=0.051)


def test_arbitrary_bytes_give_plain_numbers_or_a_refusal():
    rng, decoded = np.random.default_rng(0), 0
    decoders = [
        *(lambda data, p=p: p.decode(data).values for p in profiles.PROFILES.values()),
        lambda data: polar.channels_of(polar.frame(data), 1e30),
        lambda data: polar.start_settings(Kind.acc, data),
        *(profiles.battery_percent, polar.answer, polar.offered, polar.stopped, polar.factor),
    ]
    for _ in range(3000):
        # Small bytes make the lengths and types that get past the first checks.
        data = rng.choice([0, 1, 2, 5, 0x80, 0xF0, *rng.integers(256, size=3)], rng.integers(40))
        for decode in decoders:
            with suppress(Refusal):
                result = decode(bytes(data.tolist()))
                if isinstance(result, dict):
                    assert msgspec.json.decode(msgspec.json.encode(result)) == result  # no NaN
                    decoded += 1
    assert decoded > 3000


def test_a_small_frame_cannot_unpack_into_a_flood():
    with pytest.raises(Refusal, match="impossible block"):
        polar.frame(plain_frame(1, 0, 0x80, [0] * 4, 3) + b"\0\xff" * 200)
