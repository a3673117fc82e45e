"""The rows of each sex, age band or site, for `--by`."""

import re
from collections.abc import Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.datasets.dataset import Dataset

Subgroups = dict[str, dict[str, Array]]
"""By column and by value, a mask of the rows."""

_MOST_CODES, _MOST_VALUES, _BANDS = 8, 50, 4
_WITH_EDGES = re.compile(r"=(?:\s*-?\d*\.?\d+\s*(?:,|$))+$")


def column_in(option: str) -> str:
    """An option is `COLUMN`, or `COLUMN=EDGE,EDGE` to cut a number there."""
    return _WITH_EDGES.sub("", option)


def subgroups_of(dataset: Dataset, options: Sequence[str]) -> Subgroups:
    found = {}
    for place, option in enumerate(options):
        column = column_in(option)
        if dataset.traits is None or not (known := (cells := dataset.traits[:, place]) != "").any():
            raise UserError(f"--by: neither the data nor an index.csv gives any {column!r}")
        edges = sorted(float(edge) for edge in option[len(column) + 1 :].split(",") if edge)
        masks = _masks(cells, known, column, edges)
        found[column] = masks if known.all() else masks | {"(missing)": ~known}
    return found


def _masks(cells: Array, known: Array, column: str, edges: list[float]) -> dict[str, Array]:
    """An edge starts a band. Without any, many different numbers are cut into quarters."""
    texts = np.unique(cells[known]).tolist()
    try:
        values = np.where(known, cells, "nan").astype(float)
    except ValueError:
        if edges:
            raise UserError(f"--by cannot cut {column!r} at a number: it holds text") from None
        if len(texts) > _MOST_VALUES:
            raise UserError(
                f"--by {column!r} has {len(texts):,} values, and the limit is {_MOST_VALUES}"
            ) from None
        return {text: cells == text for text in texts}
    if edges:
        bands = np.searchsorted(edges, values, "right")
    elif len(texts) <= _MOST_CODES:
        return {text: cells == text for text in sorted(texts, key=float)}
    else:
        bands = np.quantile(values[known], np.arange(1, _BANDS) / _BANDS).searchsorted(values)
    masks = (known & (bands == band) for band in np.unique(bands[known]))
    return {f"{values[rows].min():g} to {values[rows].max():g}": rows for rows in masks}
