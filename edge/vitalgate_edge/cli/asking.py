"""Commands that change what a gateway knows, whether or not its daemon is running."""

import re
from pathlib import Path

from vitalgate_edge.alarm_list import check_none_waits, stored_alarms
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.people import Person
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.errors import UserError
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.requests import Request, ask
from vitalgate_edge.storage.roster import Roster


def admit(
    config_path: Path,
    person: str,
    devices: list[str],
    name: str | None,
    limits: list[str],
    force: bool = False,
) -> None:
    config = load_config(config_path)
    asked = Person(person, 0, name, devices, _limits(limits))
    if not force:
        people = _roster(config).people
        _check_none_waits(config, {one for one in devices if people.owner_of(one) != person})
    if not is_in_use(state := config.gateway.state_dir):  # no one else would find a mistake
        Gateway(config, load_models(config)).admit(asked, read_clocks())
        state.mkdir(0o700, parents=True, exist_ok=True)
    answer = ask(state, Request("admit", person, person=asked))
    if answer and not answer.known:
        raise UserError(answer.text)
    print(
        answer.text
        if answer
        else f"the gateway is not running; it will admit {person} at its start"
    )


def _limits(texts: list[str]) -> dict[str, dict[str, float]]:
    """From such as `bradycardia.below=35`, or `bradycardia=` for the usual limit."""
    limits: dict[str, dict[str, float]] = {}
    for text in texts:
        if not (found := re.fullmatch(r"(.+?)(?:=|\.(above|below)=(-?\d+(?:\.\d+)?))", text)):
            raise UserError(f"the limit {text!r} is not of the form bradycardia.below=35")
        limits.setdefault(found[1], {}).update({found[2]: float(found[3])} if found[2] else {})
    return limits


def discharge(config_path: Path, device: str, force: bool) -> None:
    config = load_config(config_path)
    if not force and _roster(config).people.owner_of(device) != device:
        _check_none_waits(config, {device})
    unknown = f"the gateway {config.gateway.name} knows no wearer called {device!r}"
    if answer := ask(config.gateway.state_dir, Request("discharge", device)):
        if not answer.known:
            raise UserError(f"{unknown}; {answer.text}" if answer.text else unknown)
        print(answer.text)
    elif device in _roster(config).names:
        print(f"the gateway is not running; it will discharge {device} when it starts")
    else:
        # The request stays, since a daemon that was killed may know more than it had saved.
        raise UserError(f"{unknown}, going by what it saved before it stopped")


def _roster(config: Config) -> Roster:
    return Roster(config.gateway.state_dir, Problems())


def _check_none_waits(config: Config, moved: set[str]) -> None:
    if config.web:  # without the page, nobody could acknowledge
        check_none_waits(stored_alarms(config.gateway.state_dir), moved, ", or add --force")
