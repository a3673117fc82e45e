"""A backup's format: a zip file, and a manifest that says where each of its files belongs."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from vitalgate_edge import builtin
from vitalgate_edge.config import Config

FORMAT = 1
MANIFEST = "vitalgate-backup.json"

Place = Literal["config", "named", "state", "broker", "broker-config"]


class Entry(Struct):
    place: Place
    name: str
    """Its path within its place; for a file that the config names, the key that names it."""
    mode: int
    user: str
    group: str

    def __post_init__(self) -> None:
        if (path := PurePosixPath(self.name)).is_absolute() or ".." in path.parts or not path.parts:
            raise ValueError("a file's name leads out of its folder")

    @property
    def member(self) -> str:
        return f"{self.place}/{self.name}"


class Manifest(Struct):
    format: int
    version: str
    formats: dict[str, int]
    """Those of the state and the history that this version writes."""
    gateway: str
    time: float
    entries: list[Entry]


def broker_folders() -> dict[Place, Path]:
    """Where `vitalgate-broker` keeps its logins and authority, and its parts of the config."""
    chosen = os.environ.get("VITALGATE_BROKER_DIR")
    return {
        "broker": Path(chosen or "/etc/mosquitto/vitalgate"),
        "broker-config": Path(chosen or "/etc/mosquitto/conf.d"),
    }


def named_files(config: Config) -> dict[str, Path]:
    """Its models, secrets and certificates, by key. A ready-made model comes with the program."""
    ready_made = Path(builtin.__file__).parent
    return {
        key: path
        for key, path in _paths(config, ())
        if not (key.startswith("gateway.") or path.is_relative_to(ready_made))
    }


def _paths(value: object, keys: tuple[str, ...]) -> Iterator[tuple[str, Path]]:
    if isinstance(value, Path):
        yield ".".join(keys), value
    elif isinstance(value, Struct):
        yield from _paths(asdict(value), keys)
    elif isinstance(value, dict | tuple):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _paths(part, (*keys, str(key)))
