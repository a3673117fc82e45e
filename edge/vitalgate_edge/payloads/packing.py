"""From lists of numbers to the bytes of a run."""

import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import starmap

import numpy as np

from vitalgate_edge.arrays import Array


@lru_cache(512)
def packer(count: int, code: str = "f") -> Callable[..., bytes]:
    """Packs `count` numbers as float32, or with the code "d" as float64.

    Anything else raises `struct.error` or `OverflowError`.
    """
    return struct.Struct(f"<{count}{code}").pack


def by_sample(columns: Sequence[Sequence[float]]) -> bytes:
    """float32 [samples, channels], from a column for each channel. It raises as `packer` does."""
    by_channel = b"".join(starmap(packer(count := len(columns[0])), columns))
    if count == 1 or len(columns) == 1:
        return by_channel
    return np.ndarray((len(columns), count), np.float32, by_channel).tobytes("F")


def as_floats(numbers: Sequence[float]) -> Array:
    """As `np.array`, which is slower, and takes texts and None. It raises as `packer` does."""
    return np.frombuffer(packer(len(numbers), "d")(*numbers))


def as_rows(lists: Sequence[Sequence[float]]) -> Array:
    """float64 [lists, their length]."""
    content = b"".join(starmap(packer(count := len(lists[0]), "d"), lists))
    return np.ndarray((len(lists), count), np.float64, content)
