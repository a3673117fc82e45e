"""A pandas frame as a table, so that the Python functions read it as they would read its file."""

from typing import Any

import numpy as np
import pyarrow as pa

from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Table, table_of


def as_table(frame: Any, options: DataOptions) -> Table:
    kinds = list(enumerate(frame.dtypes))
    table = table_of(
        "the frame",
        [str(name) for name in frame.columns],
        [_cells(column) for _, column in frame.items()],
        place=lambda row: f"row {row}",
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
