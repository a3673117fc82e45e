"""Parquet and JSON, which Arrow reads with a type for each column."""

import re
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.options import SECONDS_IN
from vitalgate_training.readers.table import Table, check_size, table_of


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    with reading(path, "a flat Parquet table"), pyarrow.parquet.ParquetFile(path) as file:
        check_size(file.metadata.num_rows, file.metadata.num_columns, str(path))
        return _from_arrow(file.read(use_threads=False), str(path))


def read_json(text: str, source: str) -> Table:
    """A list of objects, or an object on each line. `{"a": {"b": 1}}` has the column `a.b`."""
    text = re.sub(r'": ?NaN\b', '":null', text)  # as Python's json writes a missing number
    with reading(source, "JSON with an object a row"):
        if text.lstrip().startswith("["):
            records = msgspec.json.decode(text, type=list[dict[str, Any]])
        else:
            records = msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
        content = pa.Table.from_struct_array(pa.array(records or [{}]))
        while any(map(pa.types.is_struct, content.schema.types)):
            content = content.flatten()
        return _from_arrow(content, source)


def _from_arrow(content: pa.Table, source: str) -> Table:
    # Parquet keeps categories of numbers only in pandas's notes.
    described = (content.schema.pandas_metadata or {}).get("columns", [])
    categorical = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    names: list[str] = []
    columns, units, declared = [], {}, set()
    for name, column in zip(content.column_names, content.columns, strict=True):
        if pa.types.is_nested(column.type):
            raise ValueError(f"{name!r} holds several values in one row")
        cells = column.combine_chunks()
        # pandas stores an unnamed index so: row numbers, or a clock.
        if name.startswith("__index_"):
            if not pa.types.is_temporal(cells.type):
                continue
            name = "time"
        if pa.types.is_duration(cells.type):
            ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
            cells, units[len(names)] = pc.divide(ticks, round(1 / SECONDS_IN[cells.type.unit])), "s"
        if name in categorical or pa.types.is_dictionary(cells.type):
            declared.add(len(names))
        if cells.null_count or not (cells.type == pa.float64() or pa.types.is_integer(cells.type)):
            cells = cells.cast(pa.string())
        names.append(name)
        columns.append(cells.fill_null("") if cells.null_count else cells)
    return table_of(source, names, columns, units=units, declared=frozenset(declared))
