"""The floor of the stamps' lateness (see `clock.py`), and its steps.

The first `horizon` values of a floor belong to stamps that have been placed already.
"""

import math
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array

# Lateness must last this long to be more than a delay or a message out of order.
HORIZON_S = 2.0
# No smaller hole can be told from jitter, or from the drift within a frame.
JITTER_S = 0.05


class Resolution(NamedTuple):
    """What it takes to tell a step of the floor from jitter."""

    spacing_s: float
    """The time from one stamp to the next."""
    horizon: int
    """A step must last for this many stamps."""
    spread: int
    """Jitter may spread it over this many."""
    hole_s: float
    early_s: float
    """The least step up, and down."""


def scatter_s(late_s: Array) -> float:
    """The mean of independent exponential delays, from their differences. Loss cannot move it."""
    changes_s = np.abs(late_s[1:] - late_s[:-1])
    changes_s.sort()
    return float(changes_s[(len(changes_s) - 1) // 2]) / math.log(2) if len(late_s) > 4 else 0


def mean_delay_s(late_s: Array, count: int, horizon: int) -> float:
    """The mean delay of the newest stamps, measured against earlier and against later ones.
    A wrong rate inflates only one of the two, so the smaller counts."""
    # The least of each stamp and those before it is also that of an earlier one and those after.
    behind_s = _sliding_min(late_s[::-1], horizon)[::-1]
    delay_s = _mean(late_s[-count:] - behind_s[-count:])
    if len(late_s) > horizon:
        delay_s = min(delay_s, _mean(late_s[:-horizon] - behind_s[horizon - 1 : -1]))
    return max(delay_s, scatter_s(late_s))


def _mean(values: Array) -> float:
    return float(np.add.reduce(values)) / len(values)


def is_falling(late_s: Array, due_s: Array, jitter_s: float, buffering_s: float) -> bool:
    """Whether samples come at over one and a half times their rate, or catch up at all."""
    if (half := len(late_s) // 2) < 1:
        return False
    newest_s = lowest(late_s[-half:])
    least_s = (due_s[-1] - due_s[-half - 1]) * (0.1 if newest_s > HORIZON_S else 1 / 3)
    noise_s = jitter_s * min(2, 8 / half) + JITTER_S
    return bool(lowest(late_s[:-half]) - newest_s > max(least_s, buffering_s) + noise_s)


def floor_of(late_s: Array, horizon: int) -> Array:
    """A morphological opening: it removes peaks narrower than the horizon, and keeps slopes and
    steps. A wider peak goes too if lateness comes back from it."""
    eroded = _sliding_min(late_s, horizon)
    opened = -_sliding_min(-eroded[::-1], horizon)[::-1]
    floor_s: Array = np.minimum(opened, np.maximum(lowest_ahead(late_s), opened[0]))
    return floor_s


def _sliding_min(values: Array, width: int) -> Array:
    """The least of each value and those after it, `width` in all, or fewer near the end."""
    least = np.empty(len(values) + width - 1)
    least[: len(values)], least[len(values) :] = values, math.inf
    covered = 1
    while covered < width:  # each pass nearly doubles it
        step = covered if 2 * covered < width else width - covered
        least, covered = np.minimum(least[:-step], least[step:]), covered + step
    return least


def lowest(values: Array) -> float:
    """As `min`, which takes three times as long on a few values."""
    return float(values[values.argmin()])


def highest(values: Array) -> float:
    return float(values[values.argmax()])


def lowest_ahead(values: Array) -> Array:
    lowest: Array = np.minimum.accumulate(values[::-1])[::-1]
    return lowest


def count_settled(floor_s: Array, resolution: Resolution, is_final: bool) -> tuple[int, bool]:
    """How many new stamps can be placed, and whether the clock went back after them."""
    horizon, spread = resolution.horizon, resolution.spread
    count = len(floor_s) - horizon
    known = len(floor_s) - 1 if is_final else count
    moved_s = floor_s[known:] - floor_s[known]
    if np.count_nonzero(unsure := (moved_s > resolution.hole_s) | (moved_s < -resolution.early_s)):
        count = max(0, known + int(unsure.argmax()) - horizon - (spread - 1))
    fallen_s = (floor_s[horizon - spread : -spread] - floor_s[horizon:])[:count]
    if np.count_nonzero(went_back := fallen_s > resolution.early_s):
        return int(went_back.argmax()), True
    return count, False


def find_holes(floor_s: Array, resolution: Resolution) -> tuple[Array, int]:
    """The time lost before each new stamp, and where in the floor the last hole ends."""
    horizon, spread, hole_s = resolution.horizon, resolution.spread, resolution.hole_s
    holes_s, end = np.zeros(len(floor_s) - horizon), 0
    risen_s = floor_s[horizon:] - floor_s[horizon - spread : -spread]
    for index in ((risen_s > hole_s).nonzero()[0] + horizon).tolist():
        start, stop = max(index - spread, end), min(index + spread, len(floor_s))
        if index > end and (size_s := floor_s[stop - 1] - floor_s[start]) > hole_s:
            steepest = start + 1 + int(np.diff(floor_s[start:stop]).argmax())
            holes_s[max(0, steepest - horizon)] += size_s
            end = stop - 1
    return holes_s, end
