"""All that a stream remembers of one wearer."""

import math
from dataclasses import dataclass, field
from typing import Literal

from vitalgate_edge.core.clocks import ClockTrial, DeviceClock
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.feeds import RateLimit, RecordFeed, WindowFeed
from vitalgate_edge.core.people import Handover
from vitalgate_edge.core.repeats import Recent
from vitalgate_edge.core.spans import Spans
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.model.episodes import Episode
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.model.watch import Watch
from vitalgate_edge.signal.senders import Senders
from vitalgate_edge.signal.uptime import BootClock

_GAPS_KEPT, _SAMPLE_GAPS_EVERY_S = 8, 0.5
_SAMPLE_GAPS_AT_LEAST_EVERY_S = 10.0
_MOST_CLOCKS = 16
_CLOCK_JUMP_S = 1.0


@dataclass(slots=True, eq=False)
class Lane:
    """One run of a wearer's time, from samples to episodes."""

    windows: WindowFeed | None = None
    records: RecordFeed = field(default_factory=RecordFeed)
    memories: Memories = field(default_factory=Memories)
    watch: Watch = field(default_factory=Watch)


@dataclass(slots=True, eq=False)
class Past(Lane):
    """The lane of data that comes after newer data has.

    If it keeps pace with our clock, it is no upload. Then either a clock was set back and nothing
    newer comes, or two senders share the wearer's id.
    """

    heard_s: float = 0.0
    unused: int = 0
    """Messages of samples, while they have given no diagnosis."""
    trial: ClockTrial = field(default_factory=ClockTrial)
    overtaken_by: dict[int, None] = field(default_factory=dict)
    """The tracks that have had newer data since that trial began."""


@dataclass(slots=True)
class Arrivals:
    """When one source's messages come, on the steady clock."""

    heard_s: float
    sampled_s: float
    gaps_s: list[float] = field(default_factory=list)
    """Some of the latest waits for a message. A burst gives only the one before it."""
    every_s: float = _SAMPLE_GAPS_EVERY_S
    """After a long wait they are taken more seldom, so that a slow upload does not push it out."""
    first_span_s: float | None = None
    """The time that the first message covered, which the next will take to gather."""

    def assume(self, pace_s: float) -> None:
        """A pace that was learnt before, which the wait across an outage must not replace."""
        self.gaps_s = [pace_s] * _GAPS_KEPT

    def note(self, now_s: float) -> None:
        if now_s - self.sampled_s >= self.every_s:
            self.gaps_s = [*self.gaps_s[1 - _GAPS_KEPT :], now_s - self.heard_s]
            self.sampled_s = now_s
            if len(self.gaps_s) == _GAPS_KEPT:
                spread_s = min(max(self.gaps_s) / _GAPS_KEPT, _SAMPLE_GAPS_AT_LEAST_EVERY_S)
                self.every_s = max(_SAMPLE_GAPS_EVERY_S, spread_s)
        self.heard_s = now_s

    @property
    def pace_s(self) -> float | None:
        """The longest usual wait. Among enough of them, the very longest may be an outage."""
        if len(self.gaps_s) < 2:
            return None
        return sorted(self.gaps_s)[-2 if len(self.gaps_s) == _GAPS_KEPT else -1]


@dataclass(slots=True, eq=False)
class Wearer:
    name: str
    person: str
    clock_offset_s: float
    """From the steady clock to Unix time. While arrival times the samples it stays as it is, so
    that a jump of the wall clock opens no gap."""
    arrivals: list[Arrivals]
    """For each of the stream's sources, of the messages that brought something new."""
    answered_s: float
    """When it last had a diagnosis of the present, on the steady clock."""
    answered_for_s: float
    """That diagnosis's own time."""
    present: Lane
    began_s: float = 0.0
    """When it was admitted or, later, first heard, on the steady clock."""
    past: Past | None = None
    awaiting: Past | None = None
    """Samples that no window could use, since another of the wearer's devices was away."""
    handover: Handover | None = None
    """The end of the stay before this one."""
    newest_record_s: dict[int, float] = field(default_factory=dict)
    """By the tracks that a record is made of, one bit for each; under 0 for whole records."""
    diagnosed: dict[int, Spans] = field(default_factory=dict)
    """Likewise; under 0 for the model's answers."""
    clock: DeviceClock = field(default_factory=DeviceClock)
    sender: int = 0
    other_clocks: dict[int, DeviceClock] = field(default_factory=dict)
    """Where records need not be joined, each topic may be a device with a clock of its own. These
    are the topic that `clock` is of, and the clocks of the others."""
    senders: Senders | None = None
    """Kept only while a track comes on several topics."""
    shared_until_s: float = -math.inf
    """Until then, on the steady clock, two senders are taken to share its id."""
    rate_limit: RateLimit = field(default_factory=RateLimit)
    recent: Recent = field(default_factory=Recent)
    boot_clocks: dict[int, BootClock] = field(default_factory=dict)
    on_our_clock: bool = False
    """Its times rest on arrival, not on stamps of its own."""
    unstamped: int = 0
    """How many diagnoses had only a time of arrival, which cannot tell them apart."""
    silent: bool = False
    """Its newest status is `no_data`."""
    fault: tuple[float, str] | None = None
    """When a message of its last gave nothing, on the steady clock, and why."""
    read_s: float = 0.0
    """When a measure last came straight from a message, on the steady clock."""
    latest: Diagnosis | None = None
    """Its state: the newest diagnosis, with the alarms and measures as they are now."""
    alarm: Literal[0, 1] = 0
    alarms: str = ""
    episode_since_s: float | None = None
    """What its live episodes come to, as in its state."""
    diagnoses: int = 0
    episode_events: int = 0
    """How many of each it has had."""

    def time_s(self, now: Now) -> float:
        """The time of arrival of what comes now."""
        return now.steady_s + self.clock_offset_s

    def lag_s(self, now: Now) -> float:
        """How far behind ours its own clock is known to run."""
        return 0 if self.on_our_clock else now.wall_s - self.clock.time_s(now)

    def turn_to(self, sender: int) -> None:
        """Make that topic's clock the wearer's."""
        if self.sender:
            self.other_clocks[self.sender] = self.clock
            self.clock = self.other_clocks.pop(sender, DeviceClock())
            if len(self.other_clocks) > _MOST_CLOCKS:
                del self.other_clocks[next(iter(self.other_clocks))]
        self.sender = sender

    def follow_wall_clock(self, now: Now) -> None:
        """Our clock may have jumped, and stamps are compared with it as it is now."""
        if abs(jump_s := now.wall_s - now.steady_s - self.clock_offset_s) < _CLOCK_JUMP_S:
            return
        self.clock_offset_s += jump_s
        if not self.clock.is_behind:
            self.clock.accept(self.clock.lag_s + jump_s)
        for feed in self.feeds:
            feed.shift_arrivals(jump_s)

    def person_at(self, time_s: float) -> str:
        if self.handover and time_s < self.handover.time_s:
            return self.handover.person_at(time_s) or self.name
        return self.person

    @property
    def stay_from_s(self) -> float:
        return self.handover.time_s if self.handover else -math.inf

    @property
    def was_heard(self) -> bool:
        """False for a wearer who is known only from before a reboot or an upgrade."""
        return bool(self.recent.checksums)

    @property
    def last_heard_s(self) -> float:
        return max([source.heard_s for source in self.arrivals])

    @property
    def episodes(self) -> dict[str, Episode]:
        """Those that are open and live, by their rule's name."""
        return {name: one for name, one in self.present.watch.episodes.items() if one.is_live}

    @property
    def readings(self) -> dict[str, tuple[float | None, float]]:
        """Of each measure that has ever had one: its newest value, however old, and its time."""
        watch = self.present.watch
        paces = watch.paces.items()
        return {
            name: (watch.values.get(name), p.last_s) for name, p in paces if p.last_s > -math.inf
        }

    @property
    def feeds(self) -> list[WindowFeed]:
        lanes = self.present, self.past, self.awaiting
        return [lane.windows for lane in lanes if lane and lane.windows]

    @property
    def last_s(self) -> float:
        """The time of its last sample or record."""
        tracks = self.present.windows.windower.tracks if self.present.windows else ()
        return min((t.times[-1] for t in tracks if t.times), default=self.answered_for_s)

    @property
    def newest_s(self) -> float:
        """What is much older than this stamp is late."""
        timelines = self.present.windows.timelines if self.present.windows else ()
        whole_s = self.newest_record_s.get(0, -math.inf)
        return min((timeline.newest_s for timeline in timelines), default=whole_s)

    @newest_s.setter
    def newest_s(self, stamp_s: float) -> None:
        self.newest_record_s = {0: stamp_s}
        for timeline in self.present.windows.timelines if self.present.windows else ():
            timeline.newest_s = stamp_s

    @property
    def holds_samples(self) -> bool:
        records = self.present.records
        return bool(self.size_bytes or records.parts or any(records.unused.values()))

    @property
    def size_bytes(self) -> int:
        """Of the samples that it holds."""
        held_bytes = sum(clock.held_bytes for clock in self.boot_clocks.values())
        return held_bytes + sum(feed.size_bytes for feed in self.feeds)
