"""Add a fitted estimator to a graph: by its own `to_graph`, by our converter, or by skl2onnx."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.base import is_classifier

from vitalgate_edge.errors import UserError
from vitalgate_export.graph import ML_DOMAIN, OLD_ML_OPSET, OPSET, Tensor

Converter = TypeVar("Converter", bound=Callable[[Any, Tensor], Tensor])
Table = dict[str, Callable[[Any, Tensor], Tensor]]

_LIBRARIES = ("sklearn.", "xgboost.", "lightgbm.")
_STORED_ROWS = ("_fit_X", "X_fit_", "X_train_", "base_estimator_", "support_vectors_")
# By the name of the class, so that converting one imports none of the others.
_OUTPUTS: Table = {}
_DECISIONS: Table = {}


def converts(*class_names: str, decision: bool = False) -> Callable[[Converter], Converter]:
    """Register the graph of these classes' `predict_proba` or `transform`, or of their decision."""

    def register(converter: Converter) -> Converter:
        (_DECISIONS if decision else _OUTPUTS).update(dict.fromkeys(class_names, converter))
        return converter

    return register


def convert(estimator: Any, x: Tensor) -> Tensor:
    """A classifier's `predict_proba`, a regressor's `predict` as a column, or else `transform`."""
    if estimator is None or estimator == "passthrough":
        return x
    if hasattr(estimator, "to_graph"):
        result: Tensor = estimator.to_graph(x)
        return result
    return (_find(_OUTPUTS, estimator) or _by_skl2onnx)(estimator, x)


def convert_decision(classifier: Any, x: Tensor) -> Tensor:
    """What `decision_function` gives, with a single column for two classes."""
    if converter := _find(_DECISIONS, classifier):
        return converter(classifier, x)
    raise UserError(f"the decision function of {type(classifier).__name__} cannot be exported")


def _find(table: Table, estimator: Any) -> Callable[[Any, Tensor], Tensor] | None:
    known = (kind for kind in type(estimator).__mro__ if kind.__module__.startswith(_LIBRARIES))
    return next((table[kind.__name__] for kind in known if kind.__name__ in table), None)


def _by_skl2onnx(estimator: Any, x: Tensor) -> Tensor:
    import skl2onnx

    classifies = is_classifier(estimator)
    try:
        model = skl2onnx.to_onnx(
            estimator,
            # Several of its float64 graphs use kernels that onnxruntime has only for float32.
            np.zeros((1, estimator.n_features_in_), np.float32),
            options={id(estimator): {"zipmap": False}} if classifies else None,
            target_opset={"": OPSET, ML_DOMAIN: OLD_ML_OPSET},
        )
    except Exception as error:  # its converters raise whatever they meet
        reason = str(error).partition("\n")[0][:200]
        raise UserError(f"{type(estimator).__name__} cannot be exported: {reason}") from error
    if any(hasattr(estimator, rows) for rows in _STORED_ROWS):
        x.graph.holds_training_rows = True
    output = model.graph.output[-1 if classifies else 0].name
    return x.graph.inline(model, x, output).cast(np.float64)
