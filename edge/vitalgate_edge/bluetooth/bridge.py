"""The bridge's life: use the radio while it lasts, wait for it, and keep reporting."""

import asyncio
import logging
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.json import encode

from vitalgate_edge.bluetooth.bluez import BlueZ, cause_of
from vitalgate_edge.bluetooth.delivered import Delivered
from vitalgate_edge.bluetooth.keeper import Keeper, ScanIsStuck
from vitalgate_edge.bluetooth.sender import Sender
from vitalgate_edge.bluetooth.session import Wearable
from vitalgate_edge.bluetooth.settings import Settings
from vitalgate_edge.bluetooth.sleepers import Sleepers
from vitalgate_edge.bluetooth.status import (
    ROOT,
    STATUS_EVERY_S,
    STATUS_FILTER,
    BridgeStatus,
    Condition,
    printable,
)
from vitalgate_edge.problems import Problems

RETRY_S = 2.0
_REPORT_EVERY_S = 0.5


class Bridge:
    def __init__(
        self, settings: Settings, on_status: Callable[[BridgeStatus], None] = lambda _: None
    ) -> None:
        self._settings, self._on_status = settings, on_status
        self._sender = Sender(settings.broker, settings.name)
        self._delivered = Delivered(settings.state_dir, Problems())
        self._sleepers = Sleepers(settings.state_dir, Problems())
        self._wearables = [
            Wearable(address, is_spot=address in self._sleepers.addresses or None)
            for address in settings.bluetooth.addresses
        ]
        self._status_topic = STATUS_FILTER.replace("+", settings.name).encode()
        self._host = socket.gethostname()
        self._keeper: Keeper | None = None
        self._problem: str | None = None
        self._said: object = None
        self._report_at_s = 0.0
        self._is_stopping = False

    def run_as_process(self) -> None:
        """Run until a signal asks it to stop."""
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
        os.umask(0o077)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self.stop())
        self.run()

    def run(self) -> None:
        try:
            # bleak keeps a picture of BlueZ for each event loop, which a restart makes wrong.
            while not self._is_stopping:
                asyncio.run(self._run_until_radio_is_lost())
            self._sender.retain(self._status_topic, b"")
        finally:
            self._sender.close()
            self._delivered.save()

    def stop(self) -> None:
        """Any thread may call it."""
        self._is_stopping = True

    def publish(self, address: str, time_s: float, values: dict[str, Any]) -> None:
        self._sender.send(*_message(address, time_s, values))

    def publish_once(
        self, address: str, time_s: float, values: dict[str, Any], sent: bytes
    ) -> bool:
        if digest := self._delivered.claim(address, sent):
            message = _message(address, time_s, values)
            self._sender.send_reading(*message, lambda: self._delivered.confirm(digest))
        return digest is not None

    async def _run_until_radio_is_lost(self) -> None:
        radio = asyncio.create_task(self._use_radio())
        while not (radio.done() or self._is_stopping):
            await asyncio.wait([radio], timeout=_REPORT_EVERY_S)
            if not self._sender.is_running:
                raise RuntimeError("the bridge's sender has failed")
            self._report()
            self._delivered.save()
            self._sleepers.keep([one.address for one in self._wearables if one.is_spot])
        radio.cancel()
        await asyncio.wait([radio])

    async def _use_radio(self) -> None:
        try:
            async with BlueZ.open(self._settings.bluetooth.adapter) as bluez:
                try:
                    await self._keep_until_lost(bluez)
                except* ScanIsStuck:
                    await bluez.power_cycle()
        except Exception as error:
            self._problem = cause_of(error)
            for wearable in self._wearables:
                wearable.status.condition = Condition.NO_ADAPTER
            await asyncio.sleep(RETRY_S)

    async def _keep_until_lost(self, bluez: BlueZ) -> None:
        self._keeper = Keeper(bluez, self._settings.bluetooth, self._wearables, self)
        self._problem = None
        keeping = asyncio.create_task(self._keeper.run())
        watching = asyncio.create_task(bluez.until_lost())
        try:
            await asyncio.wait([keeping, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            keeping.cancel()
            with suppress(asyncio.CancelledError):
                await keeping

    def _report(self) -> None:
        problem = self._problem or (self._keeper.problem if self._keeper else None)
        devices = [wearable.report() for wearable in self._wearables]
        if (problem, devices) == self._said and time.monotonic() < self._report_at_s:
            return
        self._said, self._report_at_s = (problem, devices), time.monotonic() + STATUS_EVERY_S
        name, time_s, dropped = self._settings.name, round(time.time(), 3), self._sender.dropped
        problem = problem and printable(problem)
        status = BridgeStatus(name, self._host, time_s, problem, dropped, devices)
        self._sender.retain(self._status_topic, encode(status))
        self._on_status(status)


def _message(address: str, time_s: float, values: dict[str, Any]) -> tuple[bytes, bytes]:
    return f"{ROOT}/{address}".encode(), encode({"time": round(time_s, 4), **values})
