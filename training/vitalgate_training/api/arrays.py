"""Arrays and frames from a notebook, in the forms that the readers take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card
from vitalgate_training.api.export_data import from_windows
from vitalgate_training.datasets import records
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.readers.frames import as_table
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import numbered

Options = dict[str, Any]


@contextmanager
def readable(
    data: Any, y: Any, groups: Any, options: Options, card: Card | None = None
) -> Iterator[tuple[Any, Options]]:
    """A path, frame or `Dataset` that holds the labels and groups too, and its options."""
    if is_paths(data) or isinstance(data, Dataset):
        if y is not None or groups is not None:
            raise UserError("`y` and `groups` go with an array or a frame; a file has columns")
        yield data, options
        return
    _check_same_order(data, y, groups)
    beside, options = _beside(len(data), y, groups, options)
    if np.ndim(data) == 3:
        yield _windows(np.asarray(data), beside, options, card), options
        return
    frame = _as_frame(data, options.pop("names", ()), card)
    is_recording = bool(card.window if card else options.get("window"))
    columns = _of_index(frame, options, is_recording) | dict(beside.items())
    frame = frame.assign(**{name: column.array for name, column in columns.items()})
    if not is_recording:
        yield frame, options
        return
    with TemporaryDirectory() as folder:  # recordings are read from files
        frame.to_parquet(path := Path(folder, "data.parquet"), index=False)
        yield path, options


def is_paths(data: Any) -> bool:
    each = data if isinstance(data, list | tuple) else [data]
    return all(isinstance(item, str) or hasattr(item, "__fspath__") for item in each)


def _check_same_order(*given: Any) -> None:
    indexes = [each.index for each in given if isinstance(each, pd.DataFrame | pd.Series)]
    for index in indexes[1:]:
        if not index.equals(indexes[0]) and index.sort_values().equals(indexes[0].sort_values()):
            raise UserError(
                "the data, `y` and `groups` have one index in different orders; align them, or "
                "give `.to_numpy()` to pair them by position"
            )


def _of_index(frame: pd.DataFrame, options: Options, is_recording: bool) -> dict[str, Any]:
    """The levels of the index that say whose a row is, or when a sample was taken."""
    columns, subject = {}, name_key(str(options.get("subject") or "subject"))
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        name = str(level.name)
        if name_key(name) == subject or name == options.get("clock"):
            columns[name] = level
        elif is_recording and (level.dtype.kind in "mM" or name == "time"):
            columns["time"] = level
    return {name: level for name, level in columns.items() if name not in frame}


def _beside(n_rows: int, y: Any, groups: Any, options: Options) -> tuple[pd.DataFrame, Options]:
    """The labels and the groups as columns. They go with the rows by position."""
    columns, options = {}, dict(options)
    for argument, option, values in (("y", "target", y), ("groups", "subject", groups)):
        if values is None:
            continue
        if np.shape(values) not in ((n_rows,), (n_rows, 1)):
            raise UserError(
                f"`{argument}` needs one value for each of the {n_rows:,} rows, and its shape is "
                f"{np.shape(values)}"
            )
        ((name, column),) = pd.DataFrame(values).reset_index(drop=True).items()
        unnamed = "label" if option == "target" else "subject"
        options[option] = options.get(option) or (name if isinstance(name, str) else unnamed)
        columns[options[option]] = column
    return pd.DataFrame(columns), options


def _as_frame(data: Any, names: Sequence[str], card: Card | None) -> pd.DataFrame:
    if not 1 <= np.ndim(data) <= 2:
        raise UserError("an array of data is [rows, columns] or [windows, channels, samples]")
    frame = pd.DataFrame(data).infer_objects()
    if not names and not all(isinstance(name, int) for name in frame.columns):
        return frame.rename(columns=str)
    return frame.set_axis(_names(frame.shape[1], names, card, "column"), axis=1)


def _names(count: int, given: Sequence[str], card: Card | None, kind: str) -> list[str]:
    """An array's columns are those that the model was trained on, or else just its inputs."""
    if given:
        if len(names := DataOptions(names=given).names) == 1:
            names = names[0].split(",")
        if len(names) != count:
            raise UserError(f"`names` has {len(names)} names, and the array {count} {kind}s")
        return list(names)
    inputs = [each.name for each in card.inputs] if card else []
    if set(inputs) <= set(numbered(count, kind)):
        return numbered(count, kind)
    if len(inputs) != count:
        raise UserError(f"the model takes {len(inputs)} {kind}s, not {count}; give `names`")
    return inputs


def _windows(x: Array, beside: pd.DataFrame, options: Options, card: Card | None) -> Dataset:
    if options.get("by"):
        raise UserError("`by` names a column, and an array of windows has none")
    names = _names(x.shape[1], options.get("names", ()), card, "channel")
    known = {name: options[name] for name in options.keys() & DataOptions.__dataclass_fields__}
    own = replace(DataOptions(**known), names=())
    if card:
        own = replace(own, regress=bool(card.quantity))
        dataset = _for_model(x, names, own.rate, card)
    else:
        dataset = from_windows(x, replace(own, names=names))
    if beside.empty:
        return dataset
    table = as_table(beside, own)
    if card:
        classes = records.model_classes(Roles(table, own), card)
    else:
        table, _, classes = records.rows_with_classes(table, own)
    rows = records.as_dataset(dataset.x[table.rows], dataset.inputs, classes, Roles(table, own))
    return replace(rows, window=dataset.window)


def _for_model(x: Array, names: list[str], rate_hz: float | None, card: Card) -> Dataset:
    if (window := card.window) is None:
        raise UserError("this model takes the rows of a table, as [rows, columns]")
    wanted = [channel.name for channel in card.inputs]
    if (
        x.shape[2] != window.samples
        or rate_hz not in (None, window.rate_hz)
        or {*wanted} - {*names}
    ):
        raise UserError(
            f"the model takes windows of {window.samples} samples at {window.rate_hz:g} Hz, of "
            f"{', '.join(wanted)}; for a whole recording, give [samples, channels]"
        )
    x = np.ascontiguousarray(x[:, [*map(names.index, wanted)]], np.float32)
    return Dataset(x, card.inputs, window, None, np.arange(len(x)), "row")
