"""Our converters for XGBoost and LightGBM, and for scikit-learn where skl2onnx's fall short.

Its graphs are float32, and do not tell whether they hold patients' rows, which `push` must know.
"""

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
