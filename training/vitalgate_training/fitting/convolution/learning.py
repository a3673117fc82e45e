"""Fit one network, in a fixed number of steps. Its weights and batches come from the seed alone."""

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from vitalgate_edge.arrays import Array
from vitalgate_training.fitting.convolution.network import LAYERS, TAPS, Weights

_STEPS, _BATCH = 600, 48
_LEARNING_RATE, _WARMING_SHARE, _DECAY = 0.01, 0.15, 0.05


def learn(views: Array, y: Array, classes: int, seed: int) -> Weights:
    """The classes are drawn equally often, so the logits say nothing of their shares."""
    widths = [views.shape[1], *(layer.width for layer in LAYERS)]
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        convolutions = [
            nn.Conv1d(width, new.width, TAPS, new.stride, new.padding, new.dilation, bias=False)
            for width, new in zip(widths, LAYERS, strict=False)
        ]
        head = nn.Linear(2 * widths[-1], classes)
    layers = [(each, nn.BatchNorm1d(each.out_channels)) for each in convolutions]
    body = nn.Sequential(*(part for layer in layers for part in (*layer, nn.ReLU())))
    parameters = [*body.parameters(), *head.parameters()]
    optimiser = torch.optim.AdamW(parameters, weight_decay=_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _LEARNING_RATE, _STEPS, pct_start=_WARMING_SHARE
    )
    chances = 1 / np.bincount(y)[y]
    random = np.random.default_rng(seed)
    for rows in random.choice(len(y), (_STEPS, _BATCH), p=chances / chances.sum()):
        hidden = body(torch.from_numpy(views[rows]))
        logits = head(torch.cat([hidden.mean(2), hidden.amax(2)], 1))
        optimiser.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits, torch.from_numpy(y[rows])))
        optimiser.step()
        schedule.step()
    body.eval()
    fused: list[list[torch.Tensor]] = [
        [*fuse_conv_bn_eval(*layer).parameters()] for layer in layers
    ]
    fused.append([head.weight.T.reshape(2, -1, classes), head.bias])
    return [(weights.detach().numpy(), bias.detach().numpy()) for weights, bias in fused]
