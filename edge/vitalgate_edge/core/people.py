"""Whose each device is. A device that is given to no one is a person of its own."""

import hashlib
from collections.abc import Iterable

from msgspec import Struct

# No device keeps a backlog for longer.
_HANDOVER_KEPT_S = 90 * 86_400.0
_EARLIER_STAYS_KEPT = 16


class Person(Struct, tag="person"):
    """Someone who was admitted. Like a `Handover`, this is a stored form."""

    id: str
    since_s: float
    name: str | None = None
    """It is shown on the pages, and is in no topic or MQTT message."""
    devices: list[str] = []
    limits: dict[str, dict[str, float]] = {}
    """By a rule's name, the `above` or `below` that holds for this person."""


class Handover(Struct, tag="handover"):
    """The end of a device's last stay."""

    device_digest: str
    """And not its id, which may name a patient who is later erased."""
    person: str | None
    """None if it was given to no one."""
    time_s: float
    """By the device's clock. What it stamped earlier belongs to that stay."""
    lag_s: float = 0.0
    """How far behind ours that clock was known to run."""
    earlier: list[tuple[float, str | None]] = []
    """The time and person of some of the handovers before it, oldest first."""

    def person_at(self, time_s: float) -> str | None:
        return next((person for end_s, person in self.earlier if time_s < end_s), self.person)


class People:
    def __init__(self, stored: Iterable[object] = ()) -> None:
        stored = list(stored)
        self.admitted = {one.id: one for one in stored if isinstance(one, Person)}
        self.handovers = {one.device_digest: one for one in stored if isinstance(one, Handover)}
        self._owners = {device: p.id for p in self.admitted.values() for device in p.devices}

    def owner_of(self, device: str) -> str:
        return self._owners.get(device, device)

    def is_given(self, device: str) -> bool:
        return device in self._owners

    def count(self, devices: set[str]) -> int:
        """With those of these devices that are given to no one."""
        return len(devices.difference(self._owners).union(self.admitted))

    def handover_of(self, device: str) -> Handover | None:
        return self.handovers.get(_digest(device)) if self.handovers else None

    def erase(self, name: str) -> None:
        """Forget who had that device before, or that this person had any."""
        for handover in self.handovers.values():
            is_device = handover is self.handover_of(name)
            if is_device or handover.person == name:
                handover.person = None
            handover.earlier = [
                (end_s, None if is_device or person == name else person)
                for end_s, person in handover.earlier
            ]

    def give(self, device: str, person: Person) -> None:
        """The device is no one else's."""
        self._owners[device] = person.id
        person.devices.append(device)

    def take_back(self, device: str, time_s: float, lag_s: float, wall_s: float) -> None:
        self.handovers = {
            name: one
            for name, one in self.handovers.items()
            if abs(wall_s - one.time_s) < _HANDOVER_KEPT_S
        }
        key = _digest(device)
        handover = Handover(key, self._owners.get(device), time_s, lag_s)
        if last := self.handovers.get(key):
            handover.earlier = [*last.earlier, (last.time_s, last.person)][-_EARLIER_STAYS_KEPT:]
        self.handovers[key] = handover
        if device in self._owners:
            self.admitted[self._owners.pop(device)].devices.remove(device)


def _digest(device: str) -> str:
    return hashlib.sha256(device.encode()).hexdigest()[:16]
