"""Smooth a wearer's labels into episodes, so that one odd window raises no alarm."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from vitalgate_edge.model.card import EpisodeRule, Window

SIGNAL_SILENCE_S = 10.0
RECORD_SILENCE_S = 300.0
# After so long without an answer, the device may be on someone else.
ABANDON_AFTER_S = 12 * 3600.0
# Answers are near in time within this many of their usual steps.
_NEAR_STEPS = 3
_FARTHEST_WINDOWS_S = 3600.0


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
        near_s = rule.within_s or max(silence_s, _NEAR_STEPS * step_s)
        return cls(silence_s, near_s, rule.within_s or _FARTHEST_WINDOWS_S)

    def reach_s(self, usual_s: float) -> float:
        """How far apart a wearer's answers may be, and be in a row."""
        return max(self.near_s, min(_NEAR_STEPS * usual_s, self.farthest_s))


def unbroken_s(covers_s: float, usual_s: float) -> float:
    """The longest step between answers with none missing: by a window's span, or by the pace."""
    return 1.5 * covers_s or _NEAR_STEPS * usual_s


@dataclass(slots=True)
class Episode:
    """Where one wearer stands."""

    since_s: float | None = None
    """When the open episode began: the time of its first alarming answer."""
    streak: int = 0
    """Answers in a row that speak for a change."""
    streak_from_s: float = 0.0
    last_s: float = -math.inf
    step_s: float = 0.0
    """The time of the last answer, and from the one before to it."""
    usual_s: float = 0.0
    """The longer of the last two such steps, since answers may come in pairs."""
    answered_s: float = 0.0
    """How much of the time since the first alarming answer had answers."""

    def observe(
        self,
        rule: EpisodeRule,
        cadence: Cadence,
        alarming: bool | None,
        time_s: float,
        covers_s: float = 0.0,
        probability: float = 1.0,
    ) -> Literal["start", "end"] | None:
        """Take one answer, which speaks for the `covers_s` up to its time if it is a window's.

        None, for no answer, is no evidence: it neither counts nor resets.
        """
        if alarming is None:
            return None
        step_s, usual_s, self.last_s = time_s - self.last_s, self.usual_s, time_s
        if 0 < step_s < math.inf:
            self.step_s, self.usual_s = step_s, step_s if step_s > self.step_s else self.step_s
        is_open = self.since_s is not None
        if not (is_open or (alarming and probability >= rule.min_probability)):
            self.streak = 0
            return None
        if step_s > cadence.near_s and step_s > cadence.reach_s(usual_s):
            self.streak = 0
        is_unbroken = step_s <= (unbroken_s(covers_s, usual_s) or cadence.near_s)
        self.answered_s += max(0, step_s) if is_unbroken else covers_s or usual_s
        if alarming == is_open:
            self.streak = 0
            return None
        if not self.streak:
            self.streak_from_s = time_s
            self.answered_s *= is_open
        self.streak += 1
        if self.streak < (rule.end_after if is_open else rule.start_after):
            return None
        self.streak, self.since_s = 0, None if is_open else self.streak_from_s
        return "end" if is_open else "start"

    def outlasts(self, cadence: Cadence, unanswered_s: float) -> bool:
        """Whether an open episode is carried across so long a time without an answer."""
        longest_s = max(ABANDON_AFTER_S, cadence.reach_s(self.usual_s))
        return not longest_s < unanswered_s < math.inf  # infinite where the last is not known

    def abandon(self) -> None:
        self.since_s, self.streak = None, 0


class Alarm:
    """Whether a gateway would have the alarm on, window by window through recordings."""

    def __init__(self, rule: EpisodeRule, window: Window) -> None:
        self._rule, self._cadence = rule, Cadence.of(window, rule)
        self._recording: object = None
        self._episode = Episode()

    def after(
        self, recording: object, alarming: bool | None, time_s: float, probability: float = 1.0
    ) -> bool:
        if recording != self._recording:
            self._recording, self._episode = recording, Episode()
        episode = self._episode
        if not episode.outlasts(self._cadence, time_s - episode.last_s):
            episode.abandon()
        episode.observe(self._rule, self._cadence, alarming, time_s, probability=probability)
        return episode.since_s is not None
