"""One wearer's runs of samples on their way to the model: as windows, or as records."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.clocks import ArrivalClock
from vitalgate_edge.signal.ordering import Sequencer
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.windows import Cut, Windower

# Values of one record that come in separate messages must be this close in time.
JOIN_WITHIN_S = 300.0


@dataclass(slots=True)
class WindowFeed:
    windower: Windower
    sequencers: list[Sequencer]
    """One for each track."""
    arrival_clocks: dict[int, ArrivalClock] = field(default_factory=dict)
    unannounced: list[Cut] = field(default_factory=list)

    def add(self, window: Window, run: Run, arrival_s: float) -> bool:
        """Take a run. True means that `cuts` may now have something."""
        track, sequencer = self.windower.tracks[run.track], self.sequencers[run.track]
        time_s, times = run.time_s, track.times
        if time_s is None:
            clock = self.arrival_clocks.setdefault(run.track, ArrivalClock())
            if not clock.add(window, track, run, arrival_s):
                self.unannounced += self.windower.restart(window, arrival_s)
                clock.add(window, track, run, arrival_s)
                return True
        elif (
            run.count == 1
            and sequencer.spread < 2
            and times
            and 0.5 < (time_s - times[-1]) / track.period_s < 1.5
            and not sequencer.held
            and not window.events
        ):
            # What the sequencer would do with the next sample, without the cost of asking.
            times.append(time_s)
            track.values += run.values
            sequencer.stamp_s = time_s
        else:
            if not self.windower.started and times and time_s < sequencer.stamp_s:
                sequencer.start_earlier(track, run, arrival_s)
                self.windower.wake_s = -math.inf
            sequencer.add(window, track, run, arrival_s)
        return bool(sequencer.held or track.breaks) or times[-1] >= self.windower.wake_s

    def cuts(self, window: Window, inputs: Sequence[Input], arrival_s: float) -> Iterator[Cut]:
        """Settle what is due, and cut what is complete."""
        while self.unannounced:
            yield self.unannounced.pop(0)
        for track, sequencer in zip(self.windower.tracks, self.sequencers, strict=True):
            while sequencer.held and (back_to_s := sequencer.settle(window, track, arrival_s)):
                yield from self.windower.cut(window, inputs)
                yield from self.windower.restart(window, back_to_s)
                for other, its_sequencer in zip(self.windower.tracks, self.sequencers, strict=True):
                    its_sequencer.settle(window, other, arrival_s)
        yield from self.windower.cut(window, inputs)

    def take_strays(self) -> int:
        strays = 0
        for sequencer in self.sequencers:
            strays, sequencer.strays = max(strays, sequencer.strays), 0
        return strays

    def clear(self, window: Window, time_s: float) -> None:
        self.unannounced += self.windower.restart(window, time_s)
        self.sequencers = [Sequencer() for _ in self.sequencers]

    @property
    def is_waiting(self) -> bool:
        return any(sequencer.held for sequencer in self.sequencers)

    @property
    def size_bytes(self) -> int:
        held = [held.run for sequencer in self.sequencers for held in sequencer.held]
        return sum(
            len(track.values) + 8 * len(track.times) for track in self.windower.tracks
        ) + sum(300 + len(run.values) + len(run.times or b"") for run in held)


@dataclass(slots=True)
class RecordFeed:
    """Gathers a record whose values come one at a time, perhaps each on its own topic."""

    parts: dict[int, tuple[float, bytes]] = field(default_factory=dict)
    """For each input, the time and value that came last."""

    def join(
        self, runs: Sequence[Run], input_of_track: Sequence[int], arrival_s: float
    ) -> Iterator[tuple[float, bytes]]:
        """A record is complete when every input has a fresh value. None is used twice."""
        samples = [
            (time_s, index, input_of_track[run.track], value)
            for run in runs
            for index, (time_s, value) in enumerate(split_records(run, arrival_s))
        ]
        for time_s, _, column, value in sorted(samples):
            self.parts[column] = (time_s, value)
            if len(self.parts) == len(input_of_track):
                fresh = {c: p for c, p in self.parts.items() if abs(time_s - p[0]) <= JOIN_WITHIN_S}
                complete = len(fresh) == len(self.parts)
                self.parts = {} if complete else fresh
                if complete:
                    yield time_s, b"".join(fresh[column][1] for column in sorted(fresh))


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
        self.time_s, self.allowance = time_s, max(0, min(allowance, self.BURST) - 1)
        return allowance >= 1
