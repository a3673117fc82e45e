"""Stand in for an array that is too long to hold, such as a week of ECG."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array


class LazyRows:
    """An array whose rows are read only when they are asked for: one, a range, or all."""

    def __init__(self, length: int, read: Callable[[int, int], Array]) -> None:
        """`read` gives the rows from a start up to a stop."""
        self._rows, self._read = range(length), read

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int | slice) -> Any:
        rows = self._rows[index]
        if isinstance(rows, int):
            return self._read(rows, rows + 1)[0]
        return self._read(rows.start, rows.stop)[:: rows.step]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)
