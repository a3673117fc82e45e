"""From a model's inputs to the matrix of numbers that a method learns from."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input
from vitalgate_export.graph import Tensor
from vitalgate_training.datasets.dataset import Dataset

if TYPE_CHECKING:
    from vitalgate_training.features.bank import SignalFeatures


def encoding_for(dataset: Dataset) -> "SignalFeatures | TableEncoding":
    """It learns nothing from the data, so one matrix serves every fold."""
    return signal_features(dataset) if dataset.window else TableEncoding(dataset.inputs)


def signal_features(dataset: Dataset) -> "SignalFeatures":
    from vitalgate_training.features.bank import SignalFeatures
    from vitalgate_training.features.rates import RateFeatures

    assert dataset.window is not None
    could_be_a_rate = dataset.quantity and not dataset.window.events
    return (RateFeatures if could_be_a_rate else SignalFeatures)(dataset.window, dataset.inputs)


def encode(dataset: Dataset) -> Array:
    """[rows, features], with NaN where a value is missing."""
    return encoding_for(dataset).transform(dataset.x)


class TableEncoding:
    """Numbers as they are, and a column of 0 and 1 for each category; for two, just one."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self.inputs = inputs
        features = [
            (source, category)
            for source, column in enumerate(inputs)
            for category in _marked_categories(column)
        ]
        self.sources = np.array([source for source, _ in features], int)
        """The input that each feature comes from."""
        self._categories = np.array([category for _, category in features], np.float32)
        self._is_text = ~np.isnan(self._categories)

    def get_feature_names_out(self) -> Array:
        return np.array(
            [
                f"{column.name}={column.categories[int(i)]}" if column.categories else column.name
                for column in self.inputs
                for i in _marked_categories(column)
            ],
            object,
        )

    def transform(self, x: Array) -> Array:
        """A category that is missing or unseen is missing in each of its columns."""
        values = x[:, self.sources].astype(np.float32, copy=False)
        for at in np.flatnonzero(self._is_text):
            codes = values[:, at]
            values[:, at] = np.where(codes >= 0, codes == self._categories[at], np.nan)
        return values

    def to_graph(self, x: Tensor) -> Tensor:
        if self._is_text.any():
            values = x.take(self.sources)
            marks = values.op("Equal", self._categories, dtype=bool).cast(x.dtype)
            is_text = x.graph.constant(self._is_text, bool)
            x = marks.where(values > -1, np.nan).where(is_text, values)
        return x


def _marked_categories(column: Input) -> Sequence[float]:
    if not column.categories:
        return [np.nan]
    return [1] if len(column.categories) == 2 else range(len(column.categories))
