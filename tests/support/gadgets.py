"""Simulated Bluetooth wearables. They share no code with the decoders."""

import asyncio
import struct
import time
from datetime import datetime

import numpy as np

from tests.support.bluez import air, on_air


def sig(short):
    return f"0000{short}-0000-1000-8000-00805f9b34fb"


HEART_RATE, BATTERY, CURRENT_TIME = sig("2a37"), sig("2a19"), sig("2a2b")
OXYGEN, OXYGEN_SPOT, TEMPERATURE, PRESSURE = sig("2a5f"), sig("2a5e"), sig("2a1c"), sig("2a35")
FIRMWARE, SERIAL = sig("2a26"), sig("2a25")
PMD, CONTROL, DATA = (f"fb005c8{n}-02e7-f387-1cad-8acd2d8df0c8" for n in range(3))
ECG, PPG, ACC = range(3)
# 2019-01-01, where an H10's clock starts after each sleep.
WAKING_NS = 599_616_000 * 10**9


def sfloat(mantissa, exponent=0):
    return struct.pack("<H", (exponent & 0xF) << 12 | mantissa & 0xFFF)


def date(when):
    return struct.pack("<H5B", *when.timetuple()[:6])


def plain_frame(kind, time_ns, form, samples, size):
    values = (int(v).to_bytes(size, "little", signed=True) for v in np.ravel(samples))
    return struct.pack("<BQB", kind, time_ns, form) + b"".join(values)


def compressed_frame(kind, time_ns, form, samples, size, block=8):
    frame, steps = plain_frame(kind, time_ns, form, samples[0], size), np.diff(samples, axis=0)
    for start in range(0, len(steps), block):
        part = steps[start : start + block]
        width = int(np.abs(part).max()).bit_length() + 1
        bits = (part.reshape(-1, 1) >> np.arange(width) & 1).astype(np.uint8)
        frame += bytes([width, len(part)]) + np.packbits(bits, bitorder="little").tobytes()
    return frame


class Gadget:
    """It has a battery, and nothing to measure."""

    name = "Gadget"

    def __init__(self, address, battery=80, protected=(), passkey=None, lasting_address=None):
        self.address = self.first_address = address
        self.lasting_address = lasting_address or address
        self.battery, self.protected, self.passkey = battery, set(protected), passkey
        self.radio, self.rssi = None, -60
        self.is_awake, self.is_connected, self.refuses_connections = True, False, False
        self.is_mute = False
        self.subscribed, self._tasks = set(), {}
        self.services = self.measurements() | {
            sig("180f"): {BATTERY: "read notify"},
            sig("180a"): {FIRMWARE: "read", SERIAL: "read"},
        }

    def measurements(self):
        return {}

    def read(self, uuid):
        return {BATTERY: bytes([self.battery]), FIRMWARE: b"3.2.0", SERIAL: b"SERIAL77"}[uuid]

    def on_subscribe(self, uuid):
        pass

    def on_disconnect(self):
        self.is_connected = False
        self.subscribed.clear()
        while self._tasks:
            self._tasks.popitem()[1].cancel()

    @on_air
    def send(self, uuid, value):
        if is_sent := uuid in self.subscribed and not self.is_mute:
            self.radio.notify(self, uuid, value)
        return is_sent

    @on_air
    def drop(self):
        """The link breaks, though it is still in range."""
        self.radio.disconnect(self)
        self.radio.advertise(self)

    @on_air
    def leave(self):
        if self.radio:
            self.radio.disconnect(self)
            self.radio.devices.remove(self)
            self.radio = None

    def _repeat(self, key, every_s, action):
        async def repeat():
            due_s = time.monotonic()
            while True:
                action()
                due_s += every_s
                await asyncio.sleep(due_s - time.monotonic())

        self._tasks[key] = air().create_task(repeat())


class Strap(Gadget):
    """Any maker's. It senses contact."""

    name, bpm, is_worn, beat_every_s = "HRM 600", 60, True, 0.1

    def measurements(self):
        return {sig("180d"): {HEART_RATE: "notify"}}

    def on_subscribe(self, uuid):
        if uuid == HEART_RATE and self.is_connected and uuid not in self._tasks:
            self._repeat(uuid, self.beat_every_s, lambda: self.send(uuid, self.beat()))

    def beat(self):
        return struct.pack("<BBH", 0x16 if self.is_worn else 0x14, self.bpm, 61_440 // self.bpm)


class H10(Strap):
    """It plays `ecg_mv` in a loop, at a rate that is not quite 130 Hz."""

    name, beat_every_s, features, is_charging = "Polar H10 A1B2C3D4", 1.0, 0b101, False
    listed = (
        (ECG, "00018200 01010e00"),
        (ACC, "0004190032006400c800 01011000 0203020004000800"),
    )

    def __init__(self, address, ecg_mv=(0.5, -0.25), **options):
        super().__init__(address, **options)
        self.ecg_mv, self.commands = np.array(ecg_mv), []
        self.streaming = {}
        """Only a command or the battery's end stops a stream."""
        self.wake()

    def wake(self):
        self._woke_s = time.monotonic()

    def measurements(self):
        return super().measurements() | {PMD: {CONTROL: "read write indicate", DATA: "notify"}}

    def beat(self):
        return struct.pack("<BBH", 0x10, self.bpm, 61_440 // self.bpm) if self.is_worn else b"\0\0"

    def read(self, uuid):
        return bytes([0x0F, self.features, 0]) if uuid == CONTROL else super().read(uuid)

    def write(self, uuid, command):
        self.commands.append(command)
        opcode, kind, status, parameters = *command[:2], 0, b""
        if kind not in dict(self.listed):
            status = 3
        elif opcode == 1:
            parameters = bytes.fromhex(dict(self.listed)[kind])
        elif (opcode == 2) == (kind in self.streaming):
            status = 6
        elif opcode == 3:
            self._stop(kind)
        elif self.is_charging:
            status = 13
        else:
            parameters = self._start(kind, struct.unpack_from("<H", command, 4)[0])
        self.send(
            CONTROL, bytes([0xF0, opcode, kind, status]) + (b"" if status else b"\0" + parameters)
        )

    @on_air
    def stop_by_itself(self, kind):
        self._stop(kind)
        self.send(CONTROL, bytes([1, kind]))

    def _stop(self, kind):
        del self.streaming[kind]
        if task := self._tasks.pop(kind, None):
            task.cancel()

    def _start(self, kind, rate_hz):
        self.streaming[kind] = rate_hz
        self._tasks[kind] = air().create_task(self._stream(kind, rate_hz * 1.0013))
        return b"\0"

    async def _stream(self, kind, rate_hz):
        began_s, count, size = time.monotonic(), 0, 73 if kind == ECG else 36
        while True:
            count += size
            last_s = began_s + (count - 1) / rate_hz
            await asyncio.sleep(last_s - time.monotonic())
            time_ns = WAKING_NS + round((last_s - self._woke_s) * 1e9)
            self.send(DATA, self.frame(kind, time_ns, np.arange(count - size, count)))

    def frame(self, kind, time_ns, places):
        if kind == ECG:
            return plain_frame(
                ECG, time_ns, 0, (1000 * self.ecg_mv.take(places, mode="wrap")).round(), 3
            )
        return plain_frame(ACC, time_ns, 1, [(-187, -28, 949)] * len(places), 2)


class Verity(H10):
    name, features = "Polar Sense B1B2B3B4", 0b110
    listed = (
        (PPG, "00013700 01011600 040104"),
        (ACC, "00013400 01011000 02010800 040103"),
    )

    def __init__(self, address, ppg=(0, 300), **options):
        super().__init__(address, **options)
        self.ppg = np.array(ppg)

    def _start(self, kind, rate_hz):
        super()._start(kind, rate_hz)
        return bytes.fromhex("050140DA7F39") if kind == ACC else b""

    def frame(self, kind, time_ns, places):
        if kind == ACC:
            return compressed_frame(ACC, time_ns, 0x80, np.tile([0, -2049, 4098], (36, 1)), 2)
        light = self.ppg.take(places, mode="wrap").round().astype(int)[:, None]
        samples = light * [1, 1, 1, 0] + [417_000, 353_000, 377_000, 3200]
        return compressed_frame(PPG, time_ns, 0x80, samples, 3)


class Oximeter(Strap):
    name, spo2 = "Oximeter 3150", 97

    def measurements(self):
        return {sig("1822"): {OXYGEN: "notify", OXYGEN_SPOT: "indicate"}}

    def on_subscribe(self, uuid):
        if uuid == OXYGEN:
            self._repeat(uuid, self.beat_every_s, lambda: self.send(uuid, self.beat()))

    def beat(self):
        sensor = (0 if self.is_worn else 1 << 11).to_bytes(3, "little")
        return b"\x08" + sfloat(self.spo2) + sfloat(self.bpm) + sensor


class Cuff(Gadget):
    """It sends all its readings at each connection, and then sleeps."""

    name, service, characteristic = "BP 7000", sig("1810"), PRESSURE

    def __init__(self, address, clock_error=None, **options):
        """With a `clock_error`, its clock can be read."""
        self.clock_error, self.stored, self.uploads = clock_error, [], 0
        super().__init__(address, **options)
        self.is_awake = False

    def measurements(self):
        clock = {} if self.clock_error is None else {sig("1805"): {CURRENT_TIME: "read"}}
        return {self.service: {self.characteristic: "indicate"}} | clock

    def read(self, uuid):
        if uuid == CURRENT_TIME:
            return date(datetime.now() + self.clock_error) + bytes(3)
        return super().read(uuid)

    def encoded(self, when, systolic, diastolic):
        pressures = sfloat(systolic) + sfloat(diastolic) + sfloat(100)
        return b"\x06" + pressures + date(when) + sfloat(72)

    @on_air
    def measure(self, when, *values):
        self.stored.append(self.encoded(when, *values))

    @on_air
    def show_itself(self):
        self.is_awake = True
        self.radio.advertise(self)

    def on_subscribe(self, uuid):
        if uuid == self.characteristic:
            for reading in self.stored:
                self.send(uuid, reading)
            self.is_awake = False
            self.radio.disconnect(self)
            self.uploads += 1


class Thermometer(Cuff):
    name, service, characteristic = "Thermo 201", sig("1809"), TEMPERATURE

    def encoded(self, when, fahrenheit):
        return b"\x03" + round(10 * fahrenheit).to_bytes(3, "little") + b"\xff" + date(when)
