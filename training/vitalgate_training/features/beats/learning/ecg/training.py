"""Fit the ECG detector's network."""

from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.kinds import ECG
from vitalgate_training.features.beats.learning.ecg.examples import ExampleMaker
from vitalgate_training.features.beats.learning.ecg.sources import READERS
from vitalgate_training.features.beats.learning.fitting import batches, by_name, fit, prepare
from vitalgate_training.features.beats.learning.sources import learnt_from, noise_records
from vitalgate_training.features.beats.network import ECG_DILATIONS, POOLED_FRAMES, Findings

STEPS = 30_000
_BATCH = 32
_SHAPE_UNITS, _RHYTHM_UNITS = 32, 64
_FIRST_TAPS = 17
# In the loss, in the order of `Findings`. The first two count only at beats.
_FINDING_WEIGHTS = torch.tensor([2, 2, 0.12, 0.15, 0.1, 0.08])
# What set off a bedside alarm lasts at least a second and a half.
_EVENT_FRAMES = 48


class _Convolution(nn.Linear):
    """Over [examples, units, 1, frames]. Its weights are kept as a matrix, which Muon needs."""

    def __init__(
        self, inputs: int, outputs: int, taps: int = 1, dilation: int = 1, stride: int = 1
    ) -> None:
        super().__init__(inputs * taps, outputs)
        self._taps = taps
        self._steps = (1, stride), (0, taps // 2 * dilation * (taps % 2)), (1, dilation)

    @property
    def kernel(self) -> torch.Tensor:
        return self.weight.view(self.out_features, 1, self._taps, -1).permute(0, 3, 1, 2)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return functional.conv2d(input, self.kernel, self.bias, *self._steps)


class _Residual(nn.ModuleList):
    def __init__(self, units: int, dilations: tuple[int, ...]) -> None:
        super().__init__(_Convolution(units, units, 3, dilation) for dilation in dilations)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for layer in self:
            x = x + layer(x).relu()
        return x


class Network(nn.Module):
    """The twin of `network.py`'s graph, with its layers in the same order."""

    def __init__(self) -> None:
        super().__init__()
        of_shape, of_rhythm, of_both = ECG_DILATIONS
        self.first = _Convolution(1, _SHAPE_UNITS, _FIRST_TAPS, stride=ECG.stride)
        self.second = _Convolution(_SHAPE_UNITS, _SHAPE_UNITS, 3)
        self.before = _Residual(_SHAPE_UNITS, of_shape)
        self.usual = _Convolution(_SHAPE_UNITS, 1)
        self.contrast = _Convolution(_SHAPE_UNITS, _SHAPE_UNITS)
        self.down = _Convolution(_SHAPE_UNITS, _RHYTHM_UNITS, POOLED_FRAMES, stride=POOLED_FRAMES)
        self.across = _Residual(_RHYTHM_UNITS, of_rhythm)
        self.up = _Convolution(_RHYTHM_UNITS, _SHAPE_UNITS * POOLED_FRAMES)
        self.after = _Residual(_SHAPE_UNITS, of_both)
        self.last = _Convolution(_SHAPE_UNITS, 3 + len(Findings._fields))

    def weights(self) -> dict[str, Array]:
        layers = (each for each in self.modules() if isinstance(each, _Convolution))
        return by_name((layer.kernel[:, :, 0], layer.bias) for layer in layers)

    def forward(self, wave: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """[examples, outputs, frames], and for each frame the log odds of a usual beat."""
        upright = wave * torch.where((wave**3).sum(2, keepdim=True) < 0, -1, 1)
        first = self.first(upright[:, :, None]).contiguous(memory_format=torch.channels_last)
        shapes = self.before(self.second(first.relu()))
        is_usual = (odds := self.usual(shapes)).sigmoid()
        usual = (shapes * is_usual).sum(3, keepdim=True) / (is_usual.sum(3, keepdim=True) + 1)
        shapes = shapes + self.contrast((shapes - usual).abs())
        steps = self.up(self.across(self.down(shapes))).permute(0, 2, 3, 1)
        spread = steps.reshape(len(wave), 1, -1, _SHAPE_UNITS).permute(0, 3, 1, 2)
        outputs = self.last(self.after(shapes + spread))
        return outputs[:, :, 0].float().contiguous(), odds[:, 0, 0].float()


def train(recordings: Path, steps: int = STEPS, seed: int = 0) -> dict[str, Array]:
    """The weights and the bias of each layer, by name."""
    sets = {
        name: [read(folder / entry["record"], entry) for entry in learnt_from(folder)]
        for name, read in READERS.items()
        for folder in [recordings / name]
    }
    noise = noise_records(recordings / "nstdb")
    # The last quarter of the noise is kept for measuring.
    maker = ExampleMaker(sets, noise[:, : noise.shape[1] * 3 // 4], seed)
    examples = batches(maker.make, _BATCH)
    prepare(seed)
    network = Network()

    def loss() -> torch.Tensor:
        wave, *targets = next(examples)
        with torch.autocast("cpu", torch.bfloat16):
            outputs, usual = network(wave)
        return _loss(outputs, usual, *targets)

    fit(network, [network.first, network.usual, network.last], loss, steps, (0.012, 0.004), 0.03)
    return network.weights()


def _mismatch(odds: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """0 where the truth is not known."""
    return functional.binary_cross_entropy_with_logits(
        odds, truth.nan_to_num(), ~truth.isnan(), reduction="none"
    )


def _loss(outputs: torch.Tensor, usual: torch.Tensor, *targets: torch.Tensor) -> torch.Tensor:
    offset, noise, facts, event = targets
    (beat, shift, noisy), odds = outputs[:, :3].unbind(1), outputs[:, 3:]
    marked, findings = facts[:, 0], facts[:, 1:]
    # 1 within a frame of a beat, and 0 from two frames away.
    near = (2 - offset.abs()).clamp(0, 1) * marked
    mistimed = functional.smooth_l1_loss(shift, offset, reduction="none", beta=0.1)
    # Where the beats are not marked, a known kind is learnt at those that the network sees.
    at_beat = torch.where(near.isnan(), beat.detach().sigmoid() * 0.3, near)
    wrong = _mismatch(odds, findings)
    wrong = torch.cat([wrong[:, :2] * at_beat[:, None], wrong[:, 2:]], 1)
    likeliest = functional.avg_pool1d(odds, _EVENT_FRAMES, 8).amax(2)
    return (
        _mismatch(beat, near).mean()
        + (near.nan_to_num() * mistimed).mean() * 0.3
        + _mismatch(noisy, noise).mean() * 0.1
        + _mismatch(usual, near * (1 - findings[:, 0])).mean() * 0.05
        + wrong.mean((0, 2)) @ _FINDING_WEIGHTS
        + (functional.softplus(-likeliest) * event[:, 1:]).sum(1).mean() * 0.03
    )
