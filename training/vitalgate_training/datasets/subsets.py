"""Parts of a dataset: some of its rows, or some of its inputs."""

from dataclasses import replace
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset


def with_rows(dataset: Dataset, rows: Array | slice, **picked: Array) -> Dataset:
    """`picked` are arrays from which the caller has taken those rows already."""
    parts: dict[str, Any] = {
        name: picked[name] if name in picked else values[rows]
        for name, values in vars(dataset).items()
        if isinstance(values, np.ndarray)
    }
    return replace(dataset, **parts)


def with_inputs(dataset: Dataset, kept: Array) -> Dataset:
    """`kept` is in rising order."""
    if len(kept) == len(dataset.inputs):
        return dataset
    x = np.ascontiguousarray(dataset.x[:, kept])
    return replace(dataset, x=x, inputs=tuple(dataset.inputs[i] for i in kept))


def varying_inputs(dataset: Dataset) -> Array:
    """The inputs that are not constant. In a table, a tick against a blank counts as varying."""
    x = dataset.x
    across = (0, 2) if dataset.window else 0
    varies = np.fmax.reduce(x, across) > np.fmin.reduce(x, across)
    if dataset.window is None:
        varies |= np.isnan(x).any(0) & ~np.isnan(x).all(0)
    return np.flatnonzero(varies)
