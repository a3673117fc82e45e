"""Bring a signal of any rate, offset and gain to the form that the detector reads."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.features.beats.kinds import Kind

_MOST_PHASES = 8
_FILTER_CYCLES = 6
# The gain follows the signal's size in blocks of this many frames, smoothed over about 5 s.
_BLOCK_FRAMES = 8
_GAIN_BLOCKS = 33


@dataclass(frozen=True)
class Grid:
    """How a window's samples map to the detector's, and to its frames."""

    kind: Kind
    input_samples: int
    input_rate_hz: float

    @cached_property
    def ratio(self) -> Fraction:
        """The input's samples for each of the detector's."""
        return Fraction(self.input_rate_hz / self.kind.rate_hz).limit_denominator(_MOST_PHASES)

    @property
    def rate_hz(self) -> float:
        return self.input_rate_hz / float(self.ratio)

    @property
    def frame_s(self) -> float:
        return self.kind.stride / self.rate_hz

    @property
    def frames(self) -> int:
        """Whole blocks, so the last few frames may lie past the window's end."""
        block = self.ratio * self.kind.stride * _BLOCK_FRAMES
        return math.ceil(self.input_samples / block) * _BLOCK_FRAMES

    @property
    def samples(self) -> int:
        return self.frames * self.kind.stride


def band_passed(x: Tensor, grid: Grid) -> Tensor:
    """[windows, 1, input samples] without NaN, to [windows, 1, samples] without hum or baseline."""
    step, phases = grid.ratio.numerator, grid.ratio.denominator
    cycles_per_sample = grid.kind.highest_hz / grid.input_rate_hz
    reach = math.ceil(_FILTER_CYCLES / 2 / cycles_per_sample)
    # One windowed sinc for each place between the input's samples where an output falls.
    lags = np.arange(-reach, reach + step) - np.arange(phases)[:, None] * step / phases
    taper = np.cos(np.pi / 2 * np.clip(lags / reach, -1, 1)) ** 2
    filters = np.sinc(2 * cycles_per_sample * lags) * taper
    filters /= filters.sum(1, keepdims=True)
    past_end = math.ceil(grid.samples / phases) * step - grid.input_samples
    resampled = held(x, reach, reach + past_end).op("Conv", filters[:, None], strides=[step])
    wave = resampled.op("Transpose", perm=[0, 2, 1]).reshape(0, 1, -1).slice(0, grid.samples)
    # The baseline is slow, so once for each frame is enough.
    blocks = wave.reshape(0, -1, _BLOCK_FRAMES * grid.kind.stride)
    in_frame = np.eye(_BLOCK_FRAMES).repeat(grid.kind.stride, axis=1)
    means = blocks @ (in_frame.T / grid.kind.stride)
    baseline = _smoothed(means, 2 * round(grid.kind.baseline_s / grid.kind.frame_s) + 1)
    return (blocks - baseline.reshape(0, -1, _BLOCK_FRAMES) @ in_frame).reshape(0, 1, -1)


def levelled(wave: Tensor, grid: Grid) -> Tensor:
    """The band-passed wave over its size nearby, with spikes squashed to below 4."""
    blocks = wave.reshape(0, -1, _BLOCK_FRAMES * grid.kind.stride)
    # A mean of square roots lets a jolt dim the beats around it far less than a plain mean.
    sizes = blocks.reduce("L2").op("Sqrt")
    # The floor keeps the rounding noise of a flat stretch from being magnified into a signal.
    root = _smoothed(sizes, _GAIN_BLOCKS) + (sizes.reduce("Mean", 1) * grid.kind.gain_floor + 1e-12)
    gain = math.sqrt(_BLOCK_FRAMES * grid.kind.stride) / 4 / (root * root)
    return (blocks * gain).op("Softsign").reshape(0, 1, -1) * 4


def _smoothed(values: Tensor, length: int) -> Tensor:
    """A weighted mean over an odd `length` of neighbours, as [windows, values, 1]."""
    weights: Array = np.hanning(length + 2)[1:-1]
    padded = held(values.reshape(0, 1, -1), length // 2, length // 2)
    return padded.op("Conv", (weights / weights.sum())[None, None]).reshape(0, -1, 1)


def held(x: Tensor, before: int, after: int) -> Tensor:
    return x.op("Pad", x.graph.ints([0, 0, before, 0, 0, after]), mode="edge")
