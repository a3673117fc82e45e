"""Part a window's channels into those with heartbeats and the others."""

from typing import NamedTuple

from vitalgate_edge.model.card import Input, Window
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.conditioning import Grid
from vitalgate_training.features.beats.detection import Beats
from vitalgate_training.features.beats.kinds import KINDS
from vitalgate_training.features.beats.pieces import PiecedBeats
from vitalgate_training.features.beats.quality import Quality
from vitalgate_training.features.moments import moments


class Channels(NamedTuple):
    hearts: dict[int, Quality]
    """By the channel's position."""
    plain: Tensor
    """The samples of the other channels."""


def plain_channels(inputs: tuple[Input, ...]) -> list[int]:
    return [at for at, channel in enumerate(inputs) if not channel.signal]


def split_channels(x: Tensor, window: Window, inputs: tuple[Input, ...]) -> Channels:
    hearts = {}
    for at, channel in enumerate(inputs):
        if channel.signal:
            grid = Grid(KINDS[channel.signal], window.samples, window.rate_hz)
            signal = moments(x.slice(at, at + 1, axis=1), window.samples)
            pieced = window.pieces and PiecedBeats(grid, signal, starts=window.pieces)
            hearts[at] = Quality(pieced or Beats(grid, signal))
    return Channels(hearts, x.take(plain_channels(inputs)) if hearts else x)
