"""Smooth a device's labels into episodes, so that one odd window raises no alarm."""

from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta, Struct

Count = Annotated[int, Meta(ge=1)]


class EpisodeRule(Struct, frozen=True, forbid_unknown_fields=True):
    """It takes more evidence to end an episode than to start one, so an alarm does not flicker."""

    start_after: Count = 2
    """Alarming answers in a row."""
    end_after: Count = 3
    """Other answers in a row."""


@dataclass(slots=True)
class Episode:
    """Where one device stands."""

    since_s: float | None = None
    """When the open episode began: the time of its first alarming answer."""
    streak: int = 0
    """Answers in a row that speak for a change."""
    streak_from_s: float = 0.0

    def observe(
        self, rule: EpisodeRule, alarming: bool | None, time_s: float
    ) -> Literal["start", "end"] | None:
        """Take one answer. None, for no answer, is no evidence: it neither counts nor resets."""
        if alarming is None:
            return None
        is_open = self.since_s is not None
        if alarming == is_open:
            self.streak = 0
            return None
        if not self.streak:
            self.streak_from_s = time_s
        self.streak += 1
        if self.streak < (rule.end_after if is_open else rule.start_after):
            return None
        self.streak, self.since_s = 0, None if is_open else self.streak_from_s
        return "end" if is_open else "start"
