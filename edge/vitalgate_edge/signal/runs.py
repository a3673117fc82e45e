"""What every decoder gives: runs of samples, with what the message said about their time."""

import struct
from typing import Protocol

import numpy as np
from msgspec import Struct

from vitalgate_edge.arrays import Array

_LAST_TIME = struct.Struct("d").unpack_from


class Run(Struct, array_like=True, gc=False):
    """Consecutive samples of one track."""

    track: int
    count: int
    values: bytes
    """float32, [count, the track's channels]."""
    time_s: float | None
    """The first sample's; None where the message has no time."""
    times: bytes | None = None
    """float64, where every sample has a time."""
    marks_last: bool = False
    """`time_s` is the last sample's."""
    device: str | None = None
    """Set where the body names it."""
    anchor_s: float | None = None
    """The wall-clock time just after the last sample, if the message has one besides."""

    @property
    def size_bytes(self) -> int:
        return 300 + len(self.values) + len(self.times or b"")

    def shift(self, by_s: float) -> None:
        """Move a run that has a time."""
        assert self.time_s is not None
        self.time_s += by_s
        if self.times is not None:
            self.times = (np.frombuffer(self.times) + by_s).tobytes()

    def end_s(self, period_s: float) -> float:
        """The time of the last sample of a run that has a time."""
        assert self.time_s is not None
        if self.times is not None:
            return float(_LAST_TIME(self.times, -8)[0])
        return self.time_s + (0 if self.marks_last else (self.count - 1) * period_s)

    @classmethod
    def stamped(cls, track: int, values: bytes, times_s: Array, are_ordered: bool) -> "Run":
        """A run of samples that each have a time, put in order."""
        count = len(times_s)
        if not are_ordered:
            order = times_s.argsort(kind="stable")
            rows = np.frombuffer(values, np.float32).reshape(count, -1)
            values, times_s = rows[order].tobytes(), times_s[order]
        return cls(track, count, values, times_s.item(0), times_s.tobytes() if count > 1 else None)


class Decoder(Protocol):
    tracks: list[tuple[tuple[int, ...], float | None]]
    """Each track's inputs, and its rate where the config states one."""
    counts_from_boot: bool

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        """`channel` comes from the topic. Bad input raises `Refusal`, and nothing else."""
