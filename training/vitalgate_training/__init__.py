"""The workstation side of vitalgate: read data, train, evaluate and export."""

import vitalgate_edge  # noqa: F401  (switches telemetry off before anything imports onnxruntime)
