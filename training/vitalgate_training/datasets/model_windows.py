"""Recordings as the windows that a finished model takes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card
from vitalgate_training.console import tell
from vitalgate_training.datasets import records
from vitalgate_training.datasets.classes import Classes
from vitalgate_training.datasets.collecting import (
    as_dataset,
    collect,
    from_rows,
    named,
    read_all,
    too_short,
)
from vitalgate_training.datasets.cutting import Batch, cut_batches
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.timing import check_window
from vitalgate_training.readers.names import listed
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest
from vitalgate_training.readers.recordings import table_or_recordings
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table


def for_model(paths: Sequence[Path], card: Card, options: DataOptions) -> Dataset:
    assert card.window is not None
    found = _open(paths, card, options)
    if isinstance(found, Dataset):
        return found
    dataset = collect(found, card.window, card.inputs, named(paths))
    if dataset.labels is not None and (unlabelled := np.count_nonzero(dataset.labels == "")):
        tell(f"{unlabelled:,} of {len(dataset.x):,} windows have no label")
    return dataset


def stream_for_model(path: Path, card: Card, options: DataOptions) -> Iterator[Dataset]:
    assert card.window is not None
    found = _open([path], card, options)
    if isinstance(found, Dataset):
        yield found
        return
    batch = None
    for batch in found:
        yield replace(as_dataset(batch.x, [batch], card.window, card.inputs), reasons=batch.reasons)
    if batch is None:
        raise too_short(str(path), card.window)


def _open(paths: Sequence[Path], card: Card, options: DataOptions) -> Dataset | Iterator[Batch]:
    """A table whose rows are the model's windows; else the windows of recordings."""
    window, names = card.window, [channel.name for channel in card.inputs]
    assert window is not None
    check_window(window, options)
    intervals = next(((c.name, c.interval_s) for c in card.inputs if c.interval_s), None)
    request = ReadRequest(
        options,
        names,
        model_rate_hz=window.rate_hz,
        is_own_model=not card.about,
        intervals=intervals,
        model_detect=card.decision.detect,
    )

    def are_samples(table: Table) -> bool:
        lacks_channel = len(names) == 1 and table.names.find(names[0]) is None
        is_wide = len(table.names) >= window.samples > 2
        return not (options.window == "row" or (lacks_channel and is_wide))

    path, *others = paths
    read = read_all(paths, request) if others else table_or_recordings(path, request, are_samples)
    if isinstance(read, Table):
        return _rows_as_windows(read, card, options)
    classes = Classes.of_card(card)
    return (
        batch for one in read for batch in cut_batches(one, window, card.inputs, classes, pad=True)
    )


def _rows_as_windows(table: Table, card: Card, options: DataOptions) -> Dataset:
    window, labels = card.window, records.model_classes(Roles(table, options), card)
    assert window is not None
    dataset = from_rows(table, options, labels, rate_hz := options.rate or window.rate_hz)
    if dataset.x.shape[1:] != card.shape or rate_hz != window.rate_hz:
        names = listed([channel.name for channel in card.inputs])
        raise UserError(
            f"the rows of {table.source} have {dataset.x.shape[2]} samples, and the model takes "
            f"{window.samples} at {window.rate_hz:g} Hz of {names}; see --ignore"
        )
    return replace(dataset, inputs=card.inputs, window=window)
