"""Several tables as one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import listed, name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Table, strings
from vitalgate_training.readers.tables import read_table
from vitalgate_training.readers.units import scale_between


def read_tables(paths: Sequence[Path], options: DataOptions, expected: Sequence[str] = ()) -> Table:
    """The rows of files that have the same columns, in any order."""
    tables = [read_table(path, options, expected) for path in paths]
    return _stacked(tables) if len(tables) > 1 else tables[0]


def _stacked(tables: Sequence[Table]) -> Table:
    first = tables[0]
    places = [_columns_like(first, table) for table in tables]

    def place(position: int) -> str:
        at = int(np.searchsorted(ends, position, "right"))
        row = tables[at].rows[position - ends[at] + len(tables[at])]
        return f"{tables[at].place(int(row))} of {tables[at].source}"

    ends = np.cumsum([len(table) for table in tables])
    cells = [
        pa.concat_arrays(
            [_with_decimal_points(t, at) for t, at in zip(tables, column, strict=True)]
        )
        for column in zip(*places, strict=True)
    ]
    decimal = "." if all(table.decimal for table in tables) else None
    rows = np.arange(ends[-1])
    return replace(first, source="the data", cells=cells, rows=rows, place=place, decimal=decimal)


def _columns_like(first: Table, table: Table) -> list[int]:
    """Where `table` has each column of the first."""
    found = [at for name in first.names.all if (at := table.names.find(name)) is not None]
    if not len(found) == len(table.names) == len(first.names):
        odd = {*map(name_key, table.names.all)} ^ {*map(name_key, first.names.all)}
        raise UserError(f"only one of {first.source} and {table.source} has {listed(sorted(odd))}")
    for column, at in enumerate(found):
        if scale_between(table.units.get(at), first.units.get(column)) != 1:
            name = first.names[column]
            raise UserError(f"{first.source} and {table.source} have {name!r} in two units")
    return found


def _with_decimal_points(table: Table, column: int) -> pa.Array:
    """The column as text, since each file has its own decimal mark."""
    texts = table.cells[column].take(table.rows).cast(pa.string())
    if table.decimal != "." and (parsed := table.parse(column))[1] is None:
        return pc.if_else(pc.match_substring_regex(texts, "[.,]"), strings(parsed[0]), texts)
    return texts
