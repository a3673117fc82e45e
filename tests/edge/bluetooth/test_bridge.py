"""The bridge on a thread, with short timeouts, between simulated devices and a real broker."""

import gc
import threading
import time
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from tests.support import gadgets
from tests.support.bluez import DENIED, Radio
from tests.support.broker import wait_until
from tests.support.gadgets import ACC, ECG, H10, Cuff, Oximeter, Strap, Thermometer, Verity
from vitalgate_edge.bluetooth import bridge, keeper, sender, session, streams
from vitalgate_edge.bluetooth.settings import Settings
from vitalgate_edge.bluetooth.status import problems_of
from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.config.addons import BluetoothConfig

A, B, C, D, E, F = (f"F0:00:00:00:00:0{letter}" for letter in "ABCDEF")
ABSENT = "asleep", "out_of_range"


@pytest.fixture(autouse=True)
def _hurry(monkeypatch):
    for module, names in {
        bridge: {"RETRY_S": 0.05, "_REPORT_EVERY_S": 0.02},
        keeper: {"SCAN_S": 0.3, "RETRY_SCAN_S": 0.02, "LONGEST_BACKOFF_S": 0.25},
        sender: {"_GATHER_S": 0.01, "_RECONNECT_S": 0.05},
        session: {"TEND_EVERY_S": 0.05},
        streams: {"RETRY_S": 0.05},
    }.items():
        for name, value in names.items():
            monkeypatch.setattr(module, name, value)


class Watched:
    def __init__(self, client):
        self.client, self.status = client, None

    def says(self, text):
        wait_until(lambda: any(text in problem for problem in self.problems))

    @property
    def problems(self):
        return list(problems_of([self.status]).values()) if self.status else []

    def messages(self, address, channel):
        return [body for body in self.client.heard(f"bluetooth/{address}") if channel in body]

    def more(self, address, channel, count=1):
        """Wait for messages that have not come yet."""
        before = len(self.messages(address, channel))
        wait_until(lambda: len(self.messages(address, channel)) >= before + count)
        return self.messages(address, channel)[before:]


@pytest.fixture
def bridging(broker, tmp_path):
    client = broker.client("bluetooth/#")

    @contextmanager
    def running(*addresses, signals=(), **options):
        watched, table = Watched(client), BluetoothConfig(addresses, signals=signals, **options)
        settings = Settings("pi", tmp_path, BrokerConfig(broker.url), table)
        made = bridge.Bridge(settings, lambda status: setattr(watched, "status", status))
        (thread := threading.Thread(target=made.run, daemon=True)).start()
        try:
            yield watched
        finally:
            made.stop()
            thread.join(30)
            assert not thread.is_alive()

    return running


def test_each_kind_of_device_is_heard_and_a_strangers_is_left_alone(radio, bridging):
    h10, verity, thermometer = H10(A), Verity(B), Thermometer(E)
    radio.connect_s = 0.02
    radio.bring(h10, verity, Strap(C), Oximeter(D, battery=55), thermometer, Strap(F))
    thermometer.measure(taken := datetime.now().replace(microsecond=0), 102.2)
    thermometer.show_itself()
    with bridging(A, B.lower(), C, D, E, signals=("ecg", "ppg", "acc")) as heard:
        ecg = heard.more(A, "ecg", 3)
        assert ecg[0]["ecg"][:2] == [0.5, -0.25] and 0 < time.time() - ecg[-1]["time"] + 1 < 10
        # The strap's own clock spaces the frames, however late they come.
        assert np.diff([m["time"] for m in ecg]) == pytest.approx(73 / 130.169, abs=3e-4)
        assert [heard.messages(A, "acc_x")[0][f"acc_{a}"][0] for a in "xyz"] == [
            -0.187,
            -0.028,
            0.949,
        ]
        assert wait_until(lambda: heard.messages(B, "ppg"))[0]["ppg"][:2] == [382333.3, 382633.3]
        acceleration = wait_until(lambda: heard.messages(B, "acc_x"))[0]
        assert [acceleration[f"acc_{axis}"][0] for axis in "xyz"] == [0, -0.5, 1]
        assert heard.more(C, "rr_ms")[0]["rr_ms"] == [1000]
        oxygen = heard.more(D, "spo2_percent")[0]
        assert (oxygen["spo2_percent"], oxygen["battery_percent"]) == (97, 55)
        assert heard.messages(E, "temperature_c") == [
            {"time": taken.timestamp(), "temperature_c": 39}
        ]
        assert (h10.streaming, heard.problems) == ({ECG: 130, ACC: 50}, [])
    assert not (h10.streaming or verity.streaming or any(d.is_connected for d in radio.devices))
    assert (sorted(radio.attempts), radio.most_at_once) == ([A, B, C, D, E], 1)
    assert {message.qos for message in heard.client.messages} == {1}


def test_a_stored_reading_keeps_its_time_and_counts_once_even_after_a_restart(radio, bridging):
    radio.bring(cuff := Cuff(A))
    now = datetime.now().replace(microsecond=0)
    times = [now - timedelta(days=2), now - timedelta(minutes=3), now - timedelta(minutes=1)]

    def upload(number):
        cuff.measure(times[number], 120 + number, 80)
        cuff.show_itself()
        wait_until(lambda: len(heard.messages(A, "systolic_mmhg")) > number)

    with bridging(A) as heard:
        upload(0)
        heard.says("set the device's clock")
        upload(1)
        wait_until(lambda: heard.status.devices[0].condition == "asleep" and not heard.problems)
    with bridging(A) as heard:
        upload(2)
    sent = heard.client.heard(f"bluetooth/{A}")
    readings = [(m["time"], m["systolic_mmhg"]) for m in sent if "systolic_mmhg" in m]
    assert readings == [(when.timestamp(), 120 + n) for n, when in enumerate(times)]
    assert heard.messages(A, "battery_percent")


@pytest.mark.parametrize(
    ("error", "is_readable"),
    [(timedelta(hours=-1), True), (timedelta(hours=1), False), (timedelta(days=-9000), False)],
)
def test_a_new_reading_is_of_the_present_though_the_clock_is_wrong(
    radio, bridging, error, is_readable
):
    radio.bring(cuff := Cuff(A, error if is_readable else None))
    cuff.measure(datetime.now() + error, 200, 110)
    cuff.show_itself()
    with bridging(A) as heard:
        (reading,) = wait_until(lambda: heard.messages(A, "systolic_mmhg"))
    assert reading["time"] == pytest.approx(time.time(), abs=30)


def test_a_stored_reading_is_not_taken_for_new_after_the_clock_was_reset(radio, bridging):
    radio.bring(cuff := Cuff(A, clock_error=timedelta(days=-9000)))
    cuff.measure(before := datetime.now().replace(microsecond=0) - timedelta(days=2), 200, 110)
    cuff.show_itself()
    with bridging(A) as heard:
        (reading,) = wait_until(lambda: heard.messages(A, "systolic_mmhg"))
    assert reading["time"] == before.timestamp()


def test_a_cuff_that_sends_its_newest_first_and_sleeps_through_a_restart_is_well(radio, bridging):
    radio.bring(cuff := Cuff(A))
    for days in (0, 1):
        cuff.measure(datetime.now() - timedelta(days), 120, 80)
    cuff.show_itself()
    for _ in range(2):
        with bridging(A) as heard:
            wait_until(lambda: heard.status and heard.status.devices[0].condition in ABSENT)
            assert (cuff.uploads, heard.problems) == (1, [])
        radio.kill()  # BlueZ forgets a device that is not paired
        radio.start()


def test_it_tells_not_worn_from_out_of_range_and_a_low_battery(radio, bridging):
    radio.bring(strap := Strap(A), oximeter := Oximeter(B))
    with bridging(A, B, C) as heard:
        heard.says(f"{C} is out of range")
        oximeter.is_worn = False
        heard.says(f"({B}) is not worn")
        assert heard.more(B, "spo2_percent", 2)[-1].keys() == {
            "time",
            "spo2_percent",
            "heart_rate_bpm",
        }
        assert heard.messages(B, "spo2_percent")[-1]["spo2_percent"] is None
        oximeter.leave()
        heard.says(f"({B}) was taken off")
        wait_until(lambda: strap.send(gadgets.BATTERY, b"\x09"))
        heard.says(f"({A}): battery low, at 9%")
        strap.send(gadgets.HEART_RATE, b"\x11\x01")
        heard.says("could not be read")
        strap.leave()
        heard.says(f"HRM 600 ({A}) is out of range")


def test_streams_run_only_while_they_are_of_use(radio, bridging, monkeypatch):
    radio.bring(h10 := H10(A))
    h10.beat_every_s, h10.is_charging = 0.05, True
    with bridging(A, signals=("ecg", "ppg")) as heard:
        heard.says("its ecg does not start: it is charging")
        h10.is_charging, h10.is_worn = False, False
        heard.says("finds no pulse")
        assert heard.more(A, "ecg")[0]["ecg"][0] == 0.5  # it may be a cardiac arrest
        monkeypatch.setattr(session, "STOP_UNWORN_AFTER_S", 0)
        wait_until(lambda: not h10.streaming)
        h10.is_worn = True
        wait_until(lambda: h10.streaming == {ECG: 130})
        h10.stop_by_itself(ECG)
        wait_until(lambda: h10.streaming == {ECG: 130})
    assert {command[1] for command in h10.commands} == {ECG} and len(radio.attempts) == 1


def test_a_strap_whose_clock_restarts_in_its_sleep_is_timed_afresh(radio, bridging):
    radio.bring(h10 := H10(A))
    h10._woke_s -= 7200
    with bridging(A, signals=("ecg",)) as heard:
        heard.more(A, "ecg")
        h10.leave()
        h10.wake()
        radio.bring(h10)  # its stream was never stopped, so it answers "already so"
        assert heard.more(A, "ecg", 2)[-1]["time"] == pytest.approx(time.time(), abs=5)


def test_it_recovers_from_each_fault_of_the_adapter(radio, bridging, monkeypatch):
    radio.bring(strap := Strap(A))
    with bridging(A) as heard:
        for fault, told, cure in [
            (radio.kill, "service is not running", radio.start),
            (radio.unplug, "adapter is missing: plug", radio.plug_in),
            (lambda: radio.power(False), "adapter is off", lambda: radio.power(True)),
        ]:
            heard.more(A, "heart_rate_bpm")
            fault()
            heard.says(told)
            assert len(heard.problems) == 1
            cure()
            wait_until(lambda: not heard.problems)
        heard.more(A, "heart_rate_bpm", 2)
        radio.is_stuck = True
        strap.drop()
        wait_until(lambda: strap.subscribed and not radio.is_stuck)


def test_without_the_right_to_use_bluetooth_it_says_so(bridging, monkeypatch):
    with Radio(DENIED) as radio:
        monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", radio.start().address)
        with bridging(A) as heard:
            heard.says("usermod -aG bluetooth")


def test_a_mute_device_is_connected_afresh_and_a_failing_one_holds_no_other_up(
    radio, bridging, monkeypatch
):
    monkeypatch.setattr(session, "SILENCE_S", 0.3)
    radio.bring(mute := Strap(A), failing := Strap(B), Strap(C))
    mute.is_mute = failing.refuses_connections = True
    with bridging(A, B, C) as heard:
        began_s = time.monotonic()
        heard.says("has sent nothing")
        heard.says(f"({B}) is in range, but its connection fails")
        heard.more(C, "heart_rate_bpm")
        assert radio.attempts.count(B) <= 2 + (time.monotonic() - began_s) / 0.25
        mute.is_mute = failing.refuses_connections = False
        heard.more(A, "heart_rate_bpm")
        wait_until(lambda: not heard.problems)


def test_a_device_waits_for_room_on_the_adapter(radio, bridging):
    radio.bring(first := Strap(A), Strap(B))
    with bridging(A, B, max_connections=1) as heard:
        heard.says(f"({B}) must wait")
        first.leave()
        heard.more(B, "heart_rate_bpm")


def test_it_pairs_where_no_passkey_is_needed_and_else_says_how(radio, bridging):
    protected = [gadgets.HEART_RATE]
    radio.bring(H10(A, protected=[gadgets.CONTROL]), Strap(B, protected=protected, passkey=123456))
    with bridging(A, B, signals=("ecg",)) as heard:
        heard.more(A, "ecg")
        heard.says(f"needs pairing: run `vitalgate scan {B}`")
    assert [device.address for device in radio.bonded] == [A]


def test_messages_wait_for_the_broker_within_a_bound(radio, bridging, broker, monkeypatch):
    monkeypatch.setattr(sender, "MAX_WAITING_BYTES", 20_000)
    radio.bring(strap := Strap(A), cuff := Cuff(B))
    strap.beat_every_s = 1000
    with bridging(A, B) as heard:
        heard.more(A, "heart_rate_bpm")
        broker.stop()
        cuff.measure(datetime.now(), 120, 80)
        cuff.show_itself()
        wait_until(lambda: cuff.uploads)
        for bpm in range(1, 200):
            strap.send(gadgets.HEART_RATE, bytes([0, bpm]))
        strap.send(gadgets.BATTERY, b"\1")
        heard.says("battery low")
        broker.start()
        wait_until(lambda: heard.messages(A, "heart_rate_bpm")[-1]["heart_rate_bpm"] == 199)
        rates = [message["heart_rate_bpm"] for message in heard.messages(A, "heart_rate_bpm")]
        assert 100 < heard.status.dropped < 150 and rates[-50:] == list(range(150, 200))
        assert heard.messages(B, "systolic_mmhg")


def test_drop_outs_and_restarts_leak_nothing(radio, bridging):
    """The benchmark `bluetooth` does this a thousand times."""

    def held_after(rounds):
        for number in range(rounds):
            heard.more(A, "heart_rate_bpm")
            strap.drop() if number % 10 else (radio.kill(), radio.start())
        heard.more(A, "heart_rate_bpm", 2)
        gc.collect()
        ours = sum(
            type(o).__module__.startswith("bleak")
            for o in gc.get_objects()
            if type(type(o).__module__) is str
        )
        return len(list(Path("/proc/self/fd").iterdir())), ours

    radio.bring(strap := Strap(A))
    with bridging(A) as heard:
        before, after = held_after(2), held_after(22)
    assert after[0] <= before[0] + 1 and after[1] <= before[1] + 10
