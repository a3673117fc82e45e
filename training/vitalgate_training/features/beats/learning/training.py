"""Fit a detector's network."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

from vitalgate_edge.arrays import Array
from vitalgate_training.console import progress
from vitalgate_training.features.beats.kinds import ECG, Kind
from vitalgate_training.features.beats.learning.examples import ExampleMaker, Examples
from vitalgate_training.features.beats.learning.hard_examples import HardExampleMaker
from vitalgate_training.features.beats.learning.sources import (
    holter_records,
    noise_records,
    pulse_records,
)

STEPS = {"ecg": 8_000, "ppg": 14_000}
# The PPG detector's second stage, against its first: the steps, and the learning rate.
_REFINING_STEPS, _REFINING_RATE = 0.2, 0.18
# In that stage, the weight of the usual examples against the hard ones.
_KEEPING = 3
_WIDTH = {"ecg": 16, "ppg": 32}
_FIRST_TAPS = 17
_BATCH = 16
_BATCHES_AT_ONCE = 50
_Batches = Iterator[tuple[torch.Tensor, ...]]


class Network(nn.Module):
    """The twin of `network.py`'s graph. Weights are kept as matrices, which Muon needs."""

    def __init__(self, kind: Kind) -> None:
        super().__init__()
        self.kind, width = kind, _WIDTH[kind.name]
        # Without a bias, the first layer's absolute value makes an ECG's polarity irrelevant.
        self.first = nn.Linear(_FIRST_TAPS, 24, bias=kind is not ECG)
        self.second = nn.Linear(24 * 3, width)
        self.residual = nn.ModuleList(nn.Linear(width * 3, width) for _ in kind.dilations)
        self.last = nn.Linear(width, 4)

    def layers(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """The weights and bias of each convolution."""
        layers: list[tuple[torch.Tensor, torch.Tensor]] = []
        inputs = 1
        for layer in (self.first, self.second, *self.residual, self.last):
            assert isinstance(layer, nn.Linear)
            bias = torch.zeros(layer.out_features) if layer.bias is None else layer.bias
            layers.append((layer.weight.view(layer.out_features, inputs, -1), bias))
            inputs = layer.out_features
        return layers

    def forward(self, wave: torch.Tensor) -> torch.Tensor:
        first, second, *residual, last = self.layers()
        hidden = functional.conv1d(wave, *first, self.kind.stride, _FIRST_TAPS // 2).abs()
        hidden = functional.conv1d(hidden, *second, 1, 1)
        for layer, dilation in zip(residual, self.kind.dilations, strict=True):
            hidden = hidden + functional.conv1d(hidden, *layer, 1, dilation, dilation).relu()
        return functional.conv1d(hidden, *last)


def train(kind: Kind, recordings: Path, steps: int, seed: int = 0) -> dict[str, Array]:
    """The weights and the bias of each layer, by name."""
    if kind is ECG:
        sources = list(holter_records(recordings / "mitdb"))
    else:
        sources = [
            *pulse_records(recordings / "bidmc"),
            *pulse_records(recordings / "cinc2015-ppg"),
        ]
    noise = noise_records(recordings / "nstdb")
    batches = _batches(ExampleMaker(kind, sources, noise, seed))
    torch.manual_seed(seed)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    network = Network(kind)

    def loss() -> torch.Tensor:
        wave, *targets = next(batches)
        return _loss(network(wave), *targets)

    _fit(network, loss, steps, 1)
    if kind is not ECG:
        hard = _batches(HardExampleMaker(kind, (), noise, seed))
        _refine(network, batches, hard, round(steps * _REFINING_STEPS))
    return {
        f"{name}{number}": values.detach().numpy()
        for number, layer in enumerate(network.layers())
        for name, values in zip(("weights", "bias"), layer, strict=True)
    }


def _refine(network: Network, usual: _Batches, hard: _Batches, steps: int) -> None:
    """Learn the hard examples, while the answers to the usual ones stay close to what they were.

    Learning both together from the start made more errors on real pulses.
    """
    before = deepcopy(network).requires_grad_(False)

    def loss() -> torch.Tensor:
        wave, *targets = next(usual)
        now, then = network(wave), before(wave)
        drift = functional.binary_cross_entropy_with_logits(now, then.sigmoid(), reduction="none")
        kept = (drift[:, 0] + drift[:, 3] * 0.15).mean() + _loss(now, *targets)
        wave, *targets = next(hard)
        return _loss(network(wave), *targets) + kept * _KEEPING

    _fit(network, loss, steps, _REFINING_RATE)


def _fit(network: Network, loss: Callable[[], torch.Tensor], steps: int, rate: float) -> None:
    inner = [
        p for p in (*network.second.parameters(), *network.residual.parameters()) if p.ndim > 1
    ]
    others = [p for p in network.parameters() if not any(p is matrix for matrix in inner)]
    optimisers = [
        torch.optim.Muon(inner, 0.02 * rate, weight_decay=0.01),
        torch.optim.AdamW(others, 0.006 * rate, weight_decay=0.01),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(each, lambda step: min((step + 1) / 50, 1 - step / steps))
        for each in optimisers
    ]
    for _ in progress(range(steps), f"training on {network.kind.name}"):
        network.zero_grad()
        torch.autograd.backward(loss())
        nn.utils.clip_grad_norm_(network.parameters(), 1)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()


def _batches(maker: ExampleMaker) -> _Batches:
    while True:
        examples: Examples = maker.make(_BATCH * _BATCHES_AT_ONCE)
        parts = (torch.split(torch.from_numpy(array.astype("f4")), _BATCH) for array in examples)
        yield from zip(*parts, strict=True)


def _loss(answers: torch.Tensor, *targets: torch.Tensor) -> torch.Tensor:
    offset, ventricular, noise, known = targets
    outputs = answers.unbind(1)
    # 1 within a frame of a beat, and 0 from two frames away.
    near = (2 - offset.abs()).clamp(0, 1)
    mismatch = functional.binary_cross_entropy_with_logits
    losses = (
        mismatch(outputs[0], near, reduction="none")
        + near * functional.smooth_l1_loss(outputs[1], offset, reduction="none", beta=0.1) * 0.4
        + near * mismatch(outputs[2], ventricular, reduction="none") * 0.4
        + mismatch(outputs[3], noise, reduction="none") * 0.15
    )
    return (losses * known).mean()
