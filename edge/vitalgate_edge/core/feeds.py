"""One wearer's runs of samples on their way to the model: as windows, or as records."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from vitalgate_edge.signal.clock import Clock
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.timeline import Timeline
from vitalgate_edge.signal.tracks import Track, TrackSpec
from vitalgate_edge.signal.windows import Cut, Windower

# Values of one record that come in separate messages must be this close in time.
JOIN_WITHIN_S = 300.0
# Samples are patient data, and wait no longer than this for their sequel or their other channels.
KEEP_SAMPLES_S = 600.0
_MOST_UNUSED_VALUES = 1000


@dataclass(slots=True)
class WindowFeed:
    windower: Windower
    timelines: list[Timeline]
    senders: list[int | None]
    """For each track, what tells the topic of its last message from others."""

    @classmethod
    def of(cls, specs: Sequence[TrackSpec]) -> "WindowFeed":
        windower = Windower.of([Track.of(spec) for spec in specs])
        return cls(windower, [Timeline() for _ in specs], [None] * len(specs))

    def sibling(self) -> "WindowFeed":
        """An empty feed for other samples of the same devices, at the rates that are known."""
        feed = WindowFeed.of([track.spec for track in self.windower.tracks])
        for ours, theirs in zip(self.windower.tracks, feed.windower.tracks, strict=True):
            theirs.clock = Clock(ours.period_s, is_inherited=bool(ours.times))
        return feed

    def without_gaps(self) -> "WindowFeed":
        """A copy of the tracks that have no gap, beside empty ones for those that have."""
        feed = self.sibling()
        for index, track in enumerate(self.windower.tracks):
            if track.times and not track.breaks:
                copy = feed.windower.tracks[index]
                copy.times, copy.values = track.times[:], track.values[:]
                copy.reported, feed.timelines[index].newest_s = len(track.times), math.inf
        return feed

    def awaits(self, run: Run) -> bool:
        """Whether the run's track is empty, and another has samples of its time."""
        tracks, end_s = self.windower.tracks, run.end_s(0)
        has_its_time = any(t.times and t.times[0] <= end_s <= t.times[-1] for t in tracks)
        return has_its_time and not tracks[run.track].times

    def shift_arrivals(self, by_s: float) -> None:
        for timeline in self.timelines:
            for held in [*timeline.held, *filter(None, [timeline.ahead])]:
                held.since_s += by_s

    def shares_stamps(self, run: Run) -> bool:
        return self.timelines[run.track].shares_stamps(self.windower.tracks[run.track], run.time_s)

    def is_behind(self, run: Run) -> bool:
        return self.timelines[run.track].is_behind(self.windower.tracks[run.track], run)

    def cuts(self, now_s: float, before_cutting: Callable[[], None] | None) -> Iterator[Cut]:
        """Settle what is due by `now_s`, and cut what is complete."""
        windower = self.windower
        while True:
            restart, is_worth_cutting = None, False
            for number, track in enumerate(windower.tracks):
                if (timeline := self.timelines[number]).held or timeline.ahead:
                    restart = timeline.settle(track, now_s, windower.wake_s) or restart
                if track.breaks or (track.times and track.times[-1] >= windower.wake_s):
                    is_worth_cutting = True
            if before_cutting and (is_worth_cutting or restart):
                before_cutting()
            if is_worth_cutting:
                yield from windower.cut()
            if restart is None:
                return
            yield from windower.restart(*restart)
            for timeline in self.timelines:
                timeline.start_over()

    def respecify(self, specs: Sequence[TrackSpec]) -> None:
        """Go on for another model or config, whose tracks have the same channels."""
        for track, spec in zip(self.windower.tracks, specs, strict=True):
            if spec != track.spec:
                track.respecify(spec)
                self.windower.wake_s = -math.inf

    def take_strays(self) -> int:
        strays = 0
        for timeline in self.timelines:
            if timeline.strays:
                strays, timeline.strays = max(strays, timeline.strays), 0
        return strays

    @property
    def is_waiting(self) -> bool:
        return any(timeline.held or timeline.ahead for timeline in self.timelines)

    @property
    def size_bytes(self) -> int:
        held = [held.run for timeline in self.timelines for held in timeline.held]
        tracks = self.windower.tracks
        return (
            sum(len(track.values) + 8 * len(track.times) for track in tracks)
            + sum(len(times) + len(values) for track in tracks for times, values in track.older)
            + sum(run.size_bytes for run in held)
        )


@dataclass(slots=True)
class RecordFeed:
    """Gathers a record whose values come one at a time, perhaps each on its own topic."""

    parts: dict[int, tuple[float, bytes]] = field(default_factory=dict)
    """For each input, the time and value that came last."""
    unused: dict[int, list[tuple[float, bytes]]] = field(default_factory=dict)
    """Those before it that went into no record, in case another device sends its own later."""

    def join(
        self,
        runs: Sequence[Run],
        input_of_track: Sequence[int],
        arrival_s: float,
        present: "RecordFeed | None" = None,
    ) -> Iterator[tuple[float, bytes]]:
        """A record is complete when every input has a fresh value. None is used twice.

        Late values also draw on what the `present` feed could not use.
        """
        samples = [
            (time_s, index, input_of_track[run.track], value)
            for run in runs
            for index, (time_s, value) in enumerate(split_records(run, arrival_s))
        ]
        for time_s, _, column, value in sorted(samples):
            if present:
                self.parts |= present._take_unused(time_s, column)
            elif column in self.parts:
                (unused := self.unused.setdefault(column, [])).append(self.parts[column])
                too_old = bisect_left(unused, (time_s - KEEP_SAMPLES_S, b""))
                del unused[: max(too_old, len(unused) - _MOST_UNUSED_VALUES)]
            self.parts[column] = (time_s, value)
            if len(self.parts) == len(input_of_track):
                fresh = {c: p for c, p in self.parts.items() if abs(time_s - p[0]) <= JOIN_WITHIN_S}
                complete = len(fresh) == len(self.parts)
                self.parts = {} if complete else fresh
                if complete:
                    yield time_s, b"".join(fresh[column][1] for column in sorted(fresh))

    def _take_unused(self, time_s: float, but: int) -> dict[int, tuple[float, bytes]]:
        """For each other input that has unused values around that time, the next one."""
        return {
            column: unused.pop(bisect_left(unused, (time_s, b"")))
            for column, unused in self.unused.items()
            if column != but and unused and unused[0][0] <= time_s <= unused[-1][0]
        }


def split_records(run: Run, arrival_s: float) -> list[tuple[float, bytes]]:
    """The time and values of each sample in a run."""
    time_s = arrival_s if run.time_s is None else run.time_s
    if run.count == 1:
        return [(time_s, run.values)]
    times_s = [time_s] * run.count if run.times is None else np.frombuffer(run.times).tolist()
    size = len(run.values) // run.count
    return [(time_s, run.values[i * size : (i + 1) * size]) for i, time_s in enumerate(times_s)]


@dataclass(slots=True)
class RateLimit:
    """Counts in the records' own time, so that a backlog is never taken for a flood."""

    BURST = 50_000

    allowance: float = BURST
    time_s: float = -math.inf

    def admits(self, time_s: float, per_s: float) -> bool:
        allowance = self.allowance + abs(time_s - self.time_s) * per_s
        self.time_s = time_s
        self.allowance = self.BURST - 1 if allowance > self.BURST else max(0, allowance - 1)
        return allowance >= 1
