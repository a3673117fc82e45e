"""Projections, linear models and perceptrons, in float64."""

from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_export.converters.registry import convert_decision, converts
from vitalgate_export.graph import Tensor


def softmax_of(scores: Tensor, n_classes: int) -> Tensor:
    """Probabilities from logits. For two classes there is one logit, the second class's."""
    return (scores.linear([[0, 1]]) if n_classes == 2 else scores).op("Softmax", axis=1)


@converts("PCA", "IncrementalPCA")
def _pca(pca: Any, x: Tensor) -> Tensor:
    weights = pca.components_.T
    if pca.whiten:
        weights = weights / np.maximum(np.sqrt(pca.explained_variance_), np.finfo(float).eps)
    return x.linear(weights, -pca.mean_ @ weights)


@converts("LinearModel", "BaseSGDRegressor")
@converts("LinearClassifierMixin", decision=True)
def _scores(model: Any, x: Tensor) -> Tensor:
    return x.linear(np.atleast_2d(model.coef_).T, model.intercept_)


@converts("LogisticRegression", "LinearDiscriminantAnalysis")
def _logistic(classifier: Any, x: Tensor) -> Tensor:
    return softmax_of(convert_decision(classifier, x), len(classifier.classes_))


def _last_layer(network: Any, x: Tensor) -> Tensor:
    operator = {"relu": "Relu", "tanh": "Tanh", "logistic": "Sigmoid"}.get(network.activation)
    for layer, (weights, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
        x = (x.op(operator) if layer and operator else x).linear(weights, bias)
    return x


@converts("MLPClassifier")
def _perceptron(network: Any, x: Tensor) -> Tensor:
    if network.n_outputs_ > 1 and network.out_activation_ != "softmax":
        raise UserError("a network with several labels for each row cannot be exported")
    return softmax_of(_last_layer(network, x), len(network.classes_))


@converts("MLPRegressor")
def _number_perceptron(network: Any, x: Tensor) -> Tensor:
    scores = _last_layer(network, x)
    return scores.op("Exp") if network.out_activation_ == "exp" else scores
