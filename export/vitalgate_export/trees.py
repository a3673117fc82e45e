"""Merge any number of decision trees into one compact TreeEnsemble node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from onnx import numpy_helper

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.graph import ML_DOMAIN, Tensor

_LEAF = -1


@dataclass(frozen=True)
class Tree:
    """An entry for each node, the root first. A row goes left if its feature <= the threshold."""

    left: Array
    """Node numbers, with -1 at a leaf."""
    right: Array
    feature: Array
    threshold: Array
    missing_goes_left: Array
    values: Array
    """[nodes, outputs]; only the leaves' are read."""

    @classmethod
    def of(cls, estimator: Any) -> Self:
        """A fitted scikit-learn tree, whose outputs are its class shares or its prediction."""
        tree = estimator.tree_
        return cls(
            tree.children_left,
            tree.children_right,
            tree.feature,
            tree.threshold,
            tree.missing_go_to_left,
            tree.value[:, 0],
        )

    @classmethod
    def of_histogram_predictor(cls, predictor: Any) -> Self:
        """One of the trees of scikit-learn's histogram gradient boosting."""
        nodes = predictor.nodes
        if nodes["is_categorical"].any():
            raise UserError(
                "boosting with categorical splits cannot be exported; encode them first"
            )
        return cls(
            np.where(nodes["is_leaf"], _LEAF, nodes["left"].astype(int)),
            nodes["right"].astype(int),
            nodes["feature_idx"],
            nodes["num_threshold"],
            nodes["missing_go_to_left"],
            nodes["value"][:, None],
        )


def sum_trees(x: Tensor, trees: Sequence[Tree], weights: Sequence[float] | None = None) -> Tensor:
    """[rows, outputs] in float64: the weighted sum of the trees' values.

    Thresholds are compared in the dtype of `x`. scikit-learn's trees and forests want float32.
    """
    factors = np.ones(len(trees)) if weights is None else weights
    trees = [_with_a_split(tree) for tree in trees]
    leaf_values = [t.values[t.left == _LEAF] * w for t, w in zip(trees, factors, strict=True)]
    values = np.concatenate(leaf_values)
    if np.count_nonzero(values, axis=1).max() <= 1:
        targets = np.abs(values).argmax(1)
        return _ensemble(x, trees, targets, values.sum(1), values.shape[1]).cast(np.float64)
    # A leaf of the operator adds to one output only. Rather than repeat each tree for each
    # output, have it name a row of a table.
    table, rows = np.unique(values.astype(x.dtype), axis=0, return_inverse=True)
    targets = np.repeat(np.arange(len(trees)), [len(leaves) for leaves in leaf_values])
    reached = _ensemble(x, trees, targets, rows, len(trees)).cast(np.int64)
    found = x.like(table).op("Gather", reached, axis=0)
    return (x.like(np.ones(len(trees))) @ found).cast(np.float64)


def sum_boosted(x: Tensor, trees: Sequence[Tree], placing: Array) -> Tensor:
    """`placing` is [trees, outputs]: how much of each tree's one value goes to each output."""
    pairs = zip(trees, placing, strict=True)
    return sum_trees(x, [replace(tree, values=tree.values * row) for tree, row in pairs])


def average_forests(x: Tensor, forests: Sequence[Any], weights: Sequence[float]) -> Tensor:
    """The weighted mean of the `predict_proba` of scikit-learn forests or trees, as one node."""
    trees, factors = [], []
    for forest, weight in zip(forests, weights, strict=True):
        members = getattr(forest, "estimators_", [forest])
        trees += [Tree.of(member) for member in members]
        factors += [weight / sum(weights) / len(members)] * len(members)
    x = x.cast(np.float32)
    # Whole votes add up exactly in float32, where hundreds of fractions would drift.
    unit = max(factors)
    votes = [factor / unit for factor in factors]
    if trees[0].values.shape[1] != 2:
        return sum_trees(x, trees, votes) * unit
    second = sum_trees(x, [replace(tree, values=tree.values[:, 1:]) for tree in trees], votes)
    # Rounding must not make a probability negative.
    return second.linear([[-unit, unit]], [1, 0]).op("Relu")


def _with_a_split(tree: Tree) -> Tree:
    """The operator has no tree that is a single leaf."""
    if len(tree.left) > 1:
        return tree
    left, right, zeros = np.array([[1, _LEAF, _LEAF], [2, _LEAF, _LEAF], [0, 0, 0]])
    return Tree(left, right, zeros, zeros, zeros, tree.values.repeat(3, axis=0))


def _ensemble(x: Tensor, trees: list[Tree], targets: Array, amounts: Array, width: int) -> Tensor:
    """The node itself. Each leaf, in the trees' order, adds its amount to its target output."""
    sizes = np.array([len(tree.left) for tree in trees])
    roots = np.cumsum(sizes) - sizes
    left, right, feature, threshold, missing_goes_left = (
        np.concatenate([getattr(tree, field) for tree in trees])
        for field in ("left", "right", "feature", "threshold", "missing_goes_left")
    )
    is_leaf, splits = left == _LEAF, left != _LEAF
    left, right = ((side + roots.repeat(sizes))[splits] for side in (left, right))
    number = np.cumsum(splits) - 1
    # Equal leaves are stored once, but for a left and a right copy: onnxruntime takes a root
    # whose sides are the same leaf for a leaf.
    is_right = np.isin(np.flatnonzero(is_leaf), right)
    leaves, number[is_leaf] = np.unique(
        np.column_stack([targets, amounts.astype(x.dtype), is_right]), axis=0, return_inverse=True
    )
    return x.op(
        "TreeEnsemble",
        domain=ML_DOMAIN,
        n_targets=width,
        tree_roots=number[roots].tolist(),
        nodes_featureids=feature[splits].tolist(),
        nodes_splits=numpy_helper.from_array(_round_down(threshold[splits], x.dtype)),
        nodes_modes=numpy_helper.from_array(np.zeros(len(left), np.uint8)),  # all are <=
        nodes_missing_value_tracks_true=missing_goes_left[splits].astype(int).tolist(),
        nodes_truenodeids=number[left].tolist(),
        nodes_trueleafs=is_leaf[left].astype(int).tolist(),
        nodes_falsenodeids=number[right].tolist(),
        nodes_falseleafs=is_leaf[right].astype(int).tolist(),
        leaf_targetids=leaves[:, 0].astype(int).tolist(),
        leaf_weights=numpy_helper.from_array(leaves[:, 1].astype(x.dtype)),
    )


def _round_down(thresholds: Array, dtype: np.dtype[Any]) -> Array:
    """Rounding to the nearest float32 could land on the next value up, and send it left."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(dtype)
    return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
