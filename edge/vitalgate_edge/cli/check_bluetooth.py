"""`vitalgate check` for `[bluetooth]`: the right to publish, the adapter, and each device."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import closing, suppress

import msgspec

from vitalgate_edge.bluetooth.bluez import BlueZ
from vitalgate_edge.bluetooth.probing import Probe, is_connected, look
from vitalgate_edge.bluetooth.session import Wearable
from vitalgate_edge.bluetooth.settings import bluetooth_sources
from vitalgate_edge.bluetooth.status import (
    STATUS_FILTER,
    STATUS_LASTS_S,
    BridgeStatus,
    Condition,
    DeviceStatus,
    best_known,
    problems_of_device,
)
from vitalgate_edge.cli.check_broker import PROBE, Finding, tried
from vitalgate_edge.cli.scan import LISTEN_S
from vitalgate_edge.config import BrokerConfig, Config
from vitalgate_edge.config.addons import BluetoothConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.client import Client
from vitalgate_edge.mqtt.session import Endpoint

LOOK_S = 4.0
_RETAINED_WAIT_S = 0.3


def check_bluetooth(config: Config, offline: bool) -> Iterator[Finding]:
    """A device that is away is a note, since it is no mistake in the setup."""
    assert config.bluetooth
    Endpoint(config.broker)
    if config.streams and not any(map(bluetooth_sources, config.streams.values())):
        yield Finding("note", 'no stream has preset = "bluetooth"')
    bridges: list[BridgeStatus] = []
    if not offline:
        what = "publish under bluetooth/"
        try:
            bridges = _running_bridges(config.broker)
            yield tried(what)
        except UserError as error:
            yield tried(what, str(error))
    devices = best_known(bridges)
    if config.bluetooth.devices:
        ours = [bridge for bridge in bridges if bridge.bridge == config.gateway.name]
        try:
            # What a running bridge reports needs no second connection to its devices.
            known = {device.address for device in devices}
            untried = [] if offline else [a for a in config.bluetooth.addresses if a not in known]
            devices += asyncio.run(_try(config.bluetooth, untried))
            yield tried("use Bluetooth", ours[0].problem if ours else None)
        except UserError as error:
            # Offline, the installer asks whether a gateway can start, and it needs no adapter.
            yield Finding("note" if offline else "FAIL", f"use Bluetooth: {error}")
    for device in devices:
        problems = problems_of_device(device)
        yield from (Finding("note", text) for text in problems.values())
        if not problems and device.condition is not Condition.NO_ADAPTER:
            yield tried(f"{device.title} {device.wording}")


def _running_bridges(broker: BrokerConfig) -> list[BridgeStatus]:
    bridges = []

    def hear(message: Incoming) -> None:
        with suppress(ValueError):
            bridges.append(msgspec.json.decode(message.payload, type=BridgeStatus))

    with closing(Client(broker, hear)) as client:
        client.subscribe([STATUS_FILTER])
        client.publish(STATUS_FILTER.replace("+", PROBE), b"")
        client.finish()
        ends_s = time.monotonic() + _RETAINED_WAIT_S
        while time.monotonic() < ends_s:
            client.listen()
    return [bridge for bridge in bridges if time.time() - bridge.time < STATUS_LASTS_S]


async def _try(settings: BluetoothConfig, addresses: list[str]) -> list[DeviceStatus]:
    statuses = []
    async with BlueZ.open(settings.adapter) as bluez:
        found = await look(bluez, LOOK_S, addresses) if addresses else {}
        known = {device.address: device for device in await bluez.known_devices()}
        for address in addresses:
            wearable = Wearable(address)
            if address in known:
                wearable.recognize(known[address])
            if address not in found:
                wearable.mark_absent()
            elif is_connected(found[address]):
                wearable.status.condition = Condition.OK
            else:
                await (probe := Probe(bluez, found[address], ())).run(LISTEN_S)
                wearable = probe.wearable
            statuses.append(wearable.status)
    return statuses
