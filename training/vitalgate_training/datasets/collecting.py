"""Gather windows into a `Dataset`. Only one recording is in memory at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.model.categories import text_key
from vitalgate_training.datasets import groups, records
from vitalgate_training.datasets.cutting import Batch
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.readers.categories import Texts
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.paths import stem_of
from vitalgate_training.readers.recording import ReadRequest, Recording
from vitalgate_training.readers.recordings import read_recordings
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.tabular_recording import row_name, row_windows

MAX_WINDOW_BYTES = 8 * 2**30


def read_all(paths: Sequence[Path], request: ReadRequest) -> Iterator[Recording]:
    """Where there are several data sets, each recording's name starts with its own."""
    names = [stem_of(path) for path in paths]
    for path, name in zip(paths, names, strict=True):
        prefix = name if names.count(name) == 1 else path.as_posix()
        for one in read_recordings(path, request):
            yield replace(one, name=f"{prefix}/{one.name}") if len(paths) > 1 else one


def named(paths: Sequence[Path]) -> str:
    return " and ".join(map(str, paths))


def from_rows(table: Table, options: DataOptions, labels: Texts | None, rate_hz: float) -> Dataset:
    channel, x = row_windows(table, ReadRequest(options))
    rows, _, samples = x.shape
    return replace(
        records.as_dataset(x, (Input(channel),), labels, Roles(table, options)),
        window=Window(samples, samples, float(rate_hz)),
        recordings=np.array([row_name(row) for row in range(rows)]),
        start_s=np.zeros(rows),
        time_s=np.full(rows, (samples - 1) / rate_hz),
    )


def collect(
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
        raise too_short(path, window, reason)
    x = np.frombuffer(samples, np.float32).reshape(-1, len(inputs), window.samples)
    return as_dataset(x, parts, window, inputs)


def too_short(path: str, window: Window, reason: str | None = None) -> UserError:
    why = f" ({reason})" if reason else ""
    return UserError(
        f"{path} has no unbroken stretch of {window.samples} samples at {window.rate_hz:g} Hz, "
        f"which one window needs{why}; check its length, and --clock-unit or --rate"
    )


def as_dataset(x: Array, parts: list[Batch], window: Window, inputs: tuple[Input, ...]) -> Dataset:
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
    spans = {part.recording: part.spans for part in parts if part.spans}
    traits = np.repeat([part.traits for part in parts], counts, 0) if parts[0].traits else None
    return replace(dataset, spans=spans, traits=traits)
