"""`vitalgate erase`: say what one stay holds, and delete it."""

import math
import sqlite3
import sys
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from vitalgate_edge.cli.history import explained, reading
from vitalgate_edge.config import load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import erasing, queries, salvage
from vitalgate_edge.history.database import open_to_read, open_to_write, path_of
from vitalgate_edge.history.purging import RunningTime
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.requests import Request, ask

# A row of `queries.stays` for each of its devices and streams
Stay = list[sqlite3.Row]


def erase(config_path: Path, name: str, number: int | None, present: bool, is_sure: bool) -> None:
    """`name` is that of a device, or of a person."""
    path = path_of(config := load_config(config_path))
    unknown = f"the history has no {'present ' * present}stay of {name!r}"
    with reading(config) as db:
        stay = _chosen(db, name, number, present)
        # A full disk may have kept all of the present stay out of the file.
        if not (stay or (present and is_in_use(config.gateway.state_dir))):
            raise UserError(unknown)
        what = _contents(db, stay) if stay else f"{name}, of whom nothing is stored yet"
    print(f"This {'discharges and ' * present}erases {what}.")
    if salvage.damaged_path(path).exists() or salvage.unfinished(path):
        print("It also deletes the damaged copy of the history, once that has been salvaged.")
    if not is_sure and sys.stdin.isatty() and input("Go on? [y/N] ").lower() not in ("y", "yes"):
        raise UserError("nothing was erased")

    ended = _parts([row for row in stay if row["discharged"] is not None])
    requests = [Request("erase", name)] * present + [Request("erase", *part) for part in ended]
    answers = [answer for request in requests if (answer := ask(config.gateway.state_dir, request))]
    if owed := [answer.text for answer in answers if answer.is_owed]:
        raise UserError(f"{owed[0]}: the gateway's health gives the cause")
    if not (stay or any(answer.known for answer in answers)):
        raise UserError(unknown)
    _erase_what_is_left(path, stay)
    print(f"erased {name}")
    if not answers:
        print("the gateway is not running; it will drop what else it holds when it starts")


def _erase_what_is_left(path: Path, stay: Stay) -> None:
    """All of it, if the daemon is stopped or has no [history]."""
    with explained(path, "; the gateway will erase it when it can"):
        with open_to_read(path) as db:
            kept = {row["id"] for row in queries.stays(db)}
        if left := _parts([row for row in stay if row["id"] in kept]):
            with closing(open_to_write(path)) as db:
                for device, number in left:
                    erasing.erase(db, path, device, number, RunningTime(db).now_s)


def _chosen(db: sqlite3.Connection, name: str, number: int | None, present: bool) -> Stay:
    """Empty if there is none. The present stay is taken only when it is asked for as such."""
    stays = _stays_of(db, name)
    if present or not stays:
        return next((stay for stay in stays if _is_open(stay)), [])
    ended = [stay for stay in stays if not _is_open(stay)]
    if len(fitting := [s for s in ended if not number or (name, number) in _parts(s)]) == 1:
        return fitting[0]
    options = "".join(f"\n  {_option(name, stay)}: {_contents(db, stay)}" for stay in stays)
    raise UserError(f"nothing was erased; say which stay is meant:{options}")


def _stays_of(db: sqlite3.Connection, name: str) -> list[Stay]:
    """Those of the person with that id, on all their devices, and then those of the device."""
    stays = defaultdict(list)
    for row in queries.stays(db):
        if row["person"] == name and row["admitted"] is not None:
            stays[0, row["admitted"]].append(row)
        elif row["device"] == name:
            stays[1, row["stay"]].append(row)
    return [stays[key] for key in sorted(stays)]


def _is_open(stay: Stay) -> bool:
    return any(row["discharged"] is None for row in stay)


def _parts(stay: Stay) -> list[tuple[str, int]]:
    """Each device, with its own number for the stay."""
    return sorted({(row["device"], row["stay"]) for row in stay})


def _option(name: str, stay: Stay) -> str:
    if _is_open(stay):
        return f"{name} --present"
    parts = [part for part in _parts(stay) if part[0] == name] or _parts(stay)
    return ", and ".join(f"{device} --stay {number}" for device, number in parts)


def _contents(db: sqlite3.Connection, stay: Stay) -> str:
    everything = [(row["id"], -math.inf, math.inf) for row in stay]
    episodes = sum(len(queries.episodes(db, *span)) for span in everything)
    values = sum(queries.signal_size(db, *span) for span in everything)
    state = "not discharged"
    if not _is_open(stay):
        ended = time.localtime(max(row["discharged"] for row in stay))
        state = time.strftime("discharged %Y-%m-%d %H:%M %Z", ended)
    whose = ", ".join(dict.fromkeys(filter(None, (stay[0]["person"], stay[0]["person_name"]))))
    devices = " and ".join(f"stay {number} of {device}" for device, number in _parts(stay))
    return f"{devices} ({whose}; {state}): {episodes:,} episodes or marks, {values:,.0f} samples"
