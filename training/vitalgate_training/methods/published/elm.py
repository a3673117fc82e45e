"""The extreme learning machine."""

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_training.methods.arithmetic import Values, softmax, tanh
from vitalgate_training.methods.calibration import LOG_ODDS_PER_UNIT
from vitalgate_training.methods.published.base import Classifier
from vitalgate_training.methods.settings import COUNT, POSITIVE, setting


class ExtremeLearningMachine(Classifier):
    """A random tanh layer, and a ridge regression from it to the one-hot classes."""

    units: int = setting(100, COUNT)
    ridge: float = setting(3.0, POSITIVE)

    def _fit(self, x: Array, y: Array, groups: Array | None) -> None:
        rng = self._rng()
        spread = np.sqrt(x.var(0).sum()) or 1.0
        self.input_weights_ = rng.normal(size=(x.shape[1], self.units)) / spread
        self.input_bias_ = rng.normal(size=self.units) - x.mean(0) @ self.input_weights_
        hidden = self._hidden(x)
        gram = hidden.T @ hidden + self.ridge * np.eye(self.units)
        self.output_weights_ = np.linalg.solve(gram, hidden.T @ np.eye(len(self.classes_))[y])

    def _hidden(self, x: Values) -> Values:
        hidden: Values = tanh(x @ self.input_weights_ + self.input_bias_)
        return hidden

    def _apply(self, x: Values) -> Values:
        return softmax(self._hidden(x) @ (self.output_weights_ * LOG_ODDS_PER_UNIT))
