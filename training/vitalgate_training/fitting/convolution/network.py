"""The network as a piece of graph. `learning.py` fits the same layers in torch."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.running import run_graph
from vitalgate_training.fitting.convolution.views import Views

WIDTH = 32


class ConvLayer(NamedTuple):
    taps: int
    stride: int = 1
    dilation: int = 1

    @property
    def padding(self) -> int:
        return self.taps // 2 * self.dilation

    @property
    def is_residual(self) -> bool:
        return self.stride == 1


LAYERS = ConvLayer(5, 2), ConvLayer(5, 2), *(ConvLayer(3, dilation=d) for d in (1, 2, 4, 8))

Weights = list[tuple[Array, Array]]
"""Those of each layer with its bias, and then of the head, which reads means and maxima."""


@dataclass(frozen=True)
class Convolution:
    """A member of the ensemble that reads a window's samples, and not its features."""

    views: Views
    weights: Weights

    def logits(self, features: Array | None, x: Array) -> Array:
        return run_graph(partial(self.to_graph, None), x)

    def to_graph(self, features: Tensor | None, x: Tensor) -> Tensor:
        *layers, (weights, bias) = self.weights
        # onnxruntime has its fast kernels for two dimensions.
        hidden = self.views.to_graph(x).reshape(0, 0, 1, -1)
        for layer, parts in zip(LAYERS, layers, strict=True):
            found = hidden.op(
                "Conv",
                *parts,
                strides=[1, layer.stride],
                dilations=[1, layer.dilation],
                pads=[0, layer.padding] * 2,
            ).op("Relu")
            hidden = hidden + found if layer.is_residual else found
        pooled = [hidden.reshape(0, 0, -1).reduce(how, keepdims=False) for how in ("Mean", "Max")]
        return concat(pooled).op("Gemm", weights, bias)
