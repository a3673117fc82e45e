"""Measure how fast a device samples, from stamps that jitter, come in bursts or skip samples."""

import math
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array

# Two stamps of one sample differ by no more than their rounding.
ROUNDING_S = 0.0015
# A longer pause between bursts is a gap. The limit is higher where the stamps within a burst are
# closer together than any sensor samples.
_BURST_PAUSE_S, _LONGEST_BURST_PAUSE_S, _FASTEST_PERIOD_S = 2.5, 60.0, 5e-5
_STANDARD_ERRORS = 4
_OTHER_UNIT = 10


class RateFit(NamedTuple):
    ratio: float
    """The time that samples take, over the time that they should take. Below 1 is faster."""
    error: float
    """The standard error of that ratio, as a share of it."""
    is_even: bool
    """The stamps keep time so well that they must be the device's own."""
    is_exact: bool = False
    """They are right but for rounding."""
    typical: float = 1.0
    """The ratio of the median step: less certain, but no loss lengthens it."""

    @property
    def margin(self) -> float:
        return _STANDARD_ERRORS * self.error

    def significant(self, of_events: bool) -> float:
        """The ratio, or 1 where chance explains it. Events have no rate of their own, so their
        ratio counts only if it is far enough from 1 to mean another unit."""
        if of_events:
            is_other = self.error < 1 and not 1 / _OTHER_UNIT < self.ratio < _OTHER_UNIT
            return self.ratio if is_other else 1.0
        # Losses and stalls move the ratio, but leave the typical step much nearer to 1.
        is_typical = (self.typical - 1) / (self.ratio - 1 or 1) > 0.5 or abs(self.ratio - 1) > 0.4
        return self.ratio if abs(self.ratio - 1) > self.margin and is_typical else 1.0


def fit_rate(stamps_s: Array, due_s: Array) -> RateFit:
    """`due_s` is when each stamp was expected, from any origin. There are at least two."""
    steps_s, dues_s = np.diff(stamps_s), np.diff(due_s)
    typical_s = quantile(steps_s)
    is_instant = abs(typical_s) < _FASTEST_PERIOD_S
    unbroken = steps_s <= max(_LONGEST_BURST_PAUSE_S * is_instant, _BURST_PAUSE_S, 10 * typical_s)
    overall = float(steps_s[unbroken].sum() / dues_s[unbroken].sum())
    ends_burst = steps_s > dues_s * overall / 2
    if overall <= 0:
        return RateFit(0, math.inf, False)
    if ends_burst.mean() > 0.6 or abs(quantile(steps_s / dues_s) - 1) < 0.01:
        return _fit_steps(steps_s, dues_s, ROUNDING_S)
    # A burst's last sample has waited least, so its stamp stands for them all.
    if len(ends := np.flatnonzero(ends_burst)) < 3:
        return RateFit(overall, math.inf, False)
    one_sample_s = 1.5 * overall * quantile(dues_s)
    fit = _fit_steps(np.diff(stamps_s[ends]), np.diff(due_s[ends]), one_sample_s)
    return fit._replace(is_even=False, is_exact=False)


def measure_rate_hz(stamps_s: Array) -> tuple[float, float]:
    """The rate of samples that each have a stamp, and its standard error as a share of it."""
    fit = fit_rate(stamps_s, np.arange(len(stamps_s), dtype=float))
    return 1 / fit.ratio if fit.ratio > 0 else math.inf, fit.error


def quantile(values: Array, share: float = 0.5) -> float:
    """As numpy's, which is many times slower on a few values and imports its masked arrays."""
    ordered, (below, part) = np.sort(values), divmod(share * (len(values) - 1), 1)
    low, high = ordered[int(below)], ordered[int(below) + (part > 0)]
    return float(low + part * (high - low))


def _fit_steps(steps_s: Array, dues_s: Array, rounding_s: float) -> RateFit:
    typical = quantile(steps_s / dues_s)
    off_s = steps_s - typical * dues_s
    # Up to a quarter of the steps may hold a loss, or half where the rest are just as expected.
    as_expected = np.mean(np.abs(steps_s - dues_s) <= ROUNDING_S) > 0.5
    wobble_s = quantile(np.abs(off_s), 0.5 if as_expected else 0.75) / 2
    # Loss only lengthens a step, so a short one always shows jitter.
    wobble_s = max(wobble_s, -quantile(off_s, 0.02) / 4)
    # Where jitter hides single losses, leaving out the longer steps would only bias the rest.
    limit_s = np.where(dues_s > 12 * wobble_s, np.minimum(dues_s / 2, 12 * wobble_s), 25 * wobble_s)
    whole = np.abs(off_s) <= np.maximum(limit_s, rounding_s)
    taken_s, due_s = (np.append(0, np.cumsum(times_s[whole])) for times_s in (steps_s, dues_s))
    first, last, third = 0, len(due_s) - 1, max(1, len(due_s) // 3)
    if wobble_s > ROUNDING_S and third > 1:
        # Delay only adds, so the promptest stamp near each end is the truest.
        late_s = taken_s - due_s * taken_s[-1] / due_s[-1]
        first, last = int(late_s[:third].argmin()), last - int(late_s[::-1][:third].argmin())
    span_s = float(taken_s[last] - taken_s[first])
    if span_s <= 0:
        return RateFit(0, math.inf, False)
    noise_s = max(2 * wobble_s / math.sqrt(third), ROUNDING_S / 4)
    error = noise_s * math.sqrt(1 + np.count_nonzero(~whole)) / span_s
    is_even = wobble_s <= max(0.02 * quantile(steps_s), ROUNDING_S / 2)
    return RateFit(
        span_s / float(due_s[last] - due_s[first]),
        error,
        is_even,
        wobble_s <= ROUNDING_S / 4,
        typical,
    )
