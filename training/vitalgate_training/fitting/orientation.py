"""Keep a model from learning which way up, or on which leg, its training sensors were worn."""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import recall_score
from sklearn.preprocessing import StandardScaler

from vitalgate_edge.arrays import Array
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.folds import split
from vitalgate_training.features.encoding import encode
from vitalgate_training.features.sensors import sensor_axes

_WINDOWS_TURNED = 32
# Features are logarithms and shares near 1, so a smaller change than this is rounding noise.
_LEAST_CHANGE = 1e-3
_MOST_ROWS, _FOLDS, _PENALTY = 3000, 5, 0.03
# The model uses direction only if leaving it out multiplies the error by the first figure, and
# raises it by at least the second.
_MORE_ERRORS, _LEAST_GAIN = 1.5, 0.03


def directed_features(dataset: Dataset, features: Array) -> Array:
    """A mask of the features that change when a sensor's axis is reversed."""
    if dataset.window is None or not (is_axis := sensor_axes(dataset.inputs).sum(1) > 1).any():
        return np.zeros(features.shape[1], bool)
    random = np.random.default_rng(0)
    rows = random.integers(len(features), size=_WINDOWS_TURNED)
    signs = np.where(is_axis & (random.random((len(rows), len(is_axis))) < 0.5), -1, 1)
    turned = encode(replace(dataset, x=dataset.x[rows] * signs[..., None]))
    return np.asarray(np.abs(turned - features[rows]).mean(0) > _LEAST_CHANGE)


def needless_directions(dataset: Dataset, features: Array, y: Array) -> Array:
    """The directed features, unless direction tells the classes apart, as for face up or down."""
    if not (directed := directed_features(dataset, features)).any():
        return directed
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS]
    scaled = StandardScaler().fit_transform(features[rows]).astype(np.float32)
    knowing, blind = (
        _held_out_error(x, y[rows], dataset.groups[rows]) for x in (scaled, scaled[:, ~directed])
    )
    return directed & (blind < max(knowing * _MORE_ERRORS, knowing + _LEAST_GAIN))


def _held_out_error(x: Array, y: Array, groups: Array) -> float:
    """The balanced error of a quick linear model, on subjects that it has not seen."""
    answers = np.empty_like(y)
    for train, test in split(y, groups, _FOLDS, 0):
        model = RidgeClassifier(len(train) * _PENALTY, class_weight="balanced")
        answers[test] = model.fit(x[train], y[train]).predict(x[test])
    return 1 - float(recall_score(y, answers, labels=np.unique(y), average="macro"))
