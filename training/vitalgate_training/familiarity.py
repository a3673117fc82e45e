"""Tell input that is unlike the training data."""

from typing import Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.card import Input, Window
from vitalgate_export.graph import Tensor


class Familiarity:
    def __init__(self, window: Window | None, inputs: tuple[Input, ...]) -> None:
        self.window = window
        self.inputs = inputs

    def fit(self, x: Array, y: Array, groups: Array) -> Self:
        values = np.ma.masked_invalid(x.reshape(len(x), -1))
        self.centre_ = values.mean(0).filled(0)
        self.reach_ = 20 * values.std(0).filled(0) + 1
        return self

    def novelty(self, x: Array) -> Array:
        distance = np.nan_to_num(x.reshape(len(x), -1) - self.centre_) / self.reach_
        return np.asarray(np.abs(distance).max(1))

    def to_graph(self, x: Tensor) -> Tensor:
        distance = (x.reshape(0, -1) - self.centre_).fill_nan(0) / self.reach_
        return distance.op("Abs").reduce("Max", keepdims=False)
