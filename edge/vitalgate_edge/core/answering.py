"""Give each of a batch of records or windows its answer, as plain values."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.decision import ESTIMATE, STATUSES, Answers, Status
from vitalgate_edge.model.memory import Recall
from vitalgate_edge.model.readings import Values, model_measures

_DECIMALS = 6
MODEL_FAILED = "the model failed on this input"


class Outcome(Struct, gc=False):
    """What came of one record or window."""

    status: Status
    reason: str | None = None
    label: str = NO_LABEL
    label_index: int = -1
    probability: float | None = None
    plausible: str | None = None
    by_class: Values | None = None
    measures: Values | None = None
    """Those that the model gives."""


class Answerer:
    def __init__(self, model: Model) -> None:
        self._model, card = model, model.card
        self._quantity, self._labels = card.quantity or None, card.labels
        self.class_keys = ESTIMATE if card.quantity else [f"p_{name}" for name in card.classes]
        self._decimals = max(_DECIMALS, card.quantity.decimals + 4) if card.quantity else _DECIMALS

    def answer(self, inputs: Sequence[bytes], recall: Recall | None) -> list[Outcome]:
        x = np.frombuffer(b"".join(inputs), np.float32).reshape(-1, *self._model.card.shape)
        try:
            return list(self._outcomes(self._model.diagnose(x, recall)))
        except Exception as error:  # a user's own graph may fail on some values
            if len(x) == 1:
                return [Outcome(Status.UNFAMILIAR, f"{MODEL_FAILED} ({type(error).__name__})")]
            each = [slice(row, row + 1) for row in range(len(x))]
            return [self.answer(inputs[row], recall and recall.part(row))[0] for row in each]

    def _outcomes(self, answers: Answers) -> Iterator[Outcome]:
        keys, labels, quantity = self.class_keys, self._labels, self._quantity
        rows = zip(
            answers.status_index.tolist(),
            answers.label_index.tolist(),
            answers.values.astype(float).round(self._decimals).tolist(),
            answers.reasons,
            answers.plausible,
            self._measures(answers),
            strict=True,
        )
        for status, index, values, reason, plausible, measures in rows:
            if index < 0:
                yield Outcome(STATUSES[status], reason, measures=measures)
                continue
            if quantity and quantity.margin is None:
                values[1:] = None, None
            by_class = dict(zip(keys, values))  # noqa: B905 (`strict` is slow)
            probability = None if quantity else values[index]
            label = labels[index]
            yield Outcome(
                STATUSES[status], None, label, index, probability, plausible, by_class, measures
            )

    def _measures(self, answers: Answers) -> Sequence[Values | None]:
        columns = model_measures(self._model.card, answers)
        found: list[Values | None] = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        return found or [None] * len(answers.label_index)
