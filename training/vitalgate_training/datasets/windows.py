"""Recordings as labelled windows to train on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.datasets import leaks, records
from vitalgate_training.datasets.channels import described
from vitalgate_training.datasets.classes import USUAL, Classes, check_classes, quantity_named
from vitalgate_training.datasets.collecting import collect, from_rows, named, read_all
from vitalgate_training.datasets.cutting import cut_batches
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import strata
from vitalgate_training.datasets.timing import plan_windows
from vitalgate_training.datasets.usable import usable
from vitalgate_training.readers.folders import check_people_are_subjects
from vitalgate_training.readers.names import Names, listed, name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ReadRequest, Recording
from vitalgate_training.readers.recordings import holds_signals
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.stacking import read_tables

_VALUES_JUDGED = 1_000_000


def for_training(paths: Sequence[Path], options: DataOptions, max_lost: float) -> Dataset:
    """Windows bridge holes up to the share `max_lost`, as a gateway's would."""
    if options.window == "row":
        return checked(_labelled_rows(paths, options), paths, options)
    recordings = read_all(paths, ReadRequest(options))
    return checked(labelled_windows(recordings, paths, options, max_lost), paths, options)


def checked(dataset: Dataset, paths: Sequence[Path], options: DataOptions) -> Dataset:
    """The usable windows, if they make classes and no channel gives those away."""
    path, dataset = named(paths), usable(dataset)
    if not len(dataset.x):
        assert dataset.window is not None
        raise UserError(
            f"every labelled window of {path} is flat or mostly missing, at "
            f"{dataset.window.rate_hz:g} Hz; check --channels, --window and --clock-unit"
        )
    assert dataset.labels is not None
    names, labels = np.unique(dataset.labels, return_inverse=True)
    check_classes(names.tolist(), len(dataset.x), path, options)
    if options.regress:
        labels = strata(dataset.values)
        name = str(options.target or "label")
        dataset = replace(dataset, quantity=quantity_named("label" if name.isdecimal() else name))
    _stop_at_leaks(dataset, labels, options, path)
    return replace(dataset, inputs=described(dataset))


def _stop_at_leaks(dataset: Dataset, labels: Array, options: DataOptions, source: str) -> None:
    channels = Names([channel.name for channel in dataset.inputs], source, "channel")
    vouched = [index for pattern in options.keep for index in channels.matching(pattern)]
    some, faults = slice(None, None, max(1, dataset.x[:, 0].size // _VALUES_JUDGED)), {}
    for index, name in enumerate(channels.all):
        if index in vouched:
            continue
        x = dataset.x[some, index]
        if options.regress and np.allclose(x.mean(1), targets := dataset.values[some], 1e-6, 0):
            faults[name] = leaks.why_not_for_number(name, x.mean(1, float), targets)
        else:
            faults[name] = leaks.why_not_a_channel(name, x, labels[some])
    leaks.stop_at(faults, source)


def _labelled_rows(paths: Sequence[Path], options: DataOptions) -> Dataset:
    if options.rate is None or any(map(holds_signals, paths)):
        raise UserError("--window row takes a table, and needs --rate, the samples a second")
    table = read_tables(paths, options)
    table, _, labels = records.rows_with_classes(table, options)
    # A column of ids would come before or after the samples, and not between them.
    columns = Roles(table, options).features()
    records.for_training(table, options, columns[:2] + columns[2:][-2:])
    return from_rows(table, options, labels, options.rate)


def labelled_windows(
    recordings: Iterator[Recording], paths: Sequence[Path], options: DataOptions, max_lost: float
) -> Dataset:
    recordings = _alike(recordings)
    first = next(recordings)
    window, inputs = plan_windows(first, options)
    classes = Classes.for_training(options)
    bridging = msgspec.structs.replace(window, max_lost=max_lost)
    batches = (
        batch
        for one in chain([first], recordings)
        for batch in cut_batches(one, bridging, inputs, classes, pad=max_lost > 0)
    )
    dataset = collect(batches, window, inputs, named(paths))
    if options.normal and (dataset.labels is None or not np.count_nonzero(dataset.labels)):
        dataset = replace(dataset, labels=np.full(len(dataset.x), USUAL), spans={})
    if dataset.labels is None or not np.count_nonzero(dataset.labels):
        raise UserError(
            f"{named(paths)} has no labels; name their column with --target or their file with "
            "--labels, or take them from the paths, as in --files '{label}/*.csv'"
        )
    if dataset.subjects is None or (len(paths) > 1 and not options.subject):
        for path in paths:
            check_people_are_subjects(path, options)
    final = classes.final_names()
    names, codes = np.unique(dataset.labels, return_inverse=True)
    return replace(dataset, labels=np.array([final.get(name, name) for name in names])[codes])


def _alike(recordings: Iterator[Recording]) -> Iterator[Recording]:
    """Stop at a recording whose channels are not the first one's."""
    first: tuple[str, list[str]] | None = None
    for recording in recordings:
        name, channels = first = first or (recording.name, recording.channels)
        keys = sorted(map(name_key, recording.channels))
        if len(set(keys)) < len(keys):
            twice = next(name for name in recording.channels if keys.count(name_key(name)) > 1)
            raise UserError(
                f"two channels of {recording.name} are called {twice!r}; pick with --channels or "
                "--ignore, or give one another name with --rename"
            )
        if keys != sorted(map(name_key, channels)):
            raise UserError(
                f"{name} has the channels {listed(channels)}, and {recording.name} has "
                f"{listed(recording.channels)}; pick with --channels, or with --files"
            )
        yield recording
