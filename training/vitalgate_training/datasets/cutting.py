"""Cut a recording into a model's windows, and label each."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.recorded import Signal, cut_recording
from vitalgate_edge.signal.windows import Cut
from vitalgate_training.console import tally
from vitalgate_training.datasets.channels import scale_for
from vitalgate_training.datasets.classes import Classes, Numbers
from vitalgate_training.datasets.dataset import Spans
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import Episodes, Recording
from vitalgate_training.readers.table import Texts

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
    spans: Spans | None
    """Those of the whole recording."""


def cut_batches(
    recording: Recording, window: Window, inputs: Sequence[Input], classes: Classes, pad: bool
) -> Iterator[Batch]:
    """With `pad`, a recording that is shorter than the window makes one, which ends in NaN."""
    cuts = _cuts(recording, window, inputs, pad)
    label = _labeller(recording, window, classes)
    spans = label.spans if isinstance(label, _Majority) else None
    gap = np.full((len(inputs), window.samples), np.nan, np.float32)
    while batch := list(islice(cuts, max(1, _VALUES_PER_BATCH // gap.size))):
        is_gap = np.array([cut.x is None for cut in batch])
        start_s, end_s = np.array([cut[:2] for cut in batch]).T
        x = np.stack([gap if cut.x is None else cut.x for cut in batch])
        labels = np.where(is_gap, "", label(start_s, end_s)) if label else None
        reasons = np.array([cut.reason for cut in batch], object)
        yield Batch(
            recording.name, recording.subject, x, is_gap, start_s, end_s, labels, reasons, spans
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


def _padded(window: Window, inputs: Sequence[Input], signals: list[Signal]) -> Cut | None:
    """The longest window that the recording fills, if it is short and not merely broken."""
    times_s = [signal.times_s for signal in signals]
    shared_s = min(t[-1] for t in times_s) - max(t[0] for t in times_s)
    fills = max(map(len, times_s)) if window.events else round(shared_s * window.rate_hz) + 1
    if fills > window.samples * (1 + _SPARE_SHARES[-1]) or (
        window.timed and shared_s > window.samples / window.rate_hz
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


def _signals(recording: Recording, inputs: Sequence[Input]) -> list[Signal]:
    names = Names([channel.name for channel in inputs], recording.name, "channel")
    signals = []
    for group in recording.groups:
        channels = tuple(names.one(name, "--channels") for name in group.names)
        units = zip(group.units, channels, strict=True)
        scales = np.array(
            [scale_for(unit, inputs[at], recording.name) for unit, at in units], np.float32
        )
        values = group.values if (scales == 1).all() else group.values * scales
        signals.append(Signal(channels, group.times_s, values))
    return signals


def _labeller(
    recording: Recording, window: Window, classes: Classes
) -> Callable[[Array, Array], Array] | None:
    """What gives the class of each span, from its start and its end."""
    times_s, listed = recording.fastest.times_s, recording.listed_labels
    summary = _Mean if isinstance(classes, Numbers) else _Majority
    if listed is None:
        return summary(times_s, recording.episodes, classes) if recording.episodes else None
    if len(listed.codes) == len(times_s):
        return summary(times_s, Episodes(times_s, listed), classes)
    first_s, last_s = recording.span_s
    samples = round((last_s - first_s) * window.rate_hz) + 1
    windows = (samples - window.samples) // window.hop + 1
    if window.events or abs(len(listed.codes) - windows) > 1:
        raise UserError(
            f"{recording.name} has {len(listed.codes):,} labels without times, which is not one "
            f"for each sample or window ({max(0, windows):,}); give them a `start` column, or "
            "the --window and --hop that they were made for"
        )
    names = np.append(_class_names(listed, listed.codes >= 0, classes), "")

    def in_turn(start_s: Array, _end_s: Array) -> Array:
        places = np.round((start_s - first_s) * window.rate_hz / window.hop).astype(int)
        return np.asarray(names[places.clip(0, len(names) - 1)])

    return in_turn


def _class_names(labels: Texts, used: Array, classes: Classes) -> Array:
    """The class of each. A label that is never used is not made a class."""
    classes.keep_apart(labels.alike())
    codes = set(labels.codes[used].tolist())
    names = [classes.of(name) if code in codes else "" for code, name in enumerate(labels.names)]
    return np.asarray(np.array([*names, ""])[labels.codes])


class _Spans:
    """Sums up the labels of the samples in each span."""

    def __init__(self, times_s: Array, labelled: Episodes, classes: Classes) -> None:
        self._times_s = times_s
        # Annotations are given in rounded seconds, and must not miss their own sample.
        edges = np.searchsorted(times_s, np.maximum.accumulate(labelled.starts_s) - 1e-7)
        self._edges = np.concatenate(([0], edges, [len(times_s)]))
        self._sizes = self._edges[1:] - self._edges[:-1]
        names = _class_names(labelled.labels, self._sizes[1:] > 0, classes)
        self._labels = np.concatenate(([""], names))

    def _running(self, values: Array) -> Array:
        """At each edge, the sum over the samples so far of a value for each episode."""
        return np.concatenate(([0], (self._sizes * values).cumsum()))

    def _sums(self, running: Sequence[Array], start_s: Array, end_s: Array) -> Array:
        """[running sums, spans]."""
        first = np.searchsorted(self._times_s, start_s).clip(max=len(self._times_s) - 1)
        # A short window may lie between two bursts of stamps, and belongs to the later one.
        span = [first, np.maximum(self._times_s.searchsorted(end_s, "right"), first + 1)]
        so_far = np.array([np.interp(span, self._edges, each) for each in running])
        return np.asarray(so_far[:, 1] - so_far[:, 0])


class _Majority(_Spans):
    """Gives a span the class of most of its samples."""

    def __init__(self, times_s: Array, labelled: Episodes, classes: Classes) -> None:
        super().__init__(times_s, labelled, classes)
        # A tie goes to the first of these: to a label before none, and against an alarm.
        names = sorted(set(self._labels), key=lambda name: (not name, name != classes.rest, name))
        self._names = np.array(names)
        filled = self._sizes > 0
        firsts, stops = self._edges[:-1][filled], self._edges[1:][filled]
        self.spans = Spans.of(times_s[firsts], times_s[stops - 1], self._labels[filled])
        self._counts = [self._running(self._labels == name) for name in names]

    def __call__(self, start_s: Array, end_s: Array) -> Array:
        labels: Array = self._names[self._sums(self._counts, start_s, end_s).argmax(0)]
        return labels


class _Mean(_Spans):
    """Gives a span the mean of the numbers that its samples have. A reference may be sparse."""

    def __init__(self, times_s: Array, labelled: Episodes, classes: Classes) -> None:
        super().__init__(times_s, labelled, classes)
        known = self._labels != ""
        values = np.where(known, self._labels, "0").astype(float)
        self._totals = [self._running(values), self._running(known)]

    def __call__(self, start_s: Array, end_s: Array) -> Array:
        pairs = self._sums(self._totals, start_s, end_s).T.tolist()
        # Running sums leave noise in the last digits.
        return np.array([f"{total / count:.7g}" if count else "" for total, count in pairs])
