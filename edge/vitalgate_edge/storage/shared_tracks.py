"""State format 1 had a track for each mapped channel. Join those that now share one."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.storage.checkpoint import StoredRun, StoredTrack, StoredWearer, StoredWearers

_Groups = list[list[int]]
"""For each track, the stored tracks that it is made of."""


def with_shared_tracks(stored: StoredWearers, gateway: Gateway) -> StoredWearers:
    stream = gateway.streams.get(stored.stream)
    if stream is None or stored.layout == stream.layout or not stream.model.card.window:
        return stored
    singles: list[tuple[tuple[int, ...], float | None]] = []
    for source in stream.sources:
        singles += sorted(((c,), hz) for channels, hz in source.decoder.tracks for c in channels)
    if stored.layout != stream.layout_with(singles):
        return stored
    groups = [[singles.index(((c,), hz)) for c in channels] for channels, hz in stream.tracks]
    wearers = [_wearer(wearer, groups) for wearer in stored.wearers]
    return StoredWearers(stored.stream, stream.layout, wearers)


def _wearer(old: StoredWearer, groups: _Groups) -> StoredWearer:
    feed = old.windows and replace(
        old.windows,
        tracks=[_track(old.windows.tracks, number, groups) for number in range(len(groups))],
        lead=next(number for number, group in enumerate(groups) if old.windows.lead in group),
    )
    # Format 1 has no past, and its boot clocks hold no runs.
    clocks = {source: replace(c, held=[], held_bytes=0) for source, c in old.boot_clocks.items()}
    return replace(old, windows=feed, boot_clocks=clocks, past=None)


def _track(tracks: list[StoredTrack], number: int, groups: _Groups) -> StoredTrack:
    """The first keeps its times. The others had the same, but may have let more or fewer go."""
    first, *_ = parts = [tracks[index] for index in groups[number]]
    times_s = np.frombuffer(first.times)
    values = np.full((len(times_s), len(parts)), np.nan, np.float32)
    for column, part in zip(values.T, parts, strict=True):
        _, here, there = np.intersect1d(times_s, np.frombuffer(part.times), return_indices=True)
        column[here] = np.frombuffer(part.values, np.float32)[there]
    held = [
        (_run(number, run, [[other for other, *_ in part.held] for part in parts]), s, *rest)
        for run, s, *rest in first.held
    ]
    return replace(first, values=values.tobytes(), held=held, ahead=None)


def _run(number: int, first: StoredRun, parts: Sequence[list[StoredRun]]) -> StoredRun:
    """A run with a column for each part: its run of the same length and time, or NaN."""
    _, count, _, time_s, *_ = first
    values = np.full((count, len(parts)), np.nan, np.float32)
    for column, runs in zip(values.T, parts, strict=True):
        if same := next((run for run in runs if (run[1], run[3]) == (count, time_s)), None):
            column[:] = np.frombuffer(same[2], np.float32)
    return (number, count, values.tobytes(), *first[3:])
