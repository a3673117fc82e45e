"""The kinds of model in a committee. Each gives logits, from filled or from scaled columns."""

import warnings
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge

from vitalgate_edge.arrays import Array
from vitalgate_export.converters import convert
from vitalgate_export.graph import Tensor, concat
from vitalgate_export.trees import average_forests
from vitalgate_training.datasets.folds import is_number
from vitalgate_training.methods.auto.boosting import SoftTrees
from vitalgate_training.methods.auto.rates import RateFinder

# A forest's probability of 0 means "rare", not "impossible".
_FLOOR = 0.002
_SQUARES_PENALTY = 2
_KNOTS = np.array([-1.5, -0.75, 0, 0.75, 1.5])


class Basis(Protocol):
    """A fixed expansion of the scaled columns."""

    def apply(self, scaled: Array) -> Array: ...

    def to_graph(self, scaled: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Layer:
    """Rectified units, or the random cosines that stand in for a Gaussian kernel."""

    weights: Array
    bias: Array
    activation: Literal["Relu", "Cos"]

    @classmethod
    def of_cosines(cls, bandwidths: Array, count: int, seed: int) -> Self:
        """Each direction comes twice, a quarter turn apart, which lowers the kernel's error."""
        directions = np.random.default_rng(seed).normal(size=(len(bandwidths), count // 2))
        phases = np.repeat([0, np.pi / 2], count // 2)
        return cls(np.tile(directions * bandwidths[:, None], 2), phases, "Cos")

    def apply(self, scaled: Array) -> Array:
        sums = scaled @ self.weights.astype(scaled.dtype) + self.bias.astype(scaled.dtype)
        return np.asarray(np.cos(sums) if self.activation == "Cos" else np.maximum(sums, 0))

    def to_graph(self, scaled: Tensor) -> Tensor:
        return scaled.op("Gemm", self.weights, self.bias).op(self.activation)


class Steps:
    """A few soft steps along each column, whose weighted sum can follow any gentle curve."""

    def spread(self, factors: Array) -> Array:
        """Each column's factor, once for each of its steps."""
        return np.tile(factors, len(_KNOTS))

    def apply(self, scaled: Array) -> Array:
        return np.hstack([np.tanh(2 * (scaled - knot)) for knot in _KNOTS.tolist()])

    def to_graph(self, scaled: Tensor) -> Tensor:
        doubled = scaled * 2
        return concat([doubled - 2 * knot for knot in _KNOTS]).op("Tanh")


STEPS = Steps()


@dataclass(frozen=True)
class Linear:
    """A linear model of the scaled columns, or of an expansion of them."""

    basis: Basis | None
    weights: Array
    bias: Array

    def logits(self, filled: Array, scaled: Array) -> Array:
        expanded = self.basis.apply(scaled) if self.basis else scaled
        return np.asarray(expanded @ self.weights + self.bias)

    def to_graph(self, filled: Tensor, scaled: Tensor) -> Tensor:
        expanded = self.basis.to_graph(scaled) if self.basis else scaled
        return expanded.op("Gemm", self.weights, self.bias)


@dataclass(frozen=True)
class Forest:
    """The mean of some trees. scikit-learn's forests spend longer on each tree's settings than a
    small table takes to learn."""

    trees: list[Any]

    @classmethod
    def grow(cls, tree: Any, x: Array, y: Array, weights: Iterable[Array | None]) -> Self:
        """A copy of `tree` for each set of row weights. The copies share its random state."""
        x = np.asfortranarray(x, np.float32)
        return cls([copy(tree).fit(x, y, each, check_input=False) for each in weights])

    def predict_proba(self, x: Array) -> Array:
        x = np.ascontiguousarray(x, np.float32)
        return np.asarray(sum(each.tree_.predict(x) for each in self.trees) / len(self.trees))

    def predict(self, x: Array) -> Array:
        """A regression tree stores its value where a classifier's tree stores class shares."""
        return self.predict_proba(x)

    def to_graph(self, x: Tensor) -> Tensor:
        return average_forests(x, self.trees, [1] * len(self.trees))


@dataclass(frozen=True)
class Trees:
    """They read the columns unscaled, so that no rounding can send a row down another branch."""

    ensemble: Any
    vote: float = 1

    def logits(self, filled: Array, scaled: Array) -> Array:
        return np.asarray(np.log(self.ensemble.predict_proba(filled) + _FLOOR) * self.vote)

    def to_graph(self, filled: Tensor, scaled: Tensor) -> Tensor:
        return (convert(self.ensemble, filled).cast(np.float32) + _FLOOR).op("Log") * self.vote


class NumberTrees(Trees):
    """Trees of a number, which is their one logit."""

    def logits(self, filled: Array, scaled: Array) -> Array:
        return np.asarray(self.ensemble.predict(filled).reshape(-1, 1) * self.vote)

    def to_graph(self, filled: Tensor, scaled: Tensor) -> Tensor:
        return convert(self.ensemble, filled).cast(np.float32) * self.vote


Member = Linear | Trees | SoftTrees | RateFinder


def merged(members: Sequence[Member], votes: Sequence[float]) -> list[Member]:
    """Members whose logits add up to the weighted sum; those that share a basis become one."""
    parts: dict[int, Member] = {}
    for member, vote in zip(members, votes, strict=True):
        if isinstance(member, Trees | RateFinder):
            parts[id(member)] = replace(member, vote=vote)
            continue
        if isinstance(member, SoftTrees):
            parts[id(member)] = replace(member, leaves=member.leaves * vote)
            continue
        weights, bias = member.weights * vote, member.bias * vote
        if isinstance(earlier := parts.get(id(member.basis)), Linear):
            weights, bias = weights + earlier.weights, bias + earlier.bias
        parts[id(member.basis)] = Linear(member.basis, weights, bias)
    return list(parts.values())


def _fit_quietly(estimator: Any, x: Array, y: Array, weights: Array) -> None:
    """A limit on iterations is a budget here, and reaching it is no fault."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        estimator.fit(x, y, sample_weight=weights)


def logistic(x: Array, y: Array, weights: Array, **settings: Any) -> tuple[Array, Array]:
    """The weights and the bias of a softmax regression."""
    model = LogisticRegression(**{"tol": 3e-4} | settings)
    _fit_quietly(model, x.astype(np.float32, copy=False), y, weights)
    return _column_per_class(model.coef_.T), _column_per_class(model.intercept_)


def fit_linear(x: Array, y: Array, weights: Array, **settings: Any) -> tuple[Array, Array]:
    """`logistic` for classes; for a number, least squares with a like penalty."""
    if not is_number(y):
        return logistic(x, y, weights, **settings)
    penalty = _SQUARES_PENALTY / settings["C"]
    model = Ridge(penalty, solver="cholesky")
    if "l1_ratio" in settings:
        model = ElasticNet(penalty / weights.sum(), l1_ratio=settings["l1_ratio"], max_iter=200)
    _fit_quietly(model, x.astype(float), y, weights)
    return model.coef_[:, None], np.array([model.intercept_])


def _column_per_class(weights: Array) -> Array:
    """scikit-learn keeps one column of weights for two classes; a softmax needs both."""
    return np.asarray(weights * [-0.5, 0.5] if weights.shape[-1] == 1 else weights, float)
