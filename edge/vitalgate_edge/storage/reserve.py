"""Some of the disk, set aside so that `discharge` and `erase` still work once it is full."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

_RESERVE_BYTES = 3 * 2**20
# It is only made where that leaves the rest of the gateway this much.
_LEAST_FREE_BYTES = 2**20
# One large need leaves this for the small ones.
_KEPT_BYTES = 2**18


def refill(state: Path) -> None:
    path = state / "reserve"
    with suppress(OSError):
        lacking = _RESERVE_BYTES - (path.stat().st_size if path.exists() else 0)
        if 0 < lacking < shutil.disk_usage(state).free - _LEAST_FREE_BYTES:
            with path.open("ab") as file:
                file.write(bytes(lacking))


def make_room(state: Path, wanted_bytes: int) -> None:
    """Give up as much of the reserve as the disk lacks of `wanted_bytes`."""
    path = state / "reserve"
    with suppress(OSError):
        if (lacking := wanted_bytes - shutil.disk_usage(state).free) > 0:
            size = path.stat().st_size
            least = min(size, _KEPT_BYTES) if wanted_bytes > _KEPT_BYTES else 0
            os.truncate(path, max(least, size - lacking))
