"""What wearables mean by their numbers, where a file leaves it unsaid."""

import re
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.console import tally
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.options import SECONDS_IN

_SATURATION = re.compile(r"s[pa] ?o ?2|oxygen (?:level|saturation)")
_PULSE = re.compile(r"pulse ?rate|heart ?rate|^(?:pulse|pr|hr)\b")
_MARKS = (0, 127, 255, 500, 511, 65535)
# Of heartbeats and of strides.
_USUAL_INTERVALS_S = (0.2, 5.0)


def drop_oximeter_marks(names: Sequence[str], values: Array, source: str) -> None:
    """For no reading, an oximeter writes 0 or a field's largest number, such as 127, 255 or 65535.

    They become NaN in `values`, which is [samples, channels].
    """
    keys, unread = list(map(name_key, names)), np.zeros(len(values), bool)
    saturations = [at for at, key in enumerate(keys) if _SATURATION.search(key)]
    for at in saturations + [at for at, key in enumerate(keys) if _PULSE.search(key)]:
        column, highest = values[:, at], 100 if at in saturations else 254
        is_mark = np.isin(column, _MARKS) & ((column > highest) | (column == 0))
        if at not in saturations:  # by itself, a pulse of 0 or 255 may be true
            is_mark &= unread | (column > 255)
        readings = column[~is_mark & ~np.isnan(column)]
        # A pulse wave, or a sensor's raw counts, may have such a name too.
        plausible = np.count_nonzero((readings >= 20) & (readings <= highest))
        if is_mark.any() and plausible >= 0.95 * len(readings):
            notice = f"took {{count}} values of {names[at]!r} as the device's mark for no reading"
            tally(source, notice, int(is_mark.sum()))
            column[is_mark] = np.nan
            unread |= is_mark


def interval_unit(intervals: Array) -> str | None:
    """Seconds or milliseconds, if the typical one can only be a beat or a stride in that unit."""
    low_s, high_s = _USUAL_INTERVALS_S
    typical = np.median(known) if len(known := intervals[intervals > 0]) else 0
    return next((unit for unit in ("s", "ms") if low_s < typical * SECONDS_IN[unit] < high_s), None)
