"""A MAT file as a table: its vectors and matrices of one length, side by side."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers.names import Names, listed, name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.preamble import Preamble
from vitalgate_training.readers.table import Table, check_size, numbered, strings, table_of

_RATE_NAME = re.compile(r"(?:.*\.)?(?:fs|sfreq|s?rate|sampl\w* ?(?:rate|freq\w*))(?: hz)?")


def read_mat(path: Path, options: DataOptions, known_names: Collection[str]) -> Table:
    """Rows run along the labels if there are any, else along the largest array's longer side."""
    variables = dict(_arrays(_load(path)))
    rates = [v for name, v in variables.items() if _RATE_NAME.fullmatch(name_key(name))]
    rates_hz = [float(v.item()) for v in rates if v.size == 1 and v.dtype.kind in "iuf" and v > 0]
    arrays = {name: values for name, values in variables.items() if values.size > 1}
    if options.sheet is not None:
        names = Names(list(arrays), str(path), "variable")
        arrays = {names[at]: arrays[names[at]] for at in names.select([options.sheet], "--sheet")}
    if not (flat := [values for values in arrays.values() if values.ndim <= 2]):
        raise UserError(f"{path} has no vector or matrix")
    known = [v for name, v in arrays.items() if v.ndim == 1 and name_key(name) in known_names]
    rows = max(max(known or flat, key=np.size).shape)
    columns: dict[str, Array] = {}
    for name, values in arrays.items():
        if values.shape == (rows,):
            columns[name] = values
        elif values.ndim == 2 and rows in values.shape:
            check_size(rows, values.size // rows, str(path))
            each = values.T if len(values) == rows else values
            columns.update(zip(numbered(len(each), name), each, strict=True))
    if others := [name for name, v in arrays.items() if rows not in v.shape or v.ndim > 2]:
        tally(str(path), f"left out variables of another shape, {listed(others)}; see --sheet")
    table = table_of(str(path), list(columns), list(map(_cells, columns.values())))
    return replace(table, preamble=Preamble(rate_hz=next(iter(rates_hz), None)))


def _load(path: Path) -> Any:
    import scipy.io

    try:
        return scipy.io.loadmat(path, simplify_cells=True)
    except NotImplementedError:
        raise UserError(f"{path} is a MAT file of version 7.3; save it with -v7") from None
    except Exception as error:  # a damaged file raises all kinds
        raise UserError(f"cannot read {path} as a MAT file: {error}") from None


def _arrays(content: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Arrays of numbers or of texts, with a struct's fields as `struct.field`."""
    for name, value in content.items():
        if isinstance(value, dict):
            yield from _arrays(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray | int | float) and not name.startswith("__"):
            values = np.asarray(value)
            if values.dtype.kind in "biufU" or all(isinstance(v, str) for v in values.flat):
                yield prefix + name, values


def _cells(values: Array) -> pa.Array:
    return pa.array(values.astype(float)) if values.dtype.kind in "biuf" else strings(values)
