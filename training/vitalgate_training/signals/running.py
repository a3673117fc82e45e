"""Run a piece of graph on arrays, so that training computes just what the model file will."""

import math
from collections.abc import Callable

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.model import open_session
from vitalgate_export.graph import Graph, Tensor

# Small batches keep the intermediate values in the processor's cache.
_VALUES_PER_RUN = 40_000


def run_graph(build: Callable[[Tensor], Tensor], x: Array) -> Array:
    """The matrix that `build` makes of `x`."""
    graph = Graph(x.shape[1:])
    session = open_session(graph.to_model({"y": build(graph.x)}).SerializeToString())
    batch = max(1, _VALUES_PER_RUN // math.prod(graph.shape))
    parts = [x[start : start + batch] for start in range(0, len(x), batch)]
    return np.concatenate(
        [session.run(None, {"x": np.ascontiguousarray(part, np.float32)})[0] for part in parts]
    )
