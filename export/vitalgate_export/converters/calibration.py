"""CalibratedClassifierCV: sigmoid, isotonic and temperature."""

from typing import Any

import numpy as np

from vitalgate_export.converters.linear import softmax_of
from vitalgate_export.converters.registry import convert, convert_decision, converts
from vitalgate_export.graph import Tensor, concat


@converts("CalibratedClassifierCV")
def _calibrated(model: Any, x: Tensor) -> Tensor:
    first, *others = (_member(member, x) for member in model.calibrated_classifiers_)
    return first.op("Sum", *others) / (1 + len(others)) if others else first


def _member(member: Any, x: Tensor) -> Tensor:
    classifier, calibrators, n_classes = member.estimator, member.calibrators, len(member.classes)
    decides = hasattr(classifier, "decision_function")
    scores = (convert_decision if decides else convert)(classifier, x).cast(np.float64)
    if member.method == "temperature":
        beta = float(calibrators[0].beta_)
        if not decides:
            return ((scores + 1e-12).op("Log") * beta).op("Softmax", axis=1)
        return softmax_of(scores * (2 * beta if n_classes == 2 else beta), n_classes)
    if n_classes == 2 and not decides:
        scores = scores.take([1])
    if member.method == "sigmoid":
        slopes, intercepts = np.array([(each.a_, each.b_) for each in calibrators]).T
        shares = 1 / (scores.linear(np.diag(slopes), intercepts).op("Exp") + 1)
    else:
        shares = concat([_isotonic(each, scores.take([i])) for i, each in enumerate(calibrators)])
    if n_classes == 2:
        return shares.linear([[-1, 1]], [1, 0])
    # A fold's classifier may have missed a class; where all shares are 0, all are equal.
    shares = shares.linear(classifier.classes_[:, None] == member.classes) + 1e-30
    return shares / shares.reduce("Sum")


def _isotonic(calibrator: Any, score: Tensor) -> Tensor:
    """Linear interpolation, as a sum of ramps."""
    knots, levels = (
        np.asarray(v, float) for v in (calibrator.X_thresholds_, calibrator.y_thresholds_)
    )
    if len(knots) == 1:
        return score * 0 + levels
    ramps = ((score - knots[:-1]) / np.diff(knots)).op("Clip", 0, 1)
    return ramps.linear(np.diff(levels)[:, None], levels[0])
