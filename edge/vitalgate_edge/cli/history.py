"""`vitalgate history` and `dataset`. Each works whether or not the daemon runs."""

import csv
import math
import os
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from vitalgate_edge.config import Config, load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import queries, salvage
from vitalgate_edge.history.database import (
    catch_up,
    check_path,
    is_damage,
    is_outdated,
    open_to_read,
    open_to_write,
    path_of,
)
from vitalgate_edge.history.dataset import write_dataset
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.spreadsheets import as_text_cell, csv_output
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.reserve import make_room

_OWN_KEYS = ("stay", "acknowledged", "verdict", "truth", "note", "acknowledged_by")
_KEYS = (*EpisodeEvent.__struct_fields__, *_OWN_KEYS)
# SQLite makes a small file beside one that it reads.
_ROOM_TO_READ_BYTES = 2**16


class Whose(NamedTuple):
    stream: str | None
    device: str | None
    person: str | None


def print_history(config_path: Path, whose: Whose, stay: int | None, as_json: bool) -> None:
    config = load_config(config_path)
    with reading(config) as db:
        stays = queries.stays(db, *whose)
        if whose.person is not None and whose.device is None and not stay:
            stays = _present_person(stays)
        elif whose.device is not None or stay:
            stays = _one_stay(stays, stay)
        rows = [row for s in stays for row in queries.episodes(db, s["id"], -math.inf, math.inf)]
    episodes = [_described(config, row) for row in sorted(rows, key=lambda row: row["since"])]
    if as_json:
        sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(episodes)) + b"\n")
        return
    cells = ([as_text_cell(v) if type(v) is str else v for v in e.values()] for e in episodes)
    csv.writer(csv_output(), lineterminator="\n").writerows([_KEYS, *cells])


def make_dataset(config_path: Path, folder: Path, whose: Whose) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder: name a new one")
    os.umask(0o077)
    with reading(load_config(config_path)) as db:
        stays = queries.stays(db, *whose)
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


def _one_stay(stays: list[sqlite3.Row], wanted: int | None) -> list[sqlite3.Row]:
    """Unless another is asked for, the present one: others were other patients."""
    if wanted:
        return [stay for stay in stays if stay["stay"] == wanted]
    if ended := sorted({stay["stay"] for stay in stays if stay["discharged"] is not None}):
        numbers = ", ".join(map(str, ended))
        print(f"discharged stays are left out; --stay gives one of {numbers}", file=sys.stderr)
    return [stay for stay in stays if stay["discharged"] is None]


def _present_person(stays: list[sqlite3.Row]) -> list[sqlite3.Row]:
    """With the devices that they have given back since they were admitted."""
    admitted = {stay["admitted"] for stay in stays if stay["discharged"] is None} - {None}
    theirs = [s for s in stays if s["discharged"] is None or s["admitted"] in admitted]
    if len(theirs) < len(stays):
        print("discharged stays are left out; --device with --stay gives one", file=sys.stderr)
    return theirs


def _described(config: Config, row: dict[str, Any]) -> dict[str, Any]:
    is_alarm = row["event"] == "start" and not row["equipment"]
    known = row | {"gateway": config.gateway.name, "alarm": int(is_alarm)}
    return {key: known.get(key) for key in _KEYS}


@contextmanager
def reading(config: Config) -> Iterator[sqlite3.Connection]:
    path = path_of(config)
    with explained(path):
        if config.history is None and not path.exists():
            raise UserError("this gateway keeps no history: add [history] to its config")
        catch_up(config)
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


@contextmanager
def explained(path: Path, hint: str = "") -> Iterator[None]:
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
