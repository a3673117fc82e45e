"""The transformer from windows to features."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Graph, Tensor, concat
from vitalgate_training.features.intervals import interval_features
from vitalgate_training.features.moments import Features, moments
from vitalgate_training.features.running import run_graph
from vitalgate_training.features.waveforms import waveform_features

GAIN_FAMILIES = ("level", "power")
ACTIVITY = "log spread"


class Feature(NamedTuple):
    name: str
    family: str
    channel: int | None
    """None for the mean over all channels."""


class SignalFeatures(TransformerMixin, BaseEstimator):
    """[windows, channels, samples] to [windows, features]. It learns nothing from data."""

    def __init__(self, window: Window, inputs: tuple[Input, ...]) -> None:
        self.window = window
        self.inputs = inputs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

    def fit(self, X: Array, y: Array | None = None) -> Self:
        return self

    def transform(self, X: Array) -> Array:
        return run_graph(self.to_graph, X).astype(float)

    def describe(self) -> list[Feature]:
        """What each column is."""
        families = self._families(Graph((len(self.inputs), self.window.samples)).x)
        sources: list[tuple[int | None, str]] = list(enumerate(c.name for c in self.inputs))
        if len(sources) > 1:
            sources.append((None, "all channels"))
        return [
            Feature(f"{source}: {name}", family, channel)
            for channel, source in sources
            for family, features in families.items()
            for names, _ in features
            for name in names
        ]

    def get_feature_names_out(self, input_features: None = None) -> Array:
        return np.array([feature.name for feature in self.describe()], object)

    def to_graph(self, x: Tensor, support: Array | None = None) -> Tensor:
        """A family with no feature in `support`, a mask, is not computed and comes out as zeros."""
        used = {f.family for i, f in enumerate(self.describe()) if support is None or support[i]}
        families = self._families(x)
        _, any_column = families["level"][0]
        parts = []
        for family, features in families.items():
            if family in used:
                parts += [values for _, values in features]
            else:
                parts.append(any_column @ np.zeros((1, sum(len(names) for names, _ in features))))
        table = concat(parts, 2)
        if len(self.inputs) > 1:
            table = concat([table, table.reduce("Mean", 1)])
        return table.reshape(0, -1)

    def _families(self, x: Tensor) -> dict[str, Features]:
        signal = moments(x, self.window.samples)
        mean_square = signal.mean_square
        level = [
            (["log RMS"], mean_square.op("Log") * 0.5),
            ([ACTIVITY], signal.variance.op("Log") * 0.5),
            # For an accelerometer, this is the tilt of the body.
            (
                ["mean over all channels' RMS"],
                signal.mean / mean_square.reduce("Mean", 1).op("Sqrt"),
            ),
        ]
        families = waveform_features(self.window, self.inputs, signal)
        if self.window.events:
            kept = {name: families[name] for name in ("spectrum", "rhythm", "shape", "texture")}
            families = interval_features(self.window.samples, len(self.inputs), signal) | kept
        return {"level": level} | families
