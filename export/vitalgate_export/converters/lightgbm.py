"""LightGBM's classifiers and regressors, read from the dump of their boosters."""

from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_export.converters.boosters import Columns
from vitalgate_export.converters.linear import softmax_of
from vitalgate_export.converters.registry import converts
from vitalgate_export.graph import Tensor
from vitalgate_export.trees import Tree, sum_boosted


def categories_of(booster: Any) -> dict[int, list[Any]]:
    """By column, the pandas categories that it was fitted on."""
    if not (categories := booster.pandas_categorical):
        return {}
    # It lists a frame's categories without their columns, which only its settings tell.
    columns = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    if len(columns or ()) != len(categories):
        raise UserError(
            "LightGBM does not record which columns had which categories, unless it splits on just "
            "those by category; give it ordered categories as numbers, and no categorical_feature"
        )
    return dict(zip(columns, categories, strict=True))


@converts("LGBMClassifier")
def _classifier(classifier: Any, x: Tensor) -> Tensor:
    return probabilities(classifier.booster_, x)


@converts("LGBMClassifier", decision=True)
def _decision(classifier: Any, x: Tensor) -> Tensor:
    return _scores(classifier.booster_, classifier.booster_.dump_model(), x)


@converts("LGBMRegressor")
def _regressor(regressor: Any, x: Tensor) -> Tensor:
    return values(regressor.booster_, x)


def values(booster: Any, x: Tensor) -> Tensor:
    model = booster.dump_model()
    name, *settings = model.get("objective", "custom").split()
    if name.startswith(("binary", "multiclass", "cross_entropy")):
        raise UserError(f"LightGBM's objective {name} estimates no number")
    n_averaged = len(model["tree_info"]) if model["average_output"] else 1
    scores = _scores(booster, model, x) / n_averaged
    if "sqrt" in settings:
        return scores * scores.op("Abs")
    return scores.op("Exp") if name in ("poisson", "gamma", "tweedie") else scores


def check_objective(booster: Any) -> None:
    name = booster.dump_model(num_iteration=1).get("objective", "custom").split()[0]
    if name not in ("binary", "cross_entropy", "multiclass"):
        raise UserError(
            f"LightGBM's objective {name} gives no probabilities that add up to 1; "
            "for a number, add --regress"
        )


def probabilities(booster: Any, x: Tensor) -> Tensor:
    check_objective(booster)
    model = booster.dump_model()
    slope = float(model["objective"].partition("sigmoid:")[2] or 1)
    n_outputs = model["num_class"]
    n_averaged = len(model["tree_info"]) // n_outputs if model["average_output"] else 1
    scores = _scores(booster, model, x) * (slope / n_averaged)
    return softmax_of(scores, 2) if n_outputs == 1 else scores.op("Softmax", axis=1)


def _scores(booster: Any, model: dict[str, Any], x: Tensor) -> Tensor:
    columns = Columns(booster.num_feature(), categories_of(booster))
    trees = [_tree(tree["tree_structure"], columns) for tree in model["tree_info"]]
    placing = np.eye(model["num_class"])[np.arange(len(trees)) % model["num_class"]]
    return sum_boosted(columns.of(x), trees, placing)


def _tree(root: dict[str, Any], columns: Columns) -> Tree:
    nodes, entries = [root], []
    for node in nodes:  # which grows, breadth first
        if "leaf_coeff" in node:
            raise UserError("LightGBM's linear_tree cannot be exported")
        if "leaf_value" in node:
            entries.append((-1, -1, 0, 0.0, False, [node["leaf_value"]]))
            continue
        left, right, feature = len(nodes), len(nodes) + 1, node["split_feature"]
        nodes += node["left_child"], node["right_child"]
        threshold, missing_goes_left = node["threshold"], node["default_left"]
        if node["decision_type"] == "==":  # members go to its left, and all else to its right
            feature = columns.membership(feature, map(int, threshold.split("||")))
            left, right, threshold, missing_goes_left = right, left, 0.5, True
        elif node["missing_type"] == "Zero":
            columns.zero_is_missing[feature] = True
        elif node["missing_type"] == "None":  # training had no gaps, and a gap counts as 0
            missing_goes_left = threshold >= 0
        entries.append((left, right, feature, threshold, missing_goes_left, [0.0]))
    return Tree(*map(np.array, zip(*entries, strict=True)))
