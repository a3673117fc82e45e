"""A copy of the configured file that each stream last ran, for when the file is no longer good."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from vitalgate_edge.config import Config
from vitalgate_edge.files import sync_folder, write_atomically
from vitalgate_edge.model import Model

_INDEX = "streams.json"


class LastGood:
    def __init__(self, config: Config) -> None:
        self._streams, self._folder = config.streams, config.gateway.state_dir / "models"
        self.digests: dict[str, str] = {}
        """By stream. Streams with the same model share one copy."""
        with suppress(OSError, ValueError):
            text = (self._folder / _INDEX).read_bytes()
            self.digests = msgspec.json.decode(text, type=dict[str, str])

    def path(self, digest: str) -> Path:
        return self._folder / f"{digest}.onnx"

    def keep(self, models: Mapping[str, Model]) -> None:
        """Copy those of the running models that are their stream's configured file."""
        paths = {name: self._streams[name].model for name in models}
        pairs = {name: (path, models[name].digest) for name, path in paths.items() if path}
        copied = {pair for pair in set(pairs.values()) if self._copy(*pair)}
        digests = {name: digest for name, digest in self.digests.items() if name in models}
        digests |= {name: pair[1] for name, pair in pairs.items() if pair in copied}
        if digests != self.digests:
            write_atomically(self._folder / _INDEX, msgspec.json.encode(digests))
            self.digests = digests
            for path in self._folder.iterdir():
                if path.name != _INDEX and path.stem not in digests.values():
                    path.unlink()

    def _copy(self, configured: Path, digest: str) -> bool:
        if not _holds(configured, digest):
            return False
        if not _holds(self.path(digest), digest):
            self._folder.mkdir(0o700, exist_ok=True)
            sync_folder(self._folder.parent)
            write_atomically(self.path(digest), configured.read_bytes())
        return _holds(self.path(digest), digest)  # the file may have changed meanwhile


def sha256_of(path: Path) -> str | None:
    """None if the file cannot be read."""
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _holds(path: Path, digest: str) -> bool:
    return (sha256_of(path) or "").startswith(digest)
