"""What is read of the wearers in state format 2, which had one episode for each."""

import math
from typing import Any

from msgspec import Struct

from vitalgate_edge.core.stream import Stream
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.storage.stored import (
    StoredEpisode,
    StoredLane,
    StoredRun,
    StoredTrack,
    StoredUptime,
    StoredWearer,
)

Parts = dict[int, tuple[float, bytes]]
_Held = tuple[StoredRun, float, float, float, int]


class Episode2(Struct):
    since_s: float | None = None
    streak: int = 0
    streak_from_s: float = 0.0
    last_s: float = -math.inf
    answered_s: float = 0.0

    def named(
        self, book: Rulebook, label: str = "", is_live: bool = True
    ) -> dict[str, StoredEpisode]:
        """After the newest label if that alarms, or else after the first label that does."""
        if not book.classes or (self.since_s is None and not self.streak):
            return {}
        needed = book.episode.start_after if self.since_s is None else book.episode.end_after
        progress = self.streak / needed or None
        episode = StoredEpisode(
            self.since_s, self.last_s, self.answered_s, progress, self.streak_from_s, is_live
        )
        return {label if label in book.classes else book.classes[0]: episode}


class _Clock(Struct):
    period_s: float


class _Track(Struct):
    clock: _Clock
    times: bytes
    values: bytes
    breaks: list[int]
    reported: int
    held: list[_Held]
    ahead: _Held | None

    def migrated(self) -> StoredTrack:
        held = [one[0] for one in [*self.held, self.ahead] if one]
        samples = self.times, self.values, self.breaks, self.reported
        return StoredTrack(self.clock.period_s, *samples, held)


class _Feed(Struct):
    tracks: list[_Track]
    position: float
    next_s: float | None


class _Past(Struct):
    windows: _Feed | None
    parts: Parts


class _Wearer(_Past):
    name: str
    clock_offset_s: float
    heard_s: list[float]
    on_our_clock: bool
    unstamped: int
    diagnoses: int
    episode_events: int
    newest_record_s: float
    boot_clocks: dict[int, StoredUptime]
    latest: dict[str, Any] | None
    episode: Episode2
    memories: tuple[bytes, float, str]
    past: _Past | None
    past_episode: Episode2
    past_memories: tuple[bytes, float, str]

    def migrated(self, book: Rulebook) -> StoredWearer:
        label = self.latest["label"] if self.latest else ""
        lanes = [_lane(self, self.memories, self.episode.named(book, label))]
        if self.past:
            episodes = self.past_episode.named(book, is_live=False)
            lanes.append(_lane(self.past, self.past_memories, episodes))
        clocks = self.clock_offset_s, max(self.heard_s), self.on_our_clock, self.newest_record_s
        counts = self.unstamped, self.diagnoses, self.episode_events
        return StoredWearer(self.name, *clocks, counts, self.boot_clocks, lanes)


class Wearers2(Struct, array_like=True, tag=3):
    stream: str
    layout: str
    wearers: list[_Wearer]

    def migrated(self, stream: Stream) -> tuple[str, list[StoredWearer]]:
        return self.layout, [wearer.migrated(stream.book) for wearer in self.wearers]


def _lane(
    old: _Past, memories: tuple[bytes, float, str], episodes: dict[str, StoredEpisode]
) -> StoredLane:
    feed = old.windows or _Feed([], 0, None)
    tracks = [track.migrated() for track in feed.tracks]
    return StoredLane(tracks, feed.position, feed.next_s, old.parts, memories, episodes)
