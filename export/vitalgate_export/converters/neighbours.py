"""Nearest neighbours. skl2onnx's graph is wrong where they are weighted by distance."""

from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_export.converters.registry import converts
from vitalgate_export.graph import Tensor


@converts("KNeighborsClassifier")
def _neighbours(classifier: Any, x: Tensor) -> Tensor:
    if classifier.effective_metric_ != "euclidean" or callable(classifier.weights):
        raise UserError("nearest neighbours can be exported only with Euclidean distance")
    x.graph.holds_training_rows = True
    x, rows = x.cast(np.float64), np.asarray(classifier._fit_X, float)
    squares = x.reduce("SumSquare") - (x @ rows.T) * 2 + (rows**2).sum(1)
    k = x.graph.ints([classifier.n_neighbors])
    _, nearest = x.graph.node("TopK", [squares, k], [np.float64, np.int64], largest=0)
    votes = x.like(np.eye(len(classifier.classes_))[classifier._y]).op("Gather", nearest, axis=0)
    if classifier.weights == "distance":
        # Measured again without the subtraction of squares, so that a row's twin is at exactly 0.
        offsets = x.like(rows).op("Gather", nearest, axis=0) - x.reshape(0, 1, -1)
        votes = votes / (offsets.reduce("L2") + 1e-30)
    totals = votes.reduce("Sum", axis=1, keepdims=False)
    return totals / totals.reduce("Sum")
