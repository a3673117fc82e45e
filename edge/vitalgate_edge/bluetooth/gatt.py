"""One connection's reads, writes and subscriptions. Each has a timeout, and pairs if it must."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from bleak import BleakClient
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.device import BLEDevice
from bleak.exc import BleakDBusError, BleakError, BleakGATTProtocolError

from vitalgate_edge.bluetooth.bluez import (
    CALL_TIMEOUT_S,
    RADIO_ERRORS,
    BlueZ,
    Result,
    cause_of,
    within,
)

CONNECT_TIMEOUT_S, _DISCONNECT_TIMEOUT_S = 20.0, 5.0
# Insufficient authentication, authorization and encryption.
_ATT_NEEDS_PAIRING = {0x05, 0x08, 0x0F}
_BLUEZ_NEEDS_PAIRING = {"org.bluez.Error.NotPermitted", "org.bluez.Error.NotAuthorized"}


class NeedsPairing(BleakError):
    """The device refuses us, and pairing has not mended that."""


class Gatt:
    def __init__(self, bluez: BlueZ, device: BLEDevice, on_lost: Callable[[], None]) -> None:
        self._bluez, self._device = bluez, device
        self._client = BleakClient(device, lambda _: on_lost(), timeout=CONNECT_TIMEOUT_S)
        self.characteristics: dict[str, BleakGATTCharacteristic] = {}
        self.paired_as: str | None = None
        """The device's lasting address, if it was paired during this connection."""
        self._pairing_failure: str | None = None

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected

    @property
    def is_paired(self) -> bool:
        return bool(self.paired_as or self._device.details["props"].get("Paired"))

    async def connect(self) -> None:
        # When its own time is up, bleak calls the attempt off, and waits for that without limit.
        await within(CONNECT_TIMEOUT_S + CALL_TIMEOUT_S, self._client.connect())
        self.characteristics = {c.uuid: c for c in self._client.services.characteristics.values()}

    async def disconnect(self) -> None:
        """Call it after a drop-out too: only this closes the client's socket."""
        with suppress(*RADIO_ERRORS):
            await within(_DISCONNECT_TIMEOUT_S, self._client.disconnect())

    def can(self, action: str, uuid: str) -> bool:
        return uuid in self.characteristics and action in self.characteristics[uuid].properties

    async def read(self, uuid: str) -> bytes:
        found = self.characteristics[uuid]
        return bytes(await self._call(lambda: self._client.read_gatt_char(found)))

    async def write(self, uuid: str, data: bytes) -> None:
        found = self.characteristics[uuid]
        await self._call(lambda: self._client.write_gatt_char(found, data, response=True))

    async def subscribe(self, uuid: str, hear: Callable[[str, bytes], None]) -> None:
        def callback(_: object, data: bytearray) -> None:
            hear(uuid, bytes(data))

        await self._call(lambda: self._client.start_notify(self.characteristics[uuid], callback))

    async def pair(self) -> None:
        """It is tried once for each connection."""
        if self.is_paired:
            raise NeedsPairing(
                f"it has forgotten its pairing: run `bluetoothctl remove {self._device.address}`"
            )
        if not self._pairing_failure:
            try:
                self.paired_as = await self._bluez.pair(self._device)
                return
            except RADIO_ERRORS as error:
                self._pairing_failure = cause_of(error)
        raise NeedsPairing(f"pairing failed: {self._pairing_failure}")

    async def _call(self, operation: Callable[[], Awaitable[Result]]) -> Result:
        while True:
            try:
                if not self.is_connected:
                    raise BleakError("it hung up")
                return await within(CALL_TIMEOUT_S, operation())
            except BleakGATTProtocolError as error:
                if error.code not in _ATT_NEEDS_PAIRING:
                    raise
            except BleakDBusError as error:
                if error.dbus_error not in _BLUEZ_NEEDS_PAIRING:
                    raise
            await self.pair()
