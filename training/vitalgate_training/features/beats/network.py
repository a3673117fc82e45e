"""The detector's network, as a piece of graph. `learning/training.py` fits its twin."""

from functools import cache
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.kinds import Kind
from vitalgate_training.features.moments import Features, Presence, log

_STATES_KEPT = (0, 3, -1)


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
    hidden: list[Tensor]
    """Each [windows, units, frames]: the state after the first layers, midway, and at the end."""


@cache
def _layers(kind: Kind) -> list[tuple[Array, Array]]:
    with np.load(kind.weights_path) as saved:
        return [(saved[f"weights{i}"], saved[f"bias{i}"]) for i in range(len(saved) // 2)]


def read_frames(levelled: Tensor, kind: Kind) -> Frames:
    # As images one row high, onnxruntime convolves them with its fastest kernels.
    def convolved(x: Tensor, layer: tuple[Array, Array], dilation: int, stride: int = 1) -> Tensor:
        weights, bias = layer
        pads = [0, weights.shape[2] // 2 * dilation] * 2
        steps = {"dilations": [1, dilation], "strides": [1, stride]}
        return x.op("Conv", weights[:, :, None], bias, pads=pads, **steps)

    first, second, *residual, last = _layers(kind)
    sizes = convolved(levelled.reshape(0, 1, 1, -1), first, 1, kind.stride).op("Abs")
    states = [convolved(sizes, second, 1)]
    for layer, dilation in zip(residual, kind.dilations, strict=True):
        states.append(states[-1] + convolved(states[-1], layer, dilation).op("Relu"))
    outputs = convolved(states[-1], last, 1).reshape(0, 0, -1)
    beat, offset, ventricular, noise = (outputs.slice(i, i + 1, axis=1) for i in range(4))
    hidden = [states[i].reshape(0, 0, -1) for i in _STATES_KEPT]
    return Frames(beat, offset, ventricular, noise, hidden)


def hidden_features(frames: Frames, seen: Tensor, kind: Kind) -> Features:
    """What the network made of the window on its way to the beats: waves that they leave out."""
    frames_seen, summaries = Presence(seen), []
    for state in frames.hidden:
        mean = frames_seen.mean(state * seen)
        centred = (state - mean) * seen
        variance = frames_seen.mean(centred * centred)
        summaries.append(
            [mean, centred.reduce("Max") + mean, centred.reduce("Min") + mean, log(variance, 1e-4)]
        )
    units = range(len(_STATES_KEPT) * len(_layers(kind)[1][1]))
    return [
        ([f"{name} of the detector's unit {u + 1}" for u in units], concat(parts).reshape(0, 1, -1))
        for name, *parts in zip(
            ("mean", "highest", "lowest", "log variance"), *summaries, strict=True
        )
    ]
