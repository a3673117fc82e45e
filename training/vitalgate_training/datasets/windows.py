"""Recordings as a `Dataset` of windows. Only one recording is in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, Input, Window
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tell
from vitalgate_training.datasets import groups, leaks, records
from vitalgate_training.datasets.channels import described
from vitalgate_training.datasets.classes import Classes, check_classes, quantity_named
from vitalgate_training.datasets.cutting import Batch, cut_batches
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import strata
from vitalgate_training.datasets.timing import check_window, plan_windows
from vitalgate_training.datasets.usable import usable
from vitalgate_training.readers.folders import unnamed_people
from vitalgate_training.readers.names import Names, listed, name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.paths import stem_of
from vitalgate_training.readers.recording import Recording, Request
from vitalgate_training.readers.recordings import holds_signals, read_recordings
from vitalgate_training.readers.stacking import stacked
from vitalgate_training.readers.table import Table, Texts
from vitalgate_training.readers.tables import Roles, read_table
from vitalgate_training.readers.tabular_recording import row_name, row_windows

MAX_WINDOW_BYTES = 8 * 2**30
_VALUES_JUDGED = 1_000_000


def for_training(paths: Sequence[Path], options: DataOptions, max_lost: float) -> Dataset:
    """Windows bridge holes up to the share `max_lost`, as a gateway's would."""
    if options.window == "row":
        return checked(_labelled_rows(paths, options), paths, options)
    recordings = read_all(paths, Request(options))
    return checked(labelled_windows(recordings, paths, options, max_lost), paths, options)


def read_all(paths: Sequence[Path], request: Request) -> Iterator[Recording]:
    """Where there are several data sets, each recording's name starts with its own."""
    names = [stem_of(path) for path in paths]
    for path, name in zip(paths, names, strict=True):
        prefix = name if names.count(name) == 1 else path.as_posix()
        for one in read_recordings(path, request):
            yield replace(one, name=f"{prefix}/{one.name}") if len(paths) > 1 else one


def checked(dataset: Dataset, paths: Sequence[Path], options: DataOptions) -> Dataset:
    """The usable windows, if they make classes and no channel gives those away."""
    path, dataset = _named(paths), usable(dataset)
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
    channels = Names([channel.name for channel in dataset.inputs], str(path), "channel")
    vouched = [index for pattern in options.keep for index in channels.matching(pattern)]
    some = slice(None, None, max(1, dataset.x[:, 0].size // _VALUES_JUDGED))
    faults = {
        name: leaks.why_not_a_channel(name, dataset.x[some, index], labels[some])
        for index, name in enumerate(channels.all)
        if index not in vouched
    }
    for index, name in enumerate(channels.all) if options.regress else ():
        x = dataset.x[some, index]
        if index not in vouched and np.allclose(x.mean(1), dataset.values[some], 1e-6, 0):
            faults[name] = leaks.why_not_beside(name, x.mean(1, float), dataset.values[some])
    leaks.stop_at(faults, path)
    return replace(dataset, inputs=described(dataset))


def _labelled_rows(paths: Sequence[Path], options: DataOptions) -> Dataset:
    if options.rate is None or any(map(holds_signals, paths)):
        raise UserError("--window row takes a table, and needs --rate, the samples a second")
    table = stacked([read_table(path, options).where(options.where) for path in paths])
    table, _, labels = records.rows_with_classes(table, options)
    # An id would stand beside the samples, not among them.
    columns = Roles(table, options).features()
    records.for_training(table, options, columns[:2] + columns[2:][-2:])
    return _from_rows(table, options, labels, options.rate)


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
    dataset = _collect(batches, window, inputs, _named(paths))
    if dataset.labels is None or not np.count_nonzero(dataset.labels):
        raise UserError(
            f"{_named(paths)} has no labels; name their column with --target or their file with "
            "--labels, or take them from the paths, as in --files '{label}/*.csv'"
        )
    for path in (
        paths if dataset.subjects is None or (len(paths) > 1 and not options.subject) else ()
    ):
        # Without that column as the subject, one person's recordings would fall on both sides.
        if people := unnamed_people(path, options):
            raise UserError(
                f"{people[0]}: column {people[1]!r} looks like a person's id; "
                f"give --subject {people[1]!r}, or rename it if it is not one"
            )
    final = classes.final_names()
    names, codes = np.unique(dataset.labels, return_inverse=True)
    return replace(dataset, labels=np.array([final.get(name, name) for name in names])[codes])


def for_model(paths: Sequence[Path], card: Card, options: DataOptions) -> Dataset:
    assert card.window is not None
    found = _open(paths, card, options)
    if isinstance(found, Dataset):
        return found
    dataset = _collect(found, card.window, card.inputs, _named(paths))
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
        yield replace(
            _as_dataset(batch.x, [batch], card.window, card.inputs), reasons=batch.reasons
        )
    if batch is None:
        raise _too_short(str(path), card.window)


def _open(paths: Sequence[Path], card: Card, options: DataOptions) -> Dataset | Iterator[Batch]:
    """A table whose rows are the model's windows; else the windows of recordings."""
    window, names = card.window, [channel.name for channel in card.inputs]
    assert window is not None
    check_window(window, options)
    intervals = next(((c.name, c.interval_s) for c in card.inputs if c.interval_s), None)
    request = Request(
        options,
        names,
        model_rate_hz=window.rate_hz,
        intervals=intervals,
        model_detect=card.decision.detect,
    )
    path, *others = paths
    if others or holds_signals(path):
        recordings = read_all(paths, request)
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
        recordings = read_recordings(path, request, table)
    classes = Classes.of_card(card)
    return (
        batch
        for one in recordings
        for batch in cut_batches(one, window, card.inputs, classes, pad=True)
    )


def _named(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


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


def _collect(
    batches: Iterable[Batch], window: Window, inputs: tuple[Input, ...], path: str
) -> Dataset:
    """Every window, without the gaps. A bytearray grows in place, so they are never held twice."""
    samples, parts, reason = bytearray(), [], None
    for batch in batches:
        whole = ~batch.is_gap
        samples += batch.x[whole].tobytes()
        if len(samples) > MAX_WINDOW_BYTES:
            raise UserError(
                f"the windows of {path} take more than {MAX_WINDOW_BYTES >> 30} GB; "
                "lengthen --hop, lower --rate, or pick --channels"
            )
        reason = next(filter(None, batch.reasons), reason)
        parts.append(
            batch._replace(
                x=np.empty(0),
                start_s=batch.start_s[whole],
                end_s=batch.end_s[whole],
                labels=None if batch.labels is None else batch.labels[whole],
            )
        )
    if not samples:
        raise _too_short(path, window, reason)
    x = np.frombuffer(samples, np.float32).reshape(-1, len(inputs), window.samples)
    return _as_dataset(x, parts, window, inputs)


def _too_short(path: str, window: Window, reason: str | None = None) -> UserError:
    why = f" ({reason})" if reason else ""
    return UserError(
        f"{path} has no unbroken stretch of {window.samples} samples at {window.rate_hz:g} Hz, "
        f"which one window needs{why}; check its length, and --clock-unit or --rate"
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
    dataset = Dataset(
        x, inputs, window, labels, group, grouped_by, subjects, recordings, start_s, end_s
    )
    return replace(dataset, spans={part.recording: part.spans for part in parts if part.spans})
