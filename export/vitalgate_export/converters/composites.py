"""Estimators that are made of others."""

from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_export.converters.registry import convert, convert_decision, converts
from vitalgate_export.graph import Tensor, concat


def _before_last_step(pipeline: Any, x: Tensor) -> Tensor:
    for _, step in pipeline.steps[:-1]:
        # imbalanced-learn's samplers act only while fitting.
        x = x if hasattr(step, "fit_resample") else convert(step, x)
    return x


@converts("Pipeline")
def _pipeline(pipeline: Any, x: Tensor) -> Tensor:
    return convert(pipeline.steps[-1][1], _before_last_step(pipeline, x))


@converts("Pipeline", decision=True)
def _pipeline_decision(pipeline: Any, x: Tensor) -> Tensor:
    return convert_decision(pipeline.steps[-1][1], _before_last_step(pipeline, x))


def _wrapped(wrapper: Any) -> Any:
    return getattr(wrapper, "best_estimator_", wrapper.estimator)


@converts("BaseSearchCV", "FrozenEstimator")
def _wrapper(wrapper: Any, x: Tensor) -> Tensor:
    return convert(_wrapped(wrapper), x)


@converts("BaseSearchCV", "FrozenEstimator", decision=True)
def _wrapper_decision(wrapper: Any, x: Tensor) -> Tensor:
    return convert_decision(_wrapped(wrapper), x)


def _side_by_side(parts: dict[str, Tensor], weights: dict[str, float] | None) -> Tensor:
    tensors = {name: part.cast(np.float64) for name, part in parts.items()}
    return concat([t * weights[n] if weights and n in weights else t for n, t in tensors.items()])


@converts("ColumnTransformer")
def _by_column(transformer: Any, x: Tensor) -> Tensor:
    columns = transformer._transformer_to_input_indices
    parts = {
        name: convert(step, x.take(columns[name]))
        for name, step, _ in transformer.transformers_
        if step != "drop" and len(columns[name])
    }
    return _side_by_side(parts, transformer.transformer_weights)


@converts("FeatureUnion")
def _union(union: Any, x: Tensor) -> Tensor:
    parts = {name: convert(step, x) for name, step in union.transformer_list if step != "drop"}
    return _side_by_side(parts, union.transformer_weights)


@converts("VotingClassifier")
def _voting(voting: Any, x: Tensor) -> Tensor:
    if voting.voting != "soft":
        raise UserError("a VotingClassifier gives probabilities only with voting='soft'")
    weights = np.array(voting._weights_not_none or [1] * len(voting.estimators_), float)
    parts: list[Tensor] = [
        convert(member, x) * share
        for member, share in zip(voting.estimators_, weights / weights.sum(), strict=True)
    ]
    return parts[0].op("Sum", *parts[1:])


@converts("BaggingClassifier")
def _bagging(bagging: Any, x: Tensor) -> Tensor:
    parts = [
        # A member's sample may have missed a class.
        convert(member, x.take(columns)).linear(np.eye(bagging.n_classes_)[member.classes_])
        for member, columns in zip(bagging.estimators_, bagging.estimators_features_, strict=True)
    ]
    return parts[0].op("Sum", *parts[1:]) / len(parts)


@converts("StackingClassifier")
def _stacking(stacking: Any, x: Tensor) -> Tensor:
    parts = []
    methods = [method for method in stacking.stack_method_ if method != "drop"]
    for member, method in zip(stacking.estimators_, methods, strict=True):
        if method == "decision_function":
            parts.append(convert_decision(member, x))
        else:
            answers = convert(member, x)
            parts.append(answers.take([1]) if len(stacking.classes_) == 2 else answers)
    parts += [x.cast(np.float64)] if stacking.passthrough else []
    return convert(stacking.final_estimator_, concat(parts))
