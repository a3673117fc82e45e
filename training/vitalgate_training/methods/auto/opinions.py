"""Models that need many windows, and whose logits are added to the committee's answer."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.methods.arithmetic import Values, softmax
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.evidence import evidence_in
from vitalgate_training.methods.auto.training_set import Preprocessing


class Opinion(Protocol):
    """Logits that say nothing of the classes' shares, from a window's features or its samples."""

    def logits(self, features: Array, x: Array) -> Array: ...

    def to_graph(self, features: Tensor, x: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Boosting:
    """Soft trees on the columns that the committee reads, of `width` features in all."""

    preprocessing: Preprocessing
    width: int
    trees: SoftTrees

    def logits(self, features: Array, x: Array) -> Array:
        return self.trees.logits(*self.preprocessing.apply(features))

    def to_graph(self, features: Tensor, x: Tensor) -> Tensor:
        return self.trees.to_graph(*self.preprocessing.to_graph(features, self.width))


@dataclass(frozen=True)
class Opinions:
    """softmax(start + the committee's evidence and each member's logits, times their votes)."""

    members: list[Opinion]
    start: Array
    votes: Array

    def apply(self, probabilities: Array, features: Array, x: Array) -> Array:
        return self._joined(probabilities, [each.logits(features, x) for each in self.members])

    def to_graph(self, probabilities: Tensor, features: Tensor, x: Tensor) -> Tensor:
        logits = [each.to_graph(features, x) for each in self.members]
        return self._joined(probabilities.cast(np.float32), logits)

    def _joined(self, probabilities: Values, others: list[Values]) -> Values:
        total: Values = evidence_in(probabilities, self.start) * self.votes[0] + self.start
        for logits, vote in zip(others, self.votes[1:], strict=True):
            total = total + logits * vote
        return softmax(total)
