"""Know a message that has come before."""

import math
from array import array
from dataclasses import dataclass, field

import numpy as np

from vitalgate_edge.arrays import PackedInts

REMEMBERED_MESSAGES = 4096
# A stamp further back than this is from another clock, and says nothing of the next one's.
_SAME_CLOCK_S = 60.0
# The very first are never forgotten, so that a replay of any length is known by its start.
_FIRST_MESSAGES = 16
_FORGOTTEN_TOGETHER = 512


@dataclass(slots=True)
class Recent:
    """One wearer's latest messages."""

    checksums: PackedInts = field(default_factory=lambda: array("I"))
    newest_s: float = -math.inf
    new_in_a_row: int = 1
    settled: int = 0
    """How many of the checksums it had at the last `trim`."""

    def is_repeat(self, checksum: int, time_s: float | None, redelivered: bool) -> bool:
        """A message that is new is remembered. Most are the newest yet, and need no search."""
        checksums = self.checksums
        # Without a time, equal values are no repeat: only the broker can say that it is one.
        suspect = redelivered if time_s is None else time_s <= self.newest_s
        if suspect and checksum in np.frombuffer(checksums, np.uint32):
            self.new_in_a_row = 0
            return True
        self.new_in_a_row += 1
        if time_s is not None and (not suspect or time_s < self.newest_s - _SAME_CLOCK_S):
            self.newest_s = time_s
        checksums.append(checksum)
        if len(checksums) > _FIRST_MESSAGES + REMEMBERED_MESSAGES + _FORGOTTEN_TOGETHER:
            self._forget(_FORGOTTEN_TOGETHER)
        return False

    def trim(self, kept: int) -> None:
        """Keep that many, and all since the last call, which the broker may yet send again."""
        self._forget(max(0, min(self.settled, len(self.checksums) - kept) - _FIRST_MESSAGES))
        self.checksums, self.settled = self.checksums[:], len(self.checksums)  # with no spare room

    def _forget(self, count: int) -> None:
        del self.checksums[_FIRST_MESSAGES : _FIRST_MESSAGES + count]
        self.settled -= count
