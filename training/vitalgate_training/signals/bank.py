"""The transformer from windows to features."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from vitalgate_edge.arrays import Array
from vitalgate_edge.card import Input, Window
from vitalgate_edge.model import open_session
from vitalgate_export.graph import Graph, Tensor, concat


class SignalFeatures(TransformerMixin, BaseEstimator):
    """[windows, channels, samples] to [windows, features]. It learns nothing from data."""

    def __init__(self, window: Window, inputs: tuple[Input, ...]) -> None:
        self.window = window
        self.inputs = inputs

    def fit(self, X: Array, y: Array | None = None) -> Self:
        return self

    def get_feature_names_out(self, input_features: None = None) -> Array:
        kinds = ("mean", "log spread", "log step")
        return np.array([f"{c.name}: {kind}" for kind in kinds for c in self.inputs], object)

    def transform(self, X: Array) -> Array:
        graph = Graph((len(self.inputs), self.window.samples))
        session = open_session(graph.to_model({"y": self.to_graph(graph.x)}).SerializeToString())
        return np.asarray(session.run(None, {"x": np.asarray(X, np.float32)})[0], float)

    def to_graph(self, x: Tensor, support: Array | None = None) -> Tensor:
        """Features outside `support`, a mask, may be left uncomputed and given as zeros."""
        x = x.fill_nan(0)
        mean = x.reduce("Mean")
        parts = (x - mean, x.slice(1, 2**31) - x.slice(0, -1))
        sizes = [(part.reduce("SumSquare") + 1e-9).op("Log") for part in parts]
        return concat([mean, *sizes]).reshape(0, -1)
