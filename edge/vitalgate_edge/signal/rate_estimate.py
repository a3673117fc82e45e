"""Estimate a track's sample rate from its first runs.

Fit a rate to the stamps, and wait until it is certain to 10%. Use it if it differs from the
expected rate by more than its margin of error. A rate far above the expected one also needs the
device's own stamps, since a backlog or a second sender looks just the same.
"""

import math
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np

from vitalgate_edge.signal.clock import BACKLOG_S, Stamps
from vitalgate_edge.signal.floor import HORIZON_S
from vitalgate_edge.signal.held import BY_ARRIVAL, Held, by_stamp, stamps_of
from vitalgate_edge.signal.rates import RateFit, fit_rate
from vitalgate_edge.signal.tracks import Track

# Above this many times the expected rate, only the device's own stamps are believed.
_UNPROVEN_SPEED = 1.5
# Long frames that take this many times as long as they should have pauses between them.
_PAUSED = 1.8
_KNOWN_WITHIN = 0.1
# A fit to a few uneven stamps understates its error, so its margin is at least this.
_FEW_STAMPS, _LEAST_MARGIN = 8, 0.02
# A fit is slow, so it is repeated only once the samples have grown by this factor.
_GROWTH = 1.5
# Stamps that jitter must span 7.5 s to show another rate. After 30 s with no rate, we start again.
_SHORTEST_UNEVEN_S, _LONGEST_S = 7.5, 30.0


class NoRate(Enum):
    TOO_SOON = auto()
    UNKNOWN = auto()
    """A window's worth has come and no more, but later runs may still tell."""
    HOPELESS = auto()
    """Many runs have come, and they show no rate."""
    SURPLUS = auto()
    """There are more samples than fit the time."""


def is_enough(track: Track, held: Sequence[Held], held_s: float) -> bool:
    """Whether there are enough runs for a fit. Fewer would not fill a window either."""
    spec = track.spec
    if spec.window.events:
        samples = sum([one.run.count for one in held])
        return samples >= spec.window.samples or len(held) >= 4 * _FEW_STAMPS
    return spec.is_filled_by(held_s) or max(held_s, held[-1].stamp_s - held[0].stamp_s) >= HORIZON_S


def may_tell_more(track: Track, held: Sequence[Held], held_s: float, seen_s: float) -> bool:
    """Whether to fit again, when the last fit had `seen_s` of samples.

    A few more stamps add little to many, unless they pass a length that `estimate` waits for.
    """
    are_few = len(held) <= _FEW_STAMPS and not held[-1].run.times
    if track.spec.window.events or are_few or held_s >= _GROWTH * seen_s:
        return True
    span_s, is_filled = held[-1].run.end_s(0) - held[0].stamp_s, track.spec.is_filled_by
    return (
        is_filled(held_s) != is_filled(seen_s)
        or any(seen_s < length_s <= held_s for length_s in (HORIZON_S, 2 * HORIZON_S, BACKLOG_S))
        or span_s * seen_s / held_s < _SHORTEST_UNEVEN_S <= span_s
    )


class RateEstimator:
    """`is_final` means that the device has paused, so no more runs should be expected."""

    def __init__(self, track: Track, held: Sequence[Held], is_final: bool) -> None:
        self._track, self._spec, self._held, self._is_final = track, track.spec, held, is_final
        self._stamps = stamps_of(track, in_order := sorted(held, key=by_stamp))
        self._fit = _fit_of(self._stamps)
        # Uneven stamps may pass each other, and then arrival gives the order.
        if not self._fit.is_even and in_order != held:
            self._stamps = stamps_of(track, held)
            self._fit = _fit_of(self._stamps)
        self._count, self._span_s = len(self._stamps.times_s), float(np.ptp(self._stamps.times_s))
        self._held_s = sum([one.lasts_s for one in held])
        self._frames_fill_windows = track.spec.is_filled_by(held[-1].lasts_s)

    def estimate(self, was_crowded: bool) -> float | NoRate:
        """By how much to change the period, or why that cannot be said."""
        ratio = self._ratio()
        # Where a second sender has just left, some of its samples are still among these.
        speed = 1 + _KNOWN_WITHIN if ratio and was_crowded else _UNPROVEN_SPEED
        if np.ptp(self._stamps.due_s) * (ratio or 1) > max(1, speed * self._span_s):
            # It may yet prove to be a stall at the start, or long frames at a higher rate.
            is_brief = self._held_s < BACKLOG_S or self._count < _FEW_STAMPS / 2
            is_brief |= not ratio and 1 < self._span_s < _SHORTEST_UNEVEN_S
            return NoRate.TOO_SOON if is_brief and not self._is_final else NoRate.SURPLUS
        if ratio:
            return ratio
        if self._span_s > _LONGEST_S and len(self._held) >= _FEW_STAMPS:
            return NoRate.HOPELESS
        is_missed = self._is_final and self._spec.is_filled_by(self._held_s)
        return NoRate.UNKNOWN if is_missed else NoRate.TOO_SOON

    def _ratio(self) -> float | None:
        fit, margin = self._fit, self._margin()
        if self._spec.window.events:
            return fit.significant(of_events=True) if self._count > 2 else 1.0
        if (margin > _KNOWN_WITHIN and not self._may_assume()) or self._wants_more_stamps():
            return None
        if abs(fit.significant(of_events=False) - 1) <= margin:
            return 1.0
        if not (fit.is_exact or self._is_final) and self._span_s < _SHORTEST_UNEVEN_S:
            return None
        if self._frames_fill_windows and not self._stamps_each() and fit.ratio > _PAUSED:
            return 1.0 if self._spec.is_rate_given else None
        period_s = self._track.period_s
        is_modest = fit.ratio * period_s > min(period_s, self._spec.period_s) / _UNPROVEN_SPEED
        return fit.ratio if is_modest or self._has_own_stamps() else 1.0

    def _margin(self) -> float:
        fit = self._fit
        if self._count == 2:  # one step proves nothing, unless it is the expected one
            return _LEAST_MARGIN if abs(fit.ratio - 1) < _LEAST_MARGIN else math.inf
        is_rough = self._count < _FEW_STAMPS and not fit.is_even
        return max(2 * fit.margin, _LEAST_MARGIN) if is_rough else fit.margin

    def _may_assume(self) -> bool:
        """Whether we may use the expected rate, though the stamps have not confirmed it."""
        if self._frames_fill_windows:
            return self._spec.is_rate_given or self._track.clock.is_inherited
        return self._is_final and self._count > 2

    def _wants_more_stamps(self) -> bool:
        """More stamps measure the jitter better, so we wait for them unless a window is ready."""
        is_plenty = self._spec.is_filled_by(self._held_s) or self._held_s > 2 * HORIZON_S
        return not (self._fit.is_exact or self._is_final or is_plenty)

    def _has_own_stamps(self) -> bool:
        """Whether one device stamped these samples as it took them."""
        senders, fit = {one.sender for one in self._held}, self._fit
        if len(senders) > 1 or BY_ARRIVAL in senders:
            return False
        is_own_clock = fit.is_exact or (fit.is_even and self._held[-1].lasts_s > 1)
        return self._stamps_each() or (is_own_clock and not self._spec.is_rate_given)

    def _stamps_each(self) -> bool:
        return all(one.run.times is not None for one in self._held)


def _fit_of(stamps: Stamps) -> RateFit:
    if len(stamps.times_s) < 2:
        return RateFit(1, math.inf, False)
    return fit_rate(stamps.times_s, stamps.due_s)
