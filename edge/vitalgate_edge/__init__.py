"""The gateway side of vitalgate: model files, payloads, windows, decisions and the daemon."""

import os

VERSION = "0.3.0"

# onnxruntime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
