"""Give each of a batch of records or windows its answer, as plain values."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np
from msgspec import Struct

from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_LABEL
from vitalgate_edge.model.decision import ESTIMATE, STATUSES, Answers, Status
from vitalgate_edge.model.drift import DriftWatch
from vitalgate_edge.model.memory import Recall
from vitalgate_edge.model.readings import Values, model_measures

_DECIMALS = 6
_STATUSES = np.array(STATUSES, object)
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
        # Label -1, for no answer, takes the last entry.
        self._quantity, self._labels = card.quantity, np.array([*card.labels, NO_LABEL], object)
        self.class_keys = ESTIMATE if card.quantity else [f"p_{name}" for name in card.classes]
        self.drift = DriftWatch(card, card.profile) if card.profile else None
        self._decimals = max(_DECIMALS, card.quantity.decimals + 4) if card.quantity else _DECIMALS

    def answer(
        self, inputs: Sequence[bytes], wearers: Sequence[str], recall: Recall | None
    ) -> list[Outcome]:
        x = np.frombuffer(b"".join(inputs), np.float32).reshape(-1, *self._model.card.shape)
        try:
            answers = self._model.diagnose(x, recall)
        except Exception as error:  # a user's own graph may fail on some values
            if len(x) == 1:
                return [Outcome(Status.UNFAMILIAR, f"{MODEL_FAILED} ({type(error).__name__})")]
            each = [slice(row, row + 1) for row in range(len(x))]
            return [self.answer(inputs[r], wearers[r], recall and recall.part(r))[0] for r in each]
        if self.drift:
            self.drift.note(x, answers.values, wearers)
        return self._outcomes(answers)

    def _outcomes(self, answers: Answers) -> list[Outcome]:
        """Column by column, which is several times as fast as row by row."""
        indices, values = answers.label_index, answers.values.astype(float).round(self._decimals)
        rows, probabilities = values.tolist(), values[np.arange(len(values)), indices].tolist()
        if self._quantity and self._quantity.margin is None:
            rows = [[value, None, None] for value, *_ in rows]
        outcomes = list(
            map(
                Outcome,
                _STATUSES[answers.status_index].tolist(),
                answers.reasons,
                self._labels[indices].tolist(),
                indices.tolist(),
                repeat(None) if self._quantity else probabilities,
                answers.plausible,
                map(dict, map(zip, repeat(self.class_keys), rows)),
                self._measures(answers),
            )
        )
        for row in np.flatnonzero(indices < 0).tolist():
            outcomes[row].probability = outcomes[row].by_class = None
        return outcomes

    def _measures(self, answers: Answers) -> Sequence[Values | None]:
        columns = model_measures(self._model.card, answers)
        found: list[Values | None] = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        return found or [None] * len(answers.label_index)
