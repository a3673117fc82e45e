"""Windows and true episodes on one clock, and the alarms that a gateway would raise there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import EpisodeRule, Window
from vitalgate_edge.model.episodes import ABANDON_AFTER_S, Cadence
from vitalgate_training.datasets.dataset import Dataset, Spans


class Plan(NamedTuple):
    """How to alarm: on every `stride`th window, by this rule."""

    stride: int
    rule: EpisodeRule


class Alarms(NamedTuple):
    """The first and the last row of each, in the order of time."""

    first: Array
    last: Array


@dataclass(frozen=True)
class Timeline:
    """The recordings follow each other, each too long after the last to share an alarm."""

    window: Window
    time_s: Array
    groups: Array
    seconds: Array
    """The time that each window adds. Gaps and unlabelled stretches add none."""
    place: Array
    """Each window's number within its recording."""
    onset_s: Array
    """For each true episode, in order."""
    until_s: Array
    """When the last window that could hold any of it ends."""
    nearest: Array
    """The row of the first window that could hold any of it, or else of its recording's last."""

    @classmethod
    def of(cls, dataset: Dataset, alarming: str) -> Self | None:
        """None unless the data is a stream."""
        window, start_s, end_s = dataset.window, dataset.start_s, dataset.time_s
        if window is None or start_s is None or end_s is None:
            return None
        names, recordings = np.unique(np.asarray(dataset.recordings), return_inverse=True)
        if len(names) == len(recordings):  # each row of a table is a window of its own
            return None
        lengths_s = (end_s - start_s) * window.samples / (window.samples - 1)
        time_s, seconds, place = np.empty_like(end_s), lengths_s.copy(), np.empty_like(recordings)
        order, clock_s, episodes = np.lexsort((end_s, recordings)), 0.0, []
        streams = np.split(order, np.flatnonzero(np.diff(recordings[order])) + 1)
        for name, rows in zip(names.tolist(), streams, strict=True):
            spans = dataset.spans.get(name) or Spans.of(
                start_s[rows], end_s[rows], np.asarray(dataset.labels)[rows]
            )
            shift_s, length_s = clock_s - spans.start_s[0], lengths_s[rows].mean()
            time_s[rows], place[rows] = end_s[rows] + shift_s, np.arange(len(rows))
            seconds[rows[1:]] = np.minimum(np.diff(end_s[rows]), lengths_s[rows[1:]])
            own = spans.labels == alarming
            onset_s, until_s = spans.start_s[own], spans.end_s[own] + length_s
            nearest = rows[end_s[rows].searchsorted(onset_s).clip(max=len(rows) - 1)]
            episodes.append((onset_s + shift_s, until_s + shift_s, nearest))
            clock_s = max(spans.end_s[-1], end_s[rows[-1]]) + shift_s + length_s
            clock_s += 2 * ABANDON_AFTER_S
        columns = map(np.concatenate, zip(*episodes, strict=True))
        return cls(window, time_s, dataset.groups, seconds, place, *columns)

    def window_at(self, stride: int) -> Window:
        return msgspec.structs.replace(self.window, hop=self.window.hop * stride)

    def within_reach(self) -> Self:
        """Without the episodes that no window holds, such as those of a test fold."""
        nearest_s = self.time_s[self.nearest]
        kept = (self.onset_s <= nearest_s) & (nearest_s <= self.until_s)
        return replace(
            self, onset_s=self.onset_s[kept], until_s=self.until_s[kept], nearest=self.nearest[kept]
        )

    def joined(self, parts: Sequence[Alarms]) -> Alarms:
        first, last = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(self.time_s[first])
        return Alarms(first[order], last[order])

    def score(self, alarms: Alarms) -> dict[str, Any]:
        delays_s, is_false = self.match(alarms)
        delays_s, n_false = delays_s[delays_s >= 0], int(is_false.sum())
        hours = float(self.seconds.sum()) / 3600
        return {
            "episodes": len(self.onset_s),
            "found": len(delays_s),
            "median_delay_s": float(np.median(delays_s)) if len(delays_s) else np.nan,
            "false_alarms": n_false,
            "hours": hours,
            "false_alarms_per_hour": n_false / hours,
            "false_alarms_per_day": 24 * n_false / hours,
        }

    def match(self, alarms: Alarms) -> tuple[Array, Array]:
        """For each episode, the delay of its first alarm or NaN; for each alarm, if it is false."""
        on_s, off_s = self.time_s[alarms.first], self.time_s[alarms.last]
        first_s = np.append(on_s, np.inf)[off_s.searchsorted(self.onset_s)]
        delays_s = np.where(first_s <= self.until_s, np.maximum(first_s - self.onset_s, 0), np.nan)
        return delays_s, ~self.in_episode(on_s, off_s)

    def in_episode(self, from_s: Array, to_s: Array) -> Array:
        return np.asarray(
            np.append(self.onset_s, np.inf)[self.until_s.searchsorted(from_s)] <= to_s
        )


def evidence_for(positive: int, labels: Array, probabilities: Array) -> Array:
    """The probability of the alarming class where it is the label, and -1 where another is."""
    return np.where(labels == positive, probabilities[:, positive], -1)


class Playback:
    """The gateway's `Episode`, for all answers at once, so that thousands of rules can be tried.

    It plays every `stride`th window of `rows`. `evidence` has an entry for each of those.
    """

    def __init__(self, timeline: Timeline, rows: Array, evidence: Array, stride: int) -> None:
        played = np.flatnonzero(timeline.place[rows] % stride == 0)
        played = played[np.argsort(timeline.time_s[rows[played]], kind="stable")]
        self._rows, self._evidence = rows[played], evidence[played]
        self._window = timeline.window_at(stride)
        self._steps_s = np.diff(timeline.time_s[self._rows], prepend=-np.inf)
        # Another group is another wearer, or a block of time that was answered apart.
        is_new = np.diff(timeline.groups[self._rows], prepend=-1) != 0
        self._steps_s[is_new] = np.inf
        self._sure = cache(lambda least, near_s: self._runs(self._evidence >= least, near_s))
        self._stops = cache(self._find_stops)

    def alarms(self, rule: EpisodeRule) -> Alarms:
        near_s = Cadence.of(self._window, rule).near_s
        starts = _nth(rule.start_after, *self._sure(rule.min_probability, near_s))
        stops = self._stops(rule.end_after, near_s)
        stop_of_start = stops[stops.searchsorted(starts, "right")]
        opens = np.diff(stop_of_start, prepend=-1) > 0
        return Alarms(self._rows[starts[opens]], self._rows[stop_of_start[opens] - 1])

    def _find_stops(self, end_after: int, near_s: float) -> Array:
        """The answers at which an open alarm would be over."""
        abandoned = np.append(self._steps_s > max(ABANDON_AFTER_S, near_s), True)
        ended = _nth(end_after, *self._runs(self._evidence < 0, near_s))
        return np.union1d(ended, np.flatnonzero(abandoned))

    def _runs(self, holds: Array, near_s: float) -> tuple[Array, Array]:
        """The first and the last answer of each run in a row for which `holds` is true."""
        goes_on = holds & np.roll(holds, 1) & (self._steps_s <= near_s)
        return np.flatnonzero(holds & ~goes_on), np.flatnonzero(holds & ~np.roll(goes_on, -1))


def _nth(count: int, firsts: Array, lasts: Array) -> Array:
    """That answer of each run that is long enough."""
    places = firsts + count - 1
    return np.asarray(places[places <= lasts])
