"""The rows of each sex, age band or site, for `--by`."""

from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.datasets.dataset import Dataset

Subgroups = dict[str, dict[str, Array]]
"""By column and by value, a mask of the rows."""

_MOST_CODES, _MOST_VALUES, _BANDS = 8, 50, 4


def subgroups_of(dataset: Dataset, columns: Sequence[str]) -> Subgroups:
    found = {}
    for place, column in enumerate(columns):
        if dataset.traits is None or not (known := (cells := dataset.traits[:, place]) != "").any():
            raise UserError(f"--by: neither the data nor an index.csv gives any {column!r}")
        found[column] = _masks(cells, known, column) | (
            {} if known.all() else {"(missing)": ~known}
        )
    return found


def _masks(cells: Array, known: Array, column: str) -> dict[str, Array]:
    """Many different numbers, such as ages, are cut into quarters of the rows."""
    texts = np.unique(cells[known]).tolist()
    try:
        values = np.where(known, cells, "nan").astype(float)
    except ValueError:
        if len(texts) > _MOST_VALUES:
            raise UserError(
                f"--by {column!r} has {len(texts):,} values, and the limit is {_MOST_VALUES}"
            ) from None
        return {text: cells == text for text in texts}
    if len(texts) <= _MOST_CODES:
        return {text: cells == text for text in sorted(texts, key=float)}
    bands = np.quantile(values[known], np.arange(1, _BANDS) / _BANDS).searchsorted(values)
    masks = (known & (bands == band) for band in np.unique(bands[known]))
    return {f"{values[rows].min():g} to {values[rows].max():g}": rows for rows in masks}
