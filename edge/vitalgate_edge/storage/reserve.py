"""Some of the disk, set aside so that `discharge` and `erase` still work once it is full."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_RESERVE_BYTES = 3 * 2**20
# It is only made where that leaves the rest of the gateway this much.
_LEAST_FREE_BYTES = 2**20
# One large need leaves this for the small ones.
_KEPT_BYTES = 2**18


def refill(state: Path) -> None:
    with suppress(OSError):
        lacking = _RESERVE_BYTES - _size(state)
        if 0 < lacking < shutil.disk_usage(state).free - _LEAST_FREE_BYTES:
            _grow(state, lacking)


@contextmanager
def borrowed_room(state: Path, wanted_bytes: int) -> Iterator[None]:
    """Make room, and then take back what is free again before anything else fills it."""
    before = _size(state)
    make_room(state, wanted_bytes)
    try:
        yield
    finally:
        if (lacking := before - _size(state)) > 0:
            with suppress(OSError):
                _grow(state, lacking)


def make_room(state: Path, wanted_bytes: int) -> None:
    """Give up as much of the reserve as the disk lacks of `wanted_bytes`."""
    with suppress(OSError):
        if (lacking := wanted_bytes - shutil.disk_usage(state).free) > 0:
            size = _size(state)
            least = min(size, _KEPT_BYTES) if wanted_bytes > _KEPT_BYTES else 0
            os.truncate(state / "reserve", max(least, size - lacking))


def _size(state: Path) -> int:
    with suppress(OSError):
        return (state / "reserve").stat().st_size
    return 0


def _grow(state: Path, more_bytes: int) -> None:
    with (state / "reserve").open("ab") as file:
        file.write(bytes(more_bytes))
