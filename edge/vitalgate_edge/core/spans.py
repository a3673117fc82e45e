"""Which of a wearer's times have been judged, so that data which comes again raises no episode."""

from bisect import bisect_left
from dataclasses import dataclass, field

_MAX_SPANS = 64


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
