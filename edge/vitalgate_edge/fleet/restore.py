"""`vitalgate restore`: check a backup, and put each of its files where the config says."""

import os
import pwd
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import msgspec

from vitalgate_edge import alarm_list
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import sync_folder
from vitalgate_edge.fleet.archive import (
    FORMAT,
    MANIFEST,
    Entry,
    Manifest,
    broker_folders,
    named_files,
)
from vitalgate_edge.fleet.backup import FORMATS, STATE_PATTERNS
from vitalgate_edge.model.card import Versioned
from vitalgate_edge.storage.folders import is_in_use
from vitalgate_edge.storage.roster import Roster

# None of this may mix with the backup's. Without format.json, the journal no longer counts.
_REPLACED_STATE = (*STATE_PATTERNS, "history/*", "format.json", Roster.FILE, alarm_list.FILE)
_MOST_LISTED = 10


def restore(path: Path, config_path: Path, force: bool, warn: Callable[[str], None]) -> Manifest:
    """Nothing is replaced until the whole backup has been checked, and is on the disk."""
    with ExitStack() as stack:
        try:
            manifest = _checked(file := stack.enter_context(ZipFile(path)))
        except UserError:
            raise
        except (BadZipFile, KeyError, ValueError, EOFError, RuntimeError, zlib.error):
            raise UserError(f"{path} is damaged, or is not a backup; nothing was changed") from None
        config = load_config(config_path, file.read("config/gateway.toml"))
        if is_in_use(config.gateway.state_dir):
            raise UserError("the gateway is running: stop it first")
        targets = dict(_targets(manifest, config_path, config, warn))
        _check_owners(targets.values(), warn)
        stale = set(_stale(manifest, config)) - targets.keys()
        differing = {t for t, entry in targets.items() if t.exists() and _differs(t, file, entry)}
        if (lost := sorted(map(str, stale | differing))) and not force:
            more = [f"and {len(lost) - _MOST_LISTED} more"] * (len(lost) > _MOST_LISTED)
            listed = "\n  ".join(["", *lost[:_MOST_LISTED], *more])
            raise UserError(f"nothing was changed; with --force, this replaces or deletes:{listed}")
        drafts = {t: _draft(t, file, entry, stack) for t, entry in targets.items()}
        for old in stale:
            old.unlink()
        for target, draft in drafts.items():
            draft.replace(target)
    for folder in {target.parent for target in targets}:
        sync_folder(folder)
    return manifest


def _checked(file: ZipFile) -> Manifest:
    newer = UserError("the backup is from a newer vitalgate: upgrade this one first")
    if msgspec.json.decode(text := file.read(MANIFEST), type=Versioned).format > FORMAT:
        raise newer
    manifest = msgspec.json.decode(text, type=Manifest)
    if any(number > FORMATS.get(name, 0) for name, number in manifest.formats.items()):
        raise newer
    members = {"config/gateway.toml", *(entry.member for entry in manifest.entries)}
    if file.testzip() or not members <= set(file.namelist()):
        raise BadZipFile
    return manifest


def _targets(
    manifest: Manifest, config_path: Path, config: Config, warn: Callable[[str], None]
) -> Iterator[tuple[Path, Entry]]:
    folders, named = broker_folders() | {"state": config.gateway.state_dir}, named_files(config)
    ours = config_path.resolve().parent
    for entry in manifest.entries:
        if entry.place == "config":
            yield config_path.absolute(), entry
        elif entry.place != "named":
            yield folders[entry.place] / entry.name, entry
        elif target := named.get(entry.name):
            # One that is elsewhere may be shared, as the system's list of authorities is.
            if target.exists() and not target.resolve().is_relative_to(ours):
                warn(f"{target} is outside the config's folder, and was left as it is")
            else:
                yield target, entry


def _check_owners(entries: Iterable[Entry], warn: Callable[[str], None]) -> None:
    for user in sorted({entry.user for entry in entries if entry.user and os.geteuid() == 0}):
        try:
            pwd.getpwnam(user)
        except KeyError:
            warn(
                f"there is no user {user} here, so only root can read its files: "
                "if they are for the service, run the installer and then restore again"
            )


def _stale(manifest: Manifest, config: Config) -> Iterator[Path]:
    patterns = [(config.gateway.state_dir, pattern) for pattern in _REPLACED_STATE]
    if any(entry.place == "broker" for entry in manifest.entries):
        patterns += [(broker_folders()["broker"], name) for name in ("logins/*", "gateways/*")]
    return (path for folder, name in patterns for path in folder.glob(name) if path.is_file())


def _differs(target: Path, file: ZipFile, entry: Entry) -> bool:
    with target.open("rb") as ours, file.open(entry.member) as theirs:
        while (part := ours.read(2**20)) == theirs.read(2**20):
            if not part:
                return False
    return True


def _draft(target: Path, file: ZipFile, entry: Entry, stack: ExitStack) -> Path:
    for folder in reversed([parent for parent in target.parents if not parent.exists()]):
        folder.mkdir(0o700)
        # Whoever may read the file must be able to reach it.
        _hand_over(folder, entry, 0o700 | entry.mode & 0o044 | (entry.mode & 0o044) >> 2)
    draft = target.with_name(f".{target.name}.restored")
    stack.callback(draft.unlink, missing_ok=True)
    draft.unlink(missing_ok=True)
    draft.touch(0o600, exist_ok=False)
    with draft.open("wb") as copy, file.open(entry.member) as content:
        shutil.copyfileobj(content, copy)
        copy.flush()
        os.fsync(copy.fileno())
    _hand_over(draft, entry, entry.mode & 0o777)
    return draft


def _hand_over(path: Path, entry: Entry, mode: int) -> None:
    path.chmod(mode)
    if os.geteuid() == 0:
        with suppress(LookupError):
            shutil.chown(path, entry.user, entry.group)
