"""A simulated bluetoothd on a private D-Bus, for bleak's real BlueZ backend to talk to.

All simulated radios and devices live on one thread. A test steers them through `on_air`.
"""

import asyncio
import functools
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

from dbus_fast import Message, MessageType, Variant
from dbus_fast.aio import MessageBus

HCI = "/org/bluez/hci0"
ADAPTER, DEVICE = "org.bluez.Adapter1", "org.bluez.Device1"
SERVICE, CHARACTERISTIC = "org.bluez.GattService1", "org.bluez.GattCharacteristic1"
OBJECTS = "org.freedesktop.DBus.ObjectManager"
BUS_CONFIG = """<busconfig><listen>unix:path={folder}/bus</listen><auth>EXTERNAL</auth>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>
{policy}</policy></busconfig>"""
DENIED = '<deny send_destination="org.bluez"/>'


@functools.cache
def air():
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def on_air(function):
    """Make a function run on the simulation's thread, and wait for it."""

    async def run(*arguments, **options):
        result = function(*arguments, **options)
        return await result if asyncio.iscoroutine(result) else result

    @functools.wraps(function)
    def wrapper(*arguments, **options):
        if asyncio._get_running_loop() is air():
            return function(*arguments, **options)
        return asyncio.run_coroutine_threadsafe(run(*arguments, **options), air()).result(30)

    return wrapper


class Refused(Exception):
    """A BlueZ error's name and text."""


class Radio:
    """One machine's bus, bluetoothd and adapter."""

    def __init__(self, policy=""):
        self._policy, self.address = policy, None
        self.devices, self.bonded, self.attempts = [], set(), []
        self.bus, self.objects, self.connect_s = None, {}, 0
        self.is_stuck = False
        self.most_at_once = 0
        """Scans and attempts to connect, together."""
        self._scanners, self._connecting, self._agents, self._tasks = set(), 0, {}, set()

    def __enter__(self):
        assert shutil.which("dbus-daemon"), "install D-Bus: `apt-get install dbus-daemon`"
        self._folder = Path(tempfile.mkdtemp(prefix="bus-"))
        config = self._folder / "conf"
        config.write_text(BUS_CONFIG.format(folder=self._folder, policy=self._policy))
        command = ["dbus-daemon", f"--config-file={config}", "--nofork", "--print-address"]
        self._daemon = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.address = self._daemon.stdout.readline().decode().strip()
        self.environment = os.environ | {"DBUS_SYSTEM_BUS_ADDRESS": self.address}
        return self

    def __exit__(self, *_):
        self.kill()
        self._daemon.terminate()
        self._daemon.communicate()
        shutil.rmtree(self._folder)

    @on_air
    async def start(self, has_adapter=True, is_on=True):
        assert self.address
        self.bus = await MessageBus(bus_address=self.address).connect()
        self.bus.add_message_handler(self._handle)
        await self.bus.request_name("org.bluez")
        if has_adapter:
            self.plug_in(is_on)
        return self

    @on_air
    def kill(self):
        """As a crash: nobody is told."""
        bus, self.bus = self.bus, None
        if bus:
            bus.disconnect()
        self._drop_all()
        self.objects, self._agents = {}, {}

    @on_air
    def plug_in(self, is_on=True):
        self._add(HCI, ADAPTER, Powered=Variant("b", is_on), Roles=Variant("as", ["central"]))
        for device in self.devices:
            if device in self.bonded:
                self._add_device(device)

    @on_air
    def unplug(self):
        self._drop_all()
        for path in sorted(self.objects, reverse=True):
            self._remove(path)

    @on_air
    def power(self, is_on):
        if not is_on:
            self._drop_all()
            self.is_stuck = False
        self._change(HCI, ADAPTER, Powered=Variant("b", is_on))

    @on_air
    def bring(self, *devices):
        """Into our range, and so out of any other's."""
        for device in devices:
            device.leave()
            device.radio = self
            self.devices.append(device)
            self.advertise(device)

    def advertise(self, device):
        if self._scanners and device.is_awake and not device.is_connected:
            if self._path(device) in self.objects:
                self._change(self._path(device), DEVICE, RSSI=Variant("n", device.rssi))
            else:
                self._add_device(device, RSSI=Variant("n", device.rssi))

    def notify(self, device, uuid, value):
        path = next(p for p, u in self._characteristics(device).items() if u == uuid)
        self._change(path, CHARACTERISTIC, Value=Variant("ay", value))

    def disconnect(self, device):
        if device.is_connected:
            device.on_disconnect()
            path, no = self._path(device), Variant("b", False)
            self._change(path, DEVICE, ServicesResolved=no, Connected=no)
            for child in sorted(
                (p for p in self.objects if p.startswith(f"{path}/")), reverse=True
            ):
                self._remove(child)

    def _drop_all(self):
        self._scanners.clear()
        for device in self.devices:
            self.disconnect(device)

    # The tree of objects, as BlueZ publishes it.

    def _path(self, device):
        return f"{HCI}/dev_{device.first_address.replace(':', '_')}"

    def _characteristics(self, device):
        return {
            f"{self._path(device)}/service{s:04x}/char{16 * s + c:04x}": uuid
            for s, characteristics in enumerate(device.services.values(), 1)
            for c, uuid in enumerate(characteristics)
        }

    def _signal(self, *parts):
        if self.bus:
            self.bus.send(Message.new_signal(*parts))

    def _add(self, path, interface, **properties):
        self.objects[path] = {interface: properties}
        self._signal("/", OBJECTS, "InterfacesAdded", "oa{sa{sv}}", [path, self.objects[path]])

    def _remove(self, path):
        self._signal("/", OBJECTS, "InterfacesRemoved", "oas", [path, list(self.objects.pop(path))])

    def _change(self, path, interface, gone=(), **properties):
        self.objects[path][interface].update(properties)
        for name in gone:
            del self.objects[path][interface][name]
        body = [interface, properties, list(gone)]
        self._signal(path, "org.freedesktop.DBus.Properties", "PropertiesChanged", "sa{sv}as", body)

    def _add_device(self, device, **more):
        self._add(
            self._path(device),
            DEVICE,
            Address=Variant("s", device.address),
            AddressType=Variant("s", "public"),
            Name=Variant("s", device.name),
            Alias=Variant("s", device.name),
            Adapter=Variant("o", HCI),
            UUIDs=Variant("as", list(device.services)),
            Paired=Variant("b", device in self.bonded),
            Connected=Variant("b", False),
            ServicesResolved=Variant("b", False),
            **more,
        )

    # Its methods.

    def _handle(self, call):
        if call.message_type is MessageType.METHOD_CALL and hasattr(self, f"_do_{call.member}"):
            self._tasks.add(task := asyncio.create_task(self._answer(self.bus, call)))
            task.add_done_callback(self._tasks.discard)
            return True

    async def _answer(self, bus, call):
        try:
            is_on = HCI in self.objects and self.objects[HCI][ADAPTER]["Powered"].value
            if call.path.startswith(HCI) and not (is_on or call.member == "Set"):
                raise Refused("NotReady", "Resource Not Ready")
            if call.path.startswith(HCI) and call.path not in self.objects:
                raise Refused("DoesNotExist", "No such object")
            result = await getattr(self, f"_do_{call.member}")(call)
            reply = Message.new_method_return(call, *(result or ()))
        except Refused as refusal:
            reply = Message.new_error(call, f"org.bluez.Error.{refusal.args[0]}", refusal.args[1])
        if bus is self.bus:
            bus.send(reply)

    def _device(self, call):
        found = [device for device in self.devices if call.path.startswith(self._path(device))]
        if not (found and found[0].is_awake):
            raise Refused("Failed", "Software caused connection abort")
        return found[0]

    def _target(self, call):
        if not (device := self._device(call)).is_connected:
            raise Refused("Failed", "Not connected")
        uuid = self._characteristics(device)[call.path]
        if uuid in device.protected and device not in self.bonded:
            raise Refused("NotPermitted", "Not paired")
        return device, uuid

    def _note_activity(self):
        self.most_at_once = max(self.most_at_once, len(self._scanners) + self._connecting)

    async def _do_GetManagedObjects(self, call):
        return "a{oa{sa{sv}}}", [self.objects]

    async def _do_Set(self, call):
        if call.body[1] == "Powered":
            self.power(call.body[2].value)

    async def _do_SetDiscoveryFilter(self, call):
        pass

    async def _do_StartDiscovery(self, call):
        if self.is_stuck:
            raise Refused("InProgress", "Operation already in progress")
        self._scanners.add(call.sender)
        self._note_activity()
        for device in self.devices:
            self.advertise(device)

    async def _do_StopDiscovery(self, call):
        self._scanners.discard(call.sender)
        for path, interfaces in self.objects.items():
            if "RSSI" in interfaces.get(DEVICE, ()):
                self._change(path, DEVICE, gone=["RSSI"])

    async def _do_RegisterAgent(self, call):
        self._agents[call.sender] = call.body[0]

    async def _do_Connect(self, call):
        self.attempts.append(call.path[-17:].replace("_", ":"))
        self._connecting += 1
        self._note_activity()
        await asyncio.sleep(self.connect_s)
        self._connecting -= 1
        if (device := self._device(call)).refuses_connections:
            raise Refused("Failed", "Input/output error")
        device.is_connected = True
        self._change(call.path, DEVICE, Connected=Variant("b", True))
        for number, (uuid, characteristics) in enumerate(device.services.items(), 1):
            service = f"{call.path}/service{number:04x}"
            self._add(service, SERVICE, UUID=Variant("s", uuid), Device=Variant("o", call.path))
            for path, uuid in self._characteristics(device).items():
                if path.startswith(service):
                    self._add(
                        path,
                        CHARACTERISTIC,
                        UUID=Variant("s", uuid),
                        Service=Variant("o", service),
                        Flags=Variant("as", characteristics[uuid].split()),
                        MTU=Variant("q", 232),
                    )
        self._change(call.path, DEVICE, ServicesResolved=Variant("b", True))

    async def _do_Disconnect(self, call):
        self.disconnect(self._device(call))

    async def _do_Pair(self, call):
        device, agent = self._device(call), self._agents.get(call.sender)
        question = "RequestPasskey" if device.passkey else "RequestAuthorization"
        if not agent:
            raise Refused("AuthenticationFailed", "No agent")
        asking = Message(
            call.sender, agent, "org.bluez.Agent1", question, signature="o", body=[call.path]
        )
        answer = await self.bus.call(asking)
        if answer.error_name or answer.body != ([device.passkey] if device.passkey else []):
            raise Refused("AuthenticationFailed", "Authentication Failed")
        self.bonded.add(device)
        device.address = device.lasting_address
        address = Variant("s", device.address)
        self._change(call.path, DEVICE, Paired=Variant("b", True), Address=address)

    async def _do_ReadValue(self, call):
        device, uuid = self._target(call)
        self.notify(device, uuid, value := device.read(uuid))  # BlueZ does this too
        return "ay", [value]

    async def _do_WriteValue(self, call):
        device, uuid = self._target(call)
        assert call.body[1]["type"].value == "request"
        air().call_soon(device.write, uuid, bytes(call.body[0]))

    async def _do_StartNotify(self, call):
        device, uuid = self._target(call)
        device.subscribed.add(uuid)
        air().call_soon(device.on_subscribe, uuid)
