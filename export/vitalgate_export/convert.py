"""Add a fitted estimator to a graph: by its own `to_graph`, by our converter, or by skl2onnx."""

from functools import singledispatch
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from vitalgate_export.graph import ML_OPSET, OPSET, Tensor


@singledispatch
def convert(estimator: Any, x: Tensor) -> Tensor:
    """What `predict_proba` gives for a classifier, or `transform` for anything else."""
    if hasattr(estimator, "to_graph"):
        result: Tensor = estimator.to_graph(x)
        return result
    import skl2onnx

    classifies = is_classifier(estimator)
    model = skl2onnx.to_onnx(
        estimator,
        np.zeros((1, estimator.n_features_in_), x.dtype),
        options={id(estimator): {"zipmap": False}} if classifies else None,
        target_opset={"": OPSET, "ai.onnx.ml": ML_OPSET},
    )
    return x.graph.inline(model, x, model.graph.output[-1 if classifies else 0].name)


@convert.register(Pipeline)
def _pipeline(pipeline: Pipeline, x: Tensor) -> Tensor:
    for _, step in pipeline.steps:
        if step not in (None, "passthrough"):
            x = convert(step, x)
    return x
