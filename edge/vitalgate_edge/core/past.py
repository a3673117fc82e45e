"""Late data: what comes after newer data has. It has its own windows and episodes.

A clock that was set back looks just the same at first. It shows by keeping pace with ours while
nothing newer comes, and then the late data becomes the present.
"""

from bisect import bisect_left
from dataclasses import dataclass, field

from vitalgate_edge.core.feeds import RecordFeed, WindowFeed

_IN_STEP_S = 2.0
# Of messages that come in bursts, only the last of each is in step.
_LONGEST_BURST_S = 60.0
_WITNESSES = 3
_MAX_SPANS = 64


@dataclass(slots=True)
class Past:
    windows: WindowFeed | None
    records: RecordFeed = field(default_factory=RecordFeed)
    heard_s: float = 0.0
    unused: int = 0
    """Messages of samples, while they have given no diagnosis."""
    skew_s: float = 0.0
    in_step_since_s: float = 0.0
    in_step: int = 0
    """How many late messages in a row have been that far from our clock."""

    def keeps_pace(self, time_s: float, arrival_s: float, for_s: float) -> bool:
        """Take a late message's time, and tell whether its clock is the device's own by now."""
        behind_s = self.skew_s - (time_s - arrival_s)
        if not self.in_step or not -_IN_STEP_S < behind_s < _LONGEST_BURST_S:
            self.skew_s, self.in_step_since_s, self.in_step = time_s - arrival_s, arrival_s, 0
        self.in_step += 1
        self.heard_s = arrival_s
        has_lasted = self.in_step >= _WITNESSES and arrival_s - self.in_step_since_s >= for_s
        return has_lasted and behind_s < _IN_STEP_S


@dataclass(slots=True)
class Spans:
    """The stretches of a wearer's time that have been diagnosed."""

    edges_s: list[float] = field(default_factory=list)
    """The start and end of each, in order."""

    def __contains__(self, time_s: float) -> bool:
        index = bisect_left(self.edges_s, time_s)
        return index % 2 == 1 or self.edges_s[index : index + 1] == [time_s]

    def add(self, time_s: float, near_s: float) -> None:
        """A time no further than `near_s` after a span lengthens it."""
        edges_s = self.edges_s
        if edges_s and 0 <= time_s - edges_s[-1] <= near_s:  # as for nearly all
            edges_s[-1] = time_s
            return
        index = bisect_left(edges_s, time_s)
        if index % 2 == 0 and index and time_s - edges_s[index - 1] <= near_s:
            edges_s[index - 1] = time_s
        elif time_s not in self:
            edges_s[index:index] = time_s, time_s
            if len(edges_s) > 2 * _MAX_SPANS:
                ends = range(1, len(edges_s) - 1, 2)
                nearest = min(ends, key=lambda end: edges_s[end + 1] - edges_s[end])
                del edges_s[nearest : nearest + 2]
