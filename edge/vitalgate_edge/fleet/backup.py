"""`vitalgate backup`: all that a new SD card needs, in one private file, while the daemon runs."""

import grp
import os
import pwd
import sqlite3
import stat
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

import msgspec

from vitalgate_edge import VERSION
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import sync_folder
from vitalgate_edge.fleet.archive import (
    FORMAT,
    MANIFEST,
    Entry,
    Manifest,
    Place,
    broker_folders,
    named_files,
)
from vitalgate_edge.history import database
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage import folders
from vitalgate_edge.storage.roster import Roster

FORMATS = {"state": folders.FORMAT, "history": database.FORMAT}
# The outbox and the list of alarms are left out: later they would pass for news of the present.
STATE_PATTERNS = (
    "request-*.json",
    "models/*",
    "updates/*/*",
    "home-assistant.json",
    "bluetooth-*",
)

_Found = tuple[Place, str, Path]


def back_up(config_path: Path, output: Path, warn: Callable[[str], None]) -> Manifest:
    """An earlier backup at `output` is replaced only once the new one is whole."""
    config = load_config(config_path)
    if output.exists() and not _is_backup(output):
        raise UserError(f"{output} exists and is not a backup, so it is not overwritten")
    if not output.parent.is_dir():
        raise UserError(f"there is no folder {output.parent}")
    with tempfile.TemporaryDirectory(prefix=".backup-", dir=output.parent) as scratch:
        draft = Path(scratch, "backup.zip")
        draft.touch(0o600)
        try:
            with ZipFile(
                draft, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
            ) as file:
                entries = list(_add_all(file, config_path, config, Path(scratch), warn))
                manifest = Manifest(
                    FORMAT, VERSION, FORMATS, config.gateway.name, round(time.time(), 3), entries
                )
                file.writestr(MANIFEST, msgspec.json.encode(manifest))
        except PermissionError as error:
            raise UserError(f"cannot read {error.filename}: run this as root") from None
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(output)
    sync_folder(output.parent)
    return manifest


def _add_all(
    file: ZipFile, config_path: Path, config: Config, scratch: Path, warn: Callable[[str], None]
) -> Iterator[Entry]:
    def add(place: Place, name: str, path: Path, content: Path | None = None) -> Entry:
        entry = _entry(place, name, path.stat())
        file.write(content or path, entry.member)
        return entry

    yield add("config", "gateway.toml", config_path)
    for key, path in named_files(config).items():
        if path.exists():
            yield add("named", key, path)
        else:
            warn(f"{path} is missing, so the backup lacks it")
    yield from (add(*found) for found in _broker_files(warn))
    state = config.gateway.state_dir
    if not state.exists():
        warn(f"there is no state in {state}, so the backup has no people and no history")
        return
    database.catch_up(config)  # first, so that the people and the history are of one moment
    before = _state_files(state)
    for path in before:
        with suppress(FileNotFoundError):
            yield add("state", str(path.relative_to(state)), path)
    if _models(_state_files(state)) != _models(before):
        raise UserError("a model was replaced meanwhile: run this again")
    if (roster := state / Roster.FILE).exists():
        (scratch / "people").write_bytes(Roster(state, problems := Problems()).without_alarms())
        yield add("state", roster.name, roster, scratch / "people")
        for text in problems.texts:
            warn(text)
    if (history := database.path_of(config)).exists():
        _copy_history(history, scratch / "history", warn)
        yield add("state", str(history.relative_to(state)), history, scratch / "history")


def _state_files(state: Path) -> list[Path]:
    os.scandir(state).close()  # `glob` would take a folder that we may not read for an empty one
    found = (path for pattern in STATE_PATTERNS for path in sorted(state.glob(pattern)))
    return [path for path in found if not path.name.startswith(".")]


def _models(files: list[Path]) -> list[Path]:
    """Each is named after its content."""
    return [path for path in files if path.suffix == ".onnx"]


def _broker_files(warn: Callable[[str], None]) -> list[_Found]:
    folder, parts = broker_folders()["broker"], broker_folders()["broker-config"]
    if not (folder / "ca.crt").exists():
        return []
    if not os.access(folder / "ca.key", os.R_OK):
        warn(f"the broker's logins and authority in {folder} are left out: run this as root")
        return []
    found: list[_Found] = [
        ("broker-config", path.name, path) for path in sorted(parts.glob("vitalgate_*.conf"))
    ]
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix != ".conf":
            found.append(("broker", str(path.relative_to(folder)), path))
    return found


def _copy_history(path: Path, copy: Path, warn: Callable[[str], None]) -> None:
    """One transaction's view, with what is still in the write-ahead log. Any format will do."""
    try:
        with (
            closing(sqlite3.connect(database.read_only_uri(path), uri=True)) as source,
            closing(sqlite3.connect(copy)) as target,
        ):
            source.backup(target)
            if target.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                warn("the history is damaged; the gateway salvages what it can after a restore")
    except sqlite3.Error as error:
        raise UserError(f"cannot copy the history {path}: {error}") from None


def _entry(place: Place, name: str, found: os.stat_result) -> Entry:
    """Owners go by name, since a new card numbers its users differently."""
    user = group = ""
    with suppress(KeyError):
        user, group = pwd.getpwuid(found.st_uid).pw_name, grp.getgrgid(found.st_gid).gr_name
    return Entry(place, name, stat.S_IMODE(found.st_mode), user, group)


def _is_backup(path: Path) -> bool:
    with suppress(OSError, BadZipFile), ZipFile(path) as file:
        return MANIFEST in file.namelist()
    return False
