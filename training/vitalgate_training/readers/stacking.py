"""Several tables as one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import listed, name_key
from vitalgate_training.readers.table import Table, strings
from vitalgate_training.readers.units import scale_between


def stacked(tables: Sequence[Table]) -> Table:
    """The rows of several tables that have the same columns, in any order."""
    first, *others = tables
    if not others:
        return first
    places = [[table.names.find(name) for name in first.names.all] for table in tables]
    for table, found in zip(tables, places, strict=True):
        if None in found or len(table.names) != len(first.names):
            odd = {*map(name_key, table.names.all)} ^ {*map(name_key, first.names.all)}
            raise UserError(f"only one of {first.source} and {table.source} has {listed([*odd])}")
        for column, at in enumerate(found):
            if scale_between(table.units.get(at or 0), first.units.get(column)) != 1:
                name = first.names[column]
                raise UserError(f"{first.source} and {table.source} have {name!r} in two units")

    def plain(table: Table, column: int) -> pa.Array:
        """Each file has its own decimal mark."""
        if table.decimal != "." and (parsed := table.parse(column))[1] is None:
            texts, values = table.cells[column].take(table.rows), parsed[0]
            return pc.if_else(pc.match_substring_regex(texts, "[.,]"), strings(values), texts)
        return table.cells[column].take(table.rows).cast(pa.string())

    def place(position: int) -> str:
        at = int(np.searchsorted(ends, position, "right"))
        row = tables[at].rows[position - ends[at] + len(tables[at])]
        return f"{tables[at].place(int(row))} of {tables[at].source}"

    ends = np.cumsum([len(table) for table in tables])
    cells = [
        pa.concat_arrays([plain(t, at or 0) for t, at in zip(tables, column, strict=True)])
        for column in zip(*places, strict=True)
    ]
    decimal = "." if all(table.decimal for table in tables) else None
    rows = np.arange(ends[-1])
    return replace(first, source="the data", cells=cells, rows=rows, place=place, decimal=decimal)
