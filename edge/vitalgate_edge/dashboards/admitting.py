"""Admit, change and discharge people from the page, by the same requests as the commands."""

from typing import Annotated

from msgspec import Meta, Struct

from vitalgate_edge.alarm_list import check_none_waits
from vitalgate_edge.core.people import Person
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.errors import UserError
from vitalgate_edge.storage.requests import Request, ask

Limit = Annotated[float, Meta(ge=-1e30, le=1e30)]


class Limits(Struct, forbid_unknown_fields=True):
    below: Limit | None = None
    above: Limit | None = None


class Admission(Struct, tag="admit", forbid_unknown_fields=True):
    """How a person should be from now on. A device that is left out is taken back."""

    id: str
    admitted: Person | None = None
    """The person as the form first showed them; None for a new one."""
    name: Annotated[str, Meta(max_length=200)] = ""
    devices: Annotated[list[str], Meta(max_length=100)] = []
    limits: dict[str, Limits] = {}


class Discharge(Struct, tag="discharge", forbid_unknown_fields=True):
    id: str
    admitted: Person | None = None


Change = Admission | Discharge


def change(site: Site, asked: Change) -> None:
    """A form may have been open for long, so the person must still be as it showed them."""
    here, owners = site.snapshot.people.get(asked.id), site.snapshot.owners
    if here != asked.admitted:
        raise UserError(f"{asked.id} {_difference(here, asked.admitted)}")
    for device in (asked.id, *(asked.devices if isinstance(asked, Admission) else ())):
        if owners.get(device, asked.id) != asked.id:
            raise UserError(f"{device} is given to {owners[device]}; take it back there first")
    if isinstance(asked, Discharge):
        return _ask(site, Request("discharge", asked.id))
    had = {*(here.devices if here else ())}
    check_none_waits(site.alarms.waiting(), (had ^ {*asked.devices}) - {asked.id})
    rules = {name for stream in site.snapshot.streams.values() for name in stream.rules}
    # An empty one goes back to the usual limit.
    limits: dict[str, dict[str, float]] = {n: {} for n in rules if here and n in here.limits}
    for name, own in asked.limits.items():
        sides = {"below": own.below, "above": own.above}
        limits[name] = {side: limit for side, limit in sides.items() if limit is not None}
    person = Person(asked.id, 0, asked.name.strip(), asked.devices, limits)
    _ask(site, Request("admit", asked.id, person=person))
    for device in had - {*asked.devices, asked.id}:
        _ask(site, Request("discharge", device))


def _difference(here: Person | None, shown: Person | None) -> str:
    if not here:
        return "has been discharged"
    if shown and shown.since_s == here.since_s:
        return "was changed while this form was open; close it and open it again"
    return "is someone else's id; discharge them first"


def _ask(site: Site, request: Request) -> None:
    if (answer := ask(site.state_dir, request)) and not answer.known:
        raise UserError(answer.text or f"{request.wearer} is not known")
