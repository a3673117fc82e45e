"""The detector's network, as a piece of graph. `learning/training.py` fits its twin."""

from functools import cache
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.kinds import Kind


class Frames(NamedTuple):
    """What the network says of each frame: [windows, 1, frames]."""

    beat: Tensor
    """The log odds of a beat within a frame of this one."""
    offset: Tensor
    """From this frame to that beat, in frames."""
    ventricular: Tensor
    """The log odds that it came from the ventricles. It means nothing in a PPG."""
    noise: Tensor
    """The log of the noise's power over the heart's."""


@cache
def _layers(kind: Kind) -> list[tuple[Array, Array]]:
    with np.load(kind.weights_path) as saved:
        return [(saved[f"weights{i}"], saved[f"bias{i}"]) for i in range(len(saved) // 2)]


def read_frames(levelled: Tensor, kind: Kind) -> Frames:
    def convolved(x: Tensor, layer: tuple[Array, Array], dilation: int, stride: int = 1) -> Tensor:
        reach = layer[0].shape[2] // 2 * dilation
        return x.op("Conv", *layer, dilations=[dilation], strides=[stride], pads=[reach] * 2)

    first, second, *residual, last = _layers(kind)
    hidden = convolved(convolved(levelled, first, 1, kind.stride).op("Abs"), second, 1)
    for layer, dilation in zip(residual, kind.dilations, strict=True):
        hidden += convolved(hidden, layer, dilation).op("Relu")
    outputs = convolved(hidden, last, 1)
    return Frames(*(outputs.slice(i, i + 1, axis=1) for i in range(len(Frames._fields))))
