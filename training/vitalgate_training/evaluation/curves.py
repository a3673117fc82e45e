"""The points of a classifier's curves."""

import numpy as np
from sklearn.metrics import precision_recall_curve, roc_curve

from vitalgate_edge.arrays import Array
from vitalgate_training.evaluation.charts import Curve

_CALIBRATION_BINS = 10
_LEAST_ROWS_IN_BIN = 15


def roc(truth: Array, probability: Array, called: Array) -> Curve:
    """The dot is where the decision rule operates."""
    false_rate, true_rate, _ = roc_curve(truth, probability)
    return Curve(false_rate, true_rate, [(called[~truth].mean(), called[truth].mean())])


def precision_recall(truth: Array, probability: Array, called: Array) -> Curve:
    precision, recall, _ = precision_recall_curve(truth, probability)
    dots = [(called[truth].mean(), truth[called].mean())] if called.any() else []
    # Steps, since a straight line between two points claims precision that no threshold has.
    return Curve(recall.repeat(2)[1:-1], precision.repeat(2)[:-2], dots)


def calibration(truth: Array, probability: Array, called: Array) -> Curve:
    """Tenths of the probability scale, a thin one joining the next."""
    order = np.argsort(probability, kind="stable")
    cuts = [0]
    for cut in np.searchsorted(
        probability[order], np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS
    ):
        if min(cut - cuts[-1], len(order) - cut) >= _LEAST_ROWS_IN_BIN:
            cuts.append(cut)
    dots = [(probability[rows].mean(), truth[rows].mean()) for rows in np.split(order, cuts[1:])]
    x, y = np.array(dots).T
    return Curve(x, y, dots)
