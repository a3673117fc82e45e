"""Smooth evidence into episodes, so that one odd answer raises no alarm."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from vitalgate_edge.model.card import EpisodeRule, Window

SIGNAL_SILENCE_S = 10.0
RECORD_SILENCE_S = 300.0
# After so long without an answer, the device may be on someone else.
ABANDON_AFTER_S = 12 * 3600.0
# Answers are near in time within this many of their usual steps.
NEAR_STEPS = 3
_FARTHEST_WINDOWS_S = 3600.0
# What is left of a long step's memory after each answer. It lasts for some dozens of them.
_FADING = 0.97
_ROUNDING = 1e-6


class Cadence(NamedTuple):
    """How often a stream's answers come."""

    silence_s: float
    """A wearer who has sent nothing for this long has no data."""
    near_s: float
    """Answers this close are in a row."""
    farthest_s: float
    """So are those up to this far apart, if that is the wearer's own pace."""

    @classmethod
    def of(cls, window: Window | None, rule: EpisodeRule, silence_s: float | None = None) -> Self:
        if window is None:
            silence_s = silence_s or RECORD_SILENCE_S
            return cls(silence_s, rule.within_s or silence_s, rule.within_s or math.inf)
        silence_s = silence_s or max(SIGNAL_SILENCE_S, 1.5 * window.hop_s)
        step_s = max(window.length_s, window.hop_s)
        near_s = rule.within_s or max(silence_s, NEAR_STEPS * step_s)
        return cls(silence_s, near_s, rule.within_s or _FARTHEST_WINDOWS_S)

    def overdue_s(self, pace_s: float | None) -> float:
        """How long it takes to miss what comes at that pace, if the pace is known."""
        return min(self.silence_s, max(SIGNAL_SILENCE_S, NEAR_STEPS * (pace_s or math.inf)))


@dataclass(slots=True)
class Pace:
    """When one wearer's labels, or the values of one of their measures, have come."""

    last_s: float = -math.inf
    steps: int = 0
    step_s: float = 0.0
    """The last of the steps from one to the next."""
    usual_s: float = 0.0
    """The longer of the last two, since answers may come in pairs."""
    longest_s: float = 0.0
    """The longest of late. Gaps that keep coming, as noise makes them, are part of the pace."""
    misses: int = 0
    missed_s: float = 0.0
    """How many have been missing since the last, and the time of the newest of those."""

    def note(self, time_s: float) -> None:
        step_s, self.last_s, self.misses = time_s - self.last_s, time_s, 0
        if 0 < step_s < math.inf:
            faded_s = self.longest_s * _FADING
            self.longest_s = step_s if step_s > faded_s else faded_s
            self.step_s, self.usual_s = step_s, step_s if step_s > self.step_s else self.step_s
            self.steps += 1

    def is_in_row(self, cadence: Cadence, time_s: float) -> bool:
        """Whether an answer at this time would be in a row with the last."""
        return time_s - self.last_s <= self._reach_s(cadence)

    def answered_s(self, cadence: Cadence, time_s: float, covers_s: float) -> float:
        """How much of the time since the last answer the next one speaks for."""
        step_s = time_s - self.last_s
        if step_s > (unbroken_s(covers_s, self.usual_s) or cadence.near_s):
            return covers_s or self.usual_s
        return step_s if step_s > 0 else 0

    def has_lapsed(self, cadence: Cadence, unanswered_s: float) -> bool:
        """Whether so long a time without an answer is too long to carry an episode across."""
        longest_s = max(ABANDON_AFTER_S, self._reach_s(cadence))
        return longest_s < unanswered_s < math.inf  # infinite where the last is not known

    def _reach_s(self, cadence: Cadence) -> float:
        return max(cadence.near_s, min(NEAR_STEPS * self.longest_s, cadence.farthest_s))


def unbroken_s(covers_s: float, usual_s: float) -> float:
    """The longest step between answers with none missing: by a window's span, or by the pace."""
    return 1.5 * covers_s or NEAR_STEPS * usual_s


@dataclass(slots=True)
class Episode:
    """Where one rule stands for one wearer."""

    since_s: float | None = None
    """When the open episode began: the time of its first evidence."""
    progress: float | None = None
    """Towards its start, or its end if it is open, which come at 1. None without such evidence."""
    progress_from_s: float = 0.0
    answered_s: float = 0.0
    """How much of the time since its first evidence had answers."""
    is_live: bool = False
    """Its start was announced as an alarm of the present."""
    is_lone: bool = False
    """Its progress rests on what may be a spot reading, which is enough if no other follows."""

    @property
    def is_open(self) -> bool:
        return self.since_s is not None

    def count(
        self, rule: EpisodeRule, probability: float | None, time_s: float, is_in_row: bool
    ) -> bool:
        """Take a label: the probability of the alarming one, or None for another.

        True means that the episode is due to start or end.
        """
        if self.since_s is None:
            is_sure = probability is not None and probability >= rule.min_probability
            return self.advance(1 / rule.start_after if is_sure else None, time_s, is_in_row)
        return self.advance(1 / rule.end_after if probability is None else None, time_s, is_in_row)

    def advance(self, share: float | None, time_s: float, is_in_row: bool) -> bool:
        """Add evidence for a change, or with None take evidence against it. True if it is due."""
        if share is None:
            self.progress = None
            return False
        if self.progress is None or not is_in_row:
            self.progress, self.progress_from_s = 0.0, time_s
            self.answered_s *= self.since_s is not None
        self.progress += share
        return self.progress >= 1 - _ROUNDING

    def turn(self) -> None:
        """Start it, or end it."""
        self.since_s = None if self.is_open else self.progress_from_s
        self.progress, self.is_lone = None, False
