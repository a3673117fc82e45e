"""Leave out the windows that a model must not be trained on."""

import math
from dataclasses import fields, replace
from typing import Any

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, Decision
from vitalgate_edge.model.decision import poor_signals
from vitalgate_training.console import tell
from vitalgate_training.datasets import groups
from vitalgate_training.datasets.dataset import Dataset

_OFTEN = 0.05
# A channel is nearly still where more than this share of its samples repeat the one before.
_REPEATS = 0.5
# A short recording is learnt from if it fills this share of a window.
_SHORTEST = 0.25
_VALUES_PER_STEP = 2**20


def usable(dataset: Dataset) -> Dataset:
    """Without those that lack a label, that the gateway would refuse, or that join time blocks."""
    x, total = dataset.x, len(dataset.x)
    step = max(1, _VALUES_PER_STEP // x[0].size)
    steps = [x[start : start + step] for start in range(0, total, step)]
    labelled = np.asarray(dataset.labels) != ""
    flat = np.concatenate([np.fmax.reduce(part, 2) == np.fmin.reduce(part, 2) for part in steps])
    still = np.concatenate([(np.diff(part) == 0).mean(2) > _REPEATS for part in steps])
    often_flat, often_still = (
        (mask[labelled].sum(0) >= max(1, _OFTEN * labelled.sum())).tolist()
        for mask in (flat, still)
    )
    inputs = tuple(
        msgspec.structs.replace(channel, may_be_flat=may_be_flat, may_rest=may_rest)
        for channel, may_be_flat, may_rest in zip(
            dataset.inputs, often_flat, often_still, strict=True
        )
    )
    assert dataset.window is not None
    shortest = dataset.window.shortest or math.ceil(_SHORTEST * x.shape[2])
    window = msgspec.structs.replace(dataset.window, shortest=shortest)
    rule = Decision((1.0, 1.0))
    card = Card(inputs=inputs, classes=("a", "b"), window=window, decision=rule, method="")
    poor = labelled & np.concatenate([poor_signals(card, part) for part in steps])
    if (keep := labelled & ~poor).sum() < total:
        reasons = {"have no label": ~labelled, "are flat or mostly missing": poor}
        counts = [f"{mask.sum():,} that {why}" for why, mask in reasons.items() if mask.any()]
        tell(f"of {total:,} windows, left out {' and '.join(counts)}")
    dataset = _keeping(replace(dataset, inputs=inputs), keep)
    if dataset.grouped_by == "row" or not keep.any():
        return dataset
    assert dataset.recordings is not None
    assert dataset.start_s is not None and dataset.time_s is not None
    times_s = dataset.start_s, dataset.time_s
    group, grouped_by = groups.of_windows(dataset.subjects, dataset.recordings, *times_s)
    dataset = replace(dataset, groups=group, grouped_by=grouped_by)
    if grouped_by == "time block":
        clear = groups.clear_of_previous_block(group, *times_s)
        if not clear.all():
            tell(f"left out {(~clear).sum():,} windows that overlap the time block before them")
        return _keeping(dataset, clear)
    return dataset


def _keeping(dataset: Dataset, keep: Array) -> Dataset:
    """The kept windows move up within `x`, so that no second copy is made."""
    x, rows = dataset.x, np.flatnonzero(keep)
    if len(rows) == len(x):
        return dataset
    step = max(1, _VALUES_PER_STEP // x[0].size)
    for start in range(0, len(rows), step):
        moved = rows[start : start + step]
        x[start : start + len(moved)] = x[moved]
    arrays = ((field.name, getattr(dataset, field.name)) for field in fields(dataset))
    kept: dict[str, Any] = {
        name: a[rows] for name, a in arrays if name != "x" and isinstance(a, np.ndarray)
    }
    return replace(dataset, x=x[: len(rows)], **kept)
