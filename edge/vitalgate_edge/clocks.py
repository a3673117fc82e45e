"""Give a time to samples whose messages have none, or one that counts from the device's boot."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vitalgate_edge.card import Window
from vitalgate_edge.payloads.runs import Run
from vitalgate_edge.tracks import Track

# A network may delay a message this much without its samples counting as a gap or a backlog.
ARRIVAL_SLACK_S = 1.0
_MAX_RATE_ERROR = 0.03
# Further back than any disorder that we mend.
_REBOOT_S = 5.0
_CRYSTAL_DRIFT = 1e-4
_LIVE_AFTER_S = 60.0


class Now(NamedTuple):
    """The core never reads a clock: it is told."""

    steady_s: float
    """Monotonic. Every timer and window uses this one."""
    wall_s: float
    """Unix time, which may jump."""


def add_by_arrival(window: Window, track: Track, run: Run, arrival_s: float) -> bool:
    """Space samples at the track's rate, as long as they arrive at about that rate.

    False means that they came too early, as in a backlog, and were not added.
    """
    offsets_s = track.offsets_s(run.values, run.count)
    ending_now_s = offsets_s + (arrival_s - offsets_s[-1])
    if not track.times:
        track.append(ending_now_s, run.values)
        return True
    since_last_s = offsets_s + np.ravel(track.steps_s(run.values))[0]
    lasts_s = float(since_last_s[-1])
    late_s = arrival_s - track.times[-1] - lasts_s
    # Any more slack, and a backlog could fill a window before it was noticed.
    slack_s = max(track.jitter_s, min(ARRIVAL_SLACK_S, window.samples / window.rate_hz / 3))
    if late_s < -slack_s:
        return False
    if late_s > slack_s:
        track.breaks.append(len(track.times))
        track.append(ending_now_s, run.values)
    else:
        drift = np.copysign(_MAX_RATE_ERROR, late_s) if abs(late_s) > slack_s / 2 else 0
        track.append(track.times[-1] + since_last_s * (1 + drift), run.values)
    return True


@dataclass(slots=True)
class BootClock:
    """One device's uptime, tied to the time at which its messages came."""

    offset_s: float
    uptimes_s: tuple[float, float]
    """Those of the last two messages: one of them may be a stray."""
    rival_offset_s: float = 0.0
    rival_since_s: float = 0.0

    @classmethod
    def starting(cls, uptime_s: float, seen_s: float) -> "BootClock":
        return cls(seen_s - uptime_s, (uptime_s, uptime_s))

    def observe(self, uptime_s: float, seen_s: float) -> None:
        """`seen_s` is the earliest time at which the sample of this uptime is known to exist."""
        offset_s, before_s = seen_s - uptime_s, min(self.uptimes_s)
        if uptime_s < before_s - _REBOOT_S:
            # However fast a backlog is played, a reboot must leave a gap.
            self.offset_s = max(offset_s, self.offset_s + before_s + _REBOOT_S - uptime_s)
            self.uptimes_s = (uptime_s, uptime_s)
            return
        if abs(offset_s - self.rival_offset_s) > ARRIVAL_SLACK_S:
            self.rival_offset_s, self.rival_since_s = offset_s, seen_s
        if (
            seen_s - self.rival_since_s > _LIVE_AFTER_S
            and abs(offset_s - self.offset_s) > _REBOOT_S
        ):
            # The device is keeping time with us, so it slept, or we first met it in a backlog.
            self.offset_s = offset_s
        drift_s = _CRYSTAL_DRIFT * min(max(uptime_s - self.uptimes_s[1], 0), _LIVE_AFTER_S)
        self.offset_s += min(max(offset_s - self.offset_s, -drift_s), drift_s)
        self.uptimes_s = (self.uptimes_s[1], uptime_s)

    def shift(self, run: Run) -> None:
        assert run.time_s is not None
        run.time_s += self.offset_s
        if run.times is not None:
            run.times = (np.frombuffer(run.times) + self.offset_s).tobytes()
