"""Train and run the torch networks. Their weights and batches come from our seed alone."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_export.networks import convert_module
from vitalgate_training.methods.arithmetic import Values

STEP_ROWS = 512
"""A smaller table is one batch. A larger one is sampled, so a step's cost has a bound."""
LEARNING_RATE = 0.02
NARROW = 64
"""Adam moves every weight alike, so a layer with more inputs than this takes shorter steps."""


def as_tensor(x: Array) -> torch.Tensor:
    return torch.tensor(x, dtype=torch.float32)


def dense(inputs: int, outputs: int, rng: np.random.Generator) -> nn.Linear:
    """A layer with Glorot's initial weights."""
    with torch.random.fork_rng():
        layer = nn.Linear(inputs, outputs)
    bound = np.sqrt(6 / (inputs + outputs))
    layer.weight.data = as_tensor(rng.uniform(-bound, bound, (outputs, inputs)))
    nn.init.zeros_(layer.bias)
    return layer


def train(
    network: nn.Module,
    loss: Callable[[slice | Array], torch.Tensor],
    rows: int,
    steps: int,
    l2: float,
    rng: np.random.Generator,
) -> None:
    """Minimise `loss(batch)` plus `l2` / 2 times the sum of the squared weights, by Adam."""
    layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear)]
    groups = [{"params": [layer.bias for layer in layers], "peak": LEARNING_RATE}] + [
        {
            "params": [layer.weight],
            "peak": LEARNING_RATE * min(1, NARROW / layer.in_features) ** 0.5,
            "weight_decay": l2,
        }
        for layer in layers
    ]
    optimizer = torch.optim.Adam(groups, betas=(0.9, 0.95), fused=True)
    for step in range(steps):
        for group in optimizer.param_groups:
            group["lr"] = group["peak"] * min(1, 2 * (1 - step / steps))
        batch = slice(None) if rows <= STEP_ROWS else rng.choice(rows, STEP_ROWS, replace=False)
        network.zero_grad()
        torch.autograd.backward(loss(batch))
        optimizer.step()


def train_classifier(
    network: nn.Module, x: Array, y: Array, steps: int, l2: float, rng: np.random.Generator
) -> None:
    """Fit logits by cross-entropy, and leave the network in float64 for answering."""
    inputs, labels = as_tensor(x), torch.tensor(y)

    def loss(batch: slice | Array) -> torch.Tensor:
        return nn.functional.cross_entropy(network(inputs[batch]), labels[batch])

    train(network, loss, len(x), steps, l2, rng)
    network.zero_grad()
    network.double().requires_grad_(False)


def run(module: nn.Module, x: Values, width: int) -> Values:
    """The output of a trained module for `x` of `width` columns."""
    if isinstance(x, Tensor):
        return convert_module(module, x, (width,))
    return np.asarray(module(torch.tensor(x)))
