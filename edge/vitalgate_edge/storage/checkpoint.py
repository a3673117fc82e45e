"""Wearers as a checkpoint holds them. These types are the stored format; the live ones are not."""

import math
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import astuple, replace
from functools import cache
from itertools import islice
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import Struct

from vitalgate_edge.core.feeds import RateLimit, RecordFeed, WindowFeed
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.past import Past, Spans
from vitalgate_edge.core.repeats import Recent
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.model.episodes import Episode
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.signal.clock import Clock
from vitalgate_edge.signal.held import Held
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.senders import Senders, Stretch
from vitalgate_edge.signal.timeline import State, Timeline
from vitalgate_edge.signal.tracks import Track, TrackSpec
from vitalgate_edge.signal.uptime import BootClock
from vitalgate_edge.signal.windows import Windower

_Live = TypeVar("_Live")
_WEARERS_TOGETHER = 4

# A run's track, count, values, time, times, marks_last, device and anchor
StoredRun = tuple[int, int, bytes, float | None, bytes | None, bool, str | None, float | None]
# A run, its stamp, how long it lasts, when it came and its sender
StoredHeld = tuple[StoredRun, float, float, float, int]
StoredParts = dict[int, tuple[float, bytes]]
# Summaries, the time of the newest, and their model's digest
StoredMemories = tuple[bytes, float, str]
_NO_MEMORIES = (b"", -math.inf, "")


class StoredClock(Struct):
    period_s: float
    is_inherited: bool = False
    jitter_s: float = 0.0
    late_s: list[float] = []
    slip_s: float = 0.0
    span_s: float = 0.0
    holes_in_a_row: int = 0
    placed_s: float = 0.0
    fallen_s: float = 0.0
    lost_s: float = 0.0


class StoredTrack(Struct):
    clock: StoredClock
    expected_period_s: float
    times: bytes
    """float64."""
    values: bytes
    breaks: list[int]
    state: str
    held: list[StoredHeld]
    newest_s: float
    reported: int = 0
    held_s: float = 0.0
    looked_at_s: float = 0.0
    frame_s: float = 0.0
    ahead: StoredHeld | None = None
    ahead_of_s: float = 0.0
    sender: int | None = None


class StoredFeed(Struct):
    tracks: list[StoredTrack]
    lead: int
    position: float
    gap_s: float | None
    started: bool
    wake_s: float = -math.inf
    window: str = ""
    """The windows that `wake_s` is for."""
    next_s: float | None = None


class StoredPast(Struct):
    windows: StoredFeed | None
    parts: StoredParts
    heard_s: float
    unused: int
    skew_s: float
    in_step_since_s: float
    in_step: int


class StoredSenders(Struct):
    stretches: list[tuple[int, int, float, float, float, float, list[int]]]
    """A track and a sender; its first and last time, how much of that it filled, when it was
    heard, and its checksums."""
    several_s: float
    told_s: float


class StoredBootClock(Struct):
    offset_s: float
    uptimes_s: tuple[float, float]
    rival_offset_s: float
    rival_since_s: float
    before_reboot: tuple[float, float] | None
    seen_s: float = -math.inf
    missed_s: tuple[float, float] = (0.0, 0.0)
    held: list[list[StoredRun]] = []
    held_bytes: int = 0
    ahead_s: tuple[float, float] = (0.0, 0.0)
    calm: tuple[float, float] = (-math.inf, 0.0)


class StoredEpisode(Struct):
    since_s: float | None = None
    streak: int = 0
    streak_from_s: float = 0.0
    last_s: float = -math.inf
    step_s: float = 0.0
    usual_s: float = 0.0
    answered_s: float = 0.0


class StoredWearer(Struct):
    name: str
    clock_offset_s: float
    heard_s: list[float]
    answered_s: float
    answered_for_s: float
    on_our_clock: bool
    unstamped: int
    silent: bool
    windows: StoredFeed | None
    parts: StoredParts
    allowance: tuple[float, float]
    """Records that the rate limit still allows, as of that time."""
    checksums: bytes
    """uint32."""
    newest_stamp_s: float
    boot_clocks: dict[int, StoredBootClock]
    episode: StoredEpisode
    latest: dict[str, Any] | None
    """The keys of a diagnosis, with its probabilities under `by_class`."""
    new_in_a_row: int = 1
    newest_record_s: float = -math.inf
    past: StoredPast | None = None
    senders: StoredSenders | None = None
    past_episode: StoredEpisode = msgspec.field(default_factory=StoredEpisode)
    memories: StoredMemories = _NO_MEMORIES
    past_memories: StoredMemories = _NO_MEMORIES
    diagnosed_s: list[float] = []
    diagnoses: int = 0
    episode_events: int = 0


class StoredWearers(Struct, array_like=True, tag=3):
    """Some of one stream's."""

    stream: str
    layout: str
    wearers: list[StoredWearer]


def stored_wearers(gateway: Gateway) -> Iterator[StoredWearers]:
    """A few at a time, so that there is never a second copy of all their samples."""
    for name, stream in gateway.streams.items():
        layout, wearers = stream.layout, iter(stream.wearers.values())
        while some := list(map(_stored, islice(wearers, _WEARERS_TOGETHER))):
            yield StoredWearers(name, layout, some)


def restore_wearers(gateway: Gateway, stored: StoredWearers) -> None:
    stream = gateway.streams.get(stored.stream)
    specs = stream.intake.specs if stream and stream.layout == stored.layout else ()
    gateway.adopt(stored.stream, stored.layout, [_live(wearer, specs) for wearer in stored.wearers])


def copied(kind: type[_Live], *sources: object, **given: Any) -> _Live:
    """A `kind` that has the fields of the same name in the sources, unless they are given."""
    for source in sources:
        for name in _shared_fields(kind, type(source)):  # type: ignore[arg-type]
            if name not in given:
                given[name] = getattr(source, name)
    return kind(**given)


@cache
def _shared_fields(kind: Any, source: Any) -> list[str]:
    names = getattr(kind, "__struct_fields__", None) or kind.__dataclass_fields__
    return [name for name in names if hasattr(source, name)]


def _stored(wearer: Wearer) -> StoredWearer:
    past, recent = wearer.past, wearer.recent
    return copied(
        StoredWearer,
        wearer,
        windows=_stored_feed(wearer.windows),
        parts=wearer.records.parts,
        allowance=(wearer.rate_limit.allowance, wearer.rate_limit.time_s),
        checksums=recent.checksums.tobytes(),
        newest_stamp_s=recent.newest_s,
        new_in_a_row=recent.new_in_a_row,
        boot_clocks={
            source: copied(
                StoredBootClock,
                c,
                held=[list(map(msgspec.structs.astuple, runs)) for runs in c.held],
            )
            for source, c in wearer.boot_clocks.items()
        },
        episode=copied(StoredEpisode, wearer.episode),
        past_episode=copied(StoredEpisode, wearer.past_episode),
        latest=wearer.latest and msgspec.structs.asdict(wearer.latest),
        past=past
        and copied(StoredPast, past, windows=_stored_feed(past.windows), parts=past.records.parts),
        memories=_stored_memories(wearer.memories),
        past_memories=_stored_memories(wearer.past_memories),
        senders=wearer.senders and _stored_senders(wearer.senders),
        diagnosed_s=wearer.diagnosed.edges_s,
    )


def _live(stored: StoredWearer, specs: Sequence[TrackSpec]) -> Wearer:
    past = stored.past
    return copied(
        Wearer,
        stored,
        windows=_live_feed(stored.windows, specs),
        records=RecordFeed(stored.parts),
        rate_limit=RateLimit(*stored.allowance),
        recent=Recent(array("I", stored.checksums), stored.newest_stamp_s, stored.new_in_a_row),
        boot_clocks={
            source: copied(BootClock, c, held=[[Run(*run) for run in runs] for runs in c.held])
            for source, c in stored.boot_clocks.items()
        },
        episode=copied(Episode, stored.episode),
        past_episode=copied(Episode, stored.past_episode),
        latest=stored.latest and msgspec.convert(stored.latest, Diagnosis),
        past=past
        and copied(
            Past, past, windows=_live_feed(past.windows, specs), records=RecordFeed(past.parts)
        ),
        memories=Memories(*stored.memories),
        past_memories=Memories(*stored.past_memories),
        senders=stored.senders and _live_senders(stored.senders),
        diagnosed=Spans(stored.diagnosed_s),
    )


def _stored_feed(feed: WindowFeed | None) -> StoredFeed | None:
    if feed is None:
        return None
    tracks = [
        copied(
            StoredTrack,
            track,
            timeline,
            clock=copied(StoredClock, track.clock, late_s=track.clock.late_s.tolist()),
            sender=sender,
            expected_period_s=track.spec.period_s,
            times=track.times.tobytes(),
            held=list(map(_stored_held, timeline.held)),
            ahead=timeline.ahead and _stored_held(timeline.ahead),
        )
        for track, timeline, sender in zip(
            feed.windower.tracks, feed.timelines, feed.senders, strict=True
        )
    ]
    return copied(
        StoredFeed, feed.windower, tracks=tracks, window=repr(feed.windower.tracks[0].spec.window)
    )


def _live_feed(stored: StoredFeed | None, specs: Sequence[TrackSpec]) -> WindowFeed | None:
    if stored is None or not specs:
        return None
    tracks = [
        copied(
            Track,
            track,
            spec=replace(spec, period_s=track.expected_period_s),
            clock=copied(Clock, track.clock, late_s=np.array(track.clock.late_s)),
            times=array("d", track.times),
            values=bytearray(track.values),
        )
        for track, spec in zip(stored.tracks, specs, strict=True)
    ]
    timelines = [
        copied(
            Timeline,
            track,
            state=State(track.state),
            held=list(map(_live_held, track.held)),
            ahead=track.ahead and _live_held(track.ahead),
        )
        for track in stored.tracks
    ]
    wake_s = stored.wake_s if stored.window == repr(specs[0].window) else -math.inf
    return WindowFeed(
        copied(Windower, stored, tracks=tracks, wake_s=wake_s),
        timelines,
        [track.sender for track in stored.tracks],
    )


def _stored_senders(senders: Senders) -> StoredSenders:
    stretches = [(*key, *astuple(stretch)) for key, stretch in senders.stretches.items()]
    return copied(StoredSenders, senders, stretches=stretches)


def _live_senders(stored: StoredSenders) -> Senders:
    stretches = {row[:2]: Stretch(*row[2:]) for row in stored.stretches}
    return copied(Senders, stored, stretches=stretches)


def _stored_memories(memories: Memories) -> StoredMemories:
    return memories.summaries, memories.last_s, memories.model


def _stored_held(held: Held) -> StoredHeld:
    return msgspec.structs.astuple(held.run), held.stamp_s, held.lasts_s, held.since_s, held.sender


def _live_held(stored: StoredHeld) -> Held:
    return Held(Run(*stored[0]), *stored[1:])
