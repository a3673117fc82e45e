"""Where no hop is given and episodes are brief, cut windows closely enough to choose one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vitalgate_training.console import listening, tell
from vitalgate_training.datasets.classes import positive_class
from vitalgate_training.datasets.dataset import Dataset

# An episode of less than two windows may fill none of them. Fewer than this many show no gain.
_BRIEF_WINDOWS, _FEWEST_BRIEF = 2, 5
# Past this many windows a fit takes minutes, and under this hop a gateway serves few wearers.
_MOST_WINDOWS, _MOST_VALUES, _SHORTEST_HOP_S = 15_000, 30_000_000, 0.5


def with_choice_of_hop(
    dataset: Dataset, detect: str | None, cut_at: Callable[[int | str], Dataset]
) -> Dataset:
    """`dataset` has windows that do not overlap. `cut_at` cuts the same data with another hop."""
    window, classes = dataset.window, np.unique(np.asarray(dataset.labels)).tolist()
    positive = positive_class(classes, detect)
    if window is None or positive is None or not dataset.spans:
        return dataset
    window_s = window.length_s
    brief = sum(
        np.count_nonzero(spans.end_s[own] - spans.start_s[own] < _BRIEF_WINDOWS * window_s)
        for spans in dataset.spans.values()
        if len(spans.labels) > 1
        for own in [spans.labels == classes[positive]]
    )
    room = min(
        _MOST_WINDOWS / len(dataset.x),
        _MOST_VALUES / dataset.x.size,
        window_s / _SHORTEST_HOP_S,
        window.samples,
    )
    choices = [parts for parts in (4, 3, 2) if parts <= room]
    if brief < _FEWEST_BRIEF or not choices:
        return dataset
    parts = min(choices, key=lambda parts: window.samples % parts > 0)
    hop = window.samples // parts
    with listening():  # all was said of the first cut
        finer = cut_at(f"{hop / window.rate_hz:.9f}s" if window.timed else hop)
    tell(
        f"{brief:,} episodes of {classes[positive]} are brief, so a window is cut every "
        f"{hop / window.rate_hz:.3g} s; the model's hop may be longer, and --hop sets it"
    )
    return replace(finer, strides=tuple(n for n in range(1, parts + 1) if parts % n == 0))
