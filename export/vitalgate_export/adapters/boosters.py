"""XGBoost's and LightGBM's bare boosters and saved files, as scikit-learn classifiers."""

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


def as_classifier(model: Any) -> Any:
    """Anything but a bare booster stays as it is."""
    library, kind = type(model).__module__.partition(".")[0], type(model).__name__
    if (library, kind) == ("lightgbm", "Booster"):
        lightgbm.check_objective(model)
        return _LightGbmBooster(model)
    if (library, kind) != ("xgboost", "Booster"):
        return model
    from xgboost import XGBClassifier

    booster, classifier = model.copy(), XGBClassifier(enable_categorical=True)
    # Only a classifier stops at its best round: a booster from `xgboost.train` uses them all.
    if booster.attr("scikit_learn") is None:
        booster.set_attr(best_iteration=None)
    booster.set_attr(scikit_learn=None)
    classifier.load_model(booster.save_raw())
    xgboost.check_objective(str(classifier.objective))
    return classifier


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
    """LightGBM cannot load a booster into its classifier."""

    def __init__(self, booster: Any) -> None:
        self.booster_, self.n_features_in_ = booster, booster.num_feature()
        self.classes_ = np.arange(max(2, booster.num_model_per_iteration()))
        if booster.feature_name()[0] != "Column_0":
            self.feature_names_in_ = np.array(booster.feature_name(), object)

    def predict_proba(self, x: Any) -> Array:
        answers = np.asarray(self.booster_.predict(x))
        return answers if answers.ndim == 2 else np.column_stack([1 - answers, answers])

    def to_graph(self, x: Tensor) -> Tensor:
        return lightgbm.probabilities(self.booster_, x)
