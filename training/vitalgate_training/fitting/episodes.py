"""Windows and true episodes on one clock, against which alarms are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_edge.model.episodes import ABANDON_AFTER_S
from vitalgate_training.datasets.dataset import Dataset, LabelSpans


class Alarms(NamedTuple):
    """The first and the last row of each, in the order of time."""

    first: Array
    last: Array


@dataclass(frozen=True)
class TrueEpisodes:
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
            spans = dataset.spans.get(name) or LabelSpans.of(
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
        n_false = int(is_false.sum())
        hours = float(self.seconds.sum()) / 3600
        return {
            "episodes": len(self.onset_s),
            **timeliness(delays_s),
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


def timeliness(delays_s: Array) -> dict[str, Any]:
    """An alarm that was already on finds an episode, but says nothing of how soon one starts."""
    raised_s = delays_s[delays_s > 0]
    return {
        "found": int(np.count_nonzero(delays_s >= 0)),
        "already_on": int(np.count_nonzero(delays_s == 0)),
        "median_delay_s": float(np.median(raised_s)) if len(raised_s) else np.nan,
        "longest_delay_s": float(raised_s.max()) if len(raised_s) else np.nan,
    }
