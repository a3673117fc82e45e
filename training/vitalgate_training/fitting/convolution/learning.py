"""Fit one network. Its weights and batches come from the seed alone."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from vitalgate_edge.arrays import Array
from vitalgate_training.fitting.convolution.network import LAYERS, WIDTH, ConvLayer, Weights

_BATCH, _LEARNING_RATE, _WARMING_SHARE, _DECAY = 48, 0.008, 0.15, 0.1


def _block(channels: int, layer: ConvLayer) -> nn.Sequential:
    """In two dimensions, for which torch has its fast layout with the channels last."""
    sizes = (1, layer.taps), (1, layer.stride), (0, layer.padding), (1, layer.dilation)
    convolution = nn.Conv2d(channels, WIDTH, *sizes, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(WIDTH), nn.ReLU())


def learn(views: Array, y: Array, classes: int, steps: int, seed: int) -> Weights:
    """The logits say nothing of the classes' shares."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        blocks = [_block(WIDTH if at else views.shape[1], each) for at, each in enumerate(LAYERS)]
        head = nn.Linear(2 * WIDTH, classes)
    network = nn.ModuleList([*blocks, head])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, steps, pct_start=_WARMING_SHARE
    )
    shares = torch.from_numpy(np.log(np.bincount(y, minlength=classes) + 1, dtype=np.float32))
    random = np.random.default_rng(seed)
    for rows in random.integers(len(y), size=(steps, _BATCH)):
        hidden = torch.from_numpy(views[rows, :, None]).contiguous(
            memory_format=torch.channels_last
        )
        for layer, block in zip(LAYERS, blocks, strict=True):
            hidden = hidden + block(hidden) if layer.is_residual else block(hidden)
        logits = head(torch.cat([hidden.mean((2, 3)), hidden.amax((2, 3))], 1)) + shares
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits, torch.from_numpy(y[rows])))
        optimiser.step()
        schedule.step()
    network.eval()
    pairs: list[list[Any]] = [[*block][:2] for block in blocks]
    fused: list[list[torch.Tensor]] = [[*fuse_conv_bn_eval(*pair).parameters()] for pair in pairs]
    fused.append([head.weight.T, head.bias])
    return [(weights.detach().numpy(), bias.detach().numpy()) for weights, bias in fused]
