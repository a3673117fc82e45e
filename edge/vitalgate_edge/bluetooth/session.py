"""One connection to one wearable: what it offers, what it sends, and when it has gone quiet."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, Protocol

from bleak.backends.device import BLEDevice
from msgspec.structs import replace

from vitalgate_edge.bluetooth import polar
from vitalgate_edge.bluetooth.bluez import RADIO_ERRORS, BlueZ, cause_of, within
from vitalgate_edge.bluetooth.gatt import Gatt, NeedsPairing
from vitalgate_edge.bluetooth.profiles import (
    BATTERY,
    CLOCKS,
    PROFILES,
    Fields,
    Reading,
    battery_percent,
)
from vitalgate_edge.bluetooth.status import Condition, DeviceStatus, printable
from vitalgate_edge.bluetooth.streams import Streams
from vitalgate_edge.core.clocks import OLD_S
from vitalgate_edge.errors import Refusal

TEND_EVERY_S = 5.0
# For a device that measures all the time, and for one that does so now and then.
SILENCE_S, SPOT_SILENCE_S = 20.0, 600.0
# A strap also finds no pulse in a cardiac arrest, so its ECG goes on until that has alarmed.
STOP_UNWORN_AFTER_S = 120.0
_BATTERY_EVERY_S = 600.0
_NOTE_LASTS_S = 600.0
_STOP_TIMEOUT_S = 3.0
# Bluetooth LE is younger than this, so an earlier date is from a clock that was never set.
_EARLIEST = datetime(2010, 1, 1)
# A clock's error is known to the minute, so a new reading may seem this far ahead.
_CLOCK_SLACK = timedelta(minutes=1)
_UNWORN = (Condition.NOT_WORN, Condition.NO_PULSE)


class Listener(Protocol):
    def publish(self, address: str, time_s: float, values: dict[str, Any]) -> None: ...
    def publish_once(
        self, address: str, time_s: float, values: dict[str, Any], sent: bytes
    ) -> bool:
        """For a dated reading, which may come again. False if these bytes were `sent` before."""


class Wearable:
    """What is known of a chosen device, from one connection to the next."""

    def __init__(self, address: str, is_spot: bool | None = None) -> None:
        self.address = address
        self.status = DeviceStatus(address)
        self.is_spot = is_spot
        """It sleeps between readings, so its absence is no problem. None until that is known."""
        self._note_ends_s = 0.0

    def recognize(self, device: BLEDevice) -> None:
        self.status.name = printable(device.name or "")[:64] or self.status.name
        services = device.details["props"].get("UUIDs", ())
        kinds = [p.is_continuous for p in PROFILES.values() if p.service in services]
        if kinds and self.is_spot is None:
            self.is_spot = not any(kinds)

    def note(self, text: str | None) -> None:
        self.status.note = text and printable(text)
        self._note_ends_s = time.monotonic() + _NOTE_LASTS_S

    def mark_absent(self) -> None:
        status = self.status
        if status.condition is Condition.FAILING:
            self.note(None)
        if self.is_spot:
            # The need to pair outlasts the moment for which a cuff is awake.
            if status.condition is not Condition.NEEDS_PAIRING:
                status.condition = Condition.ASLEEP
        elif status.condition in (*_UNWORN, Condition.TAKEN_OFF):
            status.condition = Condition.TAKEN_OFF
        else:
            status.condition = Condition.OUT_OF_RANGE

    def report(self) -> DeviceStatus:
        if time.monotonic() > self._note_ends_s:
            self.status.note = None
        return replace(self.status)


class Session:
    def __init__(
        self,
        bluez: BlueZ,
        device: BLEDevice,
        wearable: Wearable,
        signals: Collection[str],
        listener: Listener,
    ) -> None:
        self._wearable, self._signals, self._listener = wearable, signals, listener
        self._status = wearable.status
        self._changed = asyncio.Event()
        self.gatt = Gatt(bluez, device, self._changed.set)
        self.streams = Streams(self.gatt)
        self.has_delivered = False
        self._heard_s = self._worn_s = time.monotonic()
        self._battery_due_s = 0.0
        self._clock_error = timedelta()
        self._newest_dated_s = 0.0
        self._stream_note: str | None = None

    async def subscribe(self, takes_stored: bool = True) -> None:
        """A device may delete the readings that it has handed over."""
        gatt = self.gatt
        offered = {uuid: PROFILES[uuid] for uuid in PROFILES if uuid in gatt.characteristics}
        has_streams = polar.CONTROL in gatt.characteristics
        if not (offered or has_streams):
            raise Refusal(
                "it has no measurement that vitalgate reads; after an update of its firmware, "
                f"run `bluetoothctl remove {self._wearable.address}`"
            )
        self._wearable.is_spot = not (has_streams or any(p.is_continuous for p in offered.values()))
        self._wearable.note(None)
        self._status.condition = Condition.OK
        await self._read_battery()
        await self._read_clock()
        for uuid, profile in offered.items():
            if profile.is_continuous or takes_stored:
                await gatt.subscribe(uuid, self.hear)
        if gatt.can("notify", BATTERY):
            with suppress(*RADIO_ERRORS):
                await gatt.subscribe(BATTERY, self.hear)
        self._heard_s = self._worn_s = time.monotonic()

    async def serve(self) -> None:
        """Return when the device has gone. Raise `TimeoutError` if it stays, but says nothing."""
        silence_s = SPOT_SILENCE_S if self._wearable.is_spot else SILENCE_S
        began_s = time.monotonic()
        while self.gatt.is_connected:
            if self._heard_s - began_s > SPOT_SILENCE_S:  # such as a thermometer that is worn
                self._wearable.is_spot = False
            if time.monotonic() - self._heard_s > silence_s:
                if self._wearable.is_spot:
                    return
                raise TimeoutError(f"it has sent nothing for {silence_s:g} s")
            self._changed.clear()
            await self.tend()
            with suppress(TimeoutError):
                await within(TEND_EVERY_S, self._changed.wait())

    def fail(self, error: Exception) -> None:
        is_refused = isinstance(error, NeedsPairing)
        self._status.condition = Condition.NEEDS_PAIRING if is_refused else Condition.FAILING
        self._wearable.note(cause_of(error))

    async def close(self) -> None:
        """A strap that is left streaming stays on until its battery is flat."""
        try:
            if self.gatt.is_connected:
                with suppress(*RADIO_ERRORS):
                    await within(_STOP_TIMEOUT_S, self.streams.follow((), self.hear))
        finally:
            await self.gatt.disconnect()

    def hear(self, uuid: str, data: bytes) -> None:
        try:
            if uuid == polar.DATA:
                self._take_frame(data)
            elif uuid == polar.CONTROL:
                self.streams.hear_control(data)
            elif uuid == BATTERY:
                self._status.battery_percent = battery_percent(data)
            else:
                self._take_reading(PROFILES[uuid].decode(data), data)
        except Exception as error:
            self._wearable.note(f"a message could not be read: {cause_of(error)}")

    async def tend(self) -> None:
        if polar.CONTROL in self.gatt.characteristics:
            is_unworn = self._status.condition in _UNWORN
            is_idle = is_unworn and time.monotonic() - self._worn_s > STOP_UNWORN_AFTER_S
            await self.streams.follow(() if is_idle else self._signals, self.hear)
            note = "; ".join(self.streams.problems.values()) or None
            if note or self._stream_note:
                self._wearable.note(note)
            self._stream_note = note
        if self.gatt.paired_as not in (None, self._wearable.address):
            self._wearable.note(f"since pairing, its address is {self.gatt.paired_as}: choose that")
        if time.monotonic() >= self._battery_due_s:
            await self._read_battery()

    async def _read_battery(self) -> None:
        self._battery_due_s = time.monotonic() + _BATTERY_EVERY_S
        if self.gatt.can("read", BATTERY):
            with suppress(*RADIO_ERRORS):
                self._status.battery_percent = battery_percent(await self.gatt.read(BATTERY))

    async def _read_clock(self) -> None:
        """A clock that is an hour slow would make a new reading look like a stored one."""
        for uuid in CLOCKS:
            with suppress(*RADIO_ERRORS):
                if self.gatt.can("read", uuid) and (
                    shown := Fields(await self.gatt.read(uuid)).date()
                ):
                    # In whole minutes, so that every bridge gives a reading the same time.
                    minutes = round((shown - datetime.now()) / timedelta(minutes=1))
                    self._clock_error = timedelta(minutes=minutes)

    def _take_frame(self, data: bytes) -> None:
        if timed := self.streams.hear_frame(data):
            time_s, channels = timed
            if "ecg" in channels and self._status.condition is Condition.NOT_WORN:
                channels["ecg"] = [None] * len(channels["ecg"])  # or it would look like asystole
            self._heard_s, self.has_delivered = time.monotonic(), True
            self._listener.publish(self._wearable.address, time_s, channels)

    def _take_reading(self, reading: Reading, data: bytes) -> None:
        status, address, now_s = self._status, self._wearable.address, time.time()
        if status.condition in _UNWORN and reading.condition not in _UNWORN:
            self._changed.set()
        status.condition, self._heard_s = reading.condition, time.monotonic()
        if reading.condition not in _UNWORN:
            self._worn_s = self._heard_s
        # The battery goes only with a good reading, or it would pass for a sign of the wearer.
        is_good = reading.condition is Condition.OK and status.battery_percent is not None
        battery = {"battery_percent": status.battery_percent} if is_good else {}
        if not reading.taken:
            self._listener.publish(address, now_s, reading.values | battery)
            self.has_delivered = True
            return
        time_s = self._time_of(reading.taken, now_s)
        if not self._listener.publish_once(address, time_s, reading.values, data):
            return
        self.has_delivered = True
        if time_s < self._newest_dated_s:  # some devices send their newest reading first
            return
        self._newest_dated_s = time_s
        if now_s - time_s > OLD_S:
            self._wearable.note(
                f"its last reading is dated {datetime.fromtimestamp(time_s):%Y-%m-%d %H:%M}, so it "
                "raises no live alarm; if it was taken just now, set the device's clock"
            )
        else:
            self._wearable.note(None)
            if battery:  # apart, so that the reading is the same message from any bridge
                self._listener.publish(address, time_s, battery)

    def _time_of(self, taken: datetime, now_s: float) -> float:
        """A date that cannot be right gives way to the time of arrival."""
        now = datetime.fromtimestamp(now_s)
        # The clock may have been reset since, as by a new battery, and then its error is too new.
        for age in (now - taken + self._clock_error, now - taken):
            if -_CLOCK_SLACK < age < now - _EARLIEST:
                return min(now_s, (now - age).timestamp())
        return now_s
