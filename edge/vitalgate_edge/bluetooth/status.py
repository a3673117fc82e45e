"""What a bridge says of itself and its devices, and the problems that follow from all bridges."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from vitalgate_edge.model.rules import DEFAULT_RULES

ROOT = "bluetooth"
STATUS_FILTER = f"{ROOT}/bridges/+"
STATUS_EVERY_S = 10.0
# A bridge that has missed three is taken to be gone.
STATUS_LASTS_S = 3.5 * STATUS_EVERY_S
MAX_TEXT_LENGTH = 300

_LOW_BATTERY = DEFAULT_RULES["low_battery"]
_Text = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]


class Condition(StrEnum):
    """Of one device. Where bridges differ about it, the one that is first here is believed."""

    OK = "ok"
    POOR_SIGNAL = "poor_signal"
    NO_PULSE = "no_pulse"
    NOT_WORN = "not_worn"
    NEEDS_PAIRING = "needs_pairing"
    FAILING = "failing"
    NO_ROOM = "no_room"
    ASLEEP = "asleep"
    TAKEN_OFF = "taken_off"
    OUT_OF_RANGE = "out_of_range"
    SEARCHING = "searching"
    NO_ADAPTER = "no_adapter"


WORDING = {
    Condition.OK: "is connected",
    Condition.POOR_SIGNAL: "marks its readings as bad: adjust it, and keep still",
    Condition.NO_PULSE: "is not worn, or finds no pulse",
    Condition.NOT_WORN: "is not worn",
    Condition.NEEDS_PAIRING: "needs pairing: run `vitalgate scan {address}`",
    Condition.FAILING: "is in range, but its connection fails",
    Condition.NO_ROOM: "must wait, since the adapter has `max_connections` devices already",
    Condition.ASLEEP: "sleeps until its next reading",
    Condition.SEARCHING: "is being looked for",
    Condition.TAKEN_OFF: "was taken off, and is asleep or out of range",
    Condition.OUT_OF_RANGE: "is out of range, switched off, or connected to a phone",
    Condition.NO_ADAPTER: "cannot be heard: the Bluetooth adapter is missing or cannot be used",
}
# The last of these is told once, as the bridge's problem.
_NO_PROBLEM = {Condition.OK, Condition.ASLEEP, Condition.SEARCHING, Condition.NO_ADAPTER}


class DeviceStatus(Struct):
    address: _Text
    name: _Text | None = None
    condition: Condition = Condition.SEARCHING
    battery_percent: int | None = None
    note: _Text | None = None
    """Anything else that its owner should know, such as why a connection failed."""

    @property
    def title(self) -> str:
        return f"{self.name} ({self.address})" if self.name else self.address

    @property
    def wording(self) -> str:
        return WORDING[self.condition].format(address=self.address)


class BridgeStatus(Struct):
    bridge: _Text
    host: _Text
    time: float
    problem: _Text | None
    """Why it cannot use Bluetooth."""
    dropped: int
    """Messages given up since it started, while the broker was away."""
    devices: Annotated[list[DeviceStatus], Meta(max_length=1000)]

    @property
    def title(self) -> str:
        return f"the Bluetooth bridge {self.bridge} on {self.host}"


def best_known(bridges: Iterable[BridgeStatus]) -> list[DeviceStatus]:
    """Each device once. One that is out of range here may be connected in the next room."""
    order = list(Condition)
    heard = [device for bridge in bridges for device in bridge.devices]
    heard.sort(key=lambda device: -order.index(device.condition))
    return list({device.address: device for device in heard}.values())


def problems_of_device(device: DeviceStatus) -> dict[str, str]:
    """By subject."""
    found = {}
    if device.condition not in _NO_PROBLEM:
        found[device.address] = f"{device.title} {device.wording}"
    if (percent := device.battery_percent) is not None and _LOW_BATTERY.excess(percent) > 0:
        found[f"{device.address} battery"] = f"{device.title}: battery low, at {percent}%"
    if device.note:
        found[f"{device.address} note"] = f"{device.title}: {device.note}"
    return found


def problems_of(bridges: list[BridgeStatus]) -> dict[str, str]:
    """By subject."""
    found = {b.title: f"{b.title}: {b.problem}" for b in bridges if b.problem}
    for device in best_known(bridges):
        found |= problems_of_device(device)
    return found


def printable(text: str) -> str:
    """Anyone in range can choose a device's name, and it goes to terminals and logs."""
    return "".join(c if c.isprintable() else " " for c in text)[:MAX_TEXT_LENGTH].strip()
