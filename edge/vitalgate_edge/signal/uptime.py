"""Turn a device's uptime into Unix time."""

import math
from dataclasses import dataclass, field

from vitalgate_edge.signal.runs import Run

# A network may delay a message this much. A longer pause means that a backlog has ended.
_ARRIVAL_SLACK_S = 1.0
# An uptime that falls by more than this is a reboot, not a message out of order.
_REBOOT_S = 5.0
_CRYSTAL_DRIFT = 1e-4
_LIVE_AFTER_S = 60.0
# A last message that is further ahead than this is a stray.
_LONGEST_STEP_S = 86_400.0
_MAX_HELD_BYTES = 8 * 2**20


@dataclass(slots=True)
class BootClock:
    """One device's uptime, tied to the time at which its messages came.

    The first messages may be a backlog, and its age is known only once it ends. So messages
    whose times run ahead of our clock are held, and then moved back together.
    """

    offset_s: float
    uptimes_s: tuple[float, float]
    """Those of the last two messages: one of them may be a stray."""
    rival_offset_s: float = 0.0
    rival_since_s: float = 0.0
    """The offset that recent messages agree on, and since when. It may replace `offset_s`."""
    before_reboot: tuple[float, float] | None = None
    """The offset and uptime to go back to, if the next message shows that there was none."""
    seen_s: float = -math.inf
    missed_s: tuple[float, float] = (0.0, 0.0)
    """The uptimes around the last long hole. A message from there is backfill, not a reboot."""
    held: list[list[Run]] = field(default_factory=list)
    held_bytes: int = 0
    ahead_s: tuple[float, float] = (0.0, 0.0)
    """How far into our future the last two messages ran."""
    calm: tuple[float, float] = (0.0, 0.0)
    """When `ahead_s` last grew, and to what."""

    @classmethod
    def starting(cls, uptime_s: float, seen_s: float) -> "BootClock":
        return cls(seen_s - uptime_s, (uptime_s, uptime_s), calm=(seen_s, 0.0))

    def take(self, runs: list[Run], uptime_s: float, seen_s: float, is_anchored: bool) -> bool:
        """Move a message's runs to Unix time. False means that they are held.

        `seen_s` is the earliest time at which the sample of this uptime is known to exist: the
        message's own anchor, or else its arrival.
        """
        is_first = self.ahead_s == (0.0, 0.0) and self.calm[0] == seen_s
        self._follow_rival(uptime_s, seen_s)
        # With anchors we can rule a reboot out: it takes a pause, and it changes the offset.
        could_reboot = not is_anchored or (
            seen_s - self.seen_s > 2 * _ARRIVAL_SLACK_S
            and abs(seen_s - uptime_s - self.offset_s) > _REBOOT_S
        )
        is_back, self.seen_s = uptime_s < min(self.uptimes_s) - _REBOOT_S, max(self.seen_s, seen_s)
        if not is_back or (could_reboot and not self.missed_s[0] < uptime_s < self.missed_s[1]):
            self._observe(uptime_s, seen_s)
            self.ahead_s = (self.ahead_s[1], uptime_s + self.offset_s - seen_s)
        if is_anchored and min(self.ahead_s) > _REBOOT_S:  # its clock was set forward
            self.offset_s, self.ahead_s = seen_s - uptime_s, (0.0, 0.0)
        for run in runs:
            run.shift(self.offset_s)
        if is_anchored or not (is_first or self.held or min(self.ahead_s) > _REBOOT_S):
            return True
        if not self.held or min(self.ahead_s) > self.calm[1] + _ARRIVAL_SLACK_S / 2:
            self.calm = (seen_s, min(self.ahead_s))
        self.held.append(runs)
        self.held_bytes += sum(run.size_bytes for run in runs)
        return False

    def release(self, now_s: float) -> tuple[list[list[Run]], float]:
        """The held messages, once their backlog has ended, and how far back the clock was moved."""
        # A long backlog may come in parts, with pauses between them.
        pause_s = _REBOOT_S if self.ahead_s[1] > _REBOOT_S else _ARRIVAL_SLACK_S
        if now_s - self.calm[0] < pause_s and self.held_bytes < _MAX_HELD_BYTES:
            return [], 0
        step_s = min(self.ahead_s[1] - self.ahead_s[0], _LONGEST_STEP_S)
        back_s = max(0, min(self.ahead_s) + max(0, step_s))
        held, self.held, self.held_bytes = self.held, [], 0
        self.offset_s -= back_s
        self.ahead_s, self.calm = (0.0, 0.0), (-math.inf, 0.0)
        for runs in held:
            for run in runs:
                run.shift(-back_s)
        return held, back_s

    def _follow_rival(self, uptime_s: float, seen_s: float) -> None:
        """Adopt a later offset that has held for a minute: the device slept, or was reset."""
        offset_s = seen_s - uptime_s
        if abs(offset_s - self.rival_offset_s) > _ARRIVAL_SLACK_S:
            self.rival_offset_s, self.rival_since_s = offset_s, seen_s
        if seen_s - self.rival_since_s > _LIVE_AFTER_S and offset_s - self.offset_s > _REBOOT_S:
            self.offset_s, self.uptimes_s = offset_s, (uptime_s, uptime_s)

    def _observe(self, uptime_s: float, seen_s: float) -> None:
        if self.before_reboot and uptime_s >= self.before_reboot[1]:
            self.offset_s, self.uptimes_s = self.before_reboot[0], (uptime_s, uptime_s)
        self.before_reboot = None
        offset_s, before_s = seen_s - uptime_s, min(self.uptimes_s)
        if uptime_s < before_s - _REBOOT_S:
            self.before_reboot, self.missed_s = (self.offset_s, before_s), (0.0, 0.0)
            # However fast a backlog is played, a reboot must leave a gap.
            self.offset_s = max(offset_s, self.offset_s + before_s + _REBOOT_S - uptime_s)
            self.uptimes_s = (uptime_s, uptime_s)
            return
        step_s = uptime_s - self.uptimes_s[1]
        if step_s > max(_REBOOT_S, 2 * (self.uptimes_s[1] - self.uptimes_s[0])):
            self.missed_s = (self.uptimes_s[1], uptime_s)
        drift_s = _CRYSTAL_DRIFT * min(max(step_s, 0), _LIVE_AFTER_S)
        self.offset_s += min(max(offset_s - self.offset_s, -drift_s), drift_s)
        self.uptimes_s = (self.uptimes_s[1], uptime_s)
