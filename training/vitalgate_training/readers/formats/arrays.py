"""A MAT or NumPy file as a table: its vectors and matrices of one length, side by side."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally
from vitalgate_training.readers.archives import unpacked_bytes
from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.names import Names, listed, name_key, name_words
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.preamble import Preamble
from vitalgate_training.readers.table import Table, check_size, numbered, strings, table_of
from vitalgate_training.readers.text import format_of

# A bare `rate` must begin the name, since `heart_rate` is no sample rate.
_RATE_WORDS = re.compile(r"(?:\b(?:fs|sfreq|srate|sampl\w* ?(?:rate|freq\w*))\b|^rate\b)(?: hz)?")


def read_arrays(path: Path, options: DataOptions, known_names: Collection[str]) -> Table:
    """Rows run along the labels if there are any, else along the largest array's longer side."""
    variables = dict(_arrays(_load_mat(path) if format_of(path) == ".mat" else _load_numpy(path)))
    arrays = {name: values for name, values in variables.items() if values.size > 1}
    rates_hz = _rates_hz(variables, arrays)
    if options.sheet is not None:
        names = Names(list(arrays), str(path), "variable")
        arrays = {names[at]: arrays[names[at]] for at in names.select([options.sheet], "--sheet")}
    if not (flat := [name for name, values in arrays.items() if values.ndim <= 2]):
        raise UserError(f"{path} has no vector or matrix of numbers")
    known = [name for name, v in arrays.items() if v.ndim == 1 and name_key(name) in known_names]
    rows = max(max((arrays[name] for name in known or flat), key=np.size).shape)
    fitting = [name for name in flat if rows in arrays[name].shape]
    by_size = sorted(fitting, key=lambda name: -arrays[name].size)
    rate_hz = next(filter(None, map(rates_hz.get, by_size)), None)
    kept = [name for name in fitting if name in known or rates_hz.get(name, rate_hz) == rate_hz]
    columns: dict[str, Array] = {}
    for name in kept:
        if (values := arrays[name]).ndim == 1:
            columns[name] = values
        else:
            check_size(rows, values.size // rows, str(path))
            each = values.T if len(values) == rows else values
            columns.update(zip(numbered(len(each), name), each, strict=True))
    if others := [name for name in arrays if name not in kept]:
        tally(
            str(path), f"left out variables of another shape or rate, {listed(others)}; see --sheet"
        )
    cells = list(map(_cells, columns.values()))
    return table_of(str(path), list(columns), cells, preamble=Preamble(rate_hz=rate_hz))


def _rates_hz(variables: dict[str, Array], signals: Collection[str]) -> dict[str, float]:
    """Each signal's rate, where the file states one.

    A rate belongs to the signals that have the other words of its name, as `ecg.fs` and `fs_ecg`
    belong to `ecg.v`. The rate with the most such words wins. One in a struct without signals,
    such as `header.fs`, is for all.
    """
    words = {name: set(name_words(name).split()) for name in signals}
    rates = []
    for name, value in variables.items():
        struct, _, field = name.rpartition(".")
        others, is_rate = _RATE_WORDS.subn("", name_words(field))
        if is_rate and value.size == 1 and value.dtype.kind in "iuf" and value > 0:
            owner = {*name_words(struct).split(), *others.split()}
            if any(owner <= own for own in words.values()):
                rates.append((owner, float(value.item())))
            elif not others.strip():
                rates.append((set(), float(value.item())))
    found = {}
    for name, own in words.items():
        applying = [(len(owner), rate_hz) for owner, rate_hz in rates if owner <= own]
        closest = {rate_hz for count, rate_hz in applying if count == max(applying)[0]}
        if len(closest) == 1:
            found[name] = closest.pop()
    return found


def _load_numpy(path: Path) -> dict[str, Any]:
    """By name: an archive's arrays, a structured array's fields, or the one plain array."""
    with reading(path, "NumPy's arrays"), path.open("rb") as file:
        check_size(unpacked_bytes(path) // 8, 1, str(path))
        try:
            loaded = np.load(file, allow_pickle=False)
            if not isinstance(loaded, np.ndarray):
                return {name: _fields(array) for name, array in loaded.items()}
        except ValueError as error:
            if "pickle" not in str(error):
                raise
            raise ValueError("it is a pickle, or holds objects, which could run code") from None
    if isinstance(fields := _fields(loaded), dict):
        return fields
    return {"column" if fields.ndim > 1 else "column_1": fields}


def _fields(array: Array) -> Array | dict[str, Array]:
    names = array.dtype.names
    return {name: array[name].squeeze() for name in names} if names else array.squeeze()


def _load_mat(path: Path) -> Any:
    import scipy.io

    with reading(path, "a MAT file"):
        if scipy.io.matlab.matfile_version(path)[0] > 1:
            raise UserError(f"{path} is a MAT file of version 7.3; save it with -v7")
        return scipy.io.loadmat(path, simplify_cells=True)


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
