"""The one estimate of a device's clock, which turns stamps into the times of samples.

A stamp is its sample's time plus a delay, and a delay is never negative. So take how late each
stamp is against the count of samples, and follow the *floor* of that lateness. What sticks up from
the floor is jitter. A slope of the floor is another rate, a step up is lost samples, and a step
down is a clock that was set back.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.signal.rates import ROUNDING_S

# Lateness must last this long to be more than a delay or a message out of order.
HORIZON_S = 2.0
# No smaller hole can be told from jitter, or from the drift within a frame.
JITTER_S = 0.05
# A stamp taken at sending may be this early, even where none was before.
EARLY_S = 0.1
# Samples may outrun their stamps for this long, as after a stall, before that needs a cause.
BACKLOG_S = 10.0
# Times are steered no harder, so that jitter never makes a window be resampled.
_STEERING = 0.002
# Exponential delays all pass a threshold with odds of e^-this, a millionth, within the horizon.
_CERTAINTY = 14
_RATE_MEMORY_S = 30.0
_MOST_LOST = 0.2
_LONGEST_HORIZON_MARKS = 8192


class Marks(NamedTuple):
    """Consecutive samples, and a mark for each stamp that they came with."""

    steps_s: Array
    """[samples]: the time that should pass before each."""
    stamps_s: Array
    stamped: Array
    """[marks]: the sample that each stamp belongs to."""
    firsts: Array
    """[marks]: the first of the samples that came with it."""
    stops: Array
    """The counts of marks at which placing may stop, in order. The last is all of them."""

    @classmethod
    def of_each(cls, stamps_s: Array, steps_s: Array, stops: Array | None = None) -> "Marks":
        each = np.arange(len(stamps_s))
        return cls(steps_s, stamps_s, each, each, each + 1 if stops is None else stops)

    @property
    def due_s(self) -> Array:
        due_s: Array = np.cumsum(self.steps_s)[self.stamped]
        return due_s


class Trouble(Enum):
    BACKLOG = auto()
    """The samples come faster than they were taken, and fill time that was missing."""
    OTHER_CLOCK = auto()
    """The stamps after those that were placed went back, or keep another rate."""


class Placed(NamedTuple):
    times_s: Array
    """For as many of the samples as could be placed, from the first on."""
    trouble: Trouble | None = None


class Tolerance(NamedTuple):
    exact_s: float
    """Stamps that keep within this of their due time are taken as they are."""
    hole_s: float
    loose_hole_s: float
    """The least that counts as lost, with exact stamps and with others."""
    swing_s: float
    """How far the floor may sink and come back, with nothing lost."""


@dataclass(slots=True)
class Clock:
    period_s: float
    is_inherited: bool = False
    """The period is that of the same device's other samples, and has not been tried yet."""
    jitter_s: float = 0.0
    """The mean delay above the floor."""
    late_s: list[float] = field(default_factory=list)
    """How late the newest stamps were, against the times that their samples were given."""
    slip_s: float = 0.0
    span_s: float = 0.0
    """How far times have been steered since the period was set, and the time it counts for."""
    fallen_s: float = 0.0
    """How far the floor is below where it has lately been."""
    holes_in_a_row: int = 0
    placed_s: float = 0.0
    """The last time that it gave."""
    lost_s: float = 0.0
    """How much more has been lost lately than a link should lose."""

    def is_exact(self, tolerance: Tolerance) -> bool:
        return self.jitter_s < tolerance.exact_s / 4

    def start(self, marks: Marks) -> float:
        """Begin anew with these samples. Gives the time of the sample before them."""
        late_s = marks.stamps_s - marks.due_s
        self.jitter_s = jitter_of(marks)
        self.late_s, self.holes_in_a_row, self.is_inherited = [], 0, False
        self.slip_s = self.span_s = self.lost_s = self.fallen_s = 0.0
        return float(late_s.min())

    def resume(self, head_s: float) -> None:
        """Go on from a sample whose stamp was exact."""
        self.late_s = []
        if head_s != self.placed_s:  # samples have come in their turn since the last hole
            self.holes_in_a_row = 0

    def rescale(self, ratio: float) -> None:
        self.period_s = min(max(self.period_s * ratio, 1e-6), 1e6)

    def place(self, marks: Marks, head_s: float, tolerance: Tolerance, is_final: bool) -> Placed:
        """Time the samples that follow one at `head_s`, as far as later stamps could not change
        that. `is_final` means that no later ones are coming."""
        elapsed_s = marks.steps_s.cumsum()
        due_s, jitter_s = elapsed_s[marks.stamped], self.jitter_s
        mark_s = float(elapsed_s[-1]) / len(due_s)
        is_exact = self.is_exact(tolerance)
        hole_s = max(tolerance.exact_s, ROUNDING_S, min(mark_s / 2, max(JITTER_S, 6 * jitter_s)))
        horizon = max(4, math.ceil(max(HORIZON_S, 6 * jitter_s) / mark_s))
        if not is_exact:
            hole_s = max(hole_s, tolerance.loose_hole_s, JITTER_S, jitter_s / 2)
            horizon = max(horizon, 8, math.ceil(_CERTAINTY * jitter_s / hole_s))
        horizon = min(horizon, _LONGEST_HORIZON_MARKS)
        early_s = max(EARLY_S, tolerance.swing_s, 3 * jitter_s + hole_s * (not is_exact))
        late_s = marks.stamps_s - head_s - due_s

        if _is_falling(late_s[-horizon:], due_s[-horizon:], jitter_s, tolerance.swing_s):
            if elapsed_s[-1] < BACKLOG_S and not is_final:
                return Placed(elapsed_s[:0])
            if late_s.min() < -early_s:
                return Placed(elapsed_s[:0], Trouble.OTHER_CLOCK)
            self.late_s = []
            return Placed(head_s + elapsed_s, Trouble.BACKLOG)

        past_s = self.late_s[-horizon:] or [0.0]
        late_s = np.concatenate(([min(past_s)] * (horizon - len(past_s)), past_s, late_s))
        floor_s = _floor(late_s, horizon)
        # Jitter spreads one step of the floor over as many marks as a delay can span.
        spread = min(horizon, 1 + int(4 * jitter_s / mark_s))
        count, trouble = _settled(floor_s, horizon, spread, hole_s, early_s, is_final)
        if not (stops := marks.stops.searchsorted(count, "right")):
            return Placed(elapsed_s[:0], trouble)
        count = marks.stops.item(stops - 1)
        late_s, floor_s = late_s[: horizon + count], floor_s[: horizon + count]
        holes_s, since = _holes(floor_s, horizon, spread, hole_s)
        if tolerance.swing_s:
            self._forgive_swings(
                holes_s, np.diff(floor_s[horizon - 1 :]), hole_s, tolerance.swing_s
            )
        has_holes = np.count_nonzero(holes_s) > 0
        if has_holes and not is_exact:
            # The last few stamps may all be late by chance, or be of one burst.
            witnesses = len(due_s) - np.arange(count)
            witnesses[witnesses < horizon] = witnesses[witnesses < horizon].clip(max=4)
            holes_s[holes_s * witnesses < _CERTAINTY * jitter_s] = 0
            if np.ptp(marks.steps_s) == 0:  # loss takes whole frames
                frames_s = np.round(holes_s / mark_s).clip(holes_s > 0) * mark_s
                holes_s = np.where(
                    np.abs(frames_s - holes_s) < max(3 * jitter_s, mark_s / 2), frames_s, holes_s
                )
        is_lagging = min(past_s) < -early_s - (
            0 if tolerance.swing_s else HORIZON_S
        )  # steering cannot keep up with them
        if is_lagging or (not tolerance.swing_s and self._is_slower(holes_s, mark_s, is_exact)):
            return Placed(elapsed_s[:0], Trouble.OTHER_CLOCK)

        samples = int(marks.firsts[count]) if count < len(due_s) else len(elapsed_s)
        elapsed_s, all_lost_s = elapsed_s[:samples], holes_s.sum() if has_holes else 0.0
        recent_s = late_s[max(since, count) :] - all_lost_s
        off_s = float(floor_s[-1] - all_lost_s if is_exact else _least(recent_s))
        if since:  # what is left of a hole is no sign of another rate
            self.slip_s = -off_s
        steer_s = self._steer(
            off_s, float(elapsed_s[-1]), math.inf if is_exact or tolerance.swing_s else hole_s
        )
        self.late_s = (recent_s - steer_s).tolist()
        times_s = head_s + elapsed_s * (1 + steer_s / elapsed_s[-1])
        if has_holes:
            late_s[horizon:] -= holes_s.cumsum()
            lost_s = np.zeros(samples)
            lost_s[marks.firsts[:count]] = holes_s
            times_s += lost_s.cumsum()
        delay_s = _mean_delay_s(late_s[horizon - len(past_s) :], count, horizon)
        self.jitter_s += min(1, count / max(32, 2 * horizon)) * (delay_s - jitter_s)
        if is_exact and samples == count:
            stamps_s = marks.stamps_s[:count]
            times_s = (
                stamps_s if np.abs(stamps_s - times_s).max() < tolerance.exact_s / 2 else times_s
            )
        self.placed_s = float(times_s[-1])
        return Placed(times_s, trouble)

    def _forgive_swings(self, holes_s: Array, rises_s: Array, hole_s: float, most_s: float) -> None:
        """A rise that only makes up for what the floor has lately fallen is no hole."""
        for index, rise_s in enumerate(rises_s.tolist()):
            if holes_s[index] - self.fallen_s <= hole_s:
                holes_s[index] = 0
                self.fallen_s = min(max(0, self.fallen_s - rise_s), most_s)

    def _is_slower(self, holes_s: Array, mark_s: float, is_exact: bool) -> bool:
        """A short hole after every stamp is no loss, and nor are very many that jitter blurs."""
        short_s = holes_s * (holes_s < max(HORIZON_S, 3 * mark_s))
        if not is_exact:
            self.lost_s += float(short_s.sum()) - _MOST_LOST * mark_s * len(holes_s)
            self.lost_s = max(0, self.lost_s)
            return self.lost_s > HORIZON_S + 3 * mark_s
        whole = np.flatnonzero(short_s == 0)
        before = int(whole[-1]) if whole.size else -1 - self.holes_in_a_row
        self.holes_in_a_row = len(holes_s) - 1 - before
        return self.holes_in_a_row * mark_s > HORIZON_S / 2 and self.holes_in_a_row > 4

    def _steer(self, off_s: float, taken_s: float, noise_s: float) -> float:
        """How far to move towards the floor. Steering that adds up is another rate."""
        far_s = max(min(abs(off_s), _STEERING * taken_s), abs(off_s) - 3 * self.jitter_s)
        steer_s = math.copysign(min(far_s, 0.2 * taken_s), off_s)
        self.span_s += taken_s
        slip_s = self.slip_s + off_s
        if abs(slip_s) > self.jitter_s + noise_s and self.span_s > 2 * HORIZON_S:
            self.rescale(min(max(1 + slip_s / self.span_s, 0.8), 1.25))
            self.slip_s, self.span_s = -off_s, min(self.span_s, _RATE_MEMORY_S)
        self.slip_s += steer_s
        return steer_s


def jitter_of(marks: Marks) -> float:
    """The mean delay, in stamps of which nothing else is known."""
    late_s = marks.stamps_s - marks.due_s
    return max(float((late_s - _lowest_ahead(late_s)).mean()), _scatter_s(late_s))


def _scatter_s(late_s: Array) -> float:
    """The mean of independent exponential delays, from their differences. Loss cannot move it."""
    changes_s = np.abs(late_s[1:] - late_s[:-1])
    changes_s.sort()
    return float(changes_s[(len(changes_s) - 1) // 2]) / math.log(2) if len(late_s) > 4 else 0


def _mean_delay_s(late_s: Array, count: int, horizon: int) -> float:
    """Of the newest marks. A slope adds to it either looking back or looking ahead, not both."""
    above_s = (late_s - _sliding_min(late_s[::-1], horizon)[::-1])[-count:]
    ahead_s = (late_s - _sliding_min(late_s, horizon))[:-horizon]
    delay_s = min(each_s.sum() / each_s.size for each_s in (above_s, ahead_s) if each_s.size)
    return max(float(delay_s), _scatter_s(late_s))


def _is_falling(late_s: Array, due_s: Array, jitter_s: float, swing_s: float) -> bool:
    """Whether samples come at over one and a half times their rate, or catch up at all."""
    if (half := len(late_s) // 2) < 1:
        return False
    newest_s = _least(late_s[-half:])
    least_s = (due_s[-1] - due_s[-half - 1]) * (0.1 if newest_s > HORIZON_S else 1 / 3)
    noise_s = jitter_s * min(2, 8 / half) + JITTER_S
    return bool(_least(late_s[:-half]) - newest_s > max(least_s, swing_s) + noise_s)


def _floor(late_s: Array, horizon: int) -> Array:
    """A morphological opening: it removes peaks narrower than the horizon, and keeps slopes and
    steps. A wider peak goes too if lateness comes back from it."""
    eroded = _sliding_min(late_s, horizon)
    opened = -_sliding_min(-eroded[::-1], horizon)[::-1]
    floor_s: Array = np.minimum(opened, np.maximum(_lowest_ahead(late_s), opened[0]))
    return floor_s


def _sliding_min(values: Array, width: int) -> Array:
    """The least of each value and those after it, `width` in all, or fewer near the end."""
    # Each stretch is the end of one block of that width, and the start of the next.
    count = len(values)
    padded = np.empty((count // width + 2) * width)
    padded[:count], padded[count:] = values, math.inf
    from_start = np.minimum.accumulate(padded.reshape(-1, width), 1).ravel()
    to_end = np.minimum.accumulate(padded[::-1].reshape(-1, width), 1).ravel()[::-1]
    least: Array = np.minimum(to_end[:count], from_start[width - 1 : width - 1 + count])
    return least


def _least(values: Array) -> float:
    """As `min`, which takes three times as long on a few values."""
    return float(values[values.argmin()])


def _lowest_ahead(values: Array) -> Array:
    lowest: Array = np.minimum.accumulate(values[::-1])[::-1]
    return lowest


def _settled(
    floor_s: Array, horizon: int, spread: int, hole_s: float, early_s: float, is_final: bool
) -> tuple[int, Trouble | None]:
    """How many new marks can be placed. The floor begins with a horizon of old ones."""
    count = len(floor_s) - horizon
    known = len(floor_s) - 1 if is_final else count
    moved_s = floor_s[known:] - floor_s[known]
    if np.count_nonzero(unsure := (moved_s > hole_s) | (moved_s < -early_s)):
        count = max(0, known + int(unsure.argmax()) - horizon - (spread - 1))
    fallen_s = (floor_s[horizon - spread : -spread] - floor_s[horizon:])[:count]
    if np.count_nonzero(went_back := fallen_s > early_s):
        return int(went_back.argmax()), Trouble.OTHER_CLOCK
    return count, None


def _holes(floor_s: Array, horizon: int, spread: int, hole_s: float) -> tuple[Array, int]:
    """The time lost before each new mark, and where in the floor the last hole ends."""
    holes_s, end = np.zeros(len(floor_s) - horizon), 0
    risen_s = floor_s[horizon:] - floor_s[horizon - spread : -spread]
    for index in ((risen_s > hole_s).nonzero()[0] + horizon).tolist():
        start, stop = max(index - spread, end), min(index + spread, len(floor_s))
        if index > end and (size_s := floor_s[stop - 1] - floor_s[start]) > hole_s:
            steepest = start + 1 + int(np.diff(floor_s[start:stop]).argmax())
            holes_s[max(0, steepest - horizon)] += size_s
            end = stop - 1
    return holes_s, end
