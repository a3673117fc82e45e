"""Operations on a float64 matrix or on a graph's tensor alike.

A stage writes its formula once with these, so what is exported cannot drift from what was scored.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from scipy import special
from sklearn.base import is_classifier

from vitalgate_edge.arrays import Array
from vitalgate_export.converters import convert
from vitalgate_export.graph import Tensor, concat

Values = TypeVar("Values", Array, Tensor)


def through(estimator: Any, x: Values) -> Values:
    """A fitted classifier's probabilities, or a fitted transformer's output."""
    if isinstance(x, Tensor):
        return convert(estimator, x).cast(np.float64)
    answer = estimator.predict_proba if is_classifier(estimator) else estimator.transform
    return np.asarray(answer(x))


def exp(x: Values) -> Values:
    return x.op("Exp") if isinstance(x, Tensor) else np.asarray(np.exp(x))


def log(x: Values) -> Values:
    return x.op("Log") if isinstance(x, Tensor) else np.asarray(np.log(x))


def sqrt(x: Values) -> Values:
    return x.op("Sqrt") if isinstance(x, Tensor) else np.asarray(np.sqrt(x))


def tanh(x: Values) -> Values:
    return x.op("Tanh") if isinstance(x, Tensor) else np.asarray(np.tanh(x))


def clip(x: Values, low: float, high: float) -> Values:
    return x.op("Clip", low, high) if isinstance(x, Tensor) else np.asarray(np.clip(x, low, high))


def softmax(x: Values) -> Values:
    return x.op("Softmax", axis=1) if isinstance(x, Tensor) else np.asarray(special.softmax(x, 1))


def fill_nan(x: Values, values: Array) -> Values:
    return x.fill_nan(values) if isinstance(x, Tensor) else np.where(np.isnan(x), values, x)


def columns(x: Values, indices: Array) -> Values:
    return x.take(indices, axis=-1)


def join(parts: Sequence[Values]) -> Values:
    return concat(parts) if isinstance(parts[0], Tensor) else np.hstack(parts)


def squared_distances(x: Values, rows: Array, products: Values) -> Values:
    """[len(x), len(rows)], given `products`, which is `x @ rows.T`."""
    norms = x.reduce("SumSquare") if isinstance(x, Tensor) else (x * x).sum(1, keepdims=True)
    distances: Values = products * -2.0 + norms + (rows * rows).sum(1)
    return distances


def reveals_rows(x: Array | Tensor) -> None:
    """Record in the model file that the formula in hand stores patients' rows."""
    if isinstance(x, Tensor):
        x.graph.holds_training_rows = True
