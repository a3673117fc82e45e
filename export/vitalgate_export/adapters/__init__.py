"""Users' own models behind one interface: scikit-learn and its kin, torch and ONNX."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import onnx

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Input
from vitalgate_export.adapters.boosters import as_estimator
from vitalgate_export.adapters.saved import read_model
from vitalgate_export.graph import Tensor


class Adapter(Protocol):
    """`x` is laid out as a model file takes it, and `inputs` describes it."""

    name: str
    columns: list[str] | None
    """The names of the columns that the model reads, where it knows them."""
    text_columns: Sequence[str]
    """Those that it is known to take as text, even where they are written in digits."""
    classes: list[str] | None
    transparent: bool
    """It gives probabilities, never logits, and refuses a gap that it cannot take."""

    def answer(self, x: Array, inputs: Sequence[Input]) -> Array:
        """What the model itself gives, in its own library, for values at their full precision."""

    def to_graph(self, x: Tensor, inputs: Sequence[Input]) -> Tensor: ...


def adapt(model: Any, allow_pickle: bool, regress: bool = False) -> Adapter:
    """`model` is the object itself, or the path of its file."""
    if isinstance(model, str | os.PathLike):
        model = read_model(Path(model), allow_pickle)
    if isinstance(model, onnx.ModelProto):
        from vitalgate_export.adapters.onnx_graph import OnnxAdapter

        return OnnxAdapter(model)
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from vitalgate_export.adapters.torch_module import TorchAdapter

        return TorchAdapter(model)
    if isinstance(model, dict):
        raise UserError("this is a dict, such as a state_dict; give the whole module or pipeline")
    given, model = model, as_estimator(model, regress)
    classifies = hasattr(model, "predict_proba")
    if regress and not hasattr(model, "predict"):
        raise UserError(f"this {type(model).__name__} has no predict; give a fitted regressor")
    if not (regress or classifies):
        raise UserError(
            f"this {type(model).__name__} has no predict_proba; give a fitted scikit-learn "
            "classifier that has (CalibratedClassifierCV adds it), a torch module or an ONNX model"
            + "; for a regressor, add --regress"
            * (not hasattr(model, "decision_function"))
        )
    if hasattr(model, "get_booster"):
        from vitalgate_export.adapters.xgboost_model import XgboostAdapter

        return XgboostAdapter(model, regress, knows_missing=model is given)
    from vitalgate_export.adapters.scikit import ScikitAdapter

    return ScikitAdapter(model, regress)
