"""Keep the chosen wearables connected, with one scan or one attempt to connect at a time."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress

from bleak import BleakScanner
from bleak.backends.device import BLEDevice

from vitalgate_edge.bluetooth.bluez import CALL_TIMEOUT_S, RADIO_ERRORS, BlueZ, cause_of, within
from vitalgate_edge.bluetooth.session import Listener, Session, Wearable
from vitalgate_edge.bluetooth.status import Condition
from vitalgate_edge.config.addons import BluetoothConfig

# A scan is started afresh after this long, and a device that it did not see is out of range.
SCAN_S = 10.0
RETRY_SCAN_S = 2.0
# A cuff shows itself for about 30 s after a reading, so the wait must be well under that.
SHORTEST_BACKOFF_S, LONGEST_BACKOFF_S = 0.25, 15.0
# Switching the adapter off drops every connection, so with any it is put off for longer.
_STUCK_AFTER_SCANS, _STUCK_AFTER_SCANS_IF_BUSY = 3, 60


class ScanIsStuck(Exception):
    """BlueZ keeps saying that a scan is in progress. Only switching the adapter off ends that."""


@asynccontextmanager
async def scanning(bluez: BlueZ, see: Callable[[BLEDevice], None]) -> AsyncIterator[None]:
    # bleak reports every change to a device. Only one with a signal strength is in range.
    scanner = BleakScanner(
        lambda device, _: see(device) if "RSSI" in device.details["props"] else None,
        bluez={"adapter": bluez.adapter},
    )
    await within(CALL_TIMEOUT_S, scanner.start())
    try:
        yield
    finally:
        with suppress(*RADIO_ERRORS):
            await within(CALL_TIMEOUT_S, scanner.stop())


class Keeper:
    def __init__(
        self,
        bluez: BlueZ,
        settings: BluetoothConfig,
        wearables: Iterable[Wearable],
        listener: Listener,
    ) -> None:
        self._bluez, self._settings, self._listener = bluez, settings, listener
        self._wearables = {wearable.address: wearable for wearable in wearables}
        self.problem: str | None = None
        self._connected: dict[str, Wearable] = {}
        """By BlueZ's path, from the start of an attempt."""
        self._seen: dict[Wearable, BLEDevice] = {}
        self._seen_s = dict.fromkeys(self._wearables.values(), time.monotonic())
        self._backoff_s = dict.fromkeys(self._wearables.values(), 0.0)
        self._due_s = dict.fromkeys(self._wearables.values(), 0.0)
        self._changed = asyncio.Event()
        self._failed_scans = 0

    async def run(self) -> None:
        """It ends only if it is cancelled, or raises."""
        for absent in self._absent():
            absent.status.condition = Condition.SEARCHING
        await self._bluez.accept_pairing(self._connected)
        await self._recall()
        async with asyncio.TaskGroup() as sessions:
            while not self._is_stuck():
                if not self._absent() or len(self._connected) >= self._settings.max_connections:
                    await self._wait_for_room()
                elif wearable := self._ready():
                    device, attempt_over = self._seen.pop(wearable), asyncio.Event()
                    self._connected[device.details["path"]] = wearable
                    sessions.create_task(self._serve(wearable, device, attempt_over))
                    await attempt_over.wait()
                else:
                    await self._scan()
            raise ScanIsStuck  # inside the group, so that its sessions end

    def _is_stuck(self) -> bool:
        limit = _STUCK_AFTER_SCANS_IF_BUSY if self._connected else _STUCK_AFTER_SCANS
        return self._failed_scans >= limit

    def _absent(self) -> list[Wearable]:
        return [w for w in self._wearables.values() if w not in self._connected.values()]

    def _ready(self) -> Wearable | None:
        """It must have been seen: connecting to an absent device can starve the Pi's Wi-Fi."""
        now_s = time.monotonic()
        self._seen = {w: seen for w, seen in self._seen.items() if now_s - self._seen_s[w] < SCAN_S}
        due = [wearable for wearable in self._seen if self._due_s[wearable] <= now_s]
        return min(due, key=self._due_s.__getitem__, default=None)

    def _see(self, device: BLEDevice) -> None:
        wearable = self._wearables.get(device.address)
        if wearable and wearable not in self._connected.values():
            wearable.recognize(device)
            self._seen[wearable], self._seen_s[wearable] = device, time.monotonic()
            self._changed.set()

    async def _recall(self) -> None:
        """A device that BlueZ still holds, as after a kill, does not show itself to a scan."""
        for device in await self._bluez.known_devices():
            if device.details["props"].get("Connected"):
                self._see(device)
            elif wearable := self._wearables.get(device.address):
                wearable.recognize(device)

    async def _wait_for_room(self) -> None:
        self.problem = None
        for wearable in self._absent():
            wearable.status.condition = Condition.NO_ROOM
        self._changed.clear()
        await self._changed.wait()

    async def _scan(self) -> None:
        began_s = time.monotonic()
        ends_s = began_s + SCAN_S
        try:
            async with scanning(self._bluez, self._see):
                self.problem, self._failed_scans = None, 0
                while not self._ready() and time.monotonic() < ends_s:
                    self._changed.clear()
                    due_s = min((self._due_s[w] for w in self._seen), default=math.inf)
                    with suppress(TimeoutError):
                        wait_s = min(due_s, ends_s) - time.monotonic()
                        await within(wait_s, self._changed.wait())
            if not self._ready():
                await self._recall()
            for wearable in self._absent():
                if self._seen_s[wearable] < min(began_s, time.monotonic() - SCAN_S):
                    wearable.mark_absent()
        except RADIO_ERRORS as error:
            self.problem = f"the adapter cannot scan: {cause_of(error)}"
            self._failed_scans += "InProgress" in str(error)
            await asyncio.sleep(RETRY_SCAN_S)

    async def _serve(
        self, wearable: Wearable, device: BLEDevice, attempt_over: asyncio.Event
    ) -> None:
        session = Session(
            self._bluez, device, wearable, self._settings.signals or (), self._listener
        )
        try:
            await session.gatt.connect()
            attempt_over.set()
            await session.subscribe()
            await session.serve()
            wearable.mark_absent()
        except Exception as error:
            if session.has_delivered and not session.gatt.is_connected:
                wearable.mark_absent()
            else:
                session.fail(error)
        finally:
            await session.close()
        doubled_s = min(2 * self._backoff_s[wearable] or SHORTEST_BACKOFF_S, LONGEST_BACKOFF_S)
        self._backoff_s[wearable] = 0 if session.has_delivered else doubled_s
        self._due_s[wearable] = time.monotonic() + self._backoff_s[wearable]
        self._seen_s[wearable] = time.monotonic()
        del self._connected[device.details["path"]]
        attempt_over.set()
        self._changed.set()
