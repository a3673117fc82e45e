"""Work through a stream's waiting cases in order: answer them, judge them, and give diagnoses."""

import math
from collections.abc import Iterable, Iterator
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from vitalgate_edge.core.alarming import Announcer, digest, no_reading
from vitalgate_edge.core.answering import MODEL_FAILED, Answerer, Outcome
from vitalgate_edge.core.events import Excuse, Output, Rejection, Samples
from vitalgate_edge.core.spans import Spans
from vitalgate_edge.core.wearer import Lane, Wearer
from vitalgate_edge.messages import MESSAGE_KEYS, Diagnosis, EpisodeEvent
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Card
from vitalgate_edge.model.decision import Status
from vitalgate_edge.model.drift import Drift
from vitalgate_edge.model.episodes import unbroken_s
from vitalgate_edge.model.measures import IN_EVERY_DIAGNOSIS, is_equipment
from vitalgate_edge.model.memory import Recall
from vitalgate_edge.model.readings import Values, has_any
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.model.rules import NO_SIGNAL
from vitalgate_edge.model.watch import Change

_MAX_WAITING_BYTES, _MAX_WAITING_CASES = 2**20, 20_000
_NO_DATA, _NONE = Status.NO_DATA, Values()
_RECORDING = Outcome(Status.RECORDING, "this stream records, and has no model")
_TOO_FEW = "too few samples have come for an answer"
ONLY_PAST = "only data from the past comes; check the device's clock"


class Case(Struct, gc=False):
    """A record, a window or a reading that waits for its turn."""

    wearer: Wearer
    lane: Lane
    time_s: float
    x: bytes | Outcome | None
    """The model's input, or the outcome where there is none. A reading has neither."""
    identity: str = ""
    """With `x`, what tells this input from the wearer's others."""
    covers_s: float = 0.0
    """How much time a window speaks for."""
    is_late: bool = False
    is_repeat: bool = False
    values: Values | None = None
    tracks: int = 0
    """The measures that came straight from a message, and on which tracks, one bit for each."""
    is_followed: bool = False
    """Another reading comes in the same message, so the state may wait for that."""
    stood_s: int = 0
    """How long its stamp has stood still. A delay must run out under a stopped clock too."""


class Diagnoser:
    def __init__(
        self,
        gateway: str,
        stream: str,
        card: Card,
        model: Model | None,
        book: Rulebook,
        only_records: bool,
        output: Output,
    ) -> None:
        self._gateway, self._stream, self._output = gateway, stream, output
        self._card, self._only_records = card, only_records
        self.book = book
        self.personal_books: dict[str, Rulebook] = {}
        """By person, for those who have limits of their own."""
        self._answerer, self._digest = model and Answerer(model), model.digest if model else ""
        self._announcer = Announcer(gateway, stream, self._digest, book, output)
        self._no_classes: Values = dict.fromkeys(
            self._answerer.class_keys if self._answerer else ()
        )
        names = [*IN_EVERY_DIAGNOSIS, *book.measures]
        self._no_measures: Values = dict.fromkeys(n for n in names if n not in MESSAGE_KEYS)
        self._read = [measure.name for measure in book.readings.measures]
        self._cases: list[Case] = []
        fitting = _MAX_WAITING_BYTES // (4 * math.prod(card.shape))
        self._batch_size = max(1, min(fitting, _MAX_WAITING_CASES))

    def drift(self) -> Drift:
        watch = self._answerer.drift if self._answerer else None
        return watch.look() if watch else Drift([], [])

    def queue(self, case: Case) -> None:
        self._cases.append(case)
        if len(self._cases) >= self._batch_size:
            self.flush()

    def flush(self) -> None:
        """Work through all that is queued, in order."""
        cases, self._cases = self._cases, []
        if not cases:
            return
        outcomes = self._outcomes([case for case in cases if type(case.x) is bytes])
        for case in cases:
            if type(x := case.x) is bytes:
                self._tell(case, next(outcomes))
            elif isinstance(x, Outcome):
                self._tell(case, x)
            else:
                self._judge_reading(case)

    def excuse_of(self, wearer: Wearer) -> Excuse | None:
        return self._output.excuses.get((self._stream, wearer.name))

    def show_no_data(self, wearer: Wearer, time_s: float, reason: str) -> None:
        """Set the state of a wearer of whom nothing current is known, with no diagnosis."""
        self._announcer.take_stock(wearer)
        self._announcer.show(wearer, self._no_data(wearer, time_s, reason), None)

    def restate_reason(self, wearer: Wearer, reason: str) -> None:
        """The cause of a silence may change while it lasts."""
        if wearer.latest and wearer.latest.reason != reason:
            self._announcer.show(wearer, replace(wearer.latest, reason=reason), None)

    def probe(self, wearer: Wearer, time_s: float) -> tuple[Diagnosis, EpisodeEvent]:
        """A diagnosis and an episode event that say nothing, to try their topics."""
        cause = self._no_data(wearer, time_s, "this is only a test")
        change = Change("abandoned", NO_SIGNAL, time_s, time_s, 0, True)
        return cause, self._announcer.event(wearer, wearer.present.watch, change, cause)

    def abandon(self, wearer: Wearer, lane: Lane, names: Iterable[str]) -> None:
        """Close those of these episodes that are open, at their last answer."""
        if names := list(names):
            self.flush()
            still = [name for name in names if name in lane.watch.episodes]
            self.announce(wearer, lane, lane.watch.abandon(self.book, still))

    def announce(self, wearer: Wearer, lane: Lane, changes: list[Change]) -> None:
        """For changes that no case has brought."""
        self._announcer.take_stock(wearer)
        self._announcer.announce(wearer, lane, changes, wearer.latest)
        if changes and wearer.latest:
            self._announcer.show(wearer, wearer.latest, None)

    def _outcomes(self, cases: list[Case]) -> Iterator[Outcome]:
        """For cases that have an input."""
        if not (self._answerer and cases):
            return map(self._outcome_of_values, cases)
        # Each lane has a memory of its own, so that no answer rests on a later sample.
        recall = None
        if self._card.recalls:
            recall = Recall([case.lane.memories for case in cases], [case.time_s for case in cases])
        inputs = [case.x for case in cases if type(case.x) is bytes]
        return iter(self._answerer.answer(inputs, [case.wearer.name for case in cases], recall))

    def _outcome_of_values(self, case: Case) -> Outcome:
        """With no model, a record is as good as its measures of the patient."""
        if self._only_records:
            return _RECORDING
        own = {name: v for name, v in (case.values or _NONE).items() if not is_equipment(name)}
        if own and not has_any(own):
            excuse = None if case.is_late else self.excuse_of(case.wearer)
            reason = excuse.reason if excuse else no_reading(next(iter(own)))
            return Outcome(Status.POOR_SIGNAL, reason)
        return Outcome(Status.OK)

    def _tell(self, case: Case, outcome: Outcome) -> None:
        """Give a case's diagnosis, and any change of episode or state that it brings."""
        wearer, output, status = case.wearer, self._output, outcome.status
        changes = None if case.is_repeat or status is _NO_DATA else self._judge(case, outcome)
        wearer.diagnoses += 1
        diagnosis = self._diagnosis(case, outcome, changes is not None)
        if not self._only_records:
            output.events.append(diagnosis)
            output.diagnoses += 1
            if outcome.reason is None or outcome.label_index >= 0:
                output.answered += 1
            elif status is _NO_DATA:
                output.silences += 1
            elif outcome.reason.startswith(MODEL_FAILED):
                output.events.append(Rejection(self._stream, None, outcome.reason))
            if output.with_samples and type(case.x) is bytes:
                is_on_its_way = any(not one.is_open for one in case.lane.watch.episodes.values())
                output.events.append(Samples(diagnosis, case.x, is_on_its_way or bool(changes)))
        if not (case.is_repeat or case.is_late):
            self._announcer.show(wearer, diagnosis, None if status is _NO_DATA else case.time_s)
        elif case.is_late:
            self._show_after_late(wearer, changes)
        if changes:
            self._announcer.announce(wearer, case.lane, changes, diagnosis)

    def _judge_reading(self, case: Case) -> None:
        wearer, changes = case.wearer, self._judge(case, None) or []
        if case.is_followed and wearer.latest and not changes:
            return
        self._announcer.announce(
            wearer, case.lane, changes, None if case.is_late else wearer.latest
        )
        if not case.is_late:
            state = wearer.latest or self._no_data(wearer, case.time_s, _TOO_FEW)
            self._announcer.show(wearer, state, case.time_s)
        else:
            self._show_after_late(wearer, changes)

    def _show_after_late(self, wearer: Wearer, changes: list[Change] | None) -> None:
        if not wearer.latest:
            self.show_no_data(wearer, round(self._output.wall_s, 3), ONLY_PAST)
        elif changes:  # old data may end a live episode
            self._announcer.show(wearer, wearer.latest, None)

    def _judge(self, case: Case, outcome: Outcome | None) -> list[Change] | None:
        """None if the case's time has been judged before."""
        wearer, watch, time_s = case.wearer, case.lane.watch, case.time_s
        spans = wearer.diagnosed.get(case.tracks) or wearer.diagnosed.setdefault(
            case.tracks, Spans()
        )
        if case.lane is not wearer.present and time_s in spans:
            return None
        values = case.values or _NONE
        if type(case.x) is not Outcome:
            pace = watch.paces.get(next(iter(values), "")) if case.tracks else None
            spans.add(time_s, unbroken_s(case.covers_s, (pace or watch.answers).step_s))
        book = (
            self.personal_books.get(wearer.person, self.book) if self.personal_books else self.book
        )
        is_live, time_s = not case.is_late, time_s + case.stood_s
        if outcome is None:
            changes = watch.judge(book, time_s, 0, values, is_live)
        else:
            if outcome.measures:
                values = book.readings.beside(outcome.measures) | values
            label = outcome.label if outcome.label_index >= 0 else None
            sureness = outcome.probability or 1
            changes = watch.judge(book, time_s, case.covers_s, values, is_live, label, sureness)
            is_answer = label is not None or not outcome.reason
            is_readable = is_answer or outcome is _RECORDING or has_any(outcome.measures)
            changes += watch.note_answer(book, time_s, is_readable, is_live)
        if changes:
            self._announcer.take_stock(wearer)
        return changes

    def _no_data(self, wearer: Wearer, time_s: float, reason: str) -> Diagnosis:
        outcome = Outcome(Status.NO_DATA, reason)
        return self._diagnosis(Case(wearer, wearer.present, time_s, outcome, repr(time_s)), outcome)

    def _diagnosis(self, case: Case, outcome: Outcome, is_judged: bool = True) -> Diagnosis:
        wearer, x, is_late = case.wearer, case.x, case.is_late
        alarm, alarms = wearer.alarm, wearer.alarms
        if is_late:
            alarm, alarms = self._announcer.alarms(case.lane.watch, True) if is_judged else (0, "")
        content = crc32(x) if type(x) is bytes else outcome.status
        return Diagnosis(
            digest(f"{self._stream}/{case.identity}/{content!s}/{wearer.name}"),
            self._gateway,
            self._stream,
            wearer.name,
            wearer.person_at(case.time_s) if is_late else wearer.person,
            case.time_s,
            outcome.status,
            outcome.label,
            outcome.label_index,
            outcome.probability,
            alarm,
            alarms,
            self._digest,
            outcome.reason,
            outcome.plausible,
            1 if is_late else 0,
            wearer.diagnoses,
            outcome.by_class or self._no_classes,
            self._measures(case, outcome) if self.book.measures else self._no_measures,
        )

    def _measures(self, case: Case, outcome: Outcome) -> Values:
        """A record's own, or else those last read. The model's describe the whole window."""
        values = case.values
        if values is None and outcome.status is not _NO_DATA:
            current = case.lane.watch.current
            values = {name: current(self.book, name, case.time_s) for name in self._read}
        found = (values or _NONE) | (outcome.measures or _NONE)
        return {name: found.get(name) for name in self._no_measures}
