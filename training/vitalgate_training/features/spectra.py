"""Power spectra as matrix products, which onnxruntime runs far faster than its DFT operator."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.signal import firwin, freqz
from scipy.signal.windows import tukey

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.card import Window
from vitalgate_export.graph import Tensor
from vitalgate_training.features.moments import ahead

# These two bound the size of a basis, and so the file's size and the cost of a frame.
MAX_FRAME = 512
MAX_BINS = 128
# A matrix product of fewer columns costs as much as one of this many.
_BLOCK = 16


@dataclass(frozen=True)
class Scale:
    """A view of a window: keep one sample in `stride`, and average the spectra of its frames."""

    window: Window
    stride: int
    frames: int

    @classmethod
    def spanning(cls, window: Window, frame_s: float) -> Self:
        """The view whose frames last about `frame_s`, at the highest rate that fits them."""
        frames = max(1, round(window.length_s / frame_s))
        return cls(window, math.ceil(window.samples // frames / MAX_FRAME), frames)

    @classmethod
    def fastest(cls, window: Window) -> Self:
        """The view that reaches half the sampling rate."""
        return cls(window, 1, math.ceil(window.samples / (2 * MAX_BINS)))

    @property
    def samples(self) -> int:
        """In one frame."""
        return math.ceil(self.window.samples / self.stride) // self.frames

    @property
    def rate_hz(self) -> float:
        return self.window.rate_hz / self.stride

    @property
    def bins(self) -> Array:
        return np.arange(1, min(self.samples // 2, MAX_BINS) + 1)

    @property
    def hz(self) -> Array:
        return np.asarray(self.bins * self.rate_hz / self.samples)

    @property
    def taper(self) -> Array:
        return np.asarray(tukey(self.samples, 0.5, sym=False))

    def band(self, low_hz: float, high_hz: float) -> Array:
        """The share of each bin that lies in a band."""
        width_hz = self.hz[0]
        below = np.clip((np.array([[low_hz], [high_hz]]) - self.hz) / width_hz + 0.5, 0, 1)
        return np.asarray(below[1] - below[0])

    def power(self, centred: Tensor, channels: int) -> Tensor:
        """[windows, channels, bins]: the variance in each bin, of a signal with a mean of 0."""
        gains = np.ones(len(self.bins))
        if self.stride > 1:
            low_pass = firwin(4 * self.stride + 1, 0.9 / self.stride)
            gains = np.abs(freqz(low_pass, worN=self.hz, fs=self.window.rate_hz)[1])
            centred = _thinned(centred, self.window.samples, low_pass, self.stride)
        if self.frames > 1 or self.stride > 1:
            centred = centred.slice(0, self.frames * self.samples)
        angles = 2 * np.pi / self.samples * np.outer(np.arange(self.samples), self.bins)
        basis = np.hstack([np.cos(angles), np.sin(angles)]) * self.taper[:, None]
        basis -= basis.mean(0)  # takes each frame's own mean off
        basis /= np.tile(gains, 2)
        basis *= np.sqrt(2 / (self.frames * self.samples * np.sum(self.taper**2)))
        frames = centred.reshape(-1, self.samples)
        real, imaginary = (frames @ half for half in np.hsplit(basis, 2))
        squares: Tensor = real * real + imaginary * imaginary
        if self.frames > 1:
            squares = squares.reshape(-1, self.frames, len(self.bins)).reduce("Sum", 1)
        return squares.reshape(-1, channels, len(self.bins))


def _thinned(x: Tensor, samples: int, taps: Array, stride: int) -> Tensor:
    """[channels of all windows, 1, n]: every `stride`th output of a centred filter, and some spare.

    As products of blocks of samples, this is three times as fast as a strided Conv.
    """
    width, reach = _BLOCK * stride, len(taps) // 2
    blocks = math.ceil((samples + 2 * reach) / width)
    # Each block of outputs reads its own block of samples, and the start of the next.
    weights = np.zeros((width + len(taps), _BLOCK))
    for output in range(_BLOCK):
        weights[output * stride : output * stride + len(taps), output] = taps
    padding = x.graph.ints([0, reach, 0, blocks * width - samples - reach])
    rows = x.reshape(-1, samples).op("Pad", padding).reshape(-1, width)
    own, following = (
        part.reshape(-1, 1, blocks * _BLOCK)
        for part in (rows @ weights[:width], rows.slice(0, len(taps)) @ weights[width:])
    )
    return own + ahead(following, _BLOCK)
