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
from vitalgate_edge.history import purging, queries
from vitalgate_edge.history.database import (
    catch_up_path,
    is_damage,
    open_to_read,
    open_to_write,
    path_of,
)
from vitalgate_edge.history.dataset import write_dataset
from vitalgate_edge.messages import EpisodeEvent
from vitalgate_edge.spreadsheets import as_text_cell, csv_output
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.requests import Request

_KEYS = (*EpisodeEvent.__struct_fields__, "stay", "acknowledged", "verdict", "truth", "note")
_ERASE_WITHIN_S = 600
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


def erase(config_path: Path, device: str) -> None:
    config = load_config(config_path)
    path, stays = path_of(config), 0
    answer = ask(config, Request("erase", device))
    # The daemon may be stopped, have no [history], or still be at it.
    if path.exists():
        with _explained(path), closing(open_to_write(path, wait_s=_ERASE_WITHIN_S)) as db:
            stays = purging.erase(db, path, device, time.time())
    if not (stays or (answer and answer.known)):
        raise UserError(f"the history of {config.gateway.name} has no wearer called {device!r}")
    print(f"erased {device}")
    if answer is None:
        print("the gateway is not running; it will drop what else it holds when it starts")


def _one_stay(stays: list[sqlite3.Row], wanted: int | None) -> list[sqlite3.Row]:
    """Unless another is asked for, the present one: others were other patients."""
    if wanted:
        return [stay for stay in stays if stay["stay"] == wanted]
    if ended := sorted({stay["stay"] for stay in stays if stay["discharged"] is not None}):
        numbers = ", ".join(map(str, ended))
        print(f"discharged stays are left out; --stay gives one of {numbers}", file=sys.stderr)
    return [stay for stay in stays if stay["discharged"] is None]


def _described(config: Config, row: sqlite3.Row) -> dict[str, Any]:
    known = dict(row) | {"gateway": config.gateway.name, "alarm": int(row["event"] == "start")}
    return {key: known.get(key) for key in _KEYS}


@contextmanager
def _reading(config: Config) -> Iterator[sqlite3.Connection]:
    path = path_of(config)
    with _explained(path):
        if config.history is None and not path.exists():
            raise UserError("this gateway keeps no history: add [history] to its config")
        if config.history and path.exists() and is_in_use(config.gateway.state_dir):
            _catch_up(catch_up_path(path))
        with open_to_read(path) as db:
            yield db


def _catch_up(request: Path) -> None:
    """A running daemon holds up to a minute in memory."""
    deadline_s = time.monotonic() + _CATCH_UP_WITHIN_S
    with suppress(OSError):  # a full disk can still be read
        request.touch(0o600)
        while request.exists() and time.monotonic() < deadline_s:
            time.sleep(0.02)
        request.unlink()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        hint = "run this as root or as the gateway's user"
        raise UserError(f"cannot use {error.filename}: {error.strerror}; {hint}") from None
    except sqlite3.Error as error:
        hint = "; the gateway keeps what it can when it next meets the damage" * is_damage(error)
        raise UserError(f"cannot use the history in {path}: {error}{hint}") from None
