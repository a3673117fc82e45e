"""Give a time to samples whose messages have none, or one that counts from the device's boot."""

from dataclasses import dataclass

import numpy as np

from vitalgate_edge.model.card import Window
from vitalgate_edge.signal.runs import Run
from vitalgate_edge.signal.tracks import Track

# A network may delay a message this much without its samples counting as a gap or a backlog.
ARRIVAL_SLACK_S = 1.0
_MAX_RATE_ERROR = 0.03
# Further back than any disorder that we mend.
_REBOOT_S = 5.0
_CRYSTAL_DRIFT = 1e-4
_LIVE_AFTER_S = 60.0


@dataclass(slots=True)
class ArrivalClock:
    """Spaces a track's samples at its rate, as long as they arrive at about that rate."""

    first_s: float = 0.0
    last_s: float = 0.0
    samples: int = 0
    """How many arrived after `first_s`, up to `last_s`."""

    def add(self, window: Window, track: Track, run: Run, arrival_s: float) -> bool:
        """False means that the samples came too early, as in a backlog, and were not added."""
        offsets_s = track.offsets_s(run.values, run.count)
        if track.times:
            since_last_s = offsets_s + np.ravel(track.steps_s(run.values))[0]
            late_s = arrival_s - track.times[-1] - float(since_last_s[-1])
            # Any more slack, and a backlog could fill a window before it was noticed.
            lasts_s = window.samples / window.rate_hz
            slack_s = max(track.jitter_s, min(ARRIVAL_SLACK_S, lasts_s / 3))
            if abs(late_s) <= slack_s:
                drift = np.copysign(_MAX_RATE_ERROR, late_s) if abs(late_s) > slack_s / 2 else 0
                track.append(track.times[-1] + since_last_s * (1 + drift), run.values)
                self.last_s, self.samples = arrival_s, self.samples + run.count
                return True
            if not window.events:
                self._learn_rate(track, slack_s)
            if late_s < 0:
                return False
            track.breaks.append(len(track.times))
        times_s = offsets_s + (arrival_s - offsets_s[-1])
        track.append(np.maximum(times_s, track.times[-1]) if track.times else times_s, run.values)
        self.first_s, self.last_s, self.samples = arrival_s, arrival_s, 0
        return True

    def _learn_rate(self, track: Track, slack_s: float) -> None:
        """Slack that was used up little by little, not by one delay, means another rate."""
        taken_s, expected_s = self.last_s - self.first_s, self.samples * track.period_s
        if abs(taken_s - expected_s) > slack_s / 2 and taken_s > 2 * slack_s:
            period_s = taken_s / self.samples
            if track.could_have_period(period_s):
                track.period_s = period_s


@dataclass(slots=True)
class BootClock:
    """One device's uptime, tied to the time at which its messages came."""

    offset_s: float
    uptimes_s: tuple[float, float]
    """Those of the last two messages: one of them may be a stray."""
    rival_offset_s: float = 0.0
    rival_since_s: float = 0.0
    before_reboot: tuple[float, float] | None = None
    """The offset and uptime to go back to, if the next message shows that there was none."""

    @classmethod
    def starting(cls, uptime_s: float, seen_s: float) -> "BootClock":
        return cls(seen_s - uptime_s, (uptime_s, uptime_s))

    def observe(self, uptime_s: float, seen_s: float) -> None:
        """`seen_s` is the earliest time at which the sample of this uptime is known to exist."""
        if self.before_reboot and uptime_s >= self.before_reboot[1]:
            self.offset_s, self.uptimes_s = self.before_reboot[0], (uptime_s, uptime_s)
        self.before_reboot = None
        offset_s, before_s = seen_s - uptime_s, min(self.uptimes_s)
        if uptime_s < before_s - _REBOOT_S:
            self.before_reboot = (self.offset_s, before_s)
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
