"""Run a stream's waiting records or windows as one batch, and give diagnoses and episodes."""

import hashlib
import math
from typing import Literal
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
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.decision import STATUSES, Status

_MAX_WAITING_BYTES = 2**20
_DECIMALS = 6

# A status, a label, a probability for each class, a reason, a heart rate and its variability
_Answer = tuple[Status, int, list[float], str | None, float | None, float | None]


class Case(msgspec.Struct, gc=False):
    """A record or window that waits for its diagnosis."""

    wearer: Wearer
    time_s: float
    x: bytes | Status
    """The model's input, or the reason why there is none."""
    identity: str
    """With `x`, what tells this input from the wearer's others."""
    is_repeat: bool = False


class Diagnoser:
    def __init__(
        self, gateway: str, stream: str, config: StreamConfig, model: Model, output: Output
    ) -> None:
        self._gateway, self._stream, self._model, self._output = gateway, stream, model, output
        self._rule = config.episode
        classes, detect = model.card.classes, model.card.decision.detect
        alarming = config.alarm if config.alarm is not None else (detect,) if detect else ()
        if unknown := set(alarming).difference(classes):
            raise UserError(f"`alarm` names {min(unknown)!r}; the classes are {', '.join(classes)}")
        self.alarm_classes = tuple(name for name in classes if name in alarming)
        # Label -1, for no answer, takes the last entry of each.
        self._labels = [*classes, NO_LABEL]
        self._alarming = [*(name in alarming for name in classes), None]
        self._class_keys = [f"p_{name}" for name in classes]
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
        answers, events = iter(self._run(x) if inputs else ()), self._output.events
        for case in cases:
            wearer = case.wearer
            answer = _no_answer(case.x, None) if type(case.x) is Status else next(answers)
            status, label = answer[:2]
            since_s, event = wearer.episode.since_s, None
            if not case.is_repeat:
                event = wearer.episode.observe(self._rule, self._alarming[label], case.time_s)
            wearer.diagnoses += 1
            events.append(diagnosis := self._diagnosis(case, answer))
            if self._output.with_samples and type(case.x) is bytes:
                events.append(Samples(diagnosis, case.x))
            if event:
                self.announce(wearer, event, diagnosis, since_s or wearer.episode.since_s or 0)
            if not case.is_repeat:
                before, wearer.latest = wearer.latest, diagnosis
                if event or not before or before.status != status or before.label_index != label:
                    events.append(StateChanged(self._stream, wearer.name))
        self._output.diagnoses += len(cases)

    def show_no_data(self, wearer: Wearer, time_s: float) -> Diagnosis:
        """Set the state of a wearer of whom nothing current is known, with no diagnosis."""
        case = Case(wearer, time_s, Status.NO_DATA, repr(time_s))
        wearer.latest = self._diagnosis(case, _no_answer(Status.NO_DATA, None))
        return wearer.latest

    def announce(
        self,
        wearer: Wearer,
        event: Literal["start", "end", "abandoned"],
        cause: Diagnosis,
        since_s: float,
    ) -> None:
        wearer.episode_events += 1
        message = EpisodeEvent(
            id=_digest(f"{cause.id} {event}"),
            gateway=self._gateway,
            stream=self._stream,
            device=wearer.name,
            time=cause.time,
            event=event,
            since=since_s,
            duration_s=round(cause.time - since_s, 3),
            no_data_s=0,
            late=0,
            seq=wearer.episode_events,
            label=cause.label,
            alarm=cause.alarm,
            model=cause.model,
        )
        self._output.events.append(message)

    def _run(self, x: Array) -> list[_Answer]:
        try:
            answers = self._model.diagnose(x)
        except Exception as error:  # a user's own graph may fail on some values
            if len(x) > 1:
                return [answer for row in x for answer in self._run(row[None])]
            reason = f"the model failed on this input ({type(error).__name__})"
            self._output.events.append(Rejection(self._stream, None, reason))
            return [_no_answer(Status.UNFAMILIAR, reason)]
        probabilities = answers.probabilities.astype(float).round(_DECIMALS).tolist()
        statuses = [STATUSES[index] for index in answers.status_index.tolist()]
        labels, unknown = answers.label_index.tolist(), [None] * len(x)
        return list(
            zip(statuses, labels, probabilities, answers.reasons, unknown, unknown, strict=True)
        )

    def _diagnosis(self, case: Case, answer: _Answer) -> Diagnosis:
        status, label, shares, reason, heart_rate_bpm, rmssd_ms = answer
        wearer, x = case.wearer, case.x
        content = crc32(x) if type(x) is bytes else x
        return Diagnosis(
            _digest(f"{self._stream}/{case.identity}/{content!s}/{wearer.name}"),
            self._gateway,
            self._stream,
            wearer.name,
            case.time_s,
            status,
            self._labels[label],
            label,
            shares[label] if label >= 0 else None,
            0 if wearer.episode.since_s is None else 1,
            self._model.digest,
            reason,
            heart_rate_bpm,
            rmssd_ms,
            0,
            wearer.diagnoses,
            dict(zip(self._class_keys, shares))  # noqa: B905 (`strict` is slow)
            if label >= 0
            else self._no_probabilities,
        )


def _no_answer(status: Status, reason: str | None) -> _Answer:
    return status, -1, [], reason, None, None


def _digest(text: str) -> str:
    return hashlib.blake2s(text.encode()).hexdigest()[:16]
