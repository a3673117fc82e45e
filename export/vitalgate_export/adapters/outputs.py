"""Turn what a user's model gives, logits or probabilities, into a probability for each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.graph import Tensor

_ROUNDING = 1e-3


@dataclass(frozen=True)
class Outputs:
    """A single output is the second class's."""

    width: int
    are_logits: bool

    @classmethod
    def judged(cls, answers: Array, stated: str | None) -> Self:
        """`answers` is [rows, outputs], to real rows."""
        if stated not in (None, "probabilities", "logits"):
            raise UserError("--outputs is either probabilities or logits")
        if n_unanswered := np.count_nonzero(~np.isfinite(answers).all(1)):
            raise UserError(
                f"the model gives no finite answer for {n_unanswered:,} rows; if they have missing "
                "values, fill those inside the model, or leave the rows out"
            )
        width = answers.shape[1]
        are_shares = bool((np.abs(answers - 0.5) <= 0.5 + _ROUNDING).all())
        add_up = are_shares and (width == 1 or np.allclose(answers.sum(1), 1, atol=_ROUNDING))
        if not add_up and (stated == "probabilities" or (are_shares and stated is None)):
            raise UserError(
                "the model's outputs are not probabilities that add up to 1; "
                "if they are logits, say --outputs logits"
            )
        return cls(width, stated == "logits" or not add_up)

    @property
    def n_classes(self) -> int:
        return max(2, self.width)

    @property
    def _pairing(self) -> tuple[list[list[int]], list[int]]:
        """The weights and the bias that make two columns of one."""
        return ([[0, 1]], [0, 0]) if self.are_logits else ([[-1, 1]], [1, 0])

    def probabilities(self, answers: Array) -> Array:
        if self.width == 1:
            answers = answers @ self._pairing[0] + self._pairing[1]
        return np.asarray(softmax(answers, axis=1)) if self.are_logits else answers

    def to_graph(self, answers: Tensor) -> Tensor:
        answers = answers.reshape(-1, self.width)
        if self.width == 1:
            answers = answers.linear(*self._pairing)
        return answers.op("Softmax", axis=1) if self.are_logits else answers
