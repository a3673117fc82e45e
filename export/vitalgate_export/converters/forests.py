"""Trees, forests and gradient boosting, with missing values."""

from dataclasses import replace
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.converters.linear import softmax_of
from vitalgate_export.converters.registry import convert_decision, converts
from vitalgate_export.graph import Tensor
from vitalgate_export.trees import Tree, average_forests, sum_boosted, sum_trees


@converts("BaseDecisionTree", "ForestClassifier", "ForestRegressor")
def _forest(forest: Any, x: Tensor) -> Tensor:
    return average_forests(x, [forest], [1.0])


def _boost(x: Tensor, rounds: list[list[Tree]], rate: float, start: Array) -> Tensor:
    """Each round has a tree for each output."""
    trees, outputs = [tree for trees in rounds for tree in trees], np.eye(len(start))
    return sum_boosted(x, trees, np.tile(rate * outputs, (len(rounds), 1))).linear(outputs, start)


@converts("GradientBoostingRegressor")
@converts("GradientBoostingClassifier", decision=True)
def _boosting_scores(boosting: Any, x: Tensor) -> Tensor:
    if boosting.init not in (None, "zero"):
        raise UserError("gradient boosting that starts from another model cannot be exported")
    start = boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_)))[0]
    rounds = [[Tree.of(tree) for tree in trees] for trees in boosting.estimators_]
    return _boost(x.cast(np.float32), rounds, boosting.learning_rate, start)


@converts("HistGradientBoostingClassifier", decision=True)
def _histogram_boosting_scores(boosting: Any, x: Tensor) -> Tensor:
    rounds = [[Tree.of_histogram_predictor(t) for t in trees] for trees in boosting._predictors]
    # Unlike the other trees, these compare in float64.
    return _boost(x, rounds, 1.0, boosting._baseline_prediction[0])


@converts("GradientBoostingClassifier", "HistGradientBoostingClassifier")
def _boosting(boosting: Any, x: Tensor) -> Tensor:
    scores = convert_decision(boosting, x)
    if boosting.loss == "exponential":
        scores = scores.linear([[2]])
    return softmax_of(scores, len(boosting.classes_))


@converts("HistGradientBoostingRegressor")
def _histogram_boosted_number(boosting: Any, x: Tensor) -> Tensor:
    scores = _histogram_boosting_scores(boosting, x)
    return scores.op("Exp") if boosting.loss in ("poisson", "gamma") else scores


@converts("AdaBoostClassifier", decision=True)
def _ada_boost_scores(boosting: Any, x: Tensor) -> Tensor:
    if not hasattr(boosting.estimators_[0], "tree_"):
        raise UserError("AdaBoost can be exported only over decision trees")
    n = boosting.n_classes_
    trees = [Tree.of(member) for member in boosting.estimators_]
    voters = [replace(tree, values=np.eye(n)[tree.values.argmax(1)]) for tree in trees]
    weights = boosting.estimator_weights_[: len(trees)] / boosting.estimator_weights_.sum()
    votes = sum_trees(x.cast(np.float32), voters, weights)
    return votes.linear([[-2], [2]] if n == 2 else (n * np.eye(n) - 1) / (n - 1))


@converts("AdaBoostClassifier")
def _ada_boost(boosting: Any, x: Tensor) -> Tensor:
    n_classes = boosting.n_classes_
    return softmax_of(convert_decision(boosting, x) / (n_classes - 1), n_classes)
