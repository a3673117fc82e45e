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
from vitalgate_edge.signal.floor import (
    HORIZON_S,
    JITTER_S,
    Resolution,
    count_settled,
    find_holes,
    floor_of,
    is_falling,
    lowest,
    lowest_ahead,
    mean_delay_s,
    scatter_s,
)
from vitalgate_edge.signal.rates import ROUNDING_S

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
_NONE = np.empty(0)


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
    late_s: Array = field(default_factory=lambda: _NONE)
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
        self.late_s, self.holes_in_a_row, self.is_inherited = _NONE, 0, False
        self.slip_s = self.span_s = self.lost_s = self.fallen_s = 0.0
        return float(late_s.min())

    def resume(self, head_s: float) -> None:
        """Go on from a sample whose stamp was exact."""
        self.late_s = _NONE
        if head_s != self.placed_s:  # samples have come in their turn since the last hole
            self.holes_in_a_row = 0

    def rescale(self, ratio: float) -> None:
        self.period_s = min(max(self.period_s * ratio, 1e-6), 1e6)

    def place(self, marks: Marks, head_s: float, tolerance: Tolerance, is_final: bool) -> Placed:
        """Time the samples that follow one at `head_s`, as far as later stamps could not change
        that. `is_final` means that no later ones are coming."""
        elapsed_s = marks.steps_s.cumsum()
        due_s = elapsed_s[marks.stamped]
        late_s = marks.stamps_s - head_s - due_s
        resolution = self._resolution(float(elapsed_s[-1]) / len(due_s), tolerance)
        horizon = resolution.horizon
        if is_falling(late_s[-horizon:], due_s[-horizon:], self.jitter_s, tolerance.swing_s):
            if elapsed_s[-1] < BACKLOG_S and not is_final:
                return Placed(_NONE)
            if late_s.min() < -resolution.early_s:
                return Placed(_NONE, Trouble.OTHER_CLOCK)
            self.late_s = _NONE
            return Placed(head_s + elapsed_s, Trouble.BACKLOG)

        past_s = self.late_s[-horizon:] if len(self.late_s) else np.zeros(1)
        lately_s = lowest(past_s)
        late_s = np.concatenate(([lately_s] * (horizon - len(past_s)), past_s, late_s))
        floor_s = floor_of(late_s, horizon)
        count, went_back = count_settled(floor_s, resolution, is_final)
        trouble = Trouble.OTHER_CLOCK if went_back else None
        if not (stops := marks.stops.searchsorted(count, "right")):
            return Placed(_NONE, trouble)
        count = marks.stops.item(stops - 1)
        late_s, floor_s = late_s[: horizon + count], floor_s[: horizon + count]
        holes_s, since = self._holes(marks, floor_s, resolution, tolerance)
        if self._keeps_another_rate(holes_s, lately_s, resolution, tolerance):
            return Placed(_NONE, Trouble.OTHER_CLOCK)

        samples = int(marks.firsts[count]) if count < len(due_s) else len(elapsed_s)
        is_exact, elapsed_s, lost_s = self.is_exact(tolerance), elapsed_s[:samples], holes_s.sum()
        recent_s = late_s[max(since, count) :] - lost_s
        off_s = float(floor_s[-1] - lost_s if is_exact else lowest(recent_s))
        if since:  # what is left of a hole is no sign of another rate
            self.slip_s = -off_s
        noise_s = math.inf if is_exact or tolerance.swing_s else resolution.hole_s
        steer_s = self._steer(off_s, float(elapsed_s[-1]), noise_s)
        self.late_s = recent_s - steer_s
        times_s = head_s + elapsed_s * (1 + steer_s / elapsed_s[-1])
        if lost_s:
            late_s[horizon:] -= holes_s.cumsum()
            times_s += np.bincount(marks.firsts[:count], holes_s, samples).cumsum()
        delay_s = mean_delay_s(late_s[horizon - len(past_s) :], count, horizon)
        self.jitter_s += min(1, count / max(32, 2 * horizon)) * (delay_s - self.jitter_s)
        if is_exact and samples == count:
            stamps_s = marks.stamps_s[:count]
            if np.abs(stamps_s - times_s).max() < tolerance.exact_s / 2:
                times_s = stamps_s
        self.placed_s = float(times_s[-1])
        return Placed(times_s, trouble)

    def _resolution(self, mark_s: float, tolerance: Tolerance) -> Resolution:
        jitter_s = self.jitter_s
        hole_s = max(tolerance.exact_s, ROUNDING_S, min(mark_s / 2, max(JITTER_S, 6 * jitter_s)))
        horizon = max(4, math.ceil(max(HORIZON_S, 6 * jitter_s) / mark_s))
        early_s = 3 * jitter_s
        if not self.is_exact(tolerance):
            hole_s = max(hole_s, tolerance.loose_hole_s, JITTER_S, jitter_s / 2)
            horizon = max(horizon, 8, math.ceil(_CERTAINTY * jitter_s / hole_s))
            early_s += hole_s
        horizon = min(horizon, _LONGEST_HORIZON_MARKS)
        spread = min(horizon, 1 + int(4 * jitter_s / mark_s))
        return Resolution(mark_s, horizon, spread, hole_s, max(early_s, EARLY_S, tolerance.swing_s))

    def _holes(
        self, marks: Marks, floor_s: Array, resolution: Resolution, tolerance: Tolerance
    ) -> tuple[Array, int]:
        """As `find_holes`, less those that chance or a swing could explain."""
        holes_s, since = find_holes(floor_s, resolution)
        if tolerance.swing_s:
            rises_s = np.diff(floor_s[resolution.horizon - 1 :])
            self._forgive_swings(holes_s, rises_s, resolution.hole_s, tolerance.swing_s)
        if self.is_exact(tolerance) or not np.count_nonzero(holes_s):
            return holes_s, since
        # The last few stamps may all be late by chance, or be of one burst.
        after = len(marks.stamps_s) - np.arange(len(holes_s))
        witnesses = np.where(after < resolution.horizon, after.clip(max=4), after)
        holes_s[holes_s * witnesses < _CERTAINTY * self.jitter_s] = 0
        if np.ptp(marks.steps_s) == 0:  # loss takes whole frames
            frames_s = np.round(holes_s / resolution.mark_s).clip(holes_s > 0) * resolution.mark_s
            is_near = np.abs(frames_s - holes_s) < max(3 * self.jitter_s, resolution.mark_s / 2)
            holes_s = np.where(is_near, frames_s, holes_s)
        return holes_s, since

    def _keeps_another_rate(
        self, holes_s: Array, lately_s: float, resolution: Resolution, tolerance: Tolerance
    ) -> bool:
        """Samples come faster than steering can follow, or leave too many holes to be loss."""
        if tolerance.swing_s:
            return lately_s < -resolution.early_s
        is_faster = lately_s < -resolution.early_s - HORIZON_S
        return is_faster or self._is_slower(holes_s, resolution.mark_s, self.is_exact(tolerance))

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
    return max(float((late_s - lowest_ahead(late_s)).mean()), scatter_s(late_s))
