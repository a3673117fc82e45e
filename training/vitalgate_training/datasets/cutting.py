"""Cut a recording into a model's windows, and label each."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input, Window
from vitalgate_edge.signal.recorded import Signal, cut_recording
from vitalgate_training.datasets.classes import Classes
from vitalgate_training.readers.names import Names, name_key
from vitalgate_training.readers.recording import Recording

_VALUES_PER_BATCH = 2**20
_PREFIXES = {"": 1.0, "m": 1e-3, "u": 1e-6, "\N{GREEK SMALL LETTER MU}": 1e-6, "n": 1e-9}
_SCALES = {prefix + base: (base, size) for base in "vgs" for prefix, size in _PREFIXES.items()}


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


def cut_batches(
    recording: Recording, window: Window, inputs: Sequence[Input], classes: Classes
) -> Iterator[Batch]:
    cuts = cut_recording(window, inputs, _signals(recording, inputs))
    label = _Labeller(recording, classes) if recording.episodes else None
    gap = np.full((len(inputs), window.samples), np.nan, np.float32)
    while batch := list(islice(cuts, max(1, _VALUES_PER_BATCH // gap.size))):
        is_gap = np.array([cut.x is None for cut in batch])
        start_s, end_s = np.array([cut[:2] for cut in batch]).T
        x = np.stack([gap if cut.x is None else cut.x for cut in batch])
        labels = np.where(is_gap, "", label(start_s, end_s)) if label else None
        yield Batch(recording.name, recording.subject, x, is_gap, start_s, end_s, labels)


def _signals(recording: Recording, inputs: Sequence[Input]) -> list[Signal]:
    names = Names([channel.name for channel in inputs], recording.name, "channel")
    signals = []
    for group in recording.groups:
        channels = tuple(names.one(name, "--channels") for name in group.names)
        units = zip(group.units, channels, strict=True)
        scales = np.array(
            [_scale(unit, inputs[at], recording.name) for unit, at in units], np.float32
        )
        values = group.values if (scales == 1).all() else group.values * scales
        signals.append(Signal(channels, group.times_s, values))
    return signals


def _scale(unit: str | None, wanted: Input, source: str) -> float:
    """What brings a channel to the model's unit, as from uV to mV."""
    if not unit or not wanted.unit or name_key(unit) == name_key(wanted.unit):
        return 1.0
    given, needed = _SCALES.get(name_key(unit)), _SCALES.get(name_key(wanted.unit))
    if not given or not needed or given[0] != needed[0]:
        raise UserError(f"{source} has {wanted.name!r} in {unit}, and the model in {wanted.unit}")
    return given[1] / needed[1]


class _Labeller:
    """Gives a span the class of most of its samples, in the recording's fastest channel."""

    def __init__(self, recording: Recording, classes: Classes) -> None:
        assert recording.episodes is not None
        starts_s, labels = recording.episodes
        self._times_s = max((group.times_s for group in recording.groups), key=len)
        # Annotations are given in rounded seconds, and must not miss their own sample.
        edges = np.searchsorted(self._times_s, np.maximum.accumulate(starts_s) - 1e-7)
        self._edges = np.array([0, *edges, len(self._times_s)])
        episodes = np.array([*map(classes.of, labels.names), ""])[np.append(-1, labels.codes)]
        # A tie goes to the first of these: to a label before none, and against an alarm.
        names = sorted(set(episodes), key=lambda name: (not name, name != classes.rest, name))
        self._names = np.array(names)
        lengths = np.diff(self._edges)
        self._counts = [np.append(0, np.cumsum(lengths * (episodes == name))) for name in names]

    def __call__(self, start_s: Array, end_s: Array) -> Array:
        span = [np.searchsorted(self._times_s, start_s), self._times_s.searchsorted(end_s, "right")]
        so_far = np.array([np.interp(span, self._edges, counts) for counts in self._counts])
        labels: Array = self._names[(so_far[:, 1] - so_far[:, 0]).argmax(0)]
        return labels
