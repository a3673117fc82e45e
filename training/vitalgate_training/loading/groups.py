"""Which rows must stay together when the data is split."""

import numpy as np

from vitalgate_edge.arrays import Array

_TIME_BLOCKS = 10


def by_subject(subjects: Array | None, fallback: Array) -> Array | None:
    """None without two subjects. Rows that have no subject keep their `fallback` group."""
    if subjects is None:
        return None
    names, codes = np.unique(subjects, return_inverse=True)
    if np.count_nonzero(names) < 2:
        return None
    groups = np.where(subjects == "", len(names) + fallback, codes)
    return np.unique(groups, return_inverse=True)[1]


def of_windows(
    subjects: Array | None, recordings: Array, start_s: Array, end_s: Array
) -> tuple[Array, str]:
    """Each window's group, and what a group is."""
    names, recording = np.unique(recordings, return_inverse=True)
    if (people := by_subject(subjects, recording)) is not None:
        return people, "subject"
    if len(names) > 1:
        return recording, "recording"
    count = len(start_s)
    overlapping = np.searchsorted(start_s, end_s, "right") - np.arange(count)
    # Blocks are long enough that at least half of their windows are clear of the block before.
    blocks = int(np.clip(count // (2 * max(1, np.median(overlapping))), 2, _TIME_BLOCKS))
    return np.arange(count) * blocks // count, "time block"


def clear_of_previous_block(blocks: Array, start_s: Array, end_s: Array) -> Array:
    """Which windows share no sample with a window of an earlier block."""
    first = np.searchsorted(blocks, blocks)
    clear: Array = (first == 0) | (start_s > end_s[first - 1])
    return clear
