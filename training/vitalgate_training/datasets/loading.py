"""From a researcher's files to a `Dataset`, for training a model or for running one."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import TypeAlias

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_LOST, Card
from vitalgate_training.console import tallying
from vitalgate_training.datasets import model_windows, records, windows
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.readers.clock import running_clock
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recordings import holds_signals
from vitalgate_training.readers.stacking import read_tables
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tables import first_block

__all__ = ["DataOptions", "load_for_model", "load_for_training", "stream_for_model"]

_MIN_SAMPLES = 500
_HOW_TO_CUT = "give windows, as in `--window 4s --hop 1s`, or `--window 64` for RR intervals"

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load_for_training(
    data: Paths, options: DataOptions | None = None, max_lost: float = MAX_LOST
) -> Dataset:
    """The labelled, usable records or windows, with a full description of the inputs.

    With a `max_lost` of 0, no window bridges a hole or is padded.
    """
    paths, options = as_paths(data), options or DataOptions()
    with tallying():
        if options.window is not None:
            return windows.for_training(paths, options, max_lost)
        if signals := next(filter(holds_signals, paths), None):
            raise UserError(f"{signals} holds recordings; {_HOW_TO_CUT}")
        if start := first_block(paths[0], options, ()):  # spare reading all of a long recording
            _check_not_samples(start, options)
        return from_table(read_tables(paths, options), options)


def from_table(table: Table, options: DataOptions) -> Dataset:
    _check_not_samples(table, options)
    return records.for_training(table, options)


def _check_not_samples(table: Table, options: DataOptions) -> None:
    if any((options.hop, options.rate, options.labels, options.files)):
        raise UserError("--hop, --rate, --labels and --files are for recordings, and need --window")
    # Neighbouring samples on both sides of a split would make any score meaningless.
    clock = running_clock(table, options) if len(table) >= _MIN_SAMPLES else None
    if clock is not None and clock not in table.names.select(options.keep, "--keep"):
        raise UserError(
            f"{table.source} looks like a recording; {_HOW_TO_CUT}. If each row is a case of its "
            f"own, give --ignore {table.names[clock]!r}, or --keep"
        )


def load_for_model(data: Paths, card: Card, options: DataOptions | None = None) -> Dataset:
    """Every record or window, as the model takes it, with labels where the data has them."""
    paths, options = as_paths(data), options_for(card, options)
    with tallying():
        if card.window is not None:
            return model_windows.for_model(paths, card, options)
        if signals := next(filter(holds_signals, paths), None):
            raise UserError(f"{signals} holds recordings, and this model takes the rows of a table")
        if options.labels:
            raise UserError("--labels is for recordings; give a table's labels as a column")
        table = read_tables(paths, options, [column.name for column in card.inputs])
        return records.for_model(table, card, options)


def stream_for_model(
    path: str | Path, card: Card, options: DataOptions | None = None
) -> Iterator[Dataset]:
    """The same in parts of bounded size, and with a window of NaN for each gap in a recording."""
    if card.window is None:
        yield load_for_model(path, card, options)
        return
    with tallying():
        yield from model_windows.stream_for_model(Path(path), card, options_for(card, options))


def options_for(card: Card, options: DataOptions | None) -> DataOptions:
    """The card says whether the labels are numbers."""
    options = options or DataOptions()
    if options.regress and not card.quantity:
        raise UserError("this model gives classes, and no number; leave out --regress")
    return replace(options, regress=True) if card.quantity else options


def as_paths(data: Paths) -> list[Path]:
    """No path may lie in another, or the same rows would fall on both sides of a split."""
    paths = [Path(data)] if isinstance(data, str | os.PathLike) else list(map(Path, data))
    if not paths:
        raise UserError("give at least one file or folder of data")
    for inner, outer in permutations(paths, 2):
        if inner.resolve().is_relative_to(outer.resolve()):
            raise UserError(f"{inner} is given twice, by itself and as {outer} or a part of it")
    return paths
