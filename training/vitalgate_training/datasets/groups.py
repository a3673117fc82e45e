"""Which rows must stay together when the data is split."""

import re

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tell

_TIME_BLOCKS = 10
# Rarer copies than this move a score by far less than its interval.
_MANY_COPIES = 0.03
# Equal rows are copies where chance would repeat such a row less than once in e**5 tables.
_SURPRISE_NATS = 5.0
_VALUES_JUDGED = 256
# A spreadsheet turns the id 007 into 7.
_LEADING_ZEROS = re.compile(r"^0+(?=\d+$)")


def by_subject(subjects: Array | None, fallback: Array) -> Array | None:
    """None without two subjects. Rows that have no subject keep their `fallback` group."""
    if subjects is None:
        return None
    names, codes = np.unique(subjects, return_inverse=True)
    if np.count_nonzero(names) < 2:
        return None
    keys = [_LEADING_ZEROS.sub("", text_key(name)) for name in names.tolist()]
    # Each takes the place of its first spelling.
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    if (is_blank := subjects == "").any():
        tell(f"{is_blank.sum():,} rows have no subject, and are taken to be of other people")
    groups = np.where(is_blank, len(names) + fallback, first[same][codes])
    return np.unique(groups, return_inverse=True)[1]


def of_copies(x: Array) -> Array | None:
    """Groups that keep the copies of a row together; None where there are next to none.

    People who only happen to agree in a few coarse columns stay apart.
    """
    values = np.ascontiguousarray(x).reshape(len(x), -1)
    whole_rows = values.view(f"V{values[0].nbytes}").ravel()
    _, first, copy_of = np.unique(whole_rows, return_index=True, return_inverse=True)
    most_groups = (1 - _MANY_COPIES) * len(x)
    if len(first) > most_groups:
        return None
    surprise = np.zeros(len(x))
    for column in values.T[:_VALUES_JUDGED]:
        _, codes, counts = np.unique(column, return_inverse=True, return_counts=True)
        surprise -= np.log(counts[codes] / len(x))
    is_rare = surprise > np.log(len(first)) + _SURPRISE_NATS
    kept, groups = np.unique(
        np.where(is_rare, first[copy_of], np.arange(len(x))), return_inverse=True
    )
    return groups if len(kept) <= most_groups else None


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
