"""Run a stream's waiting records or windows as one batch, and give diagnoses and episodes."""

import hashlib
import math
from typing import Literal, NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config import StreamConfig
from vitalgate_edge.core.events import Output, Rejection, Samples, StateChanged
from vitalgate_edge.core.wearer import Wearer
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Diagnosis, EpisodeEvent
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL, Card, Quantity
from vitalgate_edge.model.decision import ESTIMATE, STATUSES, Status, against_limits
from vitalgate_edge.model.episodes import Cadence, Episode, unbroken_s
from vitalgate_edge.model.memory import Recall

_MAX_WAITING_BYTES = 2**20
_DECIMALS = 6
_NO_DATA = Status.NO_DATA

# Status, label, each class's probability, reason, plausible classes, heart rate and RMSSD
_Answer = tuple[Status, int, list[float], str | None, str | None, float | None, float | None]


class NoInput(NamedTuple):
    status: Status
    reason: str


class Case(msgspec.Struct, gc=False):
    """A record or window that waits for its diagnosis."""

    wearer: Wearer
    time_s: float
    x: bytes | NoInput
    identity: str
    """With `x`, what tells this input from the wearer's others."""
    covers_s: float = 0.0
    """How much time a window speaks for."""
    is_late: bool = False
    is_repeat: bool = False


class Diagnoser:
    def __init__(
        self, gateway: str, stream: str, config: StreamConfig, model: Model, output: Output
    ) -> None:
        self._gateway, self._stream, self._model, self._output = gateway, stream, model, output
        self._rule = config.episode or model.card.episode
        self.cadence = Cadence.of(model.card.window, self._rule, config.silence_s)
        classes, detect = model.card.labels, model.card.decision.detect
        self.quantity = quantity = _with_limits(model.card, config)
        usual = quantity.alarm_sides if quantity else (detect,) if detect else ()
        alarming = usual if config.alarm is None else config.alarm
        if unknown := set(alarming).difference(classes):
            raise UserError(f"`alarm` names {min(unknown)!r}; the classes are {', '.join(classes)}")
        self.alarm_classes = tuple(name for name in classes if name in alarming)
        # Label -1, for no answer, takes the last entry of each.
        self._labels = [*classes, NO_LABEL]
        self._alarming = [*(name in alarming for name in classes), None]
        self._class_keys = ESTIMATE if quantity else [f"p_{name}" for name in classes]
        self._decimals = max(_DECIMALS, quantity.decimals + 4) if quantity else _DECIMALS
        self._no_probabilities = dict.fromkeys(self._class_keys)
        self._cases: list[Case] = []
        self._batch_size = max(1, _MAX_WAITING_BYTES // (4 * math.prod(model.card.shape)))

    def queue(self, case: Case) -> None:
        self._cases.append(case)
        if len(self._cases) >= self._batch_size:
            self.flush()

    def flush(self) -> None:
        """Diagnose all that is queued, in order."""
        cases, self._cases = self._cases, []
        if not cases:
            return
        inputs, shape = [case.x for case in cases if type(case.x) is bytes], self._model.card.shape
        x = np.frombuffer(b"".join(inputs), np.float32).reshape(-1, *shape)
        recall = _recall(cases) if self._model.card.memory else None
        answers, output = iter(self._run(x, recall) if inputs else ()), self._output
        answered = silences = 0
        for case in cases:
            answer = _no_answer(*case.x) if type(case.x) is NoInput else next(answers)
            answered += answer[1] >= 0
            silences += answer[0] is _NO_DATA
            self._tell(case, answer)
        if self._class_keys:
            output.diagnoses += len(cases)
            output.answered += answered
            output.silences += silences

    def show_no_data(self, wearer: Wearer, time_s: float, reason: str) -> None:
        """Set the state of a wearer of whom nothing current is known, with no diagnosis."""
        wearer.latest = self._no_data(wearer, wearer.episode, time_s, reason)

    def probe(self, wearer: Wearer, time_s: float) -> tuple[Diagnosis, EpisodeEvent]:
        """A diagnosis and an episode event that say nothing, to try their topics."""
        cause = self._no_data(wearer, wearer.episode, time_s, "this is only a test")
        return cause, self._announce(wearer, wearer.episode, "abandoned", cause, time_s)

    def abandon(self, wearer: Wearer, episode: Episode) -> None:
        """Close an episode, if it is open, at its last answer. Nothing may be queued for it."""
        if (since_s := episode.since_s) is None:
            episode.abandon()
            return
        cause = self._no_data(wearer, episode, max(since_s, episode.last_s), "")
        self._announce(wearer, episode, "abandoned", cause, since_s)
        episode.abandon()
        if episode is wearer.episode and wearer.latest:
            wearer.latest = msgspec.structs.replace(wearer.latest, alarm=0)
            self._output.events.append(StateChanged(self._stream, wearer.name))

    def _tell(self, case: Case, answer: _Answer) -> None:
        """Give a case's diagnosis, and any change of episode or state that it brings."""
        wearer, events = case.wearer, self._output.events
        episode: Episode | None = wearer.episode
        if case.is_late or wearer.episode.since_s:
            episode = self._episode_for(case)
        since_s = episode and episode.since_s
        event = self._observe(case, answer, episode) if episode and not case.is_repeat else None
        wearer.diagnoses += 1
        diagnosis = self._diagnosis(case, answer, episode)
        if self._class_keys:  # without a model there is only a state
            events.append(diagnosis)
            if self._output.with_samples and type(case.x) is bytes:
                events.append(Samples(diagnosis, case.x))
        if event and episode:
            self._announce(wearer, episode, event, diagnosis, since_s or episode.streak_from_s)
        if not (case.is_repeat or case.is_late):
            last, wearer.latest = wearer.latest, diagnosis
            is_same = last and last.status is answer[0] and last.label_index == answer[1]
            if event or not (last and is_same and last.reason == diagnosis.reason):
                events.append(StateChanged(self._stream, wearer.name))

    def _observe(
        self, case: Case, answer: _Answer, episode: Episode
    ) -> Literal["start", "end"] | None:
        time_s, covers_s, alarming = case.time_s, case.covers_s, self._alarming[answer[1]]
        probability = answer[2][answer[1]] if alarming and not self.quantity else 1.0
        if type(case.x) is bytes:
            case.wearer.diagnosed.add(time_s, unbroken_s(covers_s, episode.step_s))
        return episode.observe(self._rule, self.cadence, alarming, time_s, covers_s, probability)

    def _episode_for(self, case: Case) -> Episode | None:
        """The episode that a case counts towards; none if its time has been diagnosed before."""
        wearer, episode = case.wearer, case.wearer.episode
        if case.is_late:
            if case.time_s in wearer.diagnosed:
                return None
            episode = wearer.past_episode
            near_s = self.cadence.reach_s(episode.usual_s)
            step_s = case.time_s - episode.last_s
            if step_s < 0 or (episode.since_s and step_s > near_s):  # another stretch of the past
                self.abandon(wearer, episode)
        elif episode.since_s and not episode.outlasts(self.cadence, case.time_s - episode.last_s):
            self.abandon(wearer, episode)
        return episode

    def _no_data(self, wearer: Wearer, episode: Episode, time_s: float, reason: str) -> Diagnosis:
        x, is_late = NoInput(Status.NO_DATA, reason), episode is not wearer.episode
        case = Case(wearer, time_s, x, repr(time_s), is_late=is_late)
        return self._diagnosis(case, _no_answer(*x), episode)

    def _announce(
        self,
        wearer: Wearer,
        episode: Episode,
        event: Literal["start", "end", "abandoned"],
        cause: Diagnosis,
        since_s: float,
    ) -> EpisodeEvent:
        wearer.episode_events += 1
        # Where a clock was set back, the answers have lasted longer than their times say.
        duration_s = max(cause.time - since_s, episode.answered_s)
        message = EpisodeEvent(
            id=_digest(f"{cause.id} {event}"),
            gateway=self._gateway,
            stream=self._stream,
            device=wearer.name,
            time=cause.time,
            event=event,
            since=since_s,
            duration_s=round(duration_s, 3),
            no_data_s=round(duration_s - episode.answered_s, 3),
            label=cause.label,
            alarm=cause.alarm,
            model=cause.model,
            late=cause.late,
            seq=wearer.episode_events,
        )
        self._output.events.append(message)
        return message

    def _run(self, x: Array, recall: Recall | None) -> list[_Answer]:
        try:
            answers = self._model.diagnose(x, recall)
        except Exception as error:  # a user's own graph may fail on some values
            if len(x) > 1:
                each = [slice(row, row + 1) for row in range(len(x))]
                return [self._run(x[row], recall and recall.part(row))[0] for row in each]
            reason = f"the model failed on this input ({type(error).__name__})"
            self._output.events.append(Rejection(self._stream, None, reason))
            return [_no_answer(Status.UNFAMILIAR, reason)]
        if self.quantity:
            answers = against_limits(self.quantity, answers)
        probabilities = answers.probabilities.astype(float).round(self._decimals).tolist()
        if self.quantity and self.quantity.margin is None:
            probabilities = [[value, None, None] for value, *_ in probabilities]
        statuses = [STATUSES[index] for index in answers.status_index.tolist()]
        labels = answers.label_index.tolist()
        rates, rmssds = (_figures(v, len(x)) for v in (answers.heart_rate_bpm, answers.rmssd_ms))
        words = answers.reasons, answers.plausible
        return list(zip(statuses, labels, probabilities, *words, rates, rmssds, strict=True))

    def _diagnosis(self, case: Case, answer: _Answer, episode: Episode | None) -> Diagnosis:
        status, label, shares, reason, plausible, heart_rate_bpm, rmssd_ms = answer
        wearer, x = case.wearer, case.x
        content = crc32(x) if type(x) is bytes else status
        return Diagnosis(
            _digest(f"{self._stream}/{case.identity}/{content!s}/{wearer.name}"),
            self._gateway,
            self._stream,
            wearer.name,
            case.time_s,
            status,
            self._labels[label],
            label,
            shares[label] if label >= 0 and self.quantity is None else None,
            0 if episode is None or episode.since_s is None else 1,
            self._model.digest,
            reason,
            plausible,
            heart_rate_bpm,
            rmssd_ms,
            1 if case.is_late else 0,
            wearer.diagnoses,
            dict(zip(self._class_keys, shares))  # noqa: B905 (`strict` is slow)
            if label >= 0
            else self._no_probabilities,
        )


def _with_limits(card: Card, config: StreamConfig) -> Quantity | None:
    """The model's number, with each limit that the stream sets in place of the card's."""
    limits = {"alarm_below": config.alarm_below, "alarm_above": config.alarm_above}
    limits = {key: limit for key, limit in limits.items() if limit is not None}
    if not card.quantity:
        if limits:
            raise UserError(f"`{min(limits)}` needs a model that was trained with --regress")
        return None
    if config.alarm:
        raise UserError("for a number, set `alarm_above` or `alarm_below`, and not `alarm`")
    return msgspec.structs.replace(card.quantity, **limits)


def _figures(values: Array | None, rows: int) -> list[float | None]:
    if values is None:
        return [None] * rows
    return [None if math.isnan(value) else round(value, 1) for value in values.tolist()]


def _recall(cases: list[Case]) -> Recall:
    """Late windows have a memory of their own, so that no answer rests on a later sample."""
    cases = [case for case in cases if type(case.x) is bytes]
    memories = [c.wearer.past_memories if c.is_late else c.wearer.memories for c in cases]
    return Recall(memories, [case.time_s for case in cases])


def _no_answer(status: Status, reason: str | None) -> _Answer:
    return status, -1, [], reason, None, None, None


def _digest(text: str) -> str:
    return hashlib.blake2s(text.encode()).hexdigest()[:16]
