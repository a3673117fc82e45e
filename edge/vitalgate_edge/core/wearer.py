"""All that a stream remembers of one wearer."""

import math
from dataclasses import dataclass, field

from vitalgate_edge.core.events import Now
from vitalgate_edge.core.feeds import RateLimit, RecordFeed, WindowFeed
from vitalgate_edge.core.past import Past, Spans
from vitalgate_edge.core.repeats import Recent
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.model.episodes import Episode
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.signal.senders import Senders
from vitalgate_edge.signal.uptime import BootClock


@dataclass(slots=True, eq=False)
class Wearer:
    name: str
    clock_offset_s: float
    """From the steady clock to Unix time, as it was when the wearer appeared. Times of arrival
    use this, so that a jump of the wall clock opens no gap."""
    heard_s: list[float]
    """When each of the stream's sources last brought something new, on the steady clock."""
    answered_s: float
    """When it last had a diagnosis of the present, on the steady clock."""
    answered_for_s: float
    """That diagnosis's own time."""
    windows: WindowFeed | None = None
    records: RecordFeed = field(default_factory=RecordFeed)
    newest_record_s: float = -math.inf
    past: Past | None = None
    senders: Senders | None = None
    """Kept only while a track comes on several topics."""
    rate_limit: RateLimit = field(default_factory=RateLimit)
    recent: Recent = field(default_factory=Recent)
    boot_clocks: dict[int, BootClock] = field(default_factory=dict)
    on_our_clock: bool = False
    """Its times rest on arrival, not on stamps of its own."""
    unstamped: int = 0
    """How many diagnoses had only a time of arrival, which cannot tell them apart."""
    silent: bool = False
    """Its newest status is `no_data`."""
    episode: Episode = field(default_factory=Episode)
    past_episode: Episode = field(default_factory=Episode)
    memories: Memories = field(default_factory=Memories)
    past_memories: Memories = field(default_factory=Memories)
    diagnosed: Spans = field(default_factory=Spans)
    latest: Diagnosis | None = None
    diagnoses: int = 0
    episode_events: int = 0
    """How many of each it has had."""

    def time_s(self, now: Now) -> float:
        """The time of arrival of what comes now."""
        return now.steady_s + self.clock_offset_s

    @property
    def was_heard(self) -> bool:
        """False for a wearer who is known only from before a reboot."""
        return bool(self.recent.checksums)

    @property
    def last_heard_s(self) -> float:
        return max(self.heard_s)

    @property
    def episode_since_s(self) -> float | None:
        return self.episode.since_s

    @property
    def last_s(self) -> float:
        """The time of its last sample or record."""
        tracks = self.windows.windower.tracks if self.windows else ()
        return min((t.times[-1] for t in tracks if t.times), default=self.answered_for_s)

    @property
    def newest_s(self) -> float:
        """What is much older than this stamp is late."""
        timelines = self.windows.timelines if self.windows else ()
        return min((timeline.newest_s for timeline in timelines), default=self.newest_record_s)

    @newest_s.setter
    def newest_s(self, stamp_s: float) -> None:
        self.newest_record_s = stamp_s
        for timeline in self.windows.timelines if self.windows else ():
            timeline.newest_s = stamp_s

    @property
    def holds_samples(self) -> bool:
        return bool(self.size_bytes or self.records.parts)

    @property
    def size_bytes(self) -> int:
        """Of the samples that it holds."""
        feeds = self.windows, self.past and self.past.windows
        held_bytes = sum(clock.held_bytes for clock in self.boot_clocks.values())
        return held_bytes + sum(feed.size_bytes for feed in feeds if feed)
