"""Imputers, scalers and selectors, in float64."""

from typing import Any

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_export.converters.categories import as_numbers
from vitalgate_export.converters.registry import convert, converts
from vitalgate_export.graph import Tensor, concat


def _is_missing(step: Any, x: Tensor) -> Tensor:
    (marker,) = as_numbers([step.missing_values])
    return x.op("IsNaN", dtype=bool) if np.isnan(marker) else x.op("Equal", marker, dtype=bool)


@converts("MissingIndicator")
def _indicator(indicator: Any, x: Tensor) -> Tensor:
    return _is_missing(indicator, x.take(indicator.features_)).cast(np.float64)


@converts("SimpleImputer")
def _imputer(imputer: Any, x: Tensor) -> Tensor:
    x, fill = x.cast(np.float64), as_numbers(imputer.statistics_)
    filled = x.like(fill).where(_is_missing(imputer, x), x)
    if not imputer.keep_empty_features and np.isnan(fill).any():
        filled = filled.take(np.flatnonzero(~np.isnan(fill)))
    if imputer.add_indicator and len(imputer.indicator_.features_):
        return concat([filled, convert(imputer.indicator_, x)])
    return filled


@converts("KNNImputer", "IterativeImputer")
def _other_imputer(imputer: Any, x: Tensor) -> Tensor:
    raise UserError(f"{type(imputer).__name__} cannot be exported; use SimpleImputer")


@converts("StandardScaler")
def _standard_scaler(scaler: Any, x: Tensor) -> Tensor:
    ones = np.ones(scaler.n_features_in_)
    return x.standardize(
        scaler.mean_ if scaler.with_mean else 0 * ones, scaler.scale_ if scaler.with_std else ones
    )


@converts("RobustScaler")
def _robust_scaler(scaler: Any, x: Tensor) -> Tensor:
    ones = np.ones(scaler.n_features_in_)
    return x.standardize(
        scaler.center_ if scaler.with_centering else 0 * ones,
        scaler.scale_ if scaler.with_scaling else ones,
    )


@converts("MinMaxScaler")
def _min_max_scaler(scaler: Any, x: Tensor) -> Tensor:
    scaled = x.standardize(-scaler.min_ / scaler.scale_, 1 / scaler.scale_)
    return scaled.op("Clip", *scaler.feature_range) if scaler.clip else scaled


@converts("MaxAbsScaler")
def _max_abs_scaler(scaler: Any, x: Tensor) -> Tensor:
    scaled = x.standardize(0 * scaler.scale_, scaler.scale_)
    return scaled.op("Clip", -1, 1) if scaler.clip else scaled


@converts("SelectorMixin")
def _selector(selector: Any, x: Tensor) -> Tensor:
    return x.take(selector.get_support(indices=True))


@converts("FunctionTransformer")
def _function(transformer: Any, x: Tensor) -> Tensor:
    if transformer.func is None:
        return x
    x = x.cast(np.float64)
    operators = {np.log: "Log", np.sqrt: "Sqrt", np.exp: "Exp", np.abs: "Abs", np.tanh: "Tanh"}
    if transformer.func is np.log1p:
        return (x + 1).op("Log")
    if transformer.func in operators:
        return x.op(operators[transformer.func])
    raise UserError(
        "a FunctionTransformer can be exported only with numpy's log, log1p, sqrt, exp, abs or tanh"
    )
