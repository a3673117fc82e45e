"""The fully connected network that classifies the chosen genes."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, softmax
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.published.networks import dense, run, train_classifier
from vitalgate_training.methods.settings import COUNT, NOT_NEGATIVE, list_of, setting

L2_ROWS = 5.0
"""The default weight penalty is this over the number of rows."""


class LeakyNetwork(Classifier):
    """Leaky-ReLU layers under a softmax, which for two classes is the paper's sigmoid."""

    hidden: Sequence[int] = setting((32, 16), list_of(COUNT))
    steps: int = setting(150, COUNT)
    l2: float | None = setting(None, NOT_NEGATIVE)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng = self._rng()
        sizes = [x.shape[1], *self.hidden]
        self.network_ = nn.Sequential()
        for inputs, outputs in pairwise(sizes):
            self.network_.extend([dense(inputs, outputs, rng), nn.LeakyReLU()])
        self.network_.append(dense(sizes[-1], len(self.classes_), rng))
        l2 = L2_ROWS / len(x) if self.l2 is None else self.l2
        train_classifier(self.network_, x, y, self.steps, l2, rng)

    def _apply(self, x: Values) -> Values:
        return softmax(run(self.network_, x, self.n_features_in_))
