"""What bleak does not ask of BlueZ: why it cannot be used, when it is lost, and pairing."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

from bleak.backends.device import BLEDevice
from bleak.exc import BleakDBusError, BleakError, BleakGATTProtocolError
from dbus_fast import AuthError, BusType, Message, MessageType, Variant, unpack_variants
from dbus_fast.aio import MessageBus
from dbus_fast.errors import DBusFastError

from vitalgate_edge.errors import Refusal, UserError, internal_error

logging.getLogger("bleak").setLevel(logging.ERROR)

CALL_TIMEOUT_S = 10.0
# Long enough to read a passkey off the device, and type it.
_PAIR_TIMEOUT_S = 60.0
_BLUEZ, _BUS = "org.bluez", "org.freedesktop.DBus"
_ADAPTER, _DEVICE = "org.bluez.Adapter1", "org.bluez.Device1"
_PROPERTIES, _OBJECTS = f"{_BUS}.Properties", f"{_BUS}.ObjectManager"
_AGENT_PATH = "/vitalgate/agent"
_NO_RIGHTS = (
    "this user has no right to use Bluetooth: run `sudo usermod -aG bluetooth USER`, "
    "and log in again or restart the service"
)
_NO_SERVICE = (
    "the Bluetooth adapter is missing, or its service is not running: "
    "run `sudo apt install bluez` and `sudo systemctl start bluetooth`"
)

Result = TypeVar("Result")
RADIO_ERRORS = (BleakError, DBusFastError, OSError, EOFError, Refusal)
"""What a device, BlueZ or the bus can cause. A timeout is an `OSError`."""


class Unavailable(UserError):
    """Bluetooth cannot be used now. The text says why, and what to do."""


def cause_of(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return str(error) or "no answer came in time"
    if isinstance(error, BleakGATTProtocolError):
        return str(error.args[-1])
    return str(error) if isinstance(error, (*RADIO_ERRORS, Unavailable)) else internal_error(error)


async def within(timeout_s: float, operation: Awaitable[Result]) -> Result:
    """Python 3.11's `wait_for` can lose a cancellation, and then the bridge would not stop."""
    async with asyncio.timeout(timeout_s):
        return await operation


class BlueZ:
    """One adapter, for as long as it and its bluetoothd last."""

    def __init__(self, bus: MessageBus) -> None:
        self._bus = bus
        self._lost = asyncio.Event()
        self._chosen: Container[str] = ()
        self._ask: Callable[[str], str] | None = None
        self._path = ""

    @classmethod
    @asynccontextmanager
    async def open(cls, adapter: str | None) -> AsyncIterator["BlueZ"]:
        """Take the named adapter, or the first that is on. Raises `Unavailable`."""
        bus = None
        try:
            try:
                bus = MessageBus(bus_type=BusType.SYSTEM)
                await within(CALL_TIMEOUT_S, bus.connect())
                await (bluez := cls(bus))._take_adapter(adapter)
            except (AuthError, PermissionError):
                raise Unavailable(_NO_RIGHTS) from None
            except RADIO_ERRORS as error:
                is_denied = "AccessDenied" in str(error)
                raise Unavailable(_NO_RIGHTS if is_denied else _NO_SERVICE) from None
            yield bluez
        finally:
            if bus:
                bus.disconnect()

    @property
    def adapter(self) -> str:
        return self._path.rpartition("/")[2]

    async def until_lost(self) -> None:
        """bleak notices nothing when bluetoothd dies, and its devices seem to stay connected."""
        while self._bus.connected and not self._lost.is_set():
            with suppress(TimeoutError):
                await within(CALL_TIMEOUT_S, self._lost.wait())

    async def known_devices(self) -> list[BLEDevice]:
        """Those that are paired, connected, or were seen a moment ago."""
        return [
            BLEDevice(device["Address"], device.get("Name"), {"path": path, "props": device})
            for path, device in (await self._objects(_DEVICE)).items()
            if path.startswith(f"{self._path}/")
        ]

    async def accept_pairing(
        self, chosen: Container[str], ask: Callable[[str], str] | None = None
    ) -> None:
        """Answer for the devices at these paths, and refuse all others. `ask` asks the user."""
        self._chosen, self._ask = chosen, ask
        ability = "KeyboardDisplay" if ask else "NoInputNoOutput"
        with suppress(BleakDBusError):  # most devices never pair
            await self._call(
                "/org/bluez", f"{_BLUEZ}.AgentManager1.RegisterAgent", "os", _AGENT_PATH, ability
            )

    async def pair(self, device: BLEDevice) -> str:
        """Returns its lasting address, which may differ from the one that it showed before."""
        path = device.details["path"]
        # BlueZ asks the agent of the connection that calls, so bleak's `pair` would miss ours.
        await self._call(path, f"{_DEVICE}.Pair", timeout_s=_PAIR_TIMEOUT_S)
        return str((await self._objects(_DEVICE)).get(path, {}).get("Address", device.address))

    async def power_cycle(self) -> None:
        for is_on in (False, True):
            with suppress(*RADIO_ERRORS):
                value = Variant("b", is_on)
                await self._call(
                    self._path, f"{_PROPERTIES}.Set", "ssv", _ADAPTER, "Powered", value
                )

    async def _take_adapter(self, name: str | None) -> None:
        self._bus.add_message_handler(self._hear)
        for rule in (
            f"member='NameOwnerChanged',arg0='{_BLUEZ}'",
            f"member='PropertiesChanged',arg0='{_ADAPTER}'",
            f"member='InterfacesRemoved',sender='{_BLUEZ}'",
        ):
            match = f"type='signal',{rule}"
            await self._call("/org/freedesktop/DBus", f"{_BUS}.AddMatch", "s", match, to=_BUS)
        adapters = {
            path: adapter
            for path, adapter in sorted((await self._objects(_ADAPTER)).items())
            if name in (None, path.rpartition("/")[2]) and "central" in adapter.get("Roles", ())
        }
        if not adapters:
            raise Unavailable(
                f"the Bluetooth adapter {f'{name} ' if name else ''}is missing: "
                "plug in one that has Bluetooth LE, or enable the built-in one"
            )
        self._path = next((path for path in adapters if adapters[path].get("Powered")), "")
        if not self._path:
            raise Unavailable(
                "the Bluetooth adapter is off: "
                "run `sudo rfkill unblock bluetooth` and `bluetoothctl power on`"
            )

    async def _objects(self, interface: str) -> dict[str, dict[str, Any]]:
        (objects,) = await self._call("/", f"{_OBJECTS}.GetManagedObjects")
        return {
            path: unpack_variants(has[interface])
            for path, has in objects.items()
            if interface in has
        }

    async def _call(
        self,
        path: str,
        method: str,
        signature: str = "",
        *body: Any,
        to: str = _BLUEZ,
        timeout_s: float = CALL_TIMEOUT_S,
    ) -> list[Any]:
        interface, _, member = method.rpartition(".")
        message = Message(to, path, interface, member, signature=signature, body=list(body))
        reply = await within(timeout_s, self._bus.call(message))
        if reply.error_name:
            raise BleakDBusError(reply.error_name, reply.body)
        return reply.body

    def _hear(self, message: Message) -> Message | None:
        if message.message_type is MessageType.METHOD_CALL and message.path == _AGENT_PATH:
            return self._answer_as_agent(message)
        match message.member, message.body:
            case "NameOwnerChanged", [_, old_owner, _] if old_owner:
                self._lost.set()
            case "InterfacesRemoved", [self._path, interfaces] if _ADAPTER in interfaces:
                self._lost.set()
            case "PropertiesChanged", [_, {"Powered": is_on}, _] if message.path == self._path:
                if not is_on.value:
                    self._lost.set()
        return None

    def _answer_as_agent(self, call: Message) -> Message:
        # Asking blocks the event loop, but only `scan` asks, and it has nothing else to do.
        match call.member, call.body, self._ask:
            case "Release" | "Cancel", _, _:
                return Message.new_method_return(call)
            case _, [path, *_], _ if path not in self._chosen:
                pass
            case "RequestAuthorization", _, _:
                return Message.new_method_return(call)
            case "RequestPasskey", _, ask if ask:
                if (digits := ask("Type the number on the device: ")).isdecimal():
                    return Message.new_method_return(call, "u", [int(digits[:6])])
            case "RequestConfirmation", [_, passkey], ask:
                if not ask or ask(f"Does the device show {passkey:06}? [y/n] ").startswith("y"):
                    return Message.new_method_return(call)
            case "DisplayPasskey", [_, passkey, _], ask if ask:
                ask(f"Type {passkey:06} on the device, and then press Enter here. ")
                return Message.new_method_return(call)
        return Message.new_error(call, "org.bluez.Error.Rejected", "vitalgate did not ask for this")
