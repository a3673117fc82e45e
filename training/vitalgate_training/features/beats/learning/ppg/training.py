"""Fit the PPG detector's network."""

from copy import deepcopy
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from vitalgate_edge.arrays import Array
from vitalgate_training.features.beats.kinds import PPG
from vitalgate_training.features.beats.learning.fitting import (
    Batches,
    batches,
    by_name,
    fit,
    prepare,
)
from vitalgate_training.features.beats.learning.ppg.examples import ExampleMaker
from vitalgate_training.features.beats.learning.ppg.hard_examples import HardExampleMaker
from vitalgate_training.features.beats.learning.sources import noise_records, pulse_records
from vitalgate_training.features.beats.network import PPG_DILATIONS

STEPS = 14_000
# The second stage, against the first: the steps, and the learning rate.
_REFINING_STEPS, _REFINING_RATE = 0.2, 0.18
# In that stage, the weight of the usual examples against the hard ones.
_KEEPING = 3
_WIDTH = 32
_FIRST_TAPS = 17
_BATCH = 16
_RATES = (0.02, 0.006)


class Network(nn.Module):
    """The twin of `network.py`'s graph. Weights are kept as matrices, which Muon needs."""

    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Linear(_FIRST_TAPS, 24)
        self.second = nn.Linear(24 * 3, _WIDTH)
        self.residual = nn.ModuleList(nn.Linear(_WIDTH * 3, _WIDTH) for _ in PPG_DILATIONS)
        self.last = nn.Linear(_WIDTH, 3)

    @property
    def outer(self) -> list[nn.Module]:
        return [self.first, self.last]

    def layers(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The weights and bias of each convolution."""
        layers: list[tuple[torch.Tensor, torch.Tensor]] = []
        inputs = 1
        for layer in (self.first, self.second, *self.residual, self.last):
            assert isinstance(layer, nn.Linear)
            layers.append((layer.weight.view(layer.out_features, inputs, -1), layer.bias))
            inputs = layer.out_features
        return layers

    def forward(self, wave: torch.Tensor) -> torch.Tensor:
        first, second, *residual, last = self.layers()
        hidden = functional.conv1d(wave, *first, PPG.stride, _FIRST_TAPS // 2).abs()
        hidden = functional.conv1d(hidden, *second, 1, 1)
        for layer, dilation in zip(residual, PPG_DILATIONS, strict=True):
            hidden = hidden + functional.conv1d(hidden, *layer, 1, dilation, dilation).relu()
        return functional.conv1d(hidden, *last)


def train(recordings: Path, steps: int = STEPS, seed: int = 0) -> dict[str, Array]:
    """The weights and the bias of each layer, by name."""
    sources = [*pulse_records(recordings / "bidmc"), *pulse_records(recordings / "cinc2015-ppg")]
    noise = noise_records(recordings / "nstdb")
    usual = batches(ExampleMaker(sources, noise, seed).make, _BATCH)
    prepare(seed)
    network = Network()

    def loss() -> torch.Tensor:
        wave, *targets = next(usual)
        return _loss(network(wave), *targets)

    fit(network, network.outer, loss, steps, _RATES)
    hard = batches(HardExampleMaker((), noise, seed).make, _BATCH)
    _refine(network, usual, hard, round(steps * _REFINING_STEPS))
    return by_name(network.layers())


def _refine(network: Network, usual: Batches, hard: Batches, steps: int) -> None:
    """Learn the hard examples, while the answers to the usual ones stay close to what they were.

    Learning both together from the start made more errors on real pulses.
    """
    before = deepcopy(network).requires_grad_(False)

    def loss() -> torch.Tensor:
        wave, *targets = next(usual)
        now, then = network(wave), before(wave)
        drift = functional.binary_cross_entropy_with_logits(now, then.sigmoid(), reduction="none")
        kept = (drift[:, 0] + drift[:, 2] * 0.15).mean() + _loss(now, *targets)
        wave, *targets = next(hard)
        return _loss(network(wave), *targets) + kept * _KEEPING

    fit(
        network,
        network.outer,
        loss,
        steps,
        (_RATES[0] * _REFINING_RATE, _RATES[1] * _REFINING_RATE),
    )


def _loss(answers: torch.Tensor, *targets: torch.Tensor) -> torch.Tensor:
    offset, noise, known = targets
    outputs = answers.unbind(1)
    # 1 within a frame of a beat, and 0 from two frames away.
    near = (2 - offset.abs()).clamp(0, 1)
    mismatch = functional.binary_cross_entropy_with_logits
    losses = (
        mismatch(outputs[0], near, reduction="none")
        + near * functional.smooth_l1_loss(outputs[1], offset, reduction="none", beta=0.1) * 0.4
        + mismatch(outputs[2], noise, reduction="none") * 0.15
    )
    return (losses * known).mean()
