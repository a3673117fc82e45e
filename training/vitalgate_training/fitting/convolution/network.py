"""The network as a piece of graph. `learning.py` fits the same layers in torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.convolution.views import Views

TAPS = 5


class ConvLayer(NamedTuple):
    width: int
    stride: int
    dilation: int

    @property
    def padding(self) -> int:
        return TAPS // 2 * self.dilation


LAYERS = ConvLayer(16, 2, 1), ConvLayer(24, 2, 1), ConvLayer(24, 1, 1), ConvLayer(24, 1, 2)

Weights = list[tuple[Array, Array]]
"""Those of each layer with its bias, and then of the head: [mean and highest, width, classes]."""


def _mean_logits(networks: Sequence[Weights], views: Tensor) -> Tensor:
    """The networks run side by side as groups, in the nodes of one."""
    *layers, heads = (list(zip(*parts, strict=True)) for parts in zip(*networks, strict=True))
    hidden = views
    for depth, (layer, parts) in enumerate(zip(LAYERS, layers, strict=True)):
        hidden = hidden.op(
            "Conv",
            *map(np.concatenate, parts),
            strides=[layer.stride],
            dilations=[layer.dilation],
            pads=[layer.padding] * 2,
            group=len(networks) if depth else 1,
        ).op("Relu")
    pooled = concat([hidden.reduce(how, keepdims=False) for how in ("Mean", "Max")])
    weights, bias = np.concatenate(heads[0], 1) / len(networks), np.mean(heads[1], 0)
    return pooled.op("Gemm", weights.reshape(-1, len(bias)), bias)


@dataclass(frozen=True)
class Convolution:
    """A member of the ensemble that reads a window's samples, and not its features."""

    views: Views
    networks: list[Weights]

    def logits(self, features: Array | None, x: Array) -> Array:
        return run_graph(partial(self.to_graph, None), x)

    def to_graph(self, features: Tensor | None, x: Tensor) -> Tensor:
        return _mean_logits(self.networks, self.views.to_graph(x))
