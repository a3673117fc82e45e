"""Our converters for scikit-learn, where skl2onnx's are wrong, lossy, absent or slow."""

from vitalgate_export.converters import (  # noqa: F401  (each registers its own)
    calibration,
    categories,
    composites,
    forests,
    linear,
    neighbours,
    preprocessing,
    svm,
)
