"""Look for wearables, and try one for a moment. No reading is kept or shown."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from bleak.backends.device import BLEDevice

from vitalgate_edge.bluetooth.bluez import RADIO_ERRORS, BlueZ, Unavailable, cause_of, within
from vitalgate_edge.bluetooth.gatt import NeedsPairing
from vitalgate_edge.bluetooth.keeper import scanning
from vitalgate_edge.bluetooth.polar import Kind
from vitalgate_edge.bluetooth.profiles import PROFILES, uuid
from vitalgate_edge.bluetooth.session import Session, Wearable
from vitalgate_edge.bluetooth.status import Condition

# Device Information, without the serial number.
_ABOUT = {"maker": 0x2A29, "model": 0x2A24, "firmware": 0x2A26, "software": 0x2A28}


def measures_of(device: BLEDevice) -> list[str]:
    """What it says that it measures."""
    services = device.details["props"].get("UUIDs", ())
    return list(dict.fromkeys(p.title for p in PROFILES.values() if p.service in services))


def is_connected(device: BLEDevice) -> bool:
    return bool(device.details["props"].get("Connected"))


async def look(bluez: BlueZ, seconds: float, wanted: Collection[str] = ()) -> dict[str, BLEDevice]:
    """The devices in range, by address. It connects to none, and ends once it has all `wanted`."""
    found, complete = dict[str, BLEDevice](), asyncio.Event()

    def see(device: BLEDevice) -> None:
        found[device.address] = device
        if wanted and found.keys() >= set(wanted):
            complete.set()

    try:
        for device in filter(is_connected, await bluez.known_devices()):
            see(device)
        async with scanning(bluez, see):
            with suppress(TimeoutError):
                await within(seconds, complete.wait())
    except RADIO_ERRORS as error:
        raise Unavailable(
            f"the Bluetooth adapter cannot scan ({cause_of(error)}): "
            "run `sudo systemctl restart bluetooth`"
        ) from None
    return found


class Probe(Session):
    """A short session, which leaves stored readings on the device."""

    def __init__(self, bluez: BlueZ, device: BLEDevice, signals: Collection[str]) -> None:
        self.wearable = Wearable(device.address)
        self.wearable.recognize(device)
        super().__init__(bluez, device, self.wearable, signals, self)
        self.about: dict[str, str] = {}
        self.heard: dict[str, list[tuple[float, bytes]]] = defaultdict(list)
        """By characteristic: each message, and when it came."""

    @classmethod
    async def of_all(
        cls, bluez: BlueZ, device: BLEDevice, seconds: float, ask: Callable[[str], str] | None
    ) -> "Probe":
        """Try all that it offers, and pair with it if it needs that."""
        await bluez.accept_pairing({device.details["path"]}, ask)
        probe = cls(bluez, device, [kind.name for kind in Kind])
        await probe.run(seconds, pairs_spot_device=True)
        return probe

    async def run(self, seconds: float, pairs_spot_device: bool = False) -> None:
        try:
            await self.gatt.connect()
            await self.subscribe(takes_stored=False)
            # Only asking for its readings would show whether it needs this, and most do.
            if pairs_spot_device and self.wearable.is_spot and not self.gatt.is_paired:
                try:
                    await self.gatt.pair()
                except NeedsPairing as error:
                    self.wearable.note(f"{error}; if it needs pairing, put it in pairing mode")
            for name, number in _ABOUT.items():
                if self.gatt.can("read", uuid(number)):
                    text = await self.gatt.read(uuid(number))
                    self.about[name] = text.decode(errors="replace")
            await self.tend()
            await asyncio.sleep(0 if self.wearable.is_spot else seconds)
            if not (self.wearable.is_spot or self.has_delivered):
                self.wearable.status.condition = Condition.FAILING
                self.wearable.note(self.wearable.status.note or "it sends nothing")
        except RADIO_ERRORS as error:
            self.fail(error)
        finally:
            await self.close()

    def hear(self, uuid: str, data: bytes) -> None:
        self.heard[uuid].append((time.monotonic(), data))
        super().hear(uuid, data)

    def publish(self, address: str, time_s: float, values: dict[str, Any]) -> None:
        pass

    def publish_once(
        self, address: str, time_s: float, values: dict[str, Any], sent: bytes
    ) -> bool:
        return False
