"""What a command asks of the daemon, as a file in the state folder, so that it outlasts both.

The file's first line is the request. The daemon adds its answer as a further line, and removes the
file once all is done. The command keeps it open, and so can still read the answer.
"""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from vitalgate_edge.core.people import Person
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import sync_folder
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.reserve import make_room

_PREFIX = "request-"
_ROOM_BYTES = 2**15
# The daemon looks each second, unless it is connecting or loading a model.
_PATIENCE_S = 60.0


class Request(msgspec.Struct, frozen=True):
    """A request ends a wearer's stay, unless it names one or admits a person. The action says what
    else is wanted."""

    action: str
    wearer: str
    stay: int | None = None
    """The number of a stay that has ended already."""
    id: str = ""
    """The name of its file."""
    person: Person | None = None
    """Whom to admit, or what to change of someone who is here."""


class Answer(msgspec.Struct, frozen=True):
    known: bool
    """Whether any part of the gateway knew the wearer."""
    text: str
    is_final: bool = True
    """If not, the work goes on, and another answer follows."""
    is_owed: bool = False
    """Some part has failed, and is tried again."""


def ask(state: Path, request: Request) -> Answer | None:
    """The daemon's answer, or `None` if none is running: it then acts when it next starts."""
    try:
        file = leave(state, request)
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
            if answer := decode_answer(file.read()):
                if answer.is_final:
                    return answer
                deadline_s = time.monotonic() + _PATIENCE_S
            if is_done:
                return Answer(True, "the gateway took the request, but could not store its answer")
            if not is_running:
                return None
            time.sleep(0.05)
    raise UserError("the gateway does not answer; the request waits for it in its state folder")


def leave(state: Path, request: Request) -> BinaryIO:
    """The request's file, open where the answer will begin."""
    make_room(state, _ROOM_BYTES)
    path = state / f"{_PREFIX}{time.time_ns()}-{os.getpid()}.json"
    draft = path.with_name(f".{path.name}.tmp")
    file = open(draft, "x+b", opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    try:
        if os.geteuid() == 0:  # root asks, and the service's user answers
            owner = state.stat()
            os.fchown(file.fileno(), owner.st_uid, owner.st_gid)
        file.write(msgspec.json.encode(request) + b"\n")
        file.flush()
        os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(state)
    return file


def left_at_s(path: Path) -> float:
    digits = path.name.removeprefix(_PREFIX).partition("-")[0]
    return int(digits) / 1e9 if digits.isdecimal() else time.time()


def waiting(state: Path) -> list[Path]:
    """Oldest first."""
    return sorted(state.glob(f"{_PREFIX}*.json"))


def read(path: Path) -> tuple[Request, Answer | None]:
    """Raises `ValueError` if the request is damaged."""
    first, _, rest = path.read_bytes().partition(b"\n")
    request = msgspec.structs.replace(msgspec.json.decode(first, type=Request), id=path.stem)
    return request, decode_answer(rest)


def decode_answer(text: bytes) -> Answer | None:
    """The last that is whole."""
    for line in reversed(text.splitlines()):
        with suppress(ValueError):
            return msgspec.json.decode(line, type=Answer)
    return None


def answer(path: Path, given: Answer) -> None:
    with path.open("ab") as file:
        file.write(b"\n" + msgspec.json.encode(given))
        file.flush()
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    """For good: were it to come back, it would discharge the device's next wearer."""
    path.unlink()
    sync_folder(path.parent)
