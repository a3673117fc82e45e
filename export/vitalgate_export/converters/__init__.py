"""Our converters for XGBoost and LightGBM, and for scikit-learn where skl2onnx's fall short."""

from vitalgate_export.converters import (  # noqa: F401  (each registers its own)
    calibration,
    categories,
    composites,
    forests,
    lightgbm,
    linear,
    neighbours,
    preprocessing,
    svm,
    xgboost,
)
from vitalgate_export.converters.registry import convert

__all__ = ["convert"]
