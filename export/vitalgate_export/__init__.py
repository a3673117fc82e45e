"""Turn a fitted pipeline into one verified model file."""

import vitalgate_edge  # noqa: F401  (switches telemetry off before anything imports onnxruntime)
