"""How often a file may be replaced without wearing out an SD card."""

import math

_BYTES_PER_S = 20 * 2**20 / 86_400
_BURST_BYTES = 2**20
_OVERHEAD_BYTES = 16_384  # what a file system writes to replace a file, however small


class WriteBudget:
    """A change is saved at once, unless changes have been using the budget up."""

    def __init__(self) -> None:
        self._left_bytes: float = _BURST_BYTES
        self._spent_s = -math.inf

    def left_bytes(self, steady_s: float) -> float:
        return min(_BURST_BYTES, self._left_bytes + (steady_s - self._spent_s) * _BYTES_PER_S)

    def spend(self, size_bytes: int, steady_s: float) -> None:
        self._left_bytes = self.left_bytes(steady_s) - size_bytes - _OVERHEAD_BYTES
        self._spent_s = steady_s
