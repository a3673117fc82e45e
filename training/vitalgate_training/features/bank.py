"""From windows to features."""

from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Graph, Tensor, concat
from vitalgate_training.features.beats.network import state_names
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

    @property
    def rows(self) -> int:
        """One for each channel and, if there are several, one for their mean."""
        return len(self.channels) + (len(self.channels) > 1)

    @property
    def width(self) -> int:
        return sum(len(names) for features in self.families.values() for names, _ in features)

    def table(self, used: Array) -> Tensor:
        """[windows, rows * width]. What goes into no column that is `used` is left out."""
        features = [each for family in self.families.values() for each in family]
        ends = np.cumsum([len(names) for names, _ in features])
        needed = np.split(used.reshape(self.rows, -1).any(0), ends[:-1])
        any_column = features[0][1].slice(0, 1)
        parts = [
            values if need.any() else any_column @ np.zeros((1, len(need)))
            for (_, values), need in zip(features, needed, strict=True)
        ]
        table = concat(parts, 2)
        if len(self.channels) > 1:
            table = concat([table, table.reduce("Mean", 1)])
        return table.reshape(0, -1)


class SignalFeatures:
    """[windows, channels, samples] to [windows, features]. It learns nothing from data."""

    def __init__(self, window: Window, inputs: tuple[Input, ...]) -> None:
        self.window = window
        self.inputs = inputs

    def transform(self, x: Array) -> Array:
        return run_graph(self.to_graph, x).astype(float)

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

    def get_feature_names_out(self) -> Array:
        return np.array([feature.name for feature in self.describe()], object)

    def to_graph(self, x: Tensor, support: Array | None = None) -> Tensor:
        """Features outside `support`, a mask, may come out as zeros, which cost nothing."""
        blocks = self._blocks(x)
        sizes = [block.rows * block.width for block in blocks]
        used = np.ones(sum(sizes), bool) if support is None else support[: sum(sizes)]
        return concat([*map(_Block.table, blocks, np.split(used, np.cumsum(sizes)))])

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
        DETECTOR_FAMILY: [(state_names(beats.grid.kind), beats.states)],
    }
