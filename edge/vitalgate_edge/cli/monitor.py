"""`vitalgate monitor`: choose wearables, and run a broker and a gateway for them on loopback."""

import argparse
import json
import os
import re
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from bleak.backends.device import BLEDevice

from vitalgate_edge.bluetooth.bluez import Unavailable
from vitalgate_edge.bluetooth.probing import measures_of
from vitalgate_edge.bluetooth.status import WORDING, Condition, printable
from vitalgate_edge.cli.scan import NONE_IN_RANGE, describe, in_range
from vitalgate_edge.config import BrokerConfig, Limits
from vitalgate_edge.config.addons import BluetoothConfig, WebConfig
from vitalgate_edge.daemon.loop import identity_of
from vitalgate_edge.daemon.service import serve
from vitalgate_edge.dashboards.server import why_unusable
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.mqtt.embedded import embedded_broker, free_port
from vitalgate_edge.mqtt.link import Link
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.storage.folders import is_in_use

NAME = "monitor"
_HOST = WebConfig().host
# These have a better signal for the rhythm than their intervals.
_STREAMS_ITS_SIGNAL = re.compile("Polar (H10|Sense|OH1)")
_ALWAYS = """\
[streams.vitals]
preset = "bluetooth"

[streams.heart]
preset = "bluetooth"
model = "builtin:ecg"

[streams.pulse]
preset = "bluetooth"
model = "builtin:af-ppg"
"""
_INTERVALS = """
[streams.rhythm]
preset = "bluetooth"
model = "builtin:af-rr"
"""
_FOR_THE_SERVICE = """\
state_dir = "/var/lib/vitalgate"

[broker]
url = "mqtt://127.0.0.1:1883"
#username = "gateway"
#password_file = "broker-password"
"""


class Chosen(msgspec.Struct):
    """The defaults are for a device that has never been seen."""

    name: str = ""
    needs_intervals: bool = True
    """It may be a strap whose rhythm shows only in its intervals."""

    def seen_as(self, device: BLEDevice) -> "Chosen":
        name, measures = printable(device.name or "") or self.name, measures_of(device)
        may_be_strap = "heart rate" in measures if measures else self.needs_intervals
        return Chosen(name, may_be_strap and not _STREAMS_ITS_SIGNAL.match(name))


Choice = dict[str, Chosen]
"""By address."""


class _Remembered(msgspec.Struct):
    devices: Choice = {}
    adapter: str | None = None


def monitor(options: argparse.Namespace) -> None:
    state_home = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    folder = Path(state_home, "vitalgate", NAME)
    if is_in_use(folder / "state") and not options.write_config:
        raise UserError("`vitalgate monitor` is running already; stop it with Ctrl-C")
    port = _page_port(options.port)
    choice = _choose(options, folder / "devices.json")
    if options.write_config:
        _write_for_service(options.write_config, choice, options)
        return
    with embedded_broker() as broker:
        head = f'\n[broker]\nurl = "{broker.url}"\nprotocol = "{broker.protocol}"\n'
        config = folder / "gateway.toml"
        write_atomically(config, _config(NAME, head, choice, options.adapter, port).encode())
        _run_gateway(config, broker, port)


def _page_port(given: int | None) -> int:
    if not given:
        return (
            free_port() if given == 0 or why_unusable(_HOST, WebConfig().port) else WebConfig().port
        )
    if why := why_unusable(_HOST, given) if 0 < given < 2**16 else "there is no such port":
        raise UserError(f"cannot serve the page on port {given}: {why}")
    return given


def _choose(options: argparse.Namespace, file: Path) -> Choice:
    """With the last choice of devices, `options` gets the adapter that went with it."""
    before = _Remembered()
    with suppress(FileNotFoundError, ValueError):
        before = msgspec.json.decode(file.read_bytes(), type=_Remembered)
    given = options.devices
    if not (given or options.choose):
        given, options.adapter = before.devices, options.adapter or before.adapter
    if addresses := BluetoothConfig(tuple(given)).addresses:
        choice = {address: before.devices.get(address, Chosen()) for address in addresses}
        _look_for(choice, options)
    else:
        choice = _ask(options)
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(file, msgspec.json.encode(_Remembered(choice, options.adapter)))
    return choice


def _look_for(choice: Choice, options: argparse.Namespace) -> None:
    """Fill in their names. One that is away now is connected when it comes."""
    try:
        found = {d.address: d for d in in_range(options.adapter, options.seconds, choice)}
    except Unavailable:
        if options.write_config:  # it may be for another machine
            return
        raise
    for address, known_as in choice.items():
        if address in found:
            choice[address] = known_as.seen_as(found[address])
            print(describe(found[address]))
        else:
            print(f"{address} {WORDING[Condition.OUT_OF_RANGE]}; it is connected when it comes")


def _ask(options: argparse.Namespace) -> Choice:
    print("Looking for wearables...", flush=True)
    if not (devices := in_range(options.adapter, options.seconds)):
        raise UserError(NONE_IN_RANGE)
    for number, device in enumerate(devices, 1):
        print(f"{number:3}  {describe(device)}")
    by_word = {word: d for n, d in enumerate(devices, 1) for word in (str(n), d.address)}
    while True:
        print("Which are yours? Type their numbers, such as 1 3: ", end="", flush=True)
        if not (words := sys.stdin.readline().upper().replace(",", " ").split()):
            print()
            raise UserError("none was chosen; you can also run `vitalgate monitor ADDRESS`")
        if by_word.keys() >= set(words):
            return {by_word[w].address: Chosen().seen_as(by_word[w]) for w in words}
        print(f"The numbers go from 1 to {len(devices)}.")


def _config(name: str, head: str, choice: Choice, adapter: str | None, port: int) -> str:
    """`head` is the rest of [gateway], and [broker]."""
    devices = "".join(f'    "{a}",{c.name and f"  # {c.name}"}\n' for a, c in choice.items())
    on_adapter = f"adapter = {json.dumps(adapter)}\n" if adapter else ""
    needs_intervals = any(chosen.needs_intervals for chosen in choice.values())
    return (
        f'[gateway]\nname = "{name}"\n{head}\n[bluetooth]\n{on_adapter}devices = [\n{devices}]\n\n'
        f"{_ALWAYS}{_INTERVALS if needs_intervals else ''}\n[history]\n\n[web]\nport = {port}\n"
    )


def _write_for_service(path: Path, choice: Choice, options: argparse.Namespace) -> None:
    name = re.sub(r"[^A-Za-z0-9_-]", "", socket.gethostname().split(".")[0]) or "gateway"
    port = options.port or WebConfig().port
    try:
        with path.open("x") as file:
            file.write(_config(name, _FOR_THE_SERVICE, choice, options.adapter, port))
    except FileExistsError:
        raise UserError(f"{path} exists already: delete it, or give another name") from None
    print(
        f"Wrote {path}. To run it as a service: sudo deploy/install.sh --mosquitto --config {path}"
    )


def _run_gateway(config: Path, broker: BrokerConfig, port: int) -> None:
    # The broker is new at each start, and nothing was sent meanwhile. Unless its session is there,
    # the gateway would warn that input may have been lost.
    Link.open(Endpoint(broker), identity_of(NAME), Limits().payload_bytes).close(politely=True)
    threading.Thread(target=_announce_page, args=[config, port], daemon=True).start()
    serve(config, stops_on_hangup=True)


def _announce_page(config: Path, port: int) -> None:
    while not _is_listening(port):
        time.sleep(0.1)
    print(f"\nOpen http://{_HOST}:{port}/ in a browser. Ctrl-C stops.")
    print(f"For other commands, its config is {config}\n", flush=True)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
