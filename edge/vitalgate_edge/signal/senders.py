"""Notice when two devices send one wearer's channel on different topics.

Topics may differ for good reasons: relays take turns or forward copies, and old data comes on its
own topic. Only two devices both fill the same stretch of time with different samples.
"""

import math
from dataclasses import dataclass, field
from enum import Enum, auto
from zlib import crc32

from vitalgate_edge.signal.floor import HORIZON_S
from vitalgate_edge.signal.held import lasts_s
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track

_QUIET_S = 10.0
_MOST_STRETCHES, _COPIES_REMEMBERED = 64, 16


class Overlap(Enum):
    """How a run relates to what other topics have brought."""

    NONE = auto()
    COPY = auto()
    CLASH = auto()


@dataclass(slots=True)
class Stretch:
    """What one topic has lately brought for one track."""

    first_s: float
    last_s: float
    filled_s: float
    heard_s: float
    checksums: list[int]

    @property
    def is_full(self) -> bool:
        return self.filled_s > 0.75 * (self.last_s - self.first_s)


@dataclass(slots=True)
class Senders:
    stretches: dict[tuple[int, int], Stretch] = field(default_factory=dict)
    """By track and sender."""
    several_s: float = -math.inf
    told_s: float = -math.inf
    """When a track last had several senders, and when a clash was last reported."""

    def judge(self, track: Track, run: Run, sender: int, now_s: float) -> Overlap:
        run_s, end_s = lasts_s(track, run), run.end_s(track.period_s)
        quiet_s, checksum = max(_QUIET_S, 3 * run_s), crc32(run.values, crc32(b"%a" % end_s))
        lately = list(self.stretches.items())[-_MOST_STRETCHES:]
        self.stretches = {key: one for key, one in lately if now_s - one.heard_s < quiet_s}
        own = self.stretches.get((run.track, sender))
        others = [
            one for (at, _), one in self.stretches.items() if at == run.track and one is not own
        ]
        if others or not own:
            self.several_s = now_s + quiet_s - _QUIET_S
        if any(checksum in other.checksums for other in others):
            return Overlap.COPY
        if not own or abs(end_s - own.last_s) > quiet_s:
            own = self.stretches[run.track, sender] = Stretch(end_s - run_s, end_s, 0, now_s, [])
        own.last_s, own.filled_s, own.heard_s = end_s, own.filled_s + run_s, now_s
        own.checksums = [*own.checksums[1 - _COPIES_REMEMBERED :], checksum]
        shared_s = (
            min(own.last_s, other.last_s) - max(own.first_s, other.first_s)
            for other in others
            if own.is_full and other.is_full
        )
        is_clash = max(shared_s, default=0) > max(HORIZON_S, 2.5 * run_s)
        return Overlap.CLASH if is_clash else Overlap.NONE

    def is_settled(self, now_s: float) -> bool:
        return now_s - self.several_s > _QUIET_S

    def is_time_to_tell(self, track: Track, now_s: float) -> bool:
        """A clash is reported as often as a window would be diagnosed."""
        window = track.spec.window
        if is_time := now_s - self.told_s >= window.hop_s:
            self.told_s = now_s
        return is_time
