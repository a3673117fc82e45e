"""XGBoost's and LightGBM's bare boosters and saved files, as scikit-learn estimators."""

import re
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_export.converters import lightgbm, xgboost
from vitalgate_export.graph import Tensor

_LIGHTGBM_START = re.compile(rb"tree\r?\nversion=")
# As JSON or as its binary form, UBJSON.
_XGBOOST_START = re.compile(rb'\{(\s*"|L\0{7}\x07)learner')


def is_saved_booster(start: bytes) -> bool:
    """People give these files any extension."""
    return bool(_LIGHTGBM_START.match(start) or _XGBOOST_START.match(start))


def read_booster(content: bytes) -> Any:
    if _LIGHTGBM_START.match(content):
        from lightgbm import Booster

        if b"end of parameters" not in content:  # its parser would read past the end
            raise UserError("it is cut short")
        return Booster(model_str=content.decode().replace("\r\n", "\n"))
    from xgboost import Booster as XgbBooster

    return XgbBooster(model_file=bytearray(content))


def as_estimator(model: Any, regress: bool) -> Any:
    """Anything but a bare booster stays as it is."""
    library, kind = type(model).__module__.partition(".")[0], type(model).__name__
    if (library, kind) == ("lightgbm", "Booster"):
        return _LightGbmRegressor(model) if regress else _LightGbmClassifier(model)
    if (library, kind) != ("xgboost", "Booster"):
        return model
    from xgboost import XGBClassifier, XGBRegressor

    booster = model.copy()
    estimator = (XGBRegressor if regress else XGBClassifier)(enable_categorical=True)
    # Only an estimator stops at its best round: a booster from `xgboost.train` uses them all.
    if booster.attr("scikit_learn") is None:
        booster.set_attr(best_iteration=None)
    booster.set_attr(scikit_learn=None)
    estimator.load_model(booster.save_raw())
    if not regress:
        xgboost.check_objective(str(estimator.objective))
    return estimator


def library_of(classifier: Any) -> str | None:
    if hasattr(classifier, "get_booster"):
        return "XGBoost"
    return "LightGBM" if hasattr(classifier, "booster_") else None


def native_categories(classifier: Any) -> dict[int, list[Any]]:
    """By column, the categories that a classifier takes as pandas's, with no encoder."""
    if (library := library_of(classifier)) == "XGBoost":
        return xgboost.categories_of(classifier.get_booster())
    return lightgbm.categories_of(classifier.booster_) if library else {}


class _LightGbmBooster:
    """LightGBM cannot load a booster into its estimators."""

    def __init__(self, booster: Any) -> None:
        self.booster_, self.n_features_in_ = booster, booster.num_feature()
        if booster.feature_name()[0] != "Column_0":
            self.feature_names_in_ = np.array(booster.feature_name(), object)


class _LightGbmRegressor(_LightGbmBooster):
    def predict(self, x: Any) -> Array:
        return np.asarray(self.booster_.predict(x))

    def to_graph(self, x: Tensor) -> Tensor:
        return lightgbm.values(self.booster_, x)


class _LightGbmClassifier(_LightGbmBooster):
    def __init__(self, booster: Any) -> None:
        lightgbm.check_objective(booster)
        super().__init__(booster)
        self.classes_ = np.arange(max(2, booster.num_model_per_iteration()))

    def predict_proba(self, x: Any) -> Array:
        answers = np.asarray(self.booster_.predict(x))
        return answers if answers.ndim == 2 else np.column_stack([1 - answers, answers])

    def to_graph(self, x: Tensor) -> Tensor:
        return lightgbm.probabilities(self.booster_, x)
