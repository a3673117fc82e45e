"""Run a piece of graph on arrays, so that training computes just what the model file will."""

from collections.abc import Callable

from vitalgate_edge.arrays import Array
from vitalgate_edge.model.runtime import open_session, run_in_batches
from vitalgate_export.graph import Graph, Tensor


def run_graph(build: Callable[[Tensor], Tensor], x: Array) -> Array:
    """The matrix that `build` makes of `x`."""
    graph = Graph(x.shape[1:])
    session = open_session(graph.to_model({"y": build(graph.x)}).SerializeToString())
    return run_in_batches(session, ["y"], x)[0]
