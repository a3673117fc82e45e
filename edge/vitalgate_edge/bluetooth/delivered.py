"""The dated readings that have been passed on. Some devices send all they hold, every time."""

import hashlib
from contextlib import suppress
from pathlib import Path

from vitalgate_edge.files import write_atomically
from vitalgate_edge.problems import Problems

# A cuff holds a few hundred.
_REMEMBERED = 20_000
_DIGEST_BYTES = 8


class Delivered:
    def __init__(self, state_dir: Path, problems: Problems) -> None:
        self._path, self._problems = state_dir / "bluetooth-delivered", problems
        self._stored = b""
        with suppress(OSError):
            self._stored = self._path.read_bytes()
        starts = range(0, len(self._stored), _DIGEST_BYTES)
        self._known = dict.fromkeys(self._stored[at : at + _DIGEST_BYTES] for at in starts)
        self._unsaved: list[bytes] = []

    def claim(self, address: str, sent: bytes) -> bytes | None:
        """The reading's digest, if it is new."""
        digest = hashlib.blake2b(address.encode() + sent, digest_size=_DIGEST_BYTES).digest()
        if digest in self._known:
            return None
        self._known[digest] = None
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]
        return digest

    def confirm(self, digest: bytes) -> None:
        """The broker has it. Until then, a restart must let the device send it again."""
        self._unsaved.append(digest)

    def save(self) -> None:
        if count := len(self._unsaved):
            self._stored += b"".join(self._unsaved[:count])
            self._stored = self._stored[-_REMEMBERED * _DIGEST_BYTES :]
            del self._unsaved[:count]  # the sender's thread may have added more
            with self._problems.storing("which Bluetooth readings have been delivered"):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_atomically(self._path, self._stored)
