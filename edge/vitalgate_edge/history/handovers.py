"""Follow whose each device is, and end its stay when it changes hands."""

import time
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from vitalgate_edge.core.people import People
from vitalgate_edge.history.changes import Holder, Left, Named


def holder_of(people: People, device: str) -> Holder:
    person, handover = people.owner_of(device), people.handover_of(device)
    admitted = people.admitted.get(person)
    name, since_s = (admitted.name, admitted.since_s) if admitted else (None, None)
    return Holder(person, name, since_s, (handover and handover.person) or device)


class _Ended(NamedTuple):
    left: Left
    person: str


class Handovers:
    """The core tells of the stays that it ends, but only for devices that it has not forgotten."""

    def __init__(self, open_stays: Callable[[], dict[str, Holder]]) -> None:
        """`open_stays` gives whose the history takes each device to be."""
        self._open_stays = open_stays
        self._given: dict[str, Holder] | None = None
        self.just_ended: dict[str, _Ended] = {}
        """By device, those since the last tick, which a command may yet claim as its own."""

    def discharged(self, people: People, device: str, person: str | None = None) -> Left:
        """The core has ended this device's stay."""
        handover = people.handover_of(device)
        left = Left(device, time.time(), None, handover.time_s if handover else None)
        was = (self._given or {}).pop(device, Holder(person or device))
        self.just_ended[device] = _Ended(left, was.person)
        return left

    def follow(self, people: People) -> list[Left | Named]:
        """What has changed since the last call, or while the history was off."""
        before, changes = self._given, list[Left | Named]()
        given = {
            device: Holder(person.id, person.name, person.since_s)
            for person in people.admitted.values()
            for device in person.devices
        }
        if given == before:
            return []
        for device, was in (self._open_stays() | (before or {})).items():
            now = given.get(device) or holder_of(people, device)
            is_same = was.person == now.person and was.admitted_s in (None, now.admitted_s)
            if not (is_same or device in self.just_ended):
                was_given = was.admitted_s is not None  # then the core has noted the time
                changes.append(
                    self.discharged(people, device, was.person) if was_given else self._end(device)
                )
        self._given = given
        renamed = (device for device in given if given[device] != (before or {}).get(device))
        return changes + [Named(device, holder_of(people, device)) for device in renamed]

    def claimed_by(self, request: str, name: str) -> list[Left]:
        """The ends of the stays of the device or person that a command has discharged."""
        if name not in self.just_ended and self._open_stays().get(name) == Holder(name):
            self._end(name)
        theirs = [d for d, ended in self.just_ended.items() if name in (d, ended.person)]
        return [replace(self.just_ended.pop(device).left, request=request) for device in theirs]

    def _end(self, device: str) -> Left:
        self.just_ended[device] = _Ended(Left(device, time.time()), device)
        return self.just_ended[device].left
