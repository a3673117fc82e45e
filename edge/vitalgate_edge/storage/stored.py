"""What every later release must read of a wearer: samples, memory and episodes.

These types are the stored format, and the live ones are not. Estimates of timing are learnt again.
"""

import math
from array import array

from msgspec import Struct

from vitalgate_edge.core.events import Now
from vitalgate_edge.core.feeds import WindowFeed
from vitalgate_edge.core.people import People
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.core.wearer import Lane, Past, Wearer
from vitalgate_edge.model.episodes import Episode, Pace
from vitalgate_edge.model.memory import Memories
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.watch import Watch
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.timeline import State
from vitalgate_edge.signal.uptime import BootClock

StoredRun = tuple[int, int, bytes, float | None, bytes | None, bool, str | None, float | None]
"""A run's track, count, values, time, times, marks_last, device and anchor."""
RESTARTED = "nothing has come since the gateway started"


class StoredTrack(Struct):
    period_s: float
    times: bytes
    """float64."""
    values: bytes
    breaks: list[int]
    reported: int
    held: list[StoredRun]
    """Those that have no place yet."""
    older: list[tuple[bytes, bytes]] = []
    """The samples before `times`, as `signal.squeezing` gives them."""


class StoredEpisode(Struct):
    since_s: float | None
    last_s: float
    answered_s: float = 0.0
    progress: float | None = None
    progress_from_s: float = 0.0
    is_live: bool = True


class StoredLane(Struct):
    tracks: list[StoredTrack]
    position: float
    next_s: float | None
    """Where the next window starts, by count and by time."""
    parts: dict[int, tuple[float, bytes]]
    memories: tuple[bytes, float, str]
    episodes: dict[str, StoredEpisode]


class StoredUptime(Struct):
    """What moves a device's uptime to the times that its samples have here."""

    offset_s: float
    uptimes_s: tuple[float, float]
    held: list[list[StoredRun]] = []


class StoredWearer(Struct):
    name: str
    clock_offset_s: float
    heard_s: float
    on_our_clock: bool
    newest_s: float
    counts: tuple[int, int, int]
    """Of diagnoses without a stamp, of all diagnoses, and of episode events."""
    uptimes: dict[int, StoredUptime]
    lanes: list[StoredLane]
    """The present, and any past."""
    rest: bytes = b""
    """All else, in a form that only the release which wrote it reads."""
    is_rest_deflated: bool = False


def stored_wearer(wearer: Wearer, book: Rulebook) -> StoredWearer:
    uptimes = {
        source: StoredUptime(c.offset_s, c.uptimes_s, [list(map(_stored_run, m)) for m in c.held])
        for source, c in wearer.boot_clocks.items()
    }
    return StoredWearer(
        wearer.name,
        wearer.clock_offset_s,
        wearer.last_heard_s,
        wearer.on_our_clock,
        wearer.newest_s,
        (wearer.unstamped, wearer.diagnoses, wearer.episode_events),
        uptimes,
        [_stored_lane(lane, book) for lane in (wearer.present, wearer.past) if lane],
    )


def stored_episodes(watch: Watch, book: Rulebook) -> dict[str, StoredEpisode]:
    return {
        name: StoredEpisode(
            one.since_s,
            watch.pace_of(book, name).last_s,
            one.answered_s,
            one.progress,
            one.progress_from_s,
            one.is_live,
        )
        for name, one in watch.episodes.items()
    }


def revive_episodes(watch: Watch, stored: dict[str, StoredEpisode], book: Rulebook) -> None:
    for name, one in stored.items():
        is_live = one.is_live and one.since_s is not None
        watch.episodes[name] = Episode(
            one.since_s, one.progress, one.progress_from_s, one.answered_s, is_live
        )
        if (rule := book.rules.get(name)) and rule.measure:
            watch.paces[rule.measure] = Pace(one.last_s)
        else:
            watch.answers.last_s = watch.readable_s = max(watch.answers.last_s, one.last_s)


def revived(stored: StoredWearer, stream: Stream, people: People, fits: bool) -> Wearer:
    """`fits` says whether the stream's tracks are still those of the samples."""
    now = Now(stored.heard_s, stored.heard_s + stored.clock_offset_s)
    wearer = stream.new_wearer(stored.name, people, now)
    wearer.on_our_clock, wearer.newest_s = stored.on_our_clock, stored.newest_s
    wearer.unstamped, wearer.diagnoses, wearer.episode_events = stored.counts
    for source, uptime in stored.uptimes.items():
        held = [[Run(*run) for run in runs] for runs in uptime.held]
        calm = (-math.inf, 0.0)
        wearer.boot_clocks[source] = BootClock(
            uptime.offset_s, uptime.uptimes_s, held=held, calm=calm
        )
    if stored.lanes[1:]:
        wearer.past = Past(stream.intake.new_feed(), heard_s=stored.heard_s)
    for lane, theirs in zip(filter(None, (wearer.present, wearer.past)), stored.lanes, strict=True):
        lane.records.parts, lane.memories = theirs.parts, Memories(*theirs.memories)
        revive_episodes(lane.watch, theirs.episodes, stream.book)
        if lane.windows and fits:
            _revive_feed(lane.windows, theirs, now.wall_s)
    return wearer


def _stored_lane(lane: Lane, book: Rulebook) -> StoredLane:
    tracks, position, next_s = [], 0.0, None
    if feed := lane.windows:
        position, next_s = feed.windower.position, feed.windower.next_s
        for track, timeline in zip(feed.windower.tracks, feed.timelines, strict=True):
            held = [_stored_run(one.run) for one in [*timeline.held, timeline.ahead] if one]
            samples = track.times.tobytes(), bytes(track.values), track.breaks, track.reported
            tracks.append(StoredTrack(track.period_s, *samples, held, track.older))
    memories = lane.memories.summaries, lane.memories.last_s, lane.memories.model
    episodes = stored_episodes(lane.watch, book)
    return StoredLane(tracks, position, next_s, lane.records.parts, memories, episodes)


def _stored_run(run: Run) -> StoredRun:
    stamps = run.time_s, run.times, run.marks_last
    return run.track, run.count, run.values, *stamps, run.device, run.anchor_s


def _revive_feed(feed: WindowFeed, stored: StoredLane, arrival_s: float) -> None:
    feed.windower.position, feed.windower.next_s = stored.position, stored.next_s
    for track, timeline, theirs in zip(
        feed.windower.tracks, feed.timelines, stored.tracks, strict=False
    ):
        track.times, track.values = array("d", theirs.times), bytearray(theirs.values)
        track.breaks, track.reported, track.older = theirs.breaks, theirs.reported, theirs.older
        if not track.spec.interval:  # whose period only scales its intervals
            track.clock.period_s = theirs.period_s
        if track.times:
            timeline.state, timeline.newest_s = State.EXACT, track.times[-1]
            feed.windower.started = True
        for run in theirs.held:
            timeline.add(track, Run(*run), arrival_s, 0, -math.inf)
