"""The transformer from windows to features."""

from typing import NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Graph, Tensor, concat
from vitalgate_training.features.beats.network import hidden_features
from vitalgate_training.features.beats.quality import Quality
from vitalgate_training.features.beats.rhythm import Rhythm
from vitalgate_training.features.beats.shapes import Shapes
from vitalgate_training.features.beats.split import plain_channels, split_channels
from vitalgate_training.features.holes import stretched
from vitalgate_training.features.intervals import interval_features
from vitalgate_training.features.moments import Features, moments
from vitalgate_training.features.running import run_graph
from vitalgate_training.features.waveforms import waveform_features

GAIN_FAMILIES = ("level", "power")
ACTIVITY = "log spread"
DETECTOR_FAMILY = "detector"


class Feature(NamedTuple):
    name: str
    family: str
    channel: int | None
    """None for the mean over the channels without heartbeats."""


class _Block(NamedTuple):
    """Channels that get the same features."""

    channels: list[int]
    families: dict[str, Features]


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
        described = []
        for block in self._blocks(Graph((len(self.inputs), self.window.samples)).x):
            sources: dict[int | None, str] = {at: self.inputs[at].name for at in block.channels}
            if len(sources) > 1:
                sources[None] = "all channels"
            described += [
                Feature(f"{source}: {name}", family, channel)
                for channel, source in sources.items()
                for family, features in block.families.items()
                for names, _ in features
                for name in names
            ]
        return described

    def get_feature_names_out(self, input_features: None = None) -> Array:
        return np.array([feature.name for feature in self.describe()], object)

    def to_graph(self, x: Tensor, support: Array | None = None) -> Tensor:
        """A family with no feature in `support`, a mask, is not computed and comes out as zeros."""
        used = {f.family for i, f in enumerate(self.describe()) if support is None or support[i]}
        return concat([_table(block, used) for block in self._blocks(x)])

    def _blocks(self, x: Tensor) -> list[_Block]:
        """A heart channel is described by its beats alone, which any gain and rate show alike."""
        hearts, plain = split_channels(x, self.window, self.inputs)
        blocks = [_Block([at], _beat_families(heart)) for at, heart in hearts.items()]
        if others := plain_channels(self.inputs):
            blocks.append(_Block(others, self._families(plain, [self.inputs[i] for i in others])))
        return blocks

    def _families(self, x: Tensor, inputs: list[Input]) -> dict[str, Features]:
        samples = self.window.samples
        in_time = moments(stretched(x, samples) if self.window.timed else x, samples)
        signal = moments(x, samples)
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
        families = waveform_features(self.window, inputs, in_time)
        if self.window.events:
            kept = {name: families[name] for name in ("spectrum", "rhythm", "shape", "texture")}
            families = interval_features(samples, len(inputs), signal) | kept
        return {"level": level} | families


def _beat_families(quality: Quality) -> dict[str, Features]:
    rhythm, beats = Rhythm(quality), quality.beats
    return {
        **rhythm.families(),
        **Shapes(rhythm).families(),
        "quality": quality.features(),
        DETECTOR_FAMILY: hidden_features(beats.frames, beats.seen, beats.grid.kind),
    }


def _table(block: _Block, used: set[str]) -> Tensor:
    _, any_values = next(iter(block.families.values()))[0]
    parts = []
    for family, features in block.families.items():
        if family in used:
            parts += [values for _, values in features]
        else:
            width = sum(len(names) for names, _ in features)
            parts.append(any_values.slice(0, 1) @ np.zeros((1, width)))
    table = concat(parts, 2)
    if len(block.channels) > 1:
        table = concat([table, table.reduce("Mean", 1)])
    return table.reshape(0, -1)
