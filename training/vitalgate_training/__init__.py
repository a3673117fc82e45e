"""The workstation side of vitalgate: read data, train, evaluate and export."""

import importlib
from typing import TYPE_CHECKING, Any

import vitalgate_edge  # noqa: F401  (switches telemetry off before anything imports onnxruntime)

if TYPE_CHECKING:
    from vitalgate_training.api.evaluating import evaluate
    from vitalgate_training.api.exporting import export
    from vitalgate_training.api.training import train

__all__ = ["evaluate", "export", "train"]

_HOMES = {"train": "api.training", "evaluate": "api.evaluating", "export": "api.exporting"}


def __getattr__(name: str) -> Any:
    """Import a function's libraries when it is first asked for, so that `--help` is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
