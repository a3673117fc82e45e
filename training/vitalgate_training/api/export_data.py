"""The real rows against which `export` checks a user's own model. Labels are optional."""

import os
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_training.datasets.classes import Numbers
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import DataOptions, load_for_training
from vitalgate_training.datasets.records import as_dataset
from vitalgate_training.readers.frames import as_table
from vitalgate_training.readers.recordings import holds_signals
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table, numbered
from vitalgate_training.readers.tables import read_table


def example_rows(data: Any, wanted: Sequence[str] | None, options: DataOptions) -> Dataset:
    """`wanted` are the columns that the model asks for by name, if it does.

    A table's `x` is float64 here, so that the check shows what the file's float32 loses.
    """
    if isinstance(data, Dataset):
        return data if data.window else replace(data, x=data.x.astype(str).astype(float))
    if isinstance(data, str | os.PathLike):
        path = Path(data)
        if options.window is not None or holds_signals(path):
            return load_for_training(path, options, max_lost=0)
        table = read_table(path, options, wanted or ())
        return _from_table(table, wanted, options)
    if not isinstance(data, pd.DataFrame):
        array = np.asarray(data)
        if array.ndim == 3:
            return from_windows(array, options)
        if array.ndim != 2:
            raise UserError("an array of data is [rows, columns] or [windows, channels, samples]")
        named = wanted and len(wanted) == array.shape[1]
        data = pd.DataFrame(array, columns=wanted if named else numbered(array.shape[1]))
    kinds = [pd.api.types.infer_dtype(column.dropna().astype(object)) for _, column in data.items()]
    texts = {position for position, kind in enumerate(kinds) if kind == "string"}
    return _from_table(as_table(data, options), wanted, options, texts)


def _from_table(
    table: Table, wanted: Sequence[str] | None, options: DataOptions, texts: Collection[int] = ()
) -> Dataset:
    """The model is already fitted, so no column is refused or left out as training would."""
    roles, names = Roles(table, options), table.names
    found = [names.find(name) for name in wanted or ()]
    if absent := [name for name, i in zip(wanted or (), found, strict=True) if i is None]:
        raise UserError(f"{names.lacks(absent)}, which the model needs")
    columns = [i for i in found if i is not None] if wanted else roles.features()
    features = [
        table.feature(i, is_text=True, keep_case=True)
        if i in texts
        else roles.feature(i, keep_case=True)
        for i in columns
    ]
    inputs = tuple(
        Input(names[i], table.units.get(i), feature.categories)
        for i, feature in zip(columns, features, strict=True)
    )
    x = np.column_stack([feature.numbers for feature in features])
    if (labels := roles.labels()) and options.regress:
        labels = labels.mapped(Numbers().of)
    return as_dataset(x, inputs, labels, roles)


def from_windows(x: Array, options: DataOptions) -> Dataset:
    n_windows, n_channels, n_samples = x.shape
    if options.rate is None:
        raise UserError("an array of windows needs `rate`, its samples a second")
    names = options.names or numbered(n_channels, "channel")
    if len(names) != n_channels:
        raise UserError(f"`names` has {len(names)} names, and the array {n_channels} channels")
    hop = str(options.hop or n_samples)
    if not hop.isdecimal() or not int(hop):
        raise UserError("for an array of windows, `hop` is a count of samples")
    flat = (np.ptp(x, axis=2) == 0).any(0).tolist()
    inputs = tuple(Input(name, may_be_flat=still) for name, still in zip(names, flat, strict=True))
    window = Window(n_samples, int(hop), float(options.rate))
    return Dataset(x.astype(np.float32), inputs, window, None, np.arange(n_windows), "row")
