"""Put one track's runs on its timeline: learn the rate, mend disorder, and say what cannot be.

A run that continues an exact track is added at once. Any other is held until the clock can place
it. What the clock finds moves the timeline from state to state:

    state       in it, runs                          leaves it for
    LEARNING    wait until they show their rate      EXACT, WAITING, SMOOTHING, CROWDED
    CROWDED     outnumber the time, and are dropped  the same
    EXACT       keep their stamps                    WAITING, or LEARNING if another track restarts
    WAITING     wait for one that is missing         EXACT, SMOOTHING, DRAINING, LEARNING
    SMOOTHING   jitter, and are timed by their count the same
    DRAINING    catch up, and are timed from before  the same

Whatever is hard to undo, such as a jump ahead, takes a second run that agrees.
"""

import math
from bisect import bisect_right
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.signal import reasons
from vitalgate_edge.signal.clock import Anomaly, jitter_of
from vitalgate_edge.signal.floor import HORIZON_S
from vitalgate_edge.signal.held import (
    Held,
    all_times_of,
    by_stamp,
    continues,
    lasts_s,
    stamps_of,
    times_of,
    values_of,
    without_repeats,
)
from vitalgate_edge.signal.rate_estimate import NoRate, RateEstimator, is_enough, may_tell_more
from vitalgate_edge.signal.rates import ROUNDING_S
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track

# We try to place held runs after every 0.25 s of samples, or every 5 s if no window is waiting.
_LOOK_EVERY_S, _LOOK_AT_LEAST_EVERY_S = 0.25, 5.0
FAR_FUTURE_S = 3600.0
# A message may be overtaken by this many.
_MOST_DISORDER = 3


class State(StrEnum):
    LEARNING = auto()
    CROWDED = auto()
    EXACT = auto()
    WAITING = auto()
    SMOOTHING = auto()
    DRAINING = auto()


class Observation(Enum):
    EXACT_STAMPS = auto()
    OUT_OF_PLACE = auto()
    JITTER = auto()
    BACKLOG = auto()
    SURPLUS = auto()
    OTHER_CLOCK = auto()


_TIMED = {
    Observation.EXACT_STAMPS: State.EXACT,
    Observation.OUT_OF_PLACE: State.WAITING,
    Observation.JITTER: State.SMOOTHING,
    Observation.OTHER_CLOCK: State.LEARNING,
}
_NEXT_STATE = {
    State.LEARNING: _TIMED | {Observation.SURPLUS: State.CROWDED},
    State.CROWDED: _TIMED | {Observation.SURPLUS: State.CROWDED},
    State.EXACT: {Observation.OUT_OF_PLACE: State.WAITING, Observation.OTHER_CLOCK: State.LEARNING},
    State.WAITING: _TIMED | {Observation.BACKLOG: State.DRAINING},
    State.SMOOTHING: _TIMED | {Observation.BACKLOG: State.DRAINING},
    State.DRAINING: _TIMED | {Observation.BACKLOG: State.DRAINING},
}
_EXACT, _SMOOTHING, _UNTIMED = State.EXACT, State.SMOOTHING, (State.LEARNING, State.CROWDED)


class Restart(NamedTuple):
    """What comes next cannot continue the track."""

    time_s: float
    reason: str


@dataclass(slots=True)
class Timeline:
    state: State = State.LEARNING
    held: list[Held] = field(default_factory=list)
    """In order of arrival."""
    held_s: float = 0.0
    looked_at_s: float = 0.0
    """How long the held samples last, and how long they did when they were last looked at."""
    newest_s: float = -math.inf
    """The newest stamp that was taken."""
    frame_s: float = 0.0
    """How long its run lasted."""
    ahead: Held | None = None
    """A run from far ahead, which may be a stray."""
    ahead_of_s: float = 0.0
    """`newest_s`, when that run came."""
    strays: int = 0
    """Runs dropped, and not yet reported."""

    def shares_stamps(self, track: Track, stamp_s: float | None) -> bool:
        """Whether a run with this stamp may be new though it equals the last one. That happens
        when stamps are so coarse that several runs share one."""
        is_twice = len(self.held) > 1 and self.held[-1].stamp_s == self.held[-2].stamp_s
        is_coarse = is_twice or track.clock.jitter_s > max(_LOOK_EVERY_S, self.frame_s)
        return is_coarse and stamp_s == self.newest_s

    def is_behind(self, track: Track, run: Run) -> bool:
        """Whether a run is further back than any disorder."""
        assert run.time_s is not None
        behind_s = self.newest_s - run.end_s(track.period_s)
        return behind_s > self._reach_s(track, run.count * track.period_s)

    def add(self, track: Track, run: Run, now_s: float, sender: int, wake_s: float) -> bool:
        """Take a run that has a stamp, and is not behind. True means that `settle` is due."""
        stamp_s, period_s = run.time_s, track.clock.period_s
        assert stamp_s is not None
        if self.state is _EXACT:
            if run.times is not None or track.spec.window.events:
                if continues(track, run, times_s := times_of(track, run)):
                    self._append(track, run, times_s)
                    return False
            else:  # a faster form of `continues`, for the commonest runs
                first_s = stamp_s - (run.count - 1) * period_s if run.marks_last else stamp_s
                if 0.5 < (first_s - track.times[-1]) / period_s < 1.5:
                    if run.count == 1:
                        track.times.append(stamp_s)
                        track.values += run.values
                    else:
                        track.append(track.offsets_s(run.values, run.count) + first_s, run.values)
                    self.newest_s = stamp_s
                    return False
        run_s, newest_s = lasts_s(track, run), self.newest_s
        self._take(track, Held(run, stamp_s, run_s, now_s, sender))
        if self.state is _SMOOTHING and self.held and not (self.ahead or self.strays):
            return self._is_worth_a_look(wake_s)
        is_next = self.held_s > run_s and 0 <= stamp_s - newest_s < _LOOK_EVERY_S
        if not is_next or self.held_s - self.looked_at_s >= _LOOK_EVERY_S:
            return True
        is_filled = track.spec.is_filled_by
        return self.state in _UNTIMED and is_filled(self.held_s) and not is_filled(self.looked_at_s)

    def settle(self, track: Track, now_s: float, wake_s: float) -> Restart | None:
        """Place what can be placed. No window ends before `wake_s`, so that much may wait.
        After a `Restart`, empty the track, call `start_over`, and call this again."""
        if self.ahead and now_s - self.ahead.since_s >= self._wait_s(self.ahead.lasts_s):
            self._judge_unconfirmed(track, now_s)
        if not self.held:
            return None
        is_learning = self.state in _UNTIMED
        waiting = self.held[0 if self.state is State.WAITING else -1]
        is_final = now_s - waiting.since_s >= self._wait_s(waiting.lasts_s * (1 + is_learning / 2))
        if is_learning:
            return self._learn(track, is_final)
        if self.state is State.WAITING:
            self._mend(track, is_final)
        if self.held and (is_final or self._is_worth_a_look(wake_s)):
            return self._place(track, track.times[-1], is_final)
        return None

    def start_over(self) -> None:
        """The track has been emptied. What is held begins it anew."""
        if self.state not in _UNTIMED:
            self._observe(Observation.OTHER_CLOCK)
            self.looked_at_s = 0

    def _is_worth_a_look(self, wake_s: float) -> bool:
        run, unseen_s = self.held[-1].run, self.held_s - self.looked_at_s
        end_s = self.newest_s if run.times or run.marks_last else self.newest_s + self.frame_s
        may_wait = self.state is _SMOOTHING and end_s < wake_s
        return unseen_s >= (_LOOK_AT_LEAST_EVERY_S if may_wait else _LOOK_EVERY_S)

    def _observe(self, observation: Observation) -> None:
        self.state = _NEXT_STATE[self.state][observation]

    def _append(self, track: Track, run: Run, times_s: Array) -> None:
        track.append(times_s, run.values)
        if (end_s := track.times[-1]) > self.newest_s:
            self.newest_s = end_s

    def _reach_s(self, track: Track, run_s: float) -> float:
        """How far from the newest stamp another may be, and still be of the same stretch."""
        return max(HORIZON_S, _MOST_DISORDER * max(run_s, self.frame_s), 10 * track.clock.jitter_s)

    @staticmethod
    def _wait_s(run_s: float) -> float:
        """A device that sends seldom gets time for its next message."""
        return max(HORIZON_S, 1.5 * run_s)

    def _take(self, track: Track, held: Held) -> None:
        reach_s, other = self._reach_s(track, held.lasts_s), self.ahead
        is_now = abs(held.stamp_s - held.since_s) <= reach_s  # our own clock confirms it
        if other and abs(held.stamp_s - other.stamp_s) <= reach_s:
            is_now = False  # the run that waits must go first, and this one confirms it below
        if held.stamp_s - self.newest_s <= reach_s or self.newest_s == -math.inf or is_now:
            self._hold(track, held)
            return
        was_passed = self.newest_s > self.ahead_of_s
        self.ahead, self.ahead_of_s = held, self.newest_s
        if other is None:
            return
        later_s = held.stamp_s - other.stamp_s
        if abs(later_s) <= reach_s or (later_s > 0 and not was_passed):
            self.ahead = None
            self._hold(track, other)
            self._take(track, held)
        else:
            self.strays += 1

    def _judge_unconfirmed(self, track: Track, now_s: float) -> None:
        """No second run confirmed the jump. Refuse the run if its stamp is ahead of our clock.
        A device that has sent nothing since gets more room."""
        held, self.ahead = self.ahead, None
        assert held
        if held.stamp_s <= now_s + FAR_FUTURE_S * (self.newest_s <= self.ahead_of_s):
            self._hold(track, held)
        else:
            self.strays += 1

    def _hold(self, track: Track, held: Held) -> None:
        self.looked_at_s = min(self.looked_at_s, self.held_s)
        self.held.append(held)
        self.held_s += held.lasts_s
        newest_s = held.stamp_s if held.run.times is None else held.run.end_s(0)
        self.newest_s, self.frame_s = max(self.newest_s, newest_s), held.lasts_s
        if self.state is _EXACT:
            track.clock.resume(track.times[-1])
            self._observe(Observation.OUT_OF_PLACE)

    def _keep(self, held: list[Held]) -> None:
        kept_s = sum([one.lasts_s for one in held])
        self.looked_at_s = max(0, self.looked_at_s - (self.held_s - kept_s))
        self.held, self.held_s = held, kept_s

    def _mend(self, track: Track, is_final: bool) -> None:
        """With exact stamps, drop what is repeated and add what now follows."""
        if not is_final and len(self.held) > 2 and self.held[-1].stamp_s > self.held[-2].stamp_s:
            return  # nothing has come that could fill the hole
        rest: list[Held] = []
        behind: list[Held] = []
        for held in sorted(self.held, key=by_stamp):
            run, times_s = held.run, times_of(track, held.run)
            if not rest and times_s[0] <= track.times[-1]:
                if (fresh := without_repeats(track, run, times_s)) is None:
                    continue
                run, times_s = fresh, times_of(track, fresh)
            if times_s[-1] <= track.times[-1]:
                behind.append(held)
            elif not rest and continues(track, run, times_s):
                self._append(track, run, times_s)
            else:
                rest.append(held)
        # One run from behind came too late. Several mean that the clock went back.
        if len(behind) == 1 and (is_final or len(self.held) > 1):
            self.strays, behind = self.strays + 1, []
        kept = set(map(id, rest + behind))
        self._keep([held for held in self.held if id(held) in kept])
        if not self.held:
            self._observe(Observation.EXACT_STAMPS)

    def _ordered(self, track: Track, jitter_s: float) -> list[Held]:
        """Stamps give the order, unless they jitter enough to pass each other."""
        is_clear = jitter_s < self.held_s / len(self.held) / 8
        if track.times and self.held[-1].stamp_s < track.times[-1] - self.frame_s:
            return self.held  # the clock went back, so what came first is first
        return sorted(self.held, key=by_stamp) if is_clear else self.held

    def _place(self, track: Track, head_s: float, is_final: bool) -> Restart | None:
        held, clock = self._ordered(track, track.clock.jitter_s), track.clock
        stamps = stamps_of(track, held)
        times_s, anomaly, is_steady = clock.place(stamps, head_s, track.tolerance, is_final)
        if anomaly is Anomaly.BACKLOG and self.state is not State.DRAINING and track.times:
            track.breaks.append(len(track.times))  # the relay may have dropped some samples
        count = bisect_right(list(accumulate([one.run.count for one in held])), len(times_s))
        if is_steady:
            track.append(times_s, values_of(held))
            self._keep([])
        elif count:
            track.extend(times_s, values_of(held[:count]))
            placed = set(map(id, held[:count]))
            self._keep([one for one in self.held if id(one) not in placed])
        self.looked_at_s = self.held_s
        if anomaly is Anomaly.OTHER_CLOCK:
            return Restart(held[count].stamp_s, reasons.other_clock(track.spec))
        if anomaly is Anomaly.BACKLOG:
            self._observe(Observation.BACKLOG)
        elif count or self.state is not State.DRAINING:
            self._observe_exactness(track)
        return None

    def _observe_exactness(self, track: Track) -> None:
        if not track.clock.is_exact(track.tolerance):
            self._observe(Observation.JITTER)
        else:
            self._observe(Observation.OUT_OF_PLACE if self.held else Observation.EXACT_STAMPS)

    def _learn(self, track: Track, is_final: bool) -> Restart | None:
        if self.looked_at_s >= (math.inf if is_final else self.held_s):
            return None
        if not (is_final or may_tell_more(track, self.held, self.held_s, self.looked_at_s)):
            return None
        self.looked_at_s = math.inf if is_final else self.held_s
        if len(self.held) > _MOST_DISORDER and self._begin_as_expected(track):
            return None
        if not (is_final or is_enough(track, self.held, self.held_s)):
            return None
        estimate = RateEstimator(track, self.held, is_final).estimate(self.state is State.CROWDED)
        if not isinstance(estimate, NoRate):
            return self._begin(track, estimate, is_final)
        if estimate is NoRate.TOO_SOON:
            return None
        if estimate is not NoRate.UNKNOWN:
            self._keep([])
        if estimate is NoRate.SURPLUS:
            self._observe(Observation.SURPLUS)
            return Restart(self.newest_s, reasons.surplus(track.spec))
        return Restart(self.newest_s, reasons.unknown_rate(track.spec))

    def _begin_as_expected(self, track: Track) -> bool:
        """Most devices stamp their samples exactly when we expect, which needs no fit."""
        stamps = stamps_of(track, self.held)
        if np.ptp(stamps.times_s - stamps.due_s) > ROUNDING_S or self.held_s < _LOOK_EVERY_S:
            return False
        track.clock.start(stamps)
        track.extend(all_times_of(track, self.held), values_of(self.held))
        self._keep([])
        self._observe(Observation.EXACT_STAMPS)
        return True

    def _begin(self, track: Track, ratio: float, is_final: bool) -> Restart | None:
        track.clock.rescale(ratio)
        for held in self.held:
            held.lasts_s *= ratio
        self.frame_s *= ratio
        self._keep(self.held)
        in_order = stamps_of(track, sorted(self.held, key=by_stamp))
        head_s = track.clock.start(stamps_of(track, self._ordered(track, jitter_of(in_order))))
        self._observe(Observation.JITTER)
        restart = self._place(track, head_s, is_final)
        if not track.times:  # not even the first run could be placed
            self._observe(Observation.OTHER_CLOCK)
            if restart:
                self._keep(self.held[len(self.held) // 2 + 1 :])
        return restart
