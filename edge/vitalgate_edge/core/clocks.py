"""Tell old data from a wrong clock. Both are behind our clock, but a clock keeps pace with it."""

import math
from dataclasses import dataclass, field, replace

from vitalgate_edge.core.events import Now

# Data this far behind is of the past, until it has come as near as the second figure.
OLD_S, _CAUGHT_UP_S = 1800.0, 60.0
_TRIAL_S, _WITNESSES = 10.0, 3
_SAMPLE_EVERY_S = 2.5
_IN_STEP_S = 2.0
# Seldom readings may be stamped to the minute, so they may be out by this share of their gap.
_IN_STEP_SHARE = 0.05
# Of messages that come in bursts, only the last of each is in step.
_LONGEST_BURST_S = 60.0


@dataclass(slots=True)
class ClockTrial:
    """Whether stamps keep a steady distance from our clock."""

    lag_s: float = 0.0
    witnesses: int = 0
    witnessed_s: float = 0.0
    """How often they have been seen at that distance, well apart in time, and when they last were.
    An upload that overtakes the distance is seen there only once."""

    def keeps_pace(self, time_s: float, arrival_s: float, for_s: float) -> bool:
        waited_s = arrival_s - self.witnessed_s
        behind_s = arrival_s - time_s - self.lag_s
        slack_s = max(_IN_STEP_S, _IN_STEP_SHARE * min(waited_s, 20 * _LONGEST_BURST_S))
        if not self.witnesses or not -slack_s < behind_s < _LONGEST_BURST_S:
            self.lag_s, self.witnesses, self.witnessed_s = arrival_s - time_s, 1, arrival_s
        elif behind_s < slack_s and waited_s >= for_s / 2:
            self.witnesses += 1 + (waited_s > _LONGEST_BURST_S)
            self.witnessed_s = arrival_s
        return self.witnesses >= _WITNESSES


@dataclass(slots=True)
class DeviceClock:
    lag_s: float = 0.0
    """How far behind ours it is known to run."""
    is_behind: bool = False
    """The data that comes is old, even by this clock."""
    trial: ClockTrial = field(default_factory=ClockTrial)
    newest_s: float = 0.0
    came_s: float | None = None
    """The time of the newest data, and when that came, on the steady clock."""
    stood_s: float = 0.0
    """How long data has kept coming with that same time. An outage hardly counts."""
    sampled: ClockTrial = field(default_factory=ClockTrial)
    sampled_s: float = -math.inf
    """A trial of what came before the newest data, every few seconds, and when it last looked. So
    it sees the end of each burst, however long, and it finds any steady distance, however small."""

    def is_old(self, time_s: float, now: Now) -> bool:
        """Take the time of the newest data."""
        if now.steady_s - self.sampled_s >= _SAMPLE_EVERY_S and self.came_s is not None:
            self.sampled_s = now.steady_s
            is_steady = self.sampled.keeps_pace(self.newest_s, self.came_s, _TRIAL_S)
            if is_steady and self.is_behind:
                self.accept(now.wall_s - self.time_s(now))
        if time_s != self.newest_s or self.came_s is None:
            self.stood_s = 0
        else:
            self.stood_s += min(now.steady_s - self.came_s, _IN_STEP_S)
        self.newest_s, self.came_s, age_s = time_s, now.steady_s, now.wall_s - time_s
        if age_s - self.lag_s <= (_CAUGHT_UP_S if self.is_behind else OLD_S):
            if self.lag_s or self.is_behind:
                self.accept(min(age_s, self.lag_s))
        elif self.trial.keeps_pace(time_s, now.steady_s, _TRIAL_S):
            self.accept(age_s)
        else:
            self.is_behind = True
        return self.is_behind

    def time_s(self, now: Now) -> float:
        """What it shows now, as far as that is known."""
        trial = self.sampled
        if trial.witnesses < _WITNESSES and self.came_s is not None:
            # A seldom sender's newest reading has not been sampled yet, and may be half of all.
            (trial := replace(trial)).keeps_pace(self.newest_s, self.came_s, _TRIAL_S)
        if trial.witnesses >= _WITNESSES:
            return now.steady_s - trial.lag_s
        return now.wall_s - self.lag_s

    def accept(self, lag_s: float) -> None:
        self.lag_s, self.is_behind, self.trial.witnesses = max(0, lag_s), False, 0
