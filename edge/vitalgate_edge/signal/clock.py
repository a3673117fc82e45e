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
    highest,
    is_falling,
    lowest,
    lowest_ahead,
    mean_delay_s,
    scatter_s,
)
from vitalgate_edge.signal.rates import ROUNDING_S

# A stamp taken at sending may be this early, even if all earlier stamps were exact.
EARLY_S = 0.1
# After a stall, samples come faster than their rate. Only this much of that counts as a backlog.
BACKLOG_S = 10.0
# Jitter moves times by at most this share, which is too little to have a window resampled.
_STEERING = 0.002
# The horizon is so long that chance delays look like a hole with odds of e^-14, a millionth.
_CERTAINTY = 14
_RATE_MEMORY_S = 30.0
_MOST_LOST = 0.2
_LONGEST_HORIZON_STAMPS = 8192
_NONE = np.empty(0)


class Stamps(NamedTuple):
    """The stamps that came with some consecutive samples."""

    steps_s: Array
    """[samples]: the time that should pass before each."""
    times_s: Array
    """[stamps]: the time that each stamp gives."""
    stamped: Array
    """[stamps]: the sample that each stamp belongs to."""
    firsts: Array
    """[stamps]: the first of the samples that came with it."""
    stops: Array
    """The counts of stamps at which placing may stop, in order. The last is all of them."""

    @classmethod
    def of_each(cls, stamps_s: Array, steps_s: Array, stops: Array | None = None) -> "Stamps":
        each = np.arange(len(stamps_s))
        return cls(steps_s, stamps_s, each, each, each + 1 if stops is None else stops)

    @property
    def due_s(self) -> Array:
        due_s: Array = np.cumsum(self.steps_s)[self.stamped]
        return due_s


class Anomaly(Enum):
    BACKLOG = auto()
    """The samples come faster than they were taken, and fill time that was missing."""
    OTHER_CLOCK = auto()
    """The stamps after those that were placed went back, or keep another rate."""


class Placed(NamedTuple):
    times_s: Array
    """For as many of the samples as could be placed, from the first on."""
    anomaly: Anomaly | None = None
    is_steady: bool = False
    """They are all placed, and no hole is among them."""


class Tolerance(NamedTuple):
    exact_s: float
    """Stamps that keep within this of their due time are taken as they are."""
    hole_s: float
    loose_hole_s: float
    """The least that counts as lost, with exact stamps and with others."""
    buffering_s: float
    """How long a device may keep samples before it sends them. The floor may fall and rise by
    this much with nothing lost."""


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
    """How far times have been steered since the period was set, and over how long."""
    fallen_s: float = 0.0
    """How far the floor is below where it has lately been."""
    holes_in_a_row: int = 0
    placed_s: float = 0.0
    """The time of the last sample that was placed."""
    lost_s: float = 0.0
    """How much more has been lost lately than a link should lose."""

    def is_exact(self, tolerance: Tolerance) -> bool:
        return self.jitter_s < tolerance.exact_s / 4

    def start(self, stamps: Stamps) -> float:
        """Begin anew with these samples. Gives the time of the sample before them."""
        late_s = stamps.times_s - stamps.due_s
        self.jitter_s = jitter_of(stamps)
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

    def place(self, stamps: Stamps, head_s: float, tolerance: Tolerance, is_final: bool) -> Placed:
        """Time the samples that follow one at `head_s`, as far as later stamps could not change
        that. `is_final` means that no later ones are coming."""
        elapsed_s = stamps.steps_s.cumsum()
        due_s = elapsed_s[stamps.stamped]
        late_s = stamps.times_s - head_s - due_s
        resolution = self._resolution(float(elapsed_s[-1]) / len(due_s), tolerance)
        horizon = resolution.horizon
        past_s = self.late_s[-horizon:] if len(self.late_s) else np.zeros(1)
        lately_s, new_s, is_exact = lowest(past_s), late_s, self.is_exact(tolerance)
        late_s = np.concatenate(([lately_s] * (horizon - len(past_s)), past_s, late_s))
        # Mostly the stamps keep too close together to hide a step, and need no search for one.
        is_narrow = highest(late_s) - lowest(late_s) < JITTER_S
        if is_steady := is_narrow and not (is_exact or tolerance.buffering_s):
            floor_s, count, anomaly, holes_s, since = late_s, len(due_s), None, due_s * 0, 0
        elif is_falling(new_s[-horizon:], due_s[-horizon:], self.jitter_s, tolerance.buffering_s):
            if elapsed_s[-1] < BACKLOG_S and not is_final:
                return Placed(_NONE)
            if new_s.min() < -resolution.early_s:
                return Placed(_NONE, Anomaly.OTHER_CLOCK)
            self.late_s = _NONE
            return Placed(head_s + elapsed_s, Anomaly.BACKLOG)
        else:
            floor_s = floor_of(late_s, horizon)
            count, went_back = count_settled(floor_s, resolution, is_final)
            anomaly = Anomaly.OTHER_CLOCK if went_back else None
            if not (stops := stamps.stops.searchsorted(count, "right")):
                return Placed(_NONE, anomaly)
            count = stamps.stops.item(stops - 1)
            late_s, floor_s = late_s[: horizon + count], floor_s[: horizon + count]
            holes_s, since = self._holes(stamps, floor_s, resolution, tolerance)
        if self._keeps_another_rate(holes_s, lately_s, resolution, tolerance):
            return Placed(_NONE, Anomaly.OTHER_CLOCK)

        samples = int(stamps.firsts[count]) if count < len(due_s) else len(elapsed_s)
        elapsed_s, lost_s = elapsed_s[:samples], float(np.add.reduce(holes_s))
        recent_s = late_s[max(since, count) :] - lost_s
        off_s = float(floor_s[-1] - lost_s if is_exact else lowest(recent_s))
        if since:  # an error in the size of a hole must not change the period
            self.slip_s = -off_s
        noise_s = math.inf if is_exact or tolerance.buffering_s else resolution.hole_s
        steer_s = self._steer(off_s, float(elapsed_s[-1]), noise_s)
        self.late_s = recent_s - steer_s
        times_s = head_s + elapsed_s * (1 + steer_s / elapsed_s[-1])
        if lost_s:
            late_s[horizon:] -= holes_s.cumsum()
            times_s += np.bincount(stamps.firsts[:count], holes_s, samples).cumsum()
        delay_s = mean_delay_s(late_s[horizon - len(past_s) :], count, horizon)
        self.jitter_s += min(1, count / max(32, 2 * horizon)) * (delay_s - self.jitter_s)
        if is_exact and samples == count:
            stamps_s = stamps.times_s[:count]
            if np.abs(stamps_s - times_s).max() < tolerance.exact_s / 2:
                times_s = stamps_s
        self.placed_s = float(times_s[-1])
        return Placed(times_s, anomaly, is_steady)

    def _resolution(self, spacing_s: float, tolerance: Tolerance) -> Resolution:
        jitter_s = self.jitter_s
        hole_s = max(tolerance.exact_s, ROUNDING_S, min(spacing_s / 2, max(JITTER_S, 6 * jitter_s)))
        horizon = max(4, math.ceil(max(HORIZON_S, 6 * jitter_s) / spacing_s))
        early_s = 3 * jitter_s
        if not self.is_exact(tolerance):
            hole_s = max(hole_s, tolerance.loose_hole_s, JITTER_S, jitter_s / 2)
            horizon = max(horizon, 8, math.ceil(_CERTAINTY * jitter_s / hole_s))
            early_s += hole_s
        horizon = min(horizon, _LONGEST_HORIZON_STAMPS)
        spread = min(horizon, 1 + int(4 * jitter_s / spacing_s))
        return Resolution(
            spacing_s, horizon, spread, hole_s, max(early_s, EARLY_S, tolerance.buffering_s)
        )

    def _holes(
        self, stamps: Stamps, floor_s: Array, resolution: Resolution, tolerance: Tolerance
    ) -> tuple[Array, int]:
        """As `find_holes`, less those that chance or buffering could explain."""
        holes_s, since = find_holes(floor_s, resolution)
        if tolerance.buffering_s:
            rises_s = np.diff(floor_s[resolution.horizon - 1 :])
            self._discount_buffering(holes_s, rises_s, resolution.hole_s, tolerance.buffering_s)
        if self.is_exact(tolerance) or not np.count_nonzero(holes_s):
            return holes_s, since
        # The last few stamps may all be late by chance, or be of one burst.
        after = len(stamps.times_s) - np.arange(len(holes_s))
        later_stamps = np.where(after < resolution.horizon, after.clip(max=4), after)
        holes_s[holes_s * later_stamps < _CERTAINTY * self.jitter_s] = 0
        if np.ptp(stamps.steps_s) == 0:  # loss takes whole frames
            frames_s = (
                np.round(holes_s / resolution.spacing_s).clip(holes_s > 0) * resolution.spacing_s
            )
            is_near = np.abs(frames_s - holes_s) < max(3 * self.jitter_s, resolution.spacing_s / 2)
            holes_s = np.where(is_near, frames_s, holes_s)
        return holes_s, since

    def _keeps_another_rate(
        self, holes_s: Array, lately_s: float, resolution: Resolution, tolerance: Tolerance
    ) -> bool:
        """Samples come faster than steering can follow, or leave too many holes to be loss."""
        if tolerance.buffering_s:
            return lately_s < -resolution.early_s
        is_faster = lately_s < -resolution.early_s - HORIZON_S
        return is_faster or self._is_slower(holes_s, resolution.spacing_s, self.is_exact(tolerance))

    def _discount_buffering(
        self, holes_s: Array, rises_s: Array, hole_s: float, most_s: float
    ) -> None:
        """A rise that only makes up for what the floor has lately fallen is no hole."""
        for index, rise_s in enumerate(rises_s.tolist()):
            if holes_s[index] - self.fallen_s <= hole_s:
                holes_s[index] = 0
                self.fallen_s = min(max(0, self.fallen_s - rise_s), most_s)

    def _is_slower(self, holes_s: Array, spacing_s: float, is_exact: bool) -> bool:
        """Whether the holes mean a slower rate rather than loss. With exact stamps, that is a short
        hole after every stamp. With jitter, it is more holes than a link would make."""
        has_holes = np.count_nonzero(holes_s)
        short_s = holes_s * (holes_s < max(HORIZON_S, 3 * spacing_s)) if has_holes else holes_s
        if not is_exact:
            self.lost_s += float(np.add.reduce(short_s)) - _MOST_LOST * spacing_s * len(holes_s)
            self.lost_s = max(0, self.lost_s)
            return self.lost_s > HORIZON_S + 3 * spacing_s
        whole = np.flatnonzero(short_s == 0)
        before = int(whole[-1]) if whole.size else -1 - self.holes_in_a_row
        self.holes_in_a_row = len(holes_s) - 1 - before
        return self.holes_in_a_row * spacing_s > HORIZON_S / 2 and self.holes_in_a_row > 4

    def _steer(self, off_s: float, taken_s: float, noise_s: float) -> float:
        """How far to move towards the floor. If the moves add up, the period is corrected."""
        far_s = max(min(abs(off_s), _STEERING * taken_s), abs(off_s) - 3 * self.jitter_s)
        steer_s = math.copysign(min(far_s, 0.2 * taken_s), off_s)
        self.span_s += taken_s
        slip_s = self.slip_s + off_s
        if abs(slip_s) > self.jitter_s + noise_s and self.span_s > 2 * HORIZON_S:
            self.rescale(min(max(1 + slip_s / self.span_s, 0.8), 1.25))
            self.slip_s, self.span_s = -off_s, min(self.span_s, _RATE_MEMORY_S)
        self.slip_s += steer_s
        return steer_s


def jitter_of(stamps: Stamps) -> float:
    """The mean delay of a device's first stamps, when there is no floor yet."""
    late_s = stamps.times_s - stamps.due_s
    return max(float((late_s - lowest_ahead(late_s)).mean()), scatter_s(late_s))
