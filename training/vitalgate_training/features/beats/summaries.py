"""Sum up a measure of each beat in a few numbers for the window."""

from typing import NamedTuple

import numpy as np

from vitalgate_export.graph import Tensor, concat
from vitalgate_training.features.moments import Features

# Each is the mean over a span of the sorted beats, whose ends are a share of them plus a count.
_SPANS = {
    "lowest": ((0, 0), (0, 1)),
    "next lowest": ((0, 1), (0, 3)),
    "lower quartile": ((0.15, 0), (0.35, 0)),
    "median": ((0.4, 0), (0.6, 0)),
    "upper quartile": ((0.65, 0), (0.85, 0)),
    "next highest": ((1, -3), (1, -1)),
    "highest": ((1, -1), (1, 0)),
    "mean": ((0, 0), (1, 0)),
}
_LITTLE = 1e-3


class Weighted(NamedTuple):
    """A value for each slot of beats, and its weight, from 0 to 1."""

    values: Tensor
    weights: Tensor

    def mean(self) -> Tensor:
        return (self.values * self.weights).reduce("Sum") / self.weights.reduce("Sum").op("Max", 1)

    def median(self) -> Tensor:
        return _span_means(self, ["median"])


def soft_log(change: Tensor, floor: float) -> Tensor:
    """Logarithmic in a change's size beyond `floor`, and with its sign."""
    return (change * (1 / floor)).op("Asinh")


def summarised(measures: dict[str, Weighted]) -> Features:
    """The extremes, the quartiles and the mean of each. None jumps as a beat's weight fades."""
    together = Weighted(*(concat(parts) for parts in zip(*measures.values(), strict=True)))
    names = [f"{span} {name}" for name in measures for span in _SPANS]
    return [(names, _span_means(together, list(_SPANS)).reshape(0, 1, -1))]


def correlation(name: str, first: Weighted, second: Weighted, floor: float) -> Features:
    """`floor` is the variance below which either measure is mostly noise."""
    weights = first.weights * second.weights
    a, b = (each.values - Weighted(each.values, weights).mean() for each in (first, second))
    both, of_a, of_b = (Weighted(product, weights).mean() for product in (a * b, a * a, b * b))
    return [([f"correlation of {name}"], both / ((of_a + floor) * (of_b + floor)).op("Sqrt"))]


def _span_means(measures: Weighted, spans: list[str]) -> Tensor:
    """[windows, measures, slots] to [windows, measures, spans]."""
    graph = measures.values.graph
    slots = measures.values.op("Shape", start=2, dtype=np.int64)
    values, order = graph.node("TopK", [measures.values, slots], [np.float32, np.int64], largest=0)
    weights = measures.weights.op("GatherElements", order, axis=2)
    through = weights.op("CumSum", graph.ints(2)).reshape(0, 0, 1, -1)
    before, total = through - weights.reshape(0, 0, 1, -1), through.slice(-1, None)
    start, end = (
        total * shares[:, None] + counts[:, None]
        for shares, counts in np.array([_SPANS[span] for span in spans]).transpose(1, 2, 0)
    )
    inside = (through.op("Min", end) - before.op("Max", start)).op("Relu")
    sums = inside @ values.reshape(0, 0, -1, 1)
    return (sums / (inside.reduce("Sum") + _LITTLE)).reshape(0, 0, -1)
