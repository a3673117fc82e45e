"""Notice when a wearer can no longer be seen, judged by their own pace."""

import math

from vitalgate_edge.config import StreamConfig
from vitalgate_edge.core.answering import Outcome
from vitalgate_edge.core.diagnosing import ONLY_PAST, Diagnoser
from vitalgate_edge.core.events import Now
from vitalgate_edge.core.intake import Intake, whole_ms
from vitalgate_edge.core.wearer import Arrivals, Wearer
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.episodes import NEAR_STEPS, SIGNAL_SILENCE_S
from vitalgate_edge.model.rules import NO_SIGNAL, AlarmRule

# Or a link that drops daily would keep a daily device from ever being missed.
_LONGEST_WAIT_AFTER_OUTAGE_S = 1800.0


class Silence:
    def __init__(
        self,
        config: StreamConfig,
        card: Card,
        first_inputs: list[str],
        intake: Intake,
        diagnoser: Diagnoser,
    ) -> None:
        """`first_inputs` names an input of each source."""
        self._first_inputs, self._intake, self._diagnoser = first_inputs, intake, diagnoser
        self._book, self._window = diagnoser.book, (window := card.window)
        self._cadence, self._stated_s = self._book.cadence, config.silence_s or 0
        self._patience_s = 3 * max(window.length_s, window.hop_s) if window else 0
        # A model or a window needs every source. Otherwise each measure is missed on its own.
        self._of_sources = min if card.labels or window else max
        self.soonest_s = min(self._cadence.silence_s, SIGNAL_SILENCE_S)
        """No wearer who is heard now can fall silent sooner."""
        self.admitted: set[str] = set()

    def notice(self, wearer: Wearer, now: Now, listening_since_s: float) -> float:
        """Say what is due, and give the steady time at which more may be."""
        due_s = self._notice_loss(wearer, now, listening_since_s)
        if wearer.person not in self.admitted or wearer.present.watch.seen_s > -math.inf:
            return due_s
        if (first_s := self._first_due_s(wearer, listening_since_s)) > now.steady_s:
            return min(due_s, first_s)
        time_s = round(wearer.clock.time_s(now), 3)
        self._lose(wearer, time_s, round(time_s - (now.steady_s - wearer.began_s), 3))
        return due_s

    def _notice_loss(self, wearer: Wearer, now: Now, listening_since_s: float) -> float:
        if not wearer.silent:
            heard = (one.heard_s + self._limit_s(wearer, one) for one in wearer.arrivals)
            # One who is heard, but never gives enough for an answer, has no data either.
            unanswered_s = wearer.answered_s + self._patience_s + self._cadence.silence_s
            if (due_s := min(self._of_sources(heard), unanswered_s)) > now.steady_s:
                return due_s
            limit_s = min(self._limit_s(wearer, one) for one in wearer.arrivals)
            time_s = whole_ms(wearer.last_s + limit_s)
            x = Outcome(Status.NO_DATA, self._reason(wearer, now))
            self._intake.diagnose(wearer, wearer.present, time_s, x, now)
            self._diagnoser.flush()
        elif wearer.was_heard:
            self._diagnoser.restate_reason(wearer, self._reason(wearer, now))
        if (due_s := self._alarm_due_s(wearer, listening_since_s)) > now.steady_s:
            return due_s
        seen_s = wearer.present.watch.seen_s
        self._lose(wearer, max(seen_s, round(wearer.clock.time_s(now), 3)), seen_s)
        return math.inf

    def _lose(self, wearer: Wearer, time_s: float, since_s: float) -> None:
        lane = wearer.present
        self._diagnoser.announce(wearer, lane, lane.watch.lose_signal(time_s, since_s))

    def pace_s(self, wearer: Wearer, arrivals: Arrivals) -> float | None:
        """Until messages have come for a while, their stamps tell. None if nothing does."""
        if (pace_s := arrivals.pace_s) is not None:
            return pace_s
        watch = wearer.present.watch
        by_stamps = [p.usual_s for p in (watch.answers, *watch.paces.values()) if p.steps > 1]
        waits_s = [arrivals.first_span_s or 0, *arrivals.gaps_s, *by_stamps]
        return max(waits_s) if by_stamps or self._window else None

    def _limit_s(self, wearer: Wearer, arrivals: Arrivals) -> float:
        if self._stated_s:
            return self._cadence.silence_s
        if window := self._window:
            # Windows with no gaps between them need a steady signal, however long their hop.
            rule, pace_s = self._book.no_signal, arrivals.pace_s
            if rule and pace_s is not None and window.hop_s <= window.length_s:
                own_s = max(rule.for_s, NEAR_STEPS * pace_s, SIGNAL_SILENCE_S)
                return min(self._cadence.silence_s, own_s)
            return self._cadence.silence_s
        pace_s = self.pace_s(wearer, arrivals)
        return self._cadence.overdue_s(None if pace_s is None else max(pace_s, 1e-3))

    def _rule_for(self, wearer: Wearer) -> AlarmRule | None:
        """None if it is on already, or the device is meant to be quiet."""
        excuse = self._diagnoser.excuse_of(wearer)
        is_excused = excuse and excuse.is_by_design and not self._stated_s
        is_on = NO_SIGNAL in wearer.present.watch.episodes
        return None if is_excused or is_on else self._book.no_signal

    def _first_due_s(self, wearer: Wearer, listening_since_s: float) -> float:
        """For someone who was admitted and has never been seen. Fitting a sensor often fails."""
        if not (rule := self._rule_for(wearer)):
            return math.inf
        if wearer.was_heard:
            wait_s = 0 if wearer.latest else self._cadence.silence_s
        else:
            wait_s = NEAR_STEPS * max(one.pace_s or math.inf for one in wearer.arrivals)
        since_s = max(wearer.began_s, listening_since_s)
        return since_s + self._patience_s + max(rule.for_s, wait_s, self._stated_s)

    def _alarm_due_s(self, wearer: Wearer, listening_since_s: float) -> float:
        """Never, for a wearer who was not being watched."""
        rule, watch = self._rule_for(wearer), wearer.present.watch
        paces_s = [self.pace_s(wearer, arrivals) for arrivals in wearer.arrivals]
        known_s = [pace_s for pace_s in paces_s if pace_s is not None]
        if not (rule and known_s) or watch.seen_s == -math.inf:
            return math.inf

        def wait_s(pace_s: float) -> float:
            return max(rule.for_s, NEAR_STEPS * pace_s, self._stated_s)

        silent_s = self._of_sources(
            arrivals.heard_s + wait_s(pace_s)
            for arrivals, pace_s in zip(wearer.arrivals, paces_s, strict=True)
            if pace_s is not None
        )
        slowest_s = max(*known_s, watch.answers.usual_s)
        unanswered_s = wearer.answered_s + self._patience_s + wait_s(slowest_s)
        # What came during an outage of ours may be lost, so the wait starts again after it.
        again_s = max(rule.for_s, min(NEAR_STEPS * max(known_s), _LONGEST_WAIT_AFTER_OUTAGE_S))
        return max(min(silent_s, unanswered_s), listening_since_s + again_s)

    def _reason(self, wearer: Wearer, now: Now) -> str:
        """It stays in the wearer's state, so it gives no age."""
        if excuse := self._diagnoser.excuse_of(wearer):
            return excuse.reason
        silent = [
            name
            for name, arrivals in zip(self._first_inputs, wearer.arrivals, strict=True)
            if arrivals.heard_s + self._limit_s(wearer, arrivals) <= now.steady_s
        ]
        fault_s, fault = wearer.fault or (-math.inf, "")
        if silent and now.steady_s - fault_s < self._cadence.silence_s:
            return f"messages come, but {fault}"
        if wearer.past or (wearer.clock.is_behind and not silent):
            return ONLY_PAST
        if not silent:
            whole = "window" if self._window else "record"
            return f"messages come, but make no whole {whole}; check their times and channels"
        what = f"no {silent[0]}" if len(silent) < len(self._first_inputs) else "nothing"
        return f"{what} is coming; check the sensor and its link"
