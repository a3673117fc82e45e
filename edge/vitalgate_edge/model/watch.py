"""One wearer's alarms. The gateway and `predict` judge every label and measure here."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from vitalgate_edge.model.episodes import ABANDON_AFTER_S, NEAR_STEPS, Episode, Pace
from vitalgate_edge.model.readings import Values
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.rules import NO_SIGNAL, AlarmRule

# A reading that nothing follows for this long is a spot reading.
LONE_AFTER_S = 5.0


class Change(NamedTuple):
    """An episode started or is over."""

    event: Literal["start", "end", "abandoned"]
    name: str
    time_s: float
    since_s: float
    answered_s: float
    is_live: bool


@dataclass(slots=True)
class Watch:
    answers: Pace = field(default_factory=Pace)
    """That of the labels."""
    paces: dict[str, Pace] = field(default_factory=dict)
    values: Values = field(default_factory=dict)
    """Each measure's pace, and its newest value."""
    heard: dict[str, tuple[int, float]] = field(default_factory=dict)
    """Where several devices may send, each measure's sender and its time of arrival."""
    judged: str = ""
    """A measure of the newest evidence, whose device's clock gives the time."""
    are_live: bool = True
    """Whether the newest values were of the present."""
    episodes: dict[str, Episode] = field(default_factory=dict)
    """By rule, those that are open or on their way."""
    unreadable: int = 0
    readable_s: float = -math.inf
    """How many answers in a row could not be read, and when the last one could."""
    beat_s: float = 0.0
    """What `Readings` remembers."""

    @property
    def seen_s(self) -> float:
        """The time of the last label or measure."""
        return max([self.readable_s, *(pace.last_s for pace in self.paces.values())])

    @property
    def has_lone(self) -> bool:
        return any(episode.is_lone for episode in self.episodes.values())

    def judge(
        self,
        book: Rulebook,
        time_s: float,
        covers_s: float,
        values: Values,
        is_live: bool = True,
        label: str | None = None,
        probability: float = 1.0,
    ) -> list[Change]:
        """Take the evidence of one moment. A window's speaks for the `covers_s` up to then.

        What is missing is no evidence: it neither counts nor resets.
        """
        changes: list[Change] = []
        episodes = self.episodes
        if values:
            self.judged = next(iter(values))
        for name, rule in book.in_order:
            if rule.measure is None:
                pace, has_evidence, is_alarming = self.answers, label is not None, label == name
            else:
                value = values.get(rule.measure)
                has_evidence = value is not None
                is_alarming = value is not None and rule.excess(value) > 0
                pace = self.paces.get(rule.measure) or Pace()
            if not (is_alarming or name in episodes):
                continue
            step_s, is_in_row = time_s - pace.last_s, True
            if rule.measure or not 0 <= step_s <= book.cadence.near_s:
                is_in_row = pace.is_in_row(book.cadence, time_s)
                changes += self._after_a_gap(book, name, time_s, has_evidence)
            if rule.unless and any(map(self._is_on, rule.unless)):
                changes += [self._turn(name, time_s, is_live)] if self._is_on(name) else []
                episodes.pop(name, None)
                continue
            if not has_evidence:
                continue
            episode = episodes.get(name) or episodes.setdefault(name, Episode())
            if is_alarming or rule.measure or episode.since_s is not None:
                episode.answered_s += pace.answered_s(book.cadence, time_s, covers_s)
            elif label in book.classes:
                continue  # an illness that shows as two alarming classes in turn must still count
            if rule.measure:
                is_due = _weigh(episode, rule, pace, value or 0, time_s, covers_s, is_in_row)
            else:
                sureness = probability if is_alarming else None
                is_due = episode.count(book.episode, sureness, time_s, is_in_row)
            if is_due:
                changes.append(self._turn(name, time_s, is_live))
            elif (since_s := episode.since_s) is None:
                if episode.progress is None:
                    del episodes[name]
            elif is_alarming and is_live and not episode.is_live:  # old data has caught up
                episode.is_live = True
                changes.append(Change("start", name, time_s, since_s, episode.answered_s, True))
        if values:
            self._note(time_s, values)
            self.are_live = is_live
        if label:
            self.answers.note(time_s)
        return changes

    def note_answer(
        self, book: Rulebook, time_s: float, is_readable: bool, is_live: bool = True
    ) -> list[Change]:
        """After judging a record or window: whether it gave a label or a measure."""
        if is_readable:
            self.unreadable, self.readable_s = 0, time_s
        else:
            self.unreadable += 1
        may_change = self.unreadable or book.vital_readings or NO_SIGNAL in self.episodes
        if not (may_change and is_live and (rule := book.no_signal)):
            return []
        if self.unreadable >= NEAR_STEPS and rule.for_s <= time_s - self.readable_s < math.inf:
            return self.lose_signal(time_s, self.readable_s)
        if lost := self.lost_reading(book, rule.for_s, time_s):
            return self.lose_signal(time_s, self.paces[lost].last_s)
        is_back = NO_SIGNAL in self.episodes and not self.unreadable
        return [self._turn(NO_SIGNAL, time_s, True)] if is_back else []

    def lose_signal(self, time_s: float, since_s: float) -> list[Change]:
        if NO_SIGNAL in self.episodes:
            return []
        self.episodes[NO_SIGNAL] = Episode(since_s, is_live=True)
        return [Change("start", NO_SIGNAL, time_s, since_s, 0, True)]

    def trust_lone_readings(self, book: Rulebook) -> list[Change]:
        """For when `LONE_AFTER_S` has passed, or the data has ended."""
        lone = [name for name, episode in self.episodes.items() if episode.is_lone]
        return [self._turn(name, self.pace_of(book, name).last_s, self.are_live) for name in lone]

    def abandon(self, book: Rulebook, names: Iterable[str]) -> list[Change]:
        """Close these at their last answer, if they are open."""
        changes = []
        for name in list(names):
            if (since_s := (episode := self.episodes.pop(name)).since_s) is not None:
                last_s = self.pace_of(book, name).last_s if name in book.rules else self.seen_s
                closed = max(since_s, last_s), since_s, episode.answered_s, episode.is_live
                changes.append(Change("abandoned", name, *closed))
        return changes

    def names_on(self, book: Rulebook, live_only: bool = True) -> list[str]:
        """The most urgent first."""
        return [
            name
            for name in book.rules
            if (one := self.episodes.get(name)) and one.is_open and one.is_live >= live_only
        ]

    def current(self, book: Rulebook, name: str, time_s: float) -> float | None:
        """A measure's newest value, unless the next is overdue."""
        if not (pace := self.paces.get(name)):
            return None
        overdue_s = book.cadence.overdue_s(pace.longest_s if pace.steps > 1 else None)
        return self.values.get(name) if self._age_s(name, pace, time_s) <= overdue_s else None

    def lost_reading(self, book: Rulebook, for_s: float, time_s: float) -> str | None:
        """A vital measure that used to come, and has been missing or absent for too long."""
        for name in book.vital_readings:
            pace = self.paces.get(name)
            if pace and for_s <= (gone_s := self._age_s(name, pace, time_s)):
                # A monitor may send null between the readings of its cuff.
                due_s = NEAR_STEPS * (pace.usual_s if pace.misses >= NEAR_STEPS else pace.longest_s)
                if pace.steps > 1 and due_s < gone_s < due_s + ABANDON_AFTER_S:  # or it is not worn
                    return name
        return None

    def pace_of(self, book: Rulebook, name: str) -> Pace:
        """That of what a rule watches."""
        rule = book.rules.get(name)
        return self.paces.get(rule.measure, self.answers) if rule and rule.measure else self.answers

    def _age_s(self, measure: str | None, pace: Pace, time_s: float) -> float:
        """The time since its last value. Two devices' clocks may differ, so arrival tells then."""
        theirs, ours = self.heard.get(measure or ""), self.heard.get(self.judged)
        if theirs and ours and theirs[0] != ours[0]:
            return ours[1] - theirs[1] + (pace.missed_s - pace.last_s if pace.misses else 0)
        return time_s - pace.last_s

    def _is_on(self, name: str) -> bool:
        return name in self.episodes and self.episodes[name].is_open

    def _note(self, time_s: float, values: Values) -> None:
        self.values |= values
        for name, value in values.items():
            pace = self.paces.get(name) or self.paces.setdefault(name, Pace())
            if value is None:
                pace.misses, pace.missed_s = pace.misses + 1, time_s
            else:
                pace.note(time_s)

    def _after_a_gap(
        self, book: Rulebook, name: str, time_s: float, has_evidence: bool
    ) -> list[Change]:
        """What the time since a rule's last evidence does to its episode."""
        if not (episode := self.episodes.get(name)):
            return []
        pace = self.pace_of(book, name)
        step_s, changes = self._age_s(book.rules[name].measure, pace, time_s), []
        if episode.is_lone and step_s >= LONE_AFTER_S:
            changes.append(self._turn(name, pace.last_s, self.are_live))
        # An episode of the past is about one stretch of it.
        is_elsewhere = step_s < 0 or not pace.is_in_row(book.cadence, time_s)
        is_left = has_evidence and is_elsewhere and episode.is_open and not episode.is_live
        if name in self.episodes and (is_left or pace.has_lapsed(book.cadence, step_s)):
            changes += self.abandon(book, [name])
        return changes

    def _turn(self, name: str, time_s: float, is_live: bool) -> Change:
        episode = self.episodes[name]
        if (since_s := episode.since_s) is not None:
            del self.episodes[name]
            return Change("end", name, time_s, since_s, episode.answered_s, episode.is_live)
        episode.turn()
        episode.is_live = is_live
        return Change("start", name, time_s, episode.progress_from_s, episode.answered_s, is_live)


def _weigh(
    episode: Episode,
    rule: AlarmRule,
    pace: Pace,
    value: float,
    time_s: float,
    covers_s: float,
    is_in_row: bool,
) -> bool:
    """Take a value of the rule's measure. True if a start or an end is due."""
    step_s, excess = max(0, time_s - pace.last_s), rule.excess(value)
    was_lone, episode.is_lone = episode.is_lone, False
    if (excess > 0) == episode.is_open:
        # A stray good reading must not hide a danger, so it only sets a graded delay back.
        if rule.halves_every and not (excess or covers_s) and step_s < rule.clear_s:
            left = (episode.progress or 0) - step_s / rule.clear_s
            episode.progress = left if left > 0 else None
            return False
        return episode.advance(None, time_s, is_in_row)
    needed_s = rule.recovery_s(value) if episode.is_open else rule.delay_s(excess)
    if episode.progress is not None and is_in_row:  # it speaks for the time since the last
        is_gap = pace.steps and step_s > NEAR_STEPS * pace.longest_s
        lasted_s = covers_s or pace.usual_s if is_gap else step_s
    elif covers_s and not episode.is_open:
        lasted_s = covers_s
    else:  # the first has lasted for no time, unless readings are too seldom to wait for another
        lasted_s = needed_s if min(step_s, pace.usual_s) >= needed_s else 0
    episode.is_lone = not covers_s and (was_lone or pace.steps < 2 or step_s >= needed_s)
    return episode.advance(lasted_s / needed_s if needed_s else 1, time_s, is_in_row)
