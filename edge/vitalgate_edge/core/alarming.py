"""Tell what a wearer's evidence has changed: episode events, and their state."""

import hashlib
from collections.abc import Iterable
from typing import Literal

from msgspec.structs import replace

from vitalgate_edge.core.events import Output, StateChanged
from vitalgate_edge.core.wearer import Lane, Wearer
from vitalgate_edge.messages import Diagnosis, EpisodeEvent
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.measures import is_equipment
from vitalgate_edge.model.readings import Values
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.rules import DEFAULT_RULES, NO_SIGNAL, AlarmRule
from vitalgate_edge.model.watch import Change, Watch


class Announcer:
    def __init__(self, gateway: str, stream: str, model: str, book: Rulebook, output: Output):
        self._gateway, self._stream, self._model = gateway, stream, model
        self._book, self._output = book, output
        self._read = [measure.name for measure in book.readings.measures]

    def alarms(self, watch: Watch, is_late: bool) -> tuple[Literal[0, 1], str]:
        """A message's `alarm` and `alarms`."""
        names = watch.names_on(self._book, live_only=not is_late)
        return 0 if self._book.equipment.issuperset(names) else 1, "|".join(names)

    def announce(
        self, wearer: Wearer, lane: Lane, changes: Iterable[Change], cause: Diagnosis | None
    ) -> None:
        """`cause` is the newest answer, if the changes have one."""
        for change in changes:
            self._output.events.append(self.event(wearer, lane.watch, change, cause))

    def event(
        self, wearer: Wearer, watch: Watch, change: Change, cause: Diagnosis | None
    ) -> EpisodeEvent:
        book, name, is_late = self._book, change.name, not change.is_live
        rule = book.rules.get(name) or DEFAULT_RULES.get(name) or AlarmRule()  # if just removed
        is_of_equipment = is_equipment(rule.measure) if rule.measure else name == NO_SIGNAL
        # Where a clock was set back, the answers have lasted longer than their times say.
        duration_s = max(change.time_s - change.since_s, change.answered_s)
        has_cause = change.event != "abandoned"
        reason = rule.note or (cause.reason if cause and cause.label == name else None)
        if name == NO_SIGNAL and change.event == "start":
            lost = watch.lost_reading(book, rule.for_s, change.time_s)
            reason = (cause and cause.reason) or (lost and no_reading(lost))
        wearer.episode_events += 1
        identity = f"{name}/{change.event}/{change.time_s}/{is_late}/{cause and cause.id}"
        return EpisodeEvent(
            id=digest(f"{self._stream}/{identity}/{wearer.name}"),
            gateway=self._gateway,
            stream=self._stream,
            device=wearer.name,
            person=wearer.person_at(change.since_s) if is_late else wearer.person,
            time=change.time_s,
            event=change.event,
            name=name,
            priority=rule.priority,
            equipment=1 if is_of_equipment else 0,
            since=change.since_s,
            duration_s=round(duration_s, 3),
            no_data_s=round(duration_s - change.answered_s, 3),
            label=cause.label if cause and has_cause else NO_LABEL,
            measure=rule.measure,
            value=watch.values.get(rule.measure) if rule.measure and has_cause else None,
            reason=reason,
            alarm=self.alarms(watch, is_late)[0] if is_late else wearer.alarm,
            model=self._model,
            late=1 if is_late else 0,
            age_s=round(max(0, self._output.wall_s - change.time_s), 3) if is_late else None,
            seq=wearer.episode_events,
        )

    def take_stock(self, wearer: Wearer) -> None:
        """After a change of the wearer's episodes."""
        wearer.alarm, wearer.alarms = self.alarms(wearer.present.watch, is_late=False)
        patients = (e for name, e in wearer.episodes.items() if name not in self._book.equipment)
        wearer.episode_since_s = min((one.since_s or 0 for one in patients), default=None)

    def show(self, wearer: Wearer, state: Diagnosis, read_at_s: float | None) -> None:
        """Make a diagnosis the wearer's state. Measures from messages may be newer than it, so
        those are the ones that are current at `read_at_s`."""
        book, last = self._book, wearer.latest
        if self._read and read_at_s is not None:
            current = wearer.present.watch.current
            newest = {n: current(book, n, read_at_s) for n in self._read if n in state.measures}
            state = replace(state, measures=state.measures | newest)
        if state.alarms != wearer.alarms:
            state = replace(state, alarm=wearer.alarm, alarms=wearer.alarms)
        wearer.latest = state
        if not (
            last
            and last.label_index == state.label_index
            and last.status is state.status
            and last.reason == state.reason
            and last.alarms == state.alarms
            and not (book.measures and self._read_differently(last.measures, state.measures))
        ):
            self._output.events.append(StateChanged(self._stream, wearer.name))

    def _read_differently(self, before: Values, after: Values) -> bool:
        for name, measure in self._book.measures.items():
            if (old := before.get(name)) != (new := after.get(name)) and (
                old is None
                or new is None
                or round(old, measure.decimals) != round(new, measure.decimals)
            ):
                return True
        return False


def no_reading(measure: str) -> str:
    return f"{measure} is missing or impossible; check the sensor's contact, and its unit"


def digest(text: str) -> str:
    return hashlib.blake2s(text.encode()).hexdigest()[:16]
