"""From lists of numbers to the bytes of a run."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import starmap

import numpy as np


@lru_cache(256)
def packer(count: int) -> Callable[..., bytes]:
    """Packs `count` numbers as float32. Anything else raises `struct.error` or `OverflowError`."""
    return struct.Struct(f"<{count}f").pack


def by_sample(columns: Sequence[Sequence[float]]) -> bytes:
    """float32 [samples, channels], from a column for each channel. It raises as `packer` does."""
    by_channel = b"".join(starmap(packer(count := len(columns[0])), columns))
    if count == 1 or len(columns) == 1:
        return by_channel
    return np.ndarray((len(columns), count), np.float32, by_channel).tobytes("F")
