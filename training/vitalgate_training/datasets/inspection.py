"""`vitalgate inspect DATA`: how data is read, and what training would make of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import MAX_LOST
from vitalgate_training.console import listening, tallying
from vitalgate_training.datasets import loading, windows
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.timing import interval_units_s, mean_rate_hz
from vitalgate_training.readers.dates import DATED_FROM_S
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recording import ChannelGroup, ReadRequest, Recording
from vitalgate_training.readers.recordings import is_recording, table_or_recordings
from vitalgate_training.readers.roles import Roles
from vitalgate_training.readers.table import Table

_FIRST_VALUES = 3


def inspect_data(path: Path, options: DataOptions) -> dict[str, Any]:
    """Data that cannot be read raises `UserError`. Data that cannot be trained on says why."""
    with listening() as notices, tallying():
        read = table_or_recordings(path, ReadRequest(options), lambda t: is_recording(t, options))
        if not isinstance(read, Table):
            found = _of_recordings(read, path, options)
        elif options.window == "row":
            found = _of_table(read, options, lambda: loading.load_for_training(path, options))
        else:
            found = _of_table(read, options, lambda: loading.from_table(read, options))
    if options.regress:  # a count for each value would say nothing
        found = {key: item for key, item in found.items() if not key.startswith("label_")}
    return found | {"notices": list(dict.fromkeys(notices))}


def _of_table(table: Table, options: DataOptions, load: Callable[[], Dataset]) -> dict[str, Any]:
    roles, columns = Roles(table, options), []
    for at in roles.features():
        numbers, categories = roles.feature(at)
        held = {"first": _first(numbers)} if categories is None else {"categories": categories}
        missing = float(np.isnan(numbers).mean())
        columns.append(
            {"name": table.names[at], "unit": table.units.get(at), **held, "missing": missing}
        )
    labels, subjects = roles.labels(), roles.subjects
    return {
        "rows": len(table),
        "columns": columns,
        "subjects": list(subjects.names) if subjects else [],
        "label_rows": dict(Counter(labels.spelled().tolist()).most_common()) if labels else {},
        "training": _training(load),
    }


def _of_recordings(read: Iterator[Recording], path: Path, options: DataOptions) -> dict[str, Any]:
    totals = _Totals()
    recordings = totals.counting(read)

    def load() -> Dataset:
        if options.window is None:
            raise UserError("it needs windows, as in `--window 4s`, or `--window 64` for beats")
        cut = windows.labelled_windows(recordings, [path], options, MAX_LOST)
        return windows.checked(cut, [path], options)

    training = _training(load)
    for _ in recordings:  # count those that training did not reach
        pass
    if totals.failure:
        raise totals.failure
    return totals.summary() | {"training": training}


def _training(load: Callable[[], Dataset]) -> dict[str, Any]:
    try:
        dataset = load()
    except UserError as error:
        return {"stops": str(error)}
    assert dataset.labels is not None
    window = dataset.window
    return {
        "window": window
        and {n: getattr(window, n) for n in ("samples", "hop", "rate_hz", "events")},
        **(
            {"number": _range_of(dataset.values)}
            if dataset.quantity
            else {"classes": dict(Counter(dataset.labels.tolist()).most_common())}
        ),
        "grouped_by": dataset.grouped_by,
        "groups": len(np.unique(dataset.groups)),
    }


def _range_of(values: Any) -> dict[str, float]:
    low, median, high = np.quantile(values, [0, 0.5, 1]).tolist()
    return {"rows": len(values), "lowest": low, "median": median, "highest": high}


@dataclass
class _Totals:
    """Sums over recordings, which are not kept."""

    seconds: list[float] = field(default_factory=list)
    start_s: float | None = None
    subjects: set[str] = field(default_factory=set)
    channels: dict[str, dict[str, Any]] = field(default_factory=dict)
    label_s: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    failure: UserError | None = None

    def counting(self, recordings: Iterator[Recording]) -> Iterator[Recording]:
        try:
            for recording in recordings:
                self._add(recording)
                yield recording
        except UserError as error:
            self.failure = error
            raise

    def summary(self) -> dict[str, Any]:
        channels = [c | {"missing": c["missing"] / c["samples"]} for c in self.channels.values()]
        start = self.start_s and datetime.fromtimestamp(self.start_s, UTC).isoformat(" ")
        return {
            "recordings": len(self.seconds),
            "hours": sum(self.seconds) / 3600,
            "shortest_s": min(self.seconds),
            "longest_s": max(self.seconds),
            "start": start,
            "channels": channels,
            "subjects": sorted(self.subjects),
            "label_hours": {name: s / 3600 for name, s in sorted(self.label_s.items()) if s > 0},
        }

    def _add_channels(self, group: ChannelGroup) -> None:
        ticks = group.rate_hz or group.times_s[-1] > group.times_s[0]
        rates_hz = {float(f"{mean_rate_hz(group):.4g}")} if ticks else set()
        each = zip(group.names, group.units, group.values.T, interval_units_s(group), strict=True)
        for name, unit, values, interval_s in each:
            new: dict[str, Any] = {"name": name, "unit": unit, "events": bool(interval_s)}
            counts = {"recordings": 0, "samples": 0, "missing": 0, "first": _first(values)}
            channel = self.channels.setdefault(name, new | {"rates_hz": []} | counts)
            channel["rates_hz"] = sorted(rates_hz.union(channel["rates_hz"]))
            channel["recordings"] += 1
            channel["samples"] += len(values)
            channel["missing"] += int(np.isnan(values).sum())

    def _add(self, recording: Recording) -> None:
        for group in recording.groups:
            self._add_channels(group)
        times_s = recording.fastest.times_s
        ticks = times_s[-1] > times_s[0]
        step_s = 1 / mean_rate_hz(recording.fastest) if ticks else 0.0
        self.seconds.append(len(times_s) * step_s)
        dated_s = recording.span_s[0] + (recording.zero_s or 0)
        if dated_s > DATED_FROM_S:
            self.start_s = min(dated_s, self.start_s or dated_s)
        self.subjects |= {recording.subject} if recording.subject else set()
        labels, lasts_s = np.array([""]), np.array(self.seconds[-1:])
        if listed := recording.listed_labels:
            labels = listed.spelled()
            lasts_s = np.full(len(labels), self.seconds[-1] / len(labels))
        elif episodes := recording.episodes:
            labels = np.append("", episodes.labels.spelled())
            lasts_s = np.diff([0, *episodes.first_samples(times_s), len(times_s)]) * step_s
        for label, seconds in zip(labels.tolist(), lasts_s.tolist(), strict=True):
            self.label_s[label] += seconds


def _first(values: Any) -> list[float | None]:
    return [None if np.isnan(value) else float(f"{value:.7g}") for value in values[:_FIRST_VALUES]]
