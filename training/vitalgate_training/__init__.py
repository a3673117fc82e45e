"""The workstation side of vitalgate: read data, train, evaluate and export."""

import importlib
from typing import TYPE_CHECKING, Any

import vitalgate_edge  # noqa: F401  (switches telemetry off before anything imports onnxruntime)

if TYPE_CHECKING:
    from vitalgate_training.api.exporting import export
    from vitalgate_training.api.listening import live
    from vitalgate_training.api.notebook import evaluate, predict, train

__all__ = ["evaluate", "export", "live", "predict", "train"]

_HOMES = {"export": "api.exporting", "live": "api.listening"}
_HOMES |= dict.fromkeys(("evaluate", "predict", "train"), "api.notebook")


def __getattr__(name: str) -> Any:
    """Import a function's libraries when it is first asked for, so that `--help` is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
