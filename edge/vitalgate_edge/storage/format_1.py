"""The checkpoint of state format 1, and its migration."""

import math
from typing import Any

import msgspec
from msgspec import Struct

from vitalgate_edge.storage.checkpoint import (
    StoredBootClock,
    StoredClock,
    StoredEpisode,
    StoredFeed,
    StoredParts,
    StoredRun,
    StoredTrack,
    StoredWearer,
    StoredWearers,
    copied,
)

# Each array came with a byte for its type.
_AFTER_TYPE = slice(1, None)


class _Track(Struct):
    period_s: float
    stated_period_s: float
    times: bytes
    values: bytes
    breaks: list[int]


class _Windower(Struct):
    tracks: list[_Track]
    lead: int
    position: float
    gap_s: float | None
    started: bool


class _Sequencer(Struct):
    held: list[tuple[float, StoredRun, float, int, float]]
    """A stamp, its run and when that came; the rest is no longer needed."""


class _Windows(Struct):
    windower: _Windower
    sequencers: list[_Sequencer]


class _Recent(Struct):
    checksums: bytes
    newest_s: float


class _Wearer(Struct):
    name: str
    clock_offset_s: float
    heard_s: list[float]
    answered_s: float
    answered_for_s: float
    windows: _Windows | None
    records: dict[str, StoredParts]
    rate_limit: dict[str, float]
    recent: _Recent
    boot_clocks: dict[int, StoredBootClock]
    on_our_clock: bool
    unstamped: int
    silent: bool
    episode: StoredEpisode
    latest: bytes
    """As it was published."""


class Stream1(Struct):
    layout: str
    devices: dict[str, _Wearer]

    def migrated(self, name: str) -> StoredWearers:
        return StoredWearers(name, self.layout, [_wearer(old) for old in self.devices.values()])


def _wearer(old: _Wearer) -> StoredWearer:
    latest = _diagnosis(old.latest) if old.latest else None
    if latest:  # what had no data was not kept, so none is claimed
        last_s, episode = latest["time"], old.episode
        episode.last_s, episode.answered_s = last_s, last_s - (episode.since_s or last_s)
    return copied(
        StoredWearer,
        old,
        windows=old.windows and _feed(old.windows),
        parts=old.records["parts"],
        allowance=(old.rate_limit["allowance"], old.rate_limit["time_s"]),
        checksums=old.recent.checksums[_AFTER_TYPE],
        newest_stamp_s=old.recent.newest_s,
        latest=latest,
    )


def _diagnosis(body: bytes) -> dict[str, Any]:
    keys: dict[str, Any] = msgspec.json.decode(body)
    by_class = {key: value for key, value in keys.items() if key.startswith("p_")}
    unsaid = dict.fromkeys(("reason", "plausible", "heart_rate_bpm", "rmssd_ms"))
    unsaid |= {"late": 0, "seq": 0}
    return keys | unsaid | {"by_class": by_class}


def _feed(old: _Windows) -> StoredFeed:
    tracks = list(map(_track, old.windower.tracks, old.sequencers))
    return copied(StoredFeed, old.windower, tracks=tracks)


def _track(old: _Track, sequencer: _Sequencer) -> StoredTrack:
    times = old.times[_AFTER_TYPE]
    held = [(run, s, run[1] * old.period_s, since_s, 0) for s, run, since_s, *_ in sequencer.held]
    last_s = memoryview(times).cast("d")[-1] if times else -math.inf
    return StoredTrack(
        clock=StoredClock(old.period_s),
        expected_period_s=old.stated_period_s,
        times=times,
        values=old.values,
        breaks=old.breaks,
        state="learning" if not times else "waiting" if held else "exact",
        held=held,
        held_s=sum(lasts_s for _, _, lasts_s, _, _ in held),
        newest_s=last_s,
    )
