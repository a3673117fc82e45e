"""A pandas frame as a table, so that the Python functions read it as they would read its file."""

from typing import Any

import numpy as np
import pyarrow as pa

from vitalgate_training.readers.names import Names
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Table

_SOURCE = "the frame"


def as_table(frame: Any, options: DataOptions) -> Table:
    names = Names([str(name) for name in frame.columns], _SOURCE)
    cells = [_cells(column) for _, column in frame.items()]
    kinds = list(enumerate(frame.dtypes))
    table = Table(
        _SOURCE,
        names,
        cells,
        np.arange(len(frame)),
        lambda row: f"row {row}",
        units={at: "s" for at, kind in kinds if kind.kind == "m"},
        declared=frozenset(at for at, kind in kinds if kind.name == "category"),
    )
    return table.with_options(options)


def _cells(column: Any) -> pa.Array:
    """Other numbers go through text, where a float32's 0.2 is 0.2 again."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype == np.float64 and not column.hasnans:
        return pa.array(column.to_numpy(float))
    return pa.array(column.astype("string").fillna("").to_numpy(object), pa.string())
