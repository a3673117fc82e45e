"""What every decoder gives: runs of samples, with what the message said about their time."""

import struct
from typing import Protocol

import numpy as np
from msgspec import Struct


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
        if self.times is None:
            self.time_s += by_s
        else:
            self.times = (np.frombuffer(self.times) + by_s).tobytes()
            self.time_s = memoryview(self.times).cast("d")[0]

    def end_s(self, period_s: float) -> float:
        """The time of the last sample of a run that has a time."""
        assert self.time_s is not None
        if self.times is not None:
            return memoryview(self.times).cast("d")[-1]
        return self.time_s + (0 if self.marks_last else (self.count - 1) * period_s)

    @classmethod
    def stamped(cls, track: int, values: bytes, times_s: list[float]) -> "Run":
        """A run of samples that each have a time, put in order."""
        count, ordered_s = len(times_s), sorted(times_s)
        if ordered_s != times_s:
            rows = np.frombuffer(values, np.float32).reshape(count, -1)
            values = rows[np.array(times_s).argsort(kind="stable")].tobytes()
        times = struct.pack(f"{count}d", *ordered_s) if count > 1 else None
        return cls(track, count, values, ordered_s[0], times)


class Decoder(Protocol):
    tracks: list[tuple[tuple[int, ...], float | None]]
    """Each track's inputs, and its rate where the config states one."""
    counts_from_boot: bool

    def decode(self, payload: bytes, channel: str | None, now_s: float) -> list[Run]:
        """`channel` comes from the topic. Bad input raises `Refusal`, and nothing else."""
