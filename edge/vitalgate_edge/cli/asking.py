"""Commands that change what a gateway knows, whether or not its daemon is running."""

import os
import re
import time
from pathlib import Path

from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.people import Person
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.errors import UserError
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import requests
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.requests import Answer, Request
from vitalgate_edge.storage.roster import Roster

# The daemon looks each second, unless it is connecting or loading a model.
_PATIENCE_S = 60.0


def ask(config: Config, request: Request) -> Answer | None:
    """The daemon's answer, or `None` if none is running: it then acts when it next starts."""
    state = config.gateway.state_dir
    try:
        file = requests.leave(state, request)
    except FileNotFoundError:
        raise UserError(f"no wearer is known: no gateway has run with the state {state}") from None
    except OSError as error:
        hint = "; run this as root or as the gateway's user" * isinstance(error, PermissionError)
        raise UserError(f"cannot leave a request in {state}: {error.strerror}{hint}") from None
    with file:
        start, deadline_s = file.tell(), time.monotonic() + _PATIENCE_S
        while time.monotonic() < deadline_s:
            is_running, is_done = is_in_use(state), not os.fstat(file.fileno()).st_nlink
            file.seek(start)
            if answer := requests.decode_answer(file.read()):
                if answer.is_final:
                    return answer
                deadline_s = time.monotonic() + _PATIENCE_S
            if is_done:
                return Answer(True, "the gateway took the request, but could not store its answer")
            if not is_running:
                return None
            time.sleep(0.05)
    raise UserError("the gateway does not answer; the request waits for it in its state folder")


def admit(
    config_path: Path, person: str, devices: list[str], name: str | None, limits: list[str]
) -> None:
    config = load_config(config_path)
    asked = Person(person, 0, name, devices, _limits(limits))
    if not is_in_use(state := config.gateway.state_dir):  # no one else would find a mistake
        Gateway(config, load_models(config)).admit(asked, read_clocks())
        state.mkdir(0o700, parents=True, exist_ok=True)
    answer = ask(config, Request("admit", person, person=asked))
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


def discharge(config_path: Path, device: str) -> None:
    config = load_config(config_path)
    unknown = f"the gateway {config.gateway.name} knows no wearer called {device!r}"
    if answer := ask(config, Request("discharge", device)):
        if not answer.known:
            raise UserError(f"{unknown}; {answer.text}" if answer.text else unknown)
        print(answer.text)
    elif device in Roster(config.gateway.state_dir, Problems()).names:
        print(f"the gateway is not running; it will discharge {device} when it starts")
    else:
        # The request stays, since a daemon that was killed may know more than it had saved.
        raise UserError(f"{unknown}, going by what it saved before it stopped")
