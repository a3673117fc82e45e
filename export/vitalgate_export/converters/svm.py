"""Support vector classifiers as float64 matrix products, for any kernel.

skl2onnx's float32 graph misses the tolerance of the export check where C is large.
"""

import itertools
import warnings
from functools import cache
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.converters.registry import converts
from vitalgate_export.graph import Tensor

# libsvm keeps each pair's probability this far from 0 and 1.
_LEAST_PROBABILITY = 1e-7
_COUPLING_ROUNDS = 12


@cache
def class_pairs(n_classes: int) -> tuple[Array, Array]:
    """[pairs, classes], twice: which class is the first of each pair, and which the second."""
    first, second = np.array(list(itertools.combinations(range(n_classes), 2))).T
    return np.eye(n_classes)[first], np.eye(n_classes)[second]


def pair_weights(svc: Any) -> Array:
    """[support vectors, pairs], unpacked from libsvm's layout."""
    owner = np.repeat(np.arange(len(svc.classes_)), svc.n_support_)
    dual = svc.dual_coef_
    return np.column_stack(
        [
            dual[j - 1] * (owner == i) + dual[i] * (owner == j)
            for i, j in itertools.combinations(range(len(svc.classes_)), 2)
        ]
    )


def _pair_scores(svc: Any, x: Tensor) -> Tensor:
    """[rows, pairs]: the one-against-one decision function, with scikit-learn's signs.

    For a precomputed kernel, `x` is the kernel against every training row.
    """
    x, weights = x.cast(np.float64), pair_weights(svc)
    if svc.kernel == "precomputed":
        return x.take(svc.support_).linear(weights, svc.intercept_)
    if svc.kernel == "linear":
        return x.linear(svc.support_vectors_.T @ weights, svc.intercept_)
    x.graph.holds_training_rows = True
    return _kernel(svc, x).linear(weights, svc.intercept_)


def _kernel(svc: Any, x: Tensor) -> Tensor:
    if callable(svc.kernel):
        raise UserError("an SVM whose kernel is a Python function cannot be exported")
    vectors, gamma = svc.support_vectors_, svc._gamma
    if svc.kernel == "rbf":
        # Centred, so that the squares of large values do not drown their differences.
        center = vectors.mean(0)
        x = x.op("Sub", center)
        vectors = vectors - center
        products = x.linear(2 * gamma * vectors.T, -gamma * (vectors**2).sum(1))
        return (products - x.reduce("SumSquare") * float(gamma)).op("Exp")
    products = x.linear(gamma * vectors.T, svc.coef0)
    return products.op("Pow", svc.degree) if svc.kernel == "poly" else products.op("Tanh")


@converts("BaseSVC", decision=True)
def _decision(svc: Any, x: Tensor) -> Tensor:
    scores = _pair_scores(svc, x)
    if len(svc.classes_) == 2 or svc.decision_function_shape == "ovo":
        return scores
    first, second = class_pairs(len(svc.classes_))
    votes = (scores < 0).linear(second - first, first.sum(0))
    confidence = scores.linear(first - second)
    return votes + confidence / ((confidence.op("Abs") + 1) * 3)


@converts("BaseSVC")
def _probabilities(svc: Any, x: Tensor) -> Tensor:
    """libsvm's own probabilities: Platt's sigmoid for each pair, then the pairs are coupled."""
    if not hasattr(svc, "predict_proba"):
        raise UserError("this SVM gives no probabilities; wrap it in CalibratedClassifierCV")
    n_classes = len(svc.classes_)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        slope, intercept = svc.probA_, svc.probB_
    # For two classes scikit-learn turns libsvm's sign around.
    logits = _pair_scores(svc, x).linear(np.diag(slope if n_classes == 2 else -slope), -intercept)
    wins = (1 / ((-logits).op("Exp") + 1)).op("Clip", _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return _couple(wins, n_classes)


def _couple(wins: Tensor, n_classes: int) -> Tensor:
    """Wu, Lin and Weng's (2004) second method, step for step as libsvm, which stops early."""
    first, second = class_pairs(n_classes)
    losses, identity = 1 - wins, np.eye(n_classes)
    diagonal = (losses * losses) @ first + (wins * wins) @ second
    q = [
        diagonal * identity[t] - (wins * losses) @ (first[:, [t]] * second + second[:, [t]] * first)
        for t in range(n_classes)
    ]
    q_diagonal = [diagonal.take([t]) for t in range(n_classes)]
    p = diagonal * 0 + 1 / n_classes

    def products(p: Tensor) -> tuple[Tensor, Tensor]:
        qp = (q[0] * p).reduce("Sum").op("Concat", *((r * p).reduce("Sum") for r in q[1:]), axis=1)
        return qp, (p * qp).reduce("Sum")

    for _ in range(_COUPLING_ROUNDS):
        qp, pqp = products(p)
        settled, moved = (qp - pqp).op("Abs").reduce("Max") < 0.005 / n_classes, p
        for t in range(n_classes):
            qp, pqp = products(moved) if t else (qp, pqp)
            step = (pqp - qp.take([t])) / q_diagonal[t]
            moved = (moved + step * identity[t]) / (step + 1)
        p = p.where(settled, moved)
    return p
