"""Which devices sleep between readings. After a restart, nothing else tells until one wakes."""

from contextlib import suppress
from pathlib import Path

from vitalgate_edge.files import write_atomically
from vitalgate_edge.problems import Problems


class Sleepers:
    def __init__(self, state_dir: Path, problems: Problems) -> None:
        self._path, self._problems = state_dir / "bluetooth-sleepers", problems
        self.addresses: list[str] = []
        with suppress(OSError, ValueError):
            self.addresses = self._path.read_text().split()

    def keep(self, addresses: list[str]) -> None:
        if addresses != self.addresses:
            self.addresses = addresses
            with self._problems.storing("which Bluetooth devices sleep between readings"):
                self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
                write_atomically(self._path, "\n".join(addresses).encode())
