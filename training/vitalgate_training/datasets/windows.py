"""Recordings as a `Dataset` of windows. Only one recording is in memory at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, Input, Window
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tell
from vitalgate_training.datasets import groups, leaks, records
from vitalgate_training.datasets.classes import Classes, check_classes
from vitalgate_training.datasets.cutting import Batch, cut_batches
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.timing import check_window, plan_windows
from vitalgate_training.datasets.usable import usable
from vitalgate_training.readers.names import Names, listed, name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import Recording, Request
from vitalgate_training.readers.recordings import (
    holds_signals,
    read_index,
    read_recordings,
    stem_of,
)
from vitalgate_training.readers.table import Table, Texts
from vitalgate_training.readers.tables import Roles, read_table
from vitalgate_training.readers.tabular_recording import row_name, row_windows, split_recordings

MAX_WINDOW_BYTES = 8 * 2**30
_VALUES_JUDGED = 1_000_000


def for_training(path: Path, options: DataOptions) -> Dataset:
    read = _labelled_rows if options.window == "row" else _labelled_recordings
    dataset = usable(read(path, options))
    assert dataset.labels is not None
    names, labels = np.unique(dataset.labels, return_inverse=True)
    check_classes(names.tolist(), len(dataset.x), path, options)
    channels = Names([channel.name for channel in dataset.inputs], str(path), "channel")
    vouched = [index for pattern in options.keep for index in channels.matching(pattern)]
    some = slice(None, None, max(1, dataset.x[:, 0].size // _VALUES_JUDGED))
    faults = {
        name: leaks.why_not_a_channel(name, dataset.x[some, index], labels[some])
        for index, name in enumerate(channels.all)
        if index not in vouched
    }
    leaks.stop_at(faults, path)
    return dataset


def _labelled_rows(path: Path, options: DataOptions) -> Dataset:
    if options.rate is None or holds_signals(path):
        raise UserError("--window row takes a table, and needs --rate, the samples a second")
    table = read_table(path, options).where(options.where)
    table, _, labels = records.rows_with_classes(table, options)
    # An id would stand beside the samples, not among them.
    columns = Roles(table, options).features()
    records.for_training(table, options, columns[:2] + columns[2:][-2:])
    return _from_rows(table, options, labels, options.rate)


def _labelled_recordings(path: Path, options: DataOptions) -> Dataset:
    recordings = _alike(read_recordings(path, Request(options)))
    first = next(recordings)
    window, inputs = plan_windows(first, options)
    classes = Classes(options.detect)
    every = chain([first], recordings)
    batches = (batch for one in every for batch in cut_batches(one, window, inputs, classes))
    dataset = _collect(batches, window, inputs, path)
    if dataset.labels is None or not np.count_nonzero(dataset.labels):
        raise UserError(
            f"{path} has no labels; give it a `label` column, annotations, or an index.csv "
            "with `label`, or name the column with --target"
        )
    if dataset.subjects is None and (index := read_index(path, options)) is not None:
        _stop_at_people(index)
    final = classes.final_names()
    names, codes = np.unique(dataset.labels, return_inverse=True)
    return replace(dataset, labels=np.array([final.get(name, name) for name in names])[codes])


def _stop_at_people(index: Table) -> None:
    """Without their column as the subject, one person's recordings would fall on both sides."""
    for column, name in enumerate(index.names.all):
        if leaks.names_a_person(name) and 1 < len(index.texts(column).names) < len(index):
            raise UserError(
                f"{index.source}: column {name!r} looks like a person's id; "
                f"give --subject {name!r}, or rename it if it is not one"
            )


def for_model(path: Path, card: Card, options: DataOptions) -> Dataset:
    assert card.window is not None
    found = _open(path, card, options)
    return found if isinstance(found, Dataset) else _collect(found, card.window, card.inputs, path)


def stream_for_model(path: Path, card: Card, options: DataOptions) -> Iterator[Dataset]:
    assert card.window is not None
    found = _open(path, card, options)
    if isinstance(found, Dataset):
        yield found
        return
    batch = None
    for batch in found:
        yield _as_dataset(batch.x, [batch], card.window, card.inputs)
    if batch is None:
        raise _too_short(path, card.window)


def _open(path: Path, card: Card, options: DataOptions) -> Dataset | Iterator[Batch]:
    """A table whose rows are the model's windows; else the windows of recordings."""
    window, names = card.window, [channel.name for channel in card.inputs]
    assert window is not None
    check_window(window, options)
    intervals = next(((c.name, c.interval_s) for c in card.inputs if c.interval_s), None)
    request = Request(options, names, model_rate_hz=window.rate_hz, intervals=intervals)
    if holds_signals(path):
        recordings = read_recordings(path, request)
    else:
        table = read_table(path, options, ["time", *names]).where(options.where)
        lacks_channel = len(names) == 1 and table.names.find(names[0]) is None
        if options.window == "row" or (lacks_channel and len(table.names) >= window.samples > 2):
            labels = records.model_classes(Roles(table, options), card)
            dataset = _from_rows(table, options, labels, options.rate or window.rate_hz)
            assert dataset.window is not None
            if dataset.x.shape[1:] != card.shape or dataset.window.rate_hz != window.rate_hz:
                raise UserError(
                    f"the rows of {path} have {dataset.x.shape[2]} samples, and the model takes "
                    f"{window.samples} at {window.rate_hz:g} Hz of {listed(names)}; see --ignore"
                )
            return replace(dataset, inputs=card.inputs, window=window)
        recordings = split_recordings(table, stem_of(path), request)
    classes = Classes.of_card(card)
    return (batch for one in recordings for batch in cut_batches(one, window, card.inputs, classes))


def _from_rows(table: Table, options: DataOptions, labels: Texts | None, rate_hz: float) -> Dataset:
    channel, x = row_windows(table, Request(options))
    rows, _, samples = x.shape
    return replace(
        records.as_dataset(x, (Input(channel),), labels, Roles(table, options)),
        window=Window(samples, samples, float(rate_hz)),
        recordings=np.array([row_name(row) for row in range(rows)]),
        start_s=np.zeros(rows),
        time_s=np.full(rows, (samples - 1) / rate_hz),
    )


def _alike(recordings: Iterator[Recording]) -> Iterator[Recording]:
    """Stop at a recording whose channels are not the first one's."""
    first: tuple[str, list[str]] | None = None
    for recording in recordings:
        name, channels = first = first or (recording.name, recording.channels)
        keys = sorted(map(name_key, recording.channels))
        if len(set(keys)) < len(keys):
            raise UserError(f"two channels of {recording.name} have the same name; see --rename")
        if keys != sorted(map(name_key, channels)):
            raise UserError(
                f"{name} has the channels {listed(channels)}, and {recording.name} has "
                f"{listed(recording.channels)}; pick by name with --channels"
            )
        yield recording


def _collect(
    batches: Iterable[Batch], window: Window, inputs: tuple[Input, ...], path: Path
) -> Dataset:
    """Every window, without the gaps. A bytearray grows in place, so they are never held twice."""
    samples, parts, too_slow = bytearray(), [], {}
    for batch in batches:
        if (batch.is_gap & (batch.end_s > batch.start_s)).any():
            too_slow[batch.recording] = True
        whole = ~batch.is_gap
        samples += batch.x[whole].tobytes()
        if len(samples) > MAX_WINDOW_BYTES:
            raise UserError(
                f"the windows of {path} take more than {MAX_WINDOW_BYTES >> 30} GB; "
                "lengthen --hop, lower --rate, or pick --channels"
            )
        labels = None if batch.labels is None else batch.labels[whole]
        times_s = batch.start_s[whole], batch.end_s[whole]
        parts.append(Batch(batch.recording, batch.subject, np.empty(0), whole, *times_s, labels))
    if too_slow:
        tell(f"left out windows sampled far below {window.rate_hz:g} Hz, in {listed([*too_slow])}")
    if not samples:
        raise _too_short(path, window)
    x = np.frombuffer(samples, np.float32).reshape(-1, len(inputs), window.samples)
    return _as_dataset(x, parts, window, inputs)


def _too_short(path: Path, window: Window) -> UserError:
    return UserError(
        f"{path} has no unbroken stretch of {window.samples} samples at {window.rate_hz:g} Hz, "
        "which one window needs; check its length, and --clock-unit or --rate"
    )


def _as_dataset(x: Array, parts: list[Batch], window: Window, inputs: tuple[Input, ...]) -> Dataset:
    counts = [len(part.start_s) for part in parts]
    labels = subjects = None
    if any(part.labels is not None for part in parts):
        labels = np.concatenate(
            [np.full(len(part.end_s), "") if part.labels is None else part.labels for part in parts]
        )
    if any(part.subject for part in parts):
        spellings: dict[str, str] = {}
        ids = [spellings.setdefault(text_key(p.subject or ""), p.subject or "") for p in parts]
        subjects = np.repeat(ids, counts)
    recordings = np.repeat([part.recording for part in parts], counts)
    start_s = np.concatenate([part.start_s for part in parts])
    end_s = np.concatenate([part.end_s for part in parts])
    group, grouped_by = groups.of_windows(subjects, recordings, start_s, end_s)
    return Dataset(
        x, inputs, window, labels, group, grouped_by, subjects, recordings, start_s, end_s
    )
