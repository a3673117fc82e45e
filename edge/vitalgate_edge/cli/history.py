"""`vitalgate history`, `dataset` and `erase`. Each works whether or not the daemon runs."""

import csv
import math
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

from vitalgate_edge.cli.asking import ask
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import erasing, queries, salvage
from vitalgate_edge.history.database import (
    catch_up_path,
    check_path,
    is_damage,
    is_outdated,
    open_to_read,
    open_to_write,
    path_of,
)
from vitalgate_edge.history.dataset import write_dataset
from vitalgate_edge.history.purging import RunningTime
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.spreadsheets import as_text_cell, csv_output
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.requests import Request
from vitalgate_edge.storage.reserve import make_room

_OWN_KEYS = ("stay", "acknowledged", "verdict", "truth", "note", "acknowledged_by")
_KEYS = (*EpisodeEvent.__struct_fields__, *_OWN_KEYS)
# SQLite makes a small file beside one that it reads.
_ROOM_TO_READ_BYTES = 2**16
_CATCH_UP_WITHIN_S = 10


def print_history(
    config_path: Path, device: str | None, stream: str | None, stay: int | None, as_json: bool
) -> None:
    config = load_config(config_path)
    with _reading(config) as db:
        stays = queries.stays(db, stream, device)
        if device is not None or stay:
            stays = _one_stay(stays, stay)
        rows = [row for s in stays for row in queries.episodes(db, s["id"], -math.inf, math.inf)]
    episodes = [_described(config, row) for row in sorted(rows, key=lambda row: row["since"])]
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(episodes)) + b"\n")
        return
    cells = ([as_text_cell(v) if type(v) is str else v for v in e.values()] for e in episodes)
    csv.writer(csv_output(), lineterminator="\n").writerows([_KEYS, *cells])


def make_dataset(config_path: Path, folder: Path, device: str | None, stream: str | None) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder: name a new one")
    os.umask(0o077)
    with _reading(load_config(config_path)) as db:
        stays = queries.stays(db, stream, device)
        if not any(queries.signal_size(db, s["id"], -math.inf, math.inf) for s in stays):
            raise UserError(
                "no such signal is stored: the history keeps a clip of each alarm, and the "
                "samples of streams with `record = true`"
            )
        folder.mkdir(parents=True, exist_ok=True)
        written = write_dataset(db, stays, folder)
    print(f"Subjects: {len(written.subjects)}")
    if written.recordings:
        print(f"Recordings: {written.recordings}, in {folder}")
    for table in written.tables:
        print(f"Records: {table}")
    rows = (f"{label or 'no label'} {count:,}" for label, count in written.rows.most_common())
    print(f"Rows: {', '.join(rows)}")


def erase(config_path: Path, device: str, stay: int | None, present: bool, is_sure: bool) -> None:
    config = load_config(config_path)
    path = path_of(config)
    unknown = f"the history has no {'present ' * present}stay of {device!r}"
    with _reading(config) as db:
        stays = queries.stays(db, None, device)
        chosen = stays and _stay_to_erase(db, stays, stay, present)
        # A full disk may have kept all of the present stay out of the file.
        if not (chosen or (present and is_in_use(config.gateway.state_dir))):
            raise UserError(unknown)
        what = _contents(db, chosen) if chosen else "present stay, of which nothing is stored"
    print(f"This {'discharges and ' * present}erases {device}'s {what}.")
    if salvage.damaged_path(path).exists() or salvage.unfinished(path):
        print("It also deletes the damaged copy of the history, once that has been salvaged.")
    if not is_sure and sys.stdin.isatty() and input("Go on? [y/N] ").lower() not in ("y", "yes"):
        raise UserError("nothing was erased")

    number = chosen[0]["stay"] if chosen else None
    answer = ask(config, Request("erase", device, None if present else number))
    if answer and answer.is_owed:
        raise UserError(f"{answer.text}: the gateway's health gives the cause")
    if not (chosen or (answer and answer.known)):
        raise UserError(unknown)
    with _explained(path), open_to_read(path) as db:
        is_left = any(row["stay"] == number for row in queries.stays(db, None, device))
    if number and is_left:  # the daemon is stopped, or has no [history]
        hint = "; the gateway will erase it when it can"
        with _explained(path, hint), closing(open_to_write(path)) as db:
            erasing.erase(db, path, device, number, RunningTime(db).now_s)
    print(f"erased {device}" + f", stay {number}" * bool(number))
    if answer is None:
        print("the gateway is not running; it will drop what else it holds when it starts")


def _stay_to_erase(
    db: sqlite3.Connection, stays: list[sqlite3.Row], wanted: int | None, present: bool
) -> list[sqlite3.Row]:
    """Its row in each stream. The present stay is taken only when it is asked for as such."""
    numbers = sorted({row["stay"] for row in stays})
    rows = {number: [row for row in stays if row["stay"] == number] for number in numbers}
    if present:
        return [row for row in stays if row["discharged"] is None]
    fitting = [n for n in numbers if rows[n][0]["discharged"] is not None and wanted in (None, n)]
    if len(fitting) == 1:
        return rows[fitting[0]]
    options = (
        f"\n  {'--present' if each[0]['discharged'] is None else f'--stay {number}'}: "
        f"{_contents(db, each)}"
        for number, each in rows.items()
    )
    raise UserError(f"nothing was erased; say which stay is meant:{''.join(options)}")


def _contents(db: sqlite3.Connection, stay: list[sqlite3.Row]) -> str:
    everything = [(row["id"], -math.inf, math.inf) for row in stay]
    episodes = sum(len(queries.episodes(db, *span)) for span in everything)
    values = sum(queries.signal_size(db, *span) for span in everything)
    first, ended = stay[0], "not discharged"
    if first["discharged"] is not None:
        ended = time.strftime("discharged %Y-%m-%d %H:%M %Z", time.localtime(first["discharged"]))
    person = f"{first['person']}, " * (first["person"] != first["device"])
    return (
        f"stay {first['stay']} ({person}{ended}) in {', '.join(row['stream'] for row in stay)}; "
        f"episodes and marks: {episodes:,}, values of signal: {values:,.0f}"
    )


def _one_stay(stays: list[sqlite3.Row], wanted: int | None) -> list[sqlite3.Row]:
    """Unless another is asked for, the present one: others were other patients."""
    if wanted:
        return [stay for stay in stays if stay["stay"] == wanted]
    if ended := sorted({stay["stay"] for stay in stays if stay["discharged"] is not None}):
        numbers = ", ".join(map(str, ended))
        print(f"discharged stays are left out; --stay gives one of {numbers}", file=sys.stderr)
    return [stay for stay in stays if stay["discharged"] is None]


def _described(config: Config, row: dict[str, Any]) -> dict[str, Any]:
    known = row | {"gateway": config.gateway.name, "alarm": int(row["event"] == "start")}
    return {key: known.get(key) for key in _KEYS}


@contextmanager
def _reading(config: Config) -> Iterator[sqlite3.Connection]:
    path = path_of(config)
    with _explained(path):
        if config.history is None and not path.exists():
            raise UserError("this gateway keeps no history: add [history] to its config")
        if config.history and path.parent.exists() and is_in_use(config.gateway.state_dir):
            _catch_up(catch_up_path(path))
        make_room(config.gateway.state_dir, _ROOM_TO_READ_BYTES)
        if is_outdated(path):
            if is_in_use(config.gateway.state_dir) and config.history:
                raise UserError("the history is of an earlier release: restart the gateway")
            open_to_write(path).close()
        with open_to_read(path) as db:
            _tell_of_damage(db, path)
            yield db


def _tell_of_damage(db: sqlite3.Connection, path: Path) -> None:
    known = salvage.progress_of(db)
    for file in [*salvage.unfinished(path), salvage.damaged_path(path)]:
        if file.name in known and file.exists():
            print(f"vitalgate: {known[file.name].summary}", file=sys.stderr)
        elif file != salvage.damaged_path(path):
            raise UserError("the history was damaged, and the gateway has yet to salvage it")


def _catch_up(request: Path) -> None:
    """A running daemon holds up to a minute in memory."""
    deadline_s = time.monotonic() + _CATCH_UP_WITHIN_S
    with suppress(OSError):  # a full disk can still be read
        request.touch(0o600)
        while request.exists() and time.monotonic() < deadline_s:
            time.sleep(0.02)
        request.unlink()


@contextmanager
def _explained(path: Path, hint: str = "") -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        hint = "run this as root or as the gateway's user"
        raise UserError(f"cannot use {error.filename}: {error.strerror}; {hint}") from None
    except sqlite3.Error as error:
        if is_damage(error):
            hint = "; the gateway salvages it now, or when it next starts"
            with suppress(OSError):
                check_path(path).touch(0o600)
        raise UserError(f"cannot use the history in {path}: {error}{hint}") from None
