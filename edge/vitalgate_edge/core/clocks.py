"""Tell old data from a wrong clock. Both are behind our clock, but a clock keeps pace with it."""

from dataclasses import dataclass, field

from vitalgate_edge.core.events import Now

# Data this far behind is of the past, until it has come as near as the second figure.
OLD_S, _CAUGHT_UP_S = 1800.0, 60.0
_TRIAL_S = 10.0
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
        return self.witnesses >= 3


@dataclass(slots=True)
class DeviceClock:
    lag_s: float = 0.0
    """How far behind ours it is known to run."""
    is_behind: bool = False
    """The data that comes is old, even by this clock."""
    trial: ClockTrial = field(default_factory=ClockTrial)

    def is_old(self, time_s: float, now: Now) -> bool:
        """Take the time of the newest data."""
        age_s = now.wall_s - time_s
        if age_s - self.lag_s <= (_CAUGHT_UP_S if self.is_behind else OLD_S):
            if self.lag_s or self.is_behind:
                self.accept(min(age_s, self.lag_s))
        elif self.trial.keeps_pace(time_s, now.steady_s, _TRIAL_S):
            self.accept(age_s)
        else:
            self.is_behind = True
        return self.is_behind

    def accept(self, lag_s: float) -> None:
        self.lag_s, self.is_behind, self.trial.witnesses = max(0, lag_s), False, 0
