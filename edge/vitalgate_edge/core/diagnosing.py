"""Run a stream's waiting records or windows as one batch, and word the results."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple
from zlib import crc32

import msgspec
import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.config import StreamConfig
from vitalgate_edge.core.wearer import Device
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Diagnosis, EpisodeEvent
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.decision import STATUSES, Status
from vitalgate_edge.topics import output_topic

_encode = msgspec.json.Encoder().encode
_MAX_WAITING_BYTES = 2**20
_DECIMALS = 6

# A status, a label and a probability for each class
_Answer = tuple[int, int, list[float]]


class Rejection(NamedTuple):
    stream: str | None
    device: str | None
    reason: str


@dataclass(slots=True)
class Output:
    """What the core wants done. Whoever does it empties these."""

    letters: list[tuple[bytes, bytes]] = field(default_factory=list)
    """The topic and body of each diagnosis and episode, in order."""
    states: dict[tuple[str, str], None] = field(default_factory=dict)
    """The stream and device of each state that changed."""
    rejections: list[Rejection] = field(default_factory=list)
    roster_changed: bool = False
    """A device came or went, or an episode began or ended."""
    diagnoses: int = 0
    rejected: int = 0
    repeats: int = 0
    shed: int = 0

    def forget_all_but_states(self) -> None:
        self.letters, self.rejections = [], []
        self.diagnoses = self.rejected = self.repeats = self.shed = 0


class Question(msgspec.Struct, gc=False):
    device: Device
    time_s: float
    x: bytes | Status
    """The model's input, or the reason why there is none."""
    identity: str
    """With `x`, what tells this input from the device's others."""
    is_repeat: bool = False


class Answerer:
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
        self._probability_keys = [f"p_{name}" for name in classes]
        self._no_probabilities = dict.fromkeys(self._probability_keys)
        self._questions: list[Question] = []
        self._batch_size = max(1, _MAX_WAITING_BYTES // (4 * math.prod(model.card.shape)))

    def ask(self, question: Question) -> None:
        self._questions.append(question)
        if len(self._questions) >= self._batch_size:
            self.answer()

    def answer(self) -> None:
        """Answer all that was asked, in order."""
        questions, self._questions = self._questions, []
        if not questions:
            return
        inputs = [question.x for question in questions if type(question.x) is bytes]
        x = np.frombuffer(b"".join(inputs), np.float32).reshape(-1, *self._model.card.shape)
        answers = iter(self._run(x) if inputs else ())
        letters = self._output.letters
        for question in questions:
            device = question.device
            if isinstance(question.x, Status):
                status, label, probabilities = STATUSES.index(question.x), -1, list[float]()
            else:
                status, label, probabilities = next(answers)
            since_s, event = device.episode.since_s, None
            if not question.is_repeat:
                event = device.episode.observe(self._rule, self._alarming[label], question.time_s)
            diagnosis, body = self._word(question, status, label, probabilities)
            letters.append((device.topic, body))
            if event:
                self.announce(device, event, diagnosis, since_s or device.episode.since_s or 0)
            if not question.is_repeat:
                device.latest = body
                if device.shown != (shown := (status, label, diagnosis.alarm)):
                    device.shown = shown
                    self._output.states[self._stream, device.name] = None
        self._output.diagnoses += len(questions)

    def show_no_data(self, device: Device, time_s: float) -> Diagnosis:
        """Set the state of a device of which nothing current is known, with no diagnosis."""
        question = Question(device, time_s, Status.NO_DATA, repr(time_s))
        status = STATUSES.index(Status.NO_DATA)
        diagnosis, device.latest = self._word(question, status, -1, [])
        device.shown = (status, -1, diagnosis.alarm)
        return diagnosis

    def announce(
        self,
        device: Device,
        event: Literal["start", "end", "abandoned"],
        cause: Diagnosis,
        since_s: float,
    ) -> None:
        message = EpisodeEvent(
            id=_digest(f"{cause.id} {event}"),
            gateway=self._gateway,
            stream=self._stream,
            device=device.name,
            time=cause.time,
            event=event,
            since=since_s,
            duration_s=round(cause.time - since_s, 3),
            label=cause.label,
            alarm=cause.alarm,
            model=cause.model,
        )
        topic = output_topic(self._gateway, "episode", self._stream, device.name)
        self._output.letters.append((topic.encode(), _encode(message)))
        self._output.roster_changed = True

    def _run(self, x: Array) -> list[_Answer]:
        try:
            answers = self._model.diagnose(x)
        except Exception as error:  # a user's own graph may fail on some values
            if len(x) > 1:
                return [answer for row in x for answer in self._run(row[None])]
            reason = f"the model failed on this input ({type(error).__name__})"
            self._output.rejections.append(Rejection(self._stream, None, reason))
            return [(STATUSES.index(Status.UNFAMILIAR), -1, [])]
        probabilities = answers.probabilities.astype(float).round(_DECIMALS).tolist()
        statuses, labels = answers.status_index.tolist(), answers.label_index.tolist()
        return list(zip(statuses, labels, probabilities, strict=True))

    def _word(
        self, question: Question, status: int, label: int, probabilities: list[float]
    ) -> tuple[Diagnosis, bytes]:
        device, x = question.device, question.x
        content = crc32(x) if type(x) is bytes else x
        diagnosis = Diagnosis(
            _digest(f"{self._stream}/{question.identity}/{content!s}/{device.name}"),
            self._gateway,
            self._stream,
            device.name,
            question.time_s,
            STATUSES[status],
            self._labels[label],
            label,
            probabilities[label] if label >= 0 else None,
            0 if device.episode.since_s is None else 1,
            self._model.digest,
        )
        by_class = (
            dict(zip(self._probability_keys, probabilities))  # noqa: B905 (`strict` is slow)
            if label >= 0
            else self._no_probabilities
        )
        return diagnosis, _joined(_encode(diagnosis), by_class)


def state_of(device: Device) -> bytes:
    return _joined(device.latest, {"episode_since": device.episode.since_s})


def _joined(json_object: bytes, more: object) -> bytes:
    return json_object[:-1] + b"," + _encode(more)[1:]


def _digest(text: str) -> str:
    return hashlib.blake2s(text.encode()).hexdigest()[:16]
