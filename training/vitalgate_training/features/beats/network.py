"""The detectors' networks, as pieces of graph. `learning` fits their twins."""

from functools import cache
from typing import NamedTuple, Self

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.beats.kinds import ECG, Kind
from vitalgate_training.features.moments import Presence, log

PPG_DILATIONS = (2, 4, 8, 16, 32, 21, 11, 5, 1)
ECG_DILATIONS = ((1, 2, 4), (1, 2, 4, 8, 16, 1, 3, 6, 12, 1), (2, 1))
"""Of the layers that read a beat's shape, those that read the rhythm, and those that join both."""
POOLED_FRAMES = 4
"""The layers that read the rhythm take so many frames at a step."""


class Findings(NamedTuple):
    """What only an ECG shows, each as log odds for each frame."""

    ventricular: Tensor
    """The nearest beat came from the ventricles."""
    supraventricular: Tensor
    """It came early, from above them."""
    atrial: Tensor
    """The atria fibrillate."""
    run: Tensor
    """The frame lies in a ventricular tachycardia."""
    fibrillation: Tensor
    """The ventricles flutter or fibrillate."""
    arrest: Tensor
    """The frame lies in a pause of over two seconds, which noise does not explain."""


class Frames(NamedTuple):
    """What the network says of each frame: [windows, 1, frames]."""

    beat: Tensor
    """The log odds of a beat within a frame of this one."""
    offset: Tensor
    """From this frame to that beat, in frames."""
    noise: Tensor
    """The log of the noise's power over the heart's."""
    findings: Findings | None

    @classmethod
    def of(cls, outputs: Tensor, kind: Kind) -> Self:
        beat, offset, noise, *more = (outputs.slice(i, i + 1, 1) for i in range(output_count(kind)))
        return cls(beat, offset, noise, Findings(*more) if more else None)


class Reading(NamedTuple):
    outputs: Tensor
    """[windows, outputs, frames], in the order of `Frames`."""
    hidden: list[Tensor]
    """[windows, units, frames]: states from the first layers to the last."""


@cache
def _weights(kind: Kind) -> list[tuple[Array, Array]]:
    with np.load(kind.weights_path) as saved:
        return [(saved[f"weights{i}"], saved[f"bias{i}"]) for i in range(len(saved) // 2)]


def output_count(kind: Kind) -> int:
    return len(_weights(kind)[-1][1])


def state_names(kind: Kind) -> list[str]:
    units = _weights(kind)[-1][0].shape[1] * (2 if kind is ECG else 3)
    summaries = "mean", "highest", "lowest", "log variance"
    return [f"{name} of the detector's unit {u + 1}" for name in summaries for u in range(units)]


class _Layers:
    """Applies a detector's convolutions, one after another, to [windows, units, 1, frames].

    As images one row high, onnxruntime convolves them with its fastest kernels.
    """

    def __init__(self, kind: Kind) -> None:
        self._unused = iter(_weights(kind))
        self.units = 0
        """Of the latest layer."""

    def next(self, x: Tensor, dilation: int = 1, stride: int = 1) -> Tensor:
        weights, bias = next(self._unused)
        self.units, _, taps = weights.shape
        pads = [0, taps // 2 * dilation * (taps % 2)] * 2
        steps = {"dilations": [1, dilation], "strides": [1, stride]}
        return x.op("Conv", weights[:, :, None], bias, pads=pads, **steps)

    def residual(self, x: Tensor, dilations: tuple[int, ...]) -> Tensor:
        for dilation in dilations:
            x += self.next(x, dilation).op("Relu")
        return x

    def reading(self, *states: Tensor) -> Reading:
        """The last layer reads the last of these."""
        outputs, *hidden = (each.reshape(0, 0, -1) for each in (self.next(states[-1]), *states))
        return Reading(outputs, hidden)


def read_frames(levelled: Tensor, kind: Kind) -> Reading:
    read = _read_ecg if kind is ECG else _read_ppg
    return read(levelled.reshape(0, 1, 1, -1), _Layers(kind), kind.stride)


def _read_ppg(wave: Tensor, layers: _Layers, stride: int) -> Reading:
    early = layers.next(layers.next(wave, stride=stride).op("Abs"))
    midway = layers.residual(early, PPG_DILATIONS[:3])
    late = layers.residual(midway, PPG_DILATIONS[3:])
    return layers.reading(early, midway, late)


def _read_ecg(wave: Tensor, layers: _Layers, stride: int) -> Reading:
    of_shape, of_rhythm, of_both = ECG_DILATIONS
    # Turned so that its tallest waves point up, a lead reads the same either way round.
    upright = (-wave).where((wave * wave * wave).reduce("Sum") < 0, wave)
    shapes = layers.residual(layers.next(layers.next(upright, stride=stride).op("Relu")), of_shape)
    # A beat's kind shows in how it differs from this person's usual beat.
    is_usual = layers.next(shapes).op("Sigmoid")
    usual = (shapes * is_usual).reduce("Sum") / (is_usual.reduce("Sum") + 1)
    shapes += layers.next((shapes - usual).op("Abs"))
    rhythm = layers.residual(layers.next(shapes, stride=POOLED_FRAMES), of_rhythm)
    steps = layers.next(rhythm).reshape(0, POOLED_FRAMES, layers.units // POOLED_FRAMES, -1)
    spread = steps.op("Transpose", perm=[0, 2, 3, 1]).reshape(0, 0, 1, -1)
    both = layers.residual(shapes + spread, of_both)
    return layers.reading(shapes, both)


def summed_up(hidden: list[Tensor], seen: Tensor) -> Tensor:
    """[windows, 1, `state_names`]."""
    frames_seen, summaries = Presence(seen), []
    for state in hidden:
        mean = frames_seen.mean(state * seen)
        centred = (state - mean) * seen
        variance = frames_seen.mean(centred * centred)
        summaries.append(
            [mean, centred.reduce("Max") + mean, centred.reduce("Min") + mean, log(variance, 1e-4)]
        )
    parts = [part for alike in zip(*summaries, strict=True) for part in alike]
    return concat(parts).reshape(0, 1, -1)
