"""`vitalgate scan`: list the wearables in range, try and pair some, or report on them."""

import asyncio
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib.metadata import version
from itertools import pairwise

from bleak.backends.device import BLEDevice

from vitalgate_edge.bluetooth import polar
from vitalgate_edge.bluetooth.bluez import BlueZ, Unavailable
from vitalgate_edge.bluetooth.probing import Probe, is_connected, look, measures_of
from vitalgate_edge.bluetooth.profiles import PROFILES
from vitalgate_edge.bluetooth.status import WORDING, Condition, printable
from vitalgate_edge.config.addons import BluetoothConfig
from vitalgate_edge.errors import UserError

NONE_IN_RANGE = (
    "no wearable is in range: put it on (a strap wakes on damp skin, and a cuff after a reading), "
    "close any phone app that uses it, and try again"
)
IN_USE = "is connected to a program on this machine, such as the gateway; stop that to try it"
LISTEN_S = 2.5
_REPORT_LISTEN_S = 10.0


def scan(devices: Sequence[str], adapter: str | None, seconds: float, is_report: bool) -> None:
    addresses = BluetoothConfig(tuple(devices)).addresses
    if is_report:
        print(*_versions(), sep="\n")
        asyncio.run(_report(addresses, adapter, seconds))
    elif addresses:
        asyncio.run(_try_each(addresses, adapter, seconds))
    elif wearables := in_range(adapter, seconds):
        print(*map(describe, wearables), sep="\n")
    else:
        raise UserError(NONE_IN_RANGE)


def in_range(adapter: str | None, seconds: float, wanted: Collection[str] = ()) -> list[BLEDevice]:
    """Those that are wanted or say that they measure something we read, the nearest first."""

    async def looked() -> dict[str, BLEDevice]:
        async with BlueZ.open(adapter) as bluez:
            return await look(bluez, seconds, wanted)

    found = [d for d in asyncio.run(looked()).values() if measures_of(d) or d.address in wanted]
    return sorted(found, key=lambda device: -device.details["props"].get("RSSI", 0))


def describe(device: BLEDevice) -> str:
    signal = "connected" if is_connected(device) else f"{device.details['props'].get('RSSI')} dBm"
    name = printable(device.name or "")[:40] or "(no name)"
    return f"{device.address}  {name:24}  {signal:>9}  {', '.join(measures_of(device))}"


def _ask(question: str) -> str:
    print(question, end="", flush=True)
    return sys.stdin.readline().strip().lower()


async def _try_each(addresses: list[str], adapter: str | None, seconds: float) -> None:
    failed = 0
    async with BlueZ.open(adapter) as bluez:
        for address in addresses:
            device = (await look(bluez, seconds, [address])).get(address)
            if not device or is_connected(device):
                print(address, IN_USE if device else WORDING[Condition.OUT_OF_RANGE])
                failed += 1
                continue
            probe = await Probe.of_all(bluez, device, LISTEN_S, _ask)
            status = probe.wearable.status
            print(status.title, *_outcome(probe), sep="\n  ")
            failed += status.condition in (Condition.FAILING, Condition.NEEDS_PAIRING)
    if failed:
        raise UserError(f"{failed} of {len(addresses)} could not be used")


def _outcome(probe: Probe) -> Iterator[str]:
    status = probe.wearable.status
    offers = [PROFILES[uuid].title for uuid in PROFILES if uuid in probe.gatt.characteristics]
    if offers := [*dict.fromkeys(offers), *(kind.name for kind in probe.streams.offered or ())]:
        yield f"offers {', '.join(offers)}"
    if status.condition is Condition.NEEDS_PAIRING:
        yield "needs pairing: put it in pairing mode, and try again"
    else:
        yield "works" if status.condition is Condition.OK else status.wording
    if probe.gatt.is_paired:
        yield "is paired"
    if status.battery_percent is not None:
        yield f"battery {status.battery_percent}%"
    if status.note:
        yield status.note


def _versions() -> Iterator[str]:
    yield ", ".join(f"{name} {version(name)}" for name in ("vitalgate", "bleak", "dbus-fast"))
    yield f"Python {platform.python_version()} on {platform.platform()}"
    if program := shutil.which("bluetoothctl"):
        said = subprocess.run([program, "--version"], capture_output=True, text=True)
        yield said.stdout.strip()


async def _report(addresses: list[str], adapter: str | None, seconds: float) -> None:
    try:
        async with BlueZ.open(adapter) as bluez:
            found = await look(bluez, seconds)
            wearables = sum(bool(measures_of(device)) for device in found.values())
            print(f"{bluez.adapter} sees {len(found)} devices, of which {wearables} are wearables")
            for number, address in enumerate(addresses, 1):
                device = (await look(bluez, seconds, [address])).get(address)
                if not device or is_connected(device):
                    lines = [IN_USE if device else WORDING[Condition.OUT_OF_RANGE]]
                else:
                    probe = await Probe.of_all(bluez, device, _REPORT_LISTEN_S, _ask)
                    lines = [*_outcome(probe), *_details(device, probe)]
                text = "\n  ".join([f"device {number}", *map(printable, lines)])
                print(re.sub("(?i)([0-9a-f]{2}[:_]){5}[0-9a-f]{2}", "ADDRESS", text))
    except Unavailable as error:
        print(error)
    if not addresses:
        print("To describe a device too, give its address.", file=sys.stderr)


def _details(device: BLEDevice, probe: Probe) -> Iterator[str]:
    """Of measurements, only their sizes, flags and pace."""
    properties = device.details["props"]
    yield f"{properties.get('RSSI')} dBm, {properties.get('AddressType')} address"
    yield from (f"{name} {text}" for name, text in probe.about.items())
    for uuid, found in sorted(probe.gatt.characteristics.items()):
        mtu = found.max_write_without_response_size + 3
        yield f"{uuid} {' '.join(found.properties)}, MTU {mtu}"
    for uuid, heard in probe.heard.items():
        if uuid == polar.CONTROL:
            yield f"control point said {' '.join(data.hex() for _, data in heard)}"
            continue
        forms: dict[str, list[tuple[float, int]]] = {}
        for time_s, data in heard:
            form = data[:1] + data[9:10] if uuid == polar.DATA else data[: uuid in PROFILES]
            forms.setdefault(form.hex() or "none", []).append((time_s, len(data)))
        for flags, messages in forms.items():
            times_s, sizes = zip(*messages, strict=True)
            gap_s = max((after - before for before, after in pairwise(times_s)), default=0)
            yield (
                f"{uuid[:8]} sent {len(sizes)} of {min(sizes)} to {max(sizes)} bytes, "
                f"flags {flags}, at most {gap_s:.2f} s apart"
            )
