"""Cut a recording into a model's windows, a batch at a time."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.recorded import RecordedTrack, cut_recording
from vitalgate_edge.signal.windows import Cut
from vitalgate_training.console import tally
from vitalgate_training.datasets.channels import scale_for
from vitalgate_training.datasets.classes import Classes
from vitalgate_training.datasets.dataset import LabelSpans
from vitalgate_training.datasets.window_labels import Majority, labeller
from vitalgate_training.readers.lazy import LazyRows
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import Recording

_VALUES_PER_BATCH = 2**20
# Jitter, or a slower channel, may leave a recording a little shorter than its stamps say.
_SPARE_SHARES = (0.0, 0.01, 0.1)


class Batch(NamedTuple):
    """Consecutive windows of one recording."""

    recording: str
    subject: str | None
    x: Array
    """A gap is a window of NaN."""
    is_gap: Array
    start_s: Array
    end_s: Array
    labels: Array | None
    reasons: Array
    """Why each gap is one; None for a window."""
    spans: LabelSpans | None
    """Those of the whole recording."""
    traits: Sequence[str]


def cut_batches(
    recording: Recording, window: Window, inputs: Sequence[Input], classes: Classes, pad: bool
) -> Iterator[Batch]:
    """With `pad`, a recording that is shorter than the window makes one, which ends in NaN."""
    cuts = _cuts(recording, window, inputs, pad)
    label = labeller(recording, window, classes)
    spans = label.spans if isinstance(label, Majority) else None
    gap = np.full((len(inputs), window.samples), np.nan, np.float32)
    while batch := list(islice(cuts, max(1, _VALUES_PER_BATCH // gap.size))):
        is_gap = np.array([cut.x is None for cut in batch])
        start_s, end_s = np.array([cut[:2] for cut in batch]).T
        x = np.stack([gap if cut.x is None else cut.x for cut in batch])
        labels = np.where(is_gap, "", label(start_s, end_s)) if label else None
        reasons = np.array([cut.reason for cut in batch], object)
        yield Batch(
            recording.name,
            recording.subject,
            x,
            is_gap,
            start_s,
            end_s,
            labels,
            reasons,
            spans,
            recording.traits,
        )


def _cuts(
    recording: Recording, window: Window, inputs: Sequence[Input], pad: bool
) -> Iterator[Cut]:
    signals, has_window = _signals(recording, inputs), False
    for cut in cut_recording(window, inputs, signals):
        has_window |= cut.end_s > cut.start_s
        if cut.x is None:
            tally(recording.name, f"no window in {{count}} places: {cut.reason}", 1)
        yield cut
    if not has_window and pad and (cut_short := _padded(window, inputs, signals)):
        tally(recording.name, "shorter than the window, which is padded as missing")
        yield cut_short
    elif not has_window:
        tally(recording.name, "left out, since no unbroken stretch is as long as the window")


def _padded(window: Window, inputs: Sequence[Input], signals: list[RecordedTrack]) -> Cut | None:
    """The longest window that the recording fills, if it is short and not merely broken."""
    times_s = [signal.times_s for signal in signals]
    shared_s = min(t[-1] for t in times_s) - max(t[0] for t in times_s)
    fills = max(map(len, times_s)) if window.events else round(shared_s * window.rate_hz) + 1
    if fills > window.samples * (1 + _SPARE_SHARES[-1]) or (
        window.timed and shared_s > window.length_s
    ):
        return None
    for spare in _SPARE_SHARES:
        if (samples := min(math.floor(fills * (1 - spare)), window.samples - 1)) >= 2:
            short = replace(window, samples=samples, hop=samples, timed=False)
            for cut in cut_recording(short, inputs, signals):
                if cut.x is not None:
                    padding = ((0, 0), (0, window.samples - samples))
                    return cut._replace(x=np.pad(cut.x, padding, constant_values=np.nan))
    return None


def _signals(recording: Recording, inputs: Sequence[Input]) -> list[RecordedTrack]:
    names = Names([channel.name for channel in inputs], recording.name, "channel")
    signals = []
    for group in recording.groups:
        channels = tuple(names.one(name, "--channels") for name in group.names)
        units = zip(group.units, channels, strict=True)
        scales = np.array(
            [scale_for(unit, inputs[at], recording.name) for unit, at in units], np.float32
        )
        values = group.values if (scales == 1).all() else _scaled(group.values, scales)
        signals.append(RecordedTrack(channels, group.times_s, values))
    return signals


def _scaled(values: Array, scales: Array) -> Array:
    """Scaled as it is read, so that a long recording is not held twice."""
    return cast(Array, LazyRows(len(values), lambda start, stop: values[start:stop] * scales))
