"""What is read of the wearers in state format 1, which had a track for each mapped channel."""

import math
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from vitalgate_edge.core.intake import Tracks
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.storage.format_2 import Episode2, Parts
from vitalgate_edge.storage.stored import (
    StoredLane,
    StoredRun,
    StoredTrack,
    StoredUptime,
    StoredWearer,
)


class _Track(Struct):
    period_s: float
    times: bytes
    """float64, after a byte for that type."""
    values: bytes
    breaks: list[int]


class _Windower(Struct):
    tracks: list[_Track]
    position: float


class _Sequencer(Struct):
    held: list[tuple[float, StoredRun, float, int, float]]


class _Windows(Struct):
    windower: _Windower
    sequencers: list[_Sequencer]


class _Wearer(Struct):
    name: str
    clock_offset_s: float
    heard_s: list[float]
    windows: _Windows | None
    records: dict[str, Parts]
    boot_clocks: dict[int, StoredUptime]
    on_our_clock: bool
    unstamped: int
    episode: Episode2
    latest: bytes
    """As it was published."""


class Stream1(Struct):
    layout: str
    devices: dict[str, _Wearer]


class Wearers1(NamedTuple):
    stream: str
    layout: str
    wearers: list[_Wearer]

    def migrated(self, stream: Stream) -> tuple[str, list[StoredWearer]]:
        singles: Tracks = []
        for source in stream.sources:
            singles += sorted(((c,), hz) for inputs, hz in source.decoder.tracks for c in inputs)
        if self.layout != stream.layout_with(singles):
            groups = [[index] for index in range(len(stream.tracks))] * (
                self.layout == stream.layout
            )
            return self.layout, [_wearer(old, stream, groups) for old in self.wearers]
        groups = [[singles.index(((c,), hz)) for c in inputs] for inputs, hz in stream.tracks]
        return stream.layout, [_wearer(old, stream, groups) for old in self.wearers]


def _wearer(old: _Wearer, stream: Stream, groups: list[list[int]]) -> StoredWearer:
    """`groups` has, for each of today's tracks, the stored ones that it is made of."""
    episode, latest = old.episode, msgspec.json.decode(old.latest or b"{}")
    if latest:  # what had no data was not kept, so none is claimed
        episode.last_s = latest["time"]
        episode.answered_s = episode.last_s - (episode.since_s or episode.last_s)
    tracks = [_joined(old.windows, *group) for group in enumerate(groups)] if old.windows else []
    position = old.windows.windower.position if old.windows else 0
    episodes = episode.named(stream.book, latest.get("label", ""))
    lane = StoredLane(tracks, position, None, old.records["parts"], (b"", -math.inf, ""), episodes)
    clocks = old.clock_offset_s, max(old.heard_s), old.on_our_clock, -math.inf
    return StoredWearer(old.name, *clocks, (old.unstamped, 0, 0), old.boot_clocks, [lane])


def _joined(old: _Windows, number: int, group: list[int]) -> StoredTrack:
    """The first keeps its times. The others had the same, but may have let more or fewer go."""
    first, *others = parts = [old.windower.tracks[index] for index in group]
    runs = [[held[1] for held in old.sequencers[index].held] for index in group]
    if not others:
        held = [(number, *run[1:]) for run in runs[0]]
        return StoredTrack(first.period_s, first.times[1:], first.values, first.breaks, 0, held)
    times_s = np.frombuffer(first.times[1:])
    values = np.full((len(times_s), len(parts)), np.nan, np.float32)
    for column, part in zip(values.T, parts, strict=True):
        _, here, there = np.intersect1d(times_s, np.frombuffer(part.times[1:]), return_indices=True)
        column[here] = np.frombuffer(part.values, np.float32)[there]
    held = [_joined_run(number, run, runs) for run in runs[0]]
    return StoredTrack(first.period_s, first.times[1:], values.tobytes(), first.breaks, 0, held)


def _joined_run(number: int, first: StoredRun, parts: list[list[StoredRun]]) -> StoredRun:
    """A run with a column for each part: its run of the same length and time, or NaN."""
    _, count, _, time_s, *_ = first
    values = np.full((count, len(parts)), np.nan, np.float32)
    for column, runs in zip(values.T, parts, strict=True):
        if same := next((run for run in runs if (run[1], run[3]) == (count, time_s)), None):
            column[:] = np.frombuffer(same[2], np.float32)
    return (number, count, values.tobytes(), *first[3:])
