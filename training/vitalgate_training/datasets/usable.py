"""Leave out the windows that a model must not be trained on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Card, Decision, Input
from vitalgate_edge.model.decision import poor_signals
from vitalgate_training.console import tell
from vitalgate_training.datasets import groups
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.subsets import with_rows

_OFTEN = 0.05
# A channel is nearly still where more than this share of its samples repeat the one before.
_REPEATS = 0.5
# A short recording is learnt from if it fills this share of a window.
_SHORTEST = 0.25
_VALUES_PER_STEP = 2**20


def usable(dataset: Dataset) -> Dataset:
    """Without those that lack a label, that the gateway would refuse, or that join time blocks."""
    labelled = np.asarray(dataset.labels) != ""
    dataset = replace(dataset, inputs=_with_stillness(dataset, labelled))
    poor = labelled & _are_poor(dataset)
    if not (keep := labelled & ~poor).all():
        reasons = {"have no label": ~labelled, "are flat or mostly missing": poor}
        counts = [f"{mask.sum():,} that {why}" for why, mask in reasons.items() if mask.any()]
        tell(f"of {len(keep):,} windows, left out {' and '.join(counts)}")
    dataset = _keeping(dataset, keep)
    return dataset if dataset.grouped_by == "row" or not keep.any() else _regrouped(dataset)


def _with_stillness(dataset: Dataset, labelled: Array) -> tuple[Input, ...]:
    """The inputs, marked where they are so often flat or nearly still that it is no fault."""

    def is_often(test: Callable[[Array], Array]) -> Array:
        counts: Array = _of_each(test, dataset.x)[labelled].sum(0)
        return counts >= max(1, _OFTEN * np.count_nonzero(labelled))

    flat = is_often(lambda x: np.fmax.reduce(x, 2) == np.fmin.reduce(x, 2))
    still = is_often(lambda x: (np.diff(x) == 0).mean(2) > _REPEATS)
    return tuple(
        msgspec.structs.replace(channel, may_be_flat=bool(flat[at]), may_rest=bool(still[at]))
        for at, channel in enumerate(dataset.inputs)
    )


def _are_poor(dataset: Dataset) -> Array:
    """As the gateway would judge them, by a card that says only what is known before training."""
    assert dataset.window is not None
    shortest = dataset.window.shortest or math.ceil(_SHORTEST * dataset.window.samples)
    window = msgspec.structs.replace(dataset.window, shortest=shortest)
    card = Card(inputs=dataset.inputs, classes=(), window=window, decision=Decision(()), method="")
    return _of_each(partial(poor_signals, card), dataset.x)


def _regrouped(dataset: Dataset) -> Dataset:
    """Whole subjects or recordings may have gone, so the groups are drawn again."""
    recordings, start_s, end_s = dataset.recordings, dataset.start_s, dataset.time_s
    assert recordings is not None and start_s is not None and end_s is not None
    group, grouped_by = groups.of_windows(dataset.subjects, recordings, start_s, end_s)
    dataset = replace(dataset, groups=group, grouped_by=grouped_by)
    if grouped_by != "time block":
        return dataset
    if not (clear := groups.clear_of_previous_block(group, start_s, end_s)).all():
        tell(f"left out {(~clear).sum():,} windows that overlap the time block before them")
    return _keeping(dataset, clear)


def _keeping(dataset: Dataset, keep: Array) -> Dataset:
    """The kept windows move up within `x`, so that no second copy is made."""
    if keep.all():
        return dataset
    rows = np.flatnonzero(keep)
    kept = dataset.x[: len(rows)]
    for step in _steps(dataset.x):
        kept[step] = dataset.x[rows[step]]
    return with_rows(dataset, rows, x=kept)


def _of_each(test: Callable[[Array], Array], x: Array) -> Array:
    return np.concatenate([test(x[step]) for step in _steps(x)])


def _steps(x: Array) -> list[slice]:
    """Runs of windows, few enough that working on one takes little memory."""
    windows = max(1, _VALUES_PER_STEP // x[0].size)
    return [slice(start, start + windows) for start in range(0, len(x), windows)]
