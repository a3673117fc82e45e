"""The default method."""

from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression

from vitalgate_edge.arrays import Array
from vitalgate_export.graph import Tensor
from vitalgate_training.dataset import Dataset


class AutoClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Array, y: Array, groups: Array | None = None) -> Self:
        self.classes_, self.n_features_in_ = np.unique(y), X.shape[1]
        self.centre_ = np.ma.masked_invalid(X).mean(0).filled(0).astype(np.float32)
        self.scale_ = np.nan_to_num(X - self.centre_).std(0) + 1e-9
        model = LogisticRegression(C=0.3, max_iter=300).fit(self._scaled(X), y)
        self.weights_, self.bias_ = model.coef_.T, model.intercept_
        if len(self.classes_) == 2:
            self.weights_, self.bias_ = self.weights_ * [0, 1], self.bias_ * [0, 1]
        return self

    def _scaled(self, X: Array) -> Array:
        return np.asarray(np.nan_to_num(X - self.centre_) / self.scale_)

    def predict_proba(self, X: Array) -> Array:
        return np.asarray(softmax(self._scaled(X) @ self.weights_ + self.bias_, 1))

    def predict(self, X: Array) -> Array:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(1)])

    def to_graph(self, x: Tensor) -> Tensor:
        scaled = (x.cast(np.float32) - self.centre_).fill_nan(0) / self.scale_
        return (scaled @ self.weights_ + self.bias_).op("Softmax")


def auto_for(dataset: Dataset) -> AutoClassifier:
    """The unfitted default classifier for this kind of data."""
    return AutoClassifier()
