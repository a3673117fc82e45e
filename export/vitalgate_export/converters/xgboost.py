"""XGBoost's classifiers and regressors, read from the JSON form of their boosters."""

import json
from typing import Any

import numpy as np
from scipy.special import logit

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.converters.boosters import Columns
from vitalgate_export.converters.categories import as_numbers
from vitalgate_export.converters.linear import softmax_of
from vitalgate_export.converters.registry import converts
from vitalgate_export.graph import Tensor
from vitalgate_export.trees import Tree, sum_boosted

_BY_LOGARITHM = ("count:poisson", "reg:gamma", "reg:tweedie")


def check_objective(name: str) -> None:
    if name not in ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax"):
        raise UserError(
            f"XGBoost's objective {name} gives no probabilities of classes; "
            "for a number, add --regress"
        )


def categories_of(booster: Any) -> dict[int, list[Any]]:
    """By column, the pandas categories that it was fitted on. XGBoost keeps them from 3.1."""
    if "c" not in (booster.feature_types or ()) or not hasattr(booster, "get_categories"):
        return {}
    columns = booster.get_categories(export_to_arrow=True).to_arrow()
    try:
        return {i: values.to_pylist() for i, (_, values) in enumerate(columns) if values}
    except UnicodeDecodeError:
        raise UserError("XGBoost has garbled a category that is not ASCII; rename it") from None


def learner_of(booster: Any) -> Any:
    return json.loads(booster.save_raw("json"))["learner"]


def trees_in(learner: Any) -> Any:
    """The part that holds `trees`, which DART wraps in another."""
    ensemble = learner["gradient_booster"]
    if ensemble["name"] == "gblinear" or learner["learner_model_param"]["num_target"] != "1":
        raise UserError("only XGBoost's trees, with one label for each row, can be exported")
    return ensemble.get("gbtree", ensemble)["model"]


@converts("XGBClassifier")
def _classifier(classifier: Any, x: Tensor) -> Tensor:
    scores, start, objective = _scores(classifier, x)
    check_objective(objective)
    if not objective.startswith("multi:"):
        return softmax_of(scores + logit(start), 2)
    return (scores + start).op("Softmax", axis=1)


@converts("XGBRegressor")
def _regressor(regressor: Any, x: Tensor) -> Tensor:
    scores, start, objective = _scores(regressor, x)
    if objective in _BY_LOGARITHM:
        return (scores + np.asarray(np.log(start))).op("Exp")
    if objective == "reg:logistic":
        return (scores + np.asarray(logit(start))).op("Sigmoid")
    if not objective.startswith("reg:"):
        raise UserError(f"XGBoost's objective {objective} estimates no number")
    return scores + start


def _scores(classifier: Any, x: Tensor) -> tuple[Tensor, Array, str]:
    """The sum of the trees, the base score, and the objective."""
    booster = classifier.get_booster()
    if hasattr(classifier, "best_iteration"):
        booster = booster[: classifier.best_iteration + 1]
    learner = learner_of(booster)
    sizes, ensemble = learner["learner_model_param"], learner["gradient_booster"]
    model = trees_in(learner)
    # DART weighs its trees. From XGBoost 3.4, the weights are kept with the trees.
    weights = ensemble.get("weight_drop") or model.get("weight_drop") or 1
    width, categories = int(sizes["num_feature"]), categories_of(classifier.get_booster())
    x, columns = x.cast(np.float64), Columns(width, categories)
    if not np.isnan(missing := classifier.missing):
        markers = np.full(width, missing, float)
        for column, values in categories.items():  # there, it is a category's code
            markers[column] = dict(enumerate(as_numbers(values))).get(missing, np.nan)
        x = x.like(np.nan).where(x.cast(np.float32).op("Equal", markers, dtype=bool), x)
    trees = [_tree(tree, columns) for tree in model["trees"]]
    start = np.ravel(json.loads(sizes["base_score"]))
    n_outputs = max(1, int(sizes["num_class"]))
    placing = np.eye(n_outputs)[model["tree_info"]] * np.c_[weights]
    scores = sum_boosted(columns.of(x).cast(np.float32), trees, placing)
    return scores, start, learner["objective"]["name"]


def _tree(tree: dict[str, Any], columns: Columns) -> Tree:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise UserError("XGBoost's multi_output_tree cannot be exported; leave multi_strategy out")
    # A leaf keeps its value in place of a threshold. A row goes left only if it is below one.
    values = np.array(tree["split_conditions"], np.float32)
    feature, threshold = np.array(tree["split_indices"]), np.nextafter(values, -np.inf)
    sets = (tree[f"categories_{part}"] for part in ("nodes", "segments", "sizes"))
    for node, first, size in zip(*sets, strict=True):
        feature[node] = columns.membership(feature[node], tree["categories"][first : first + size])
        threshold[node] = 0.5
    left, right, missing_goes_left = (
        np.array(tree[part]) for part in ("left_children", "right_children", "default_left")
    )
    return Tree(left, right, feature, threshold, missing_goes_left, values[:, None])
