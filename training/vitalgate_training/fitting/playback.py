"""The alarms that a gateway would raise on a timeline's answers."""

from functools import cache
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import EpisodeRule
from vitalgate_edge.model.episodes import ABANDON_AFTER_S, Cadence
from vitalgate_training.fitting.timeline import Alarms, Timeline


class Plan(NamedTuple):
    """How to alarm: on every `stride`th window, by this rule."""

    stride: int
    rule: EpisodeRule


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
