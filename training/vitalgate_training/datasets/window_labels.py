"""Give each window of a recording its label."""

from collections.abc import Callable, Sequence

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Window
from vitalgate_training.datasets.classes import Classes, Numbers
from vitalgate_training.datasets.dataset import LabelSpans
from vitalgate_training.readers.categories import Texts
from vitalgate_training.readers.recording import Episodes, Recording


def labeller(
    recording: Recording, window: Window, classes: Classes
) -> Callable[[Array, Array], Array] | None:
    """What gives the class of each span, from its start and its end."""
    times_s, listed = recording.fastest.times_s, recording.listed_labels
    summary = _Mean if isinstance(classes, Numbers) else Majority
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


class _Summary:
    """Sums up the labels of the samples in each span."""

    def __init__(self, times_s: Array, labelled: Episodes, classes: Classes) -> None:
        self._times_s = times_s
        self._edges = np.concatenate(([0], labelled.first_samples(times_s), [len(times_s)]))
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


class Majority(_Summary):
    """Gives a span the class of most of its samples."""

    def __init__(self, times_s: Array, labelled: Episodes, classes: Classes) -> None:
        super().__init__(times_s, labelled, classes)
        # A tie goes to the first of these: to a label before none, and against an alarm.
        names = sorted(set(self._labels), key=lambda name: (not name, name != classes.rest, name))
        self._names = np.array(names)
        filled = self._sizes > 0
        firsts, stops = self._edges[:-1][filled], self._edges[1:][filled]
        self.spans = LabelSpans.of(times_s[firsts], times_s[stops - 1], self._labels[filled])
        self._counts = [self._running(self._labels == name) for name in names]

    def __call__(self, start_s: Array, end_s: Array) -> Array:
        labels: Array = self._names[self._sums(self._counts, start_s, end_s).argmax(0)]
        return labels


class _Mean(_Summary):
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
