"""Read a user's saved model. Unpickling runs whatever code the file holds, so it is opt-in."""

from pathlib import Path
from typing import Any

import onnx
from onnx.external_data_helper import load_external_data_for_tensor

from vitalgate_edge.errors import UserError
from vitalgate_export.adapters.boosters import is_saved_booster, read_booster

# Plain data that skops does not list as safe, though ordinary pipelines hold it.
_HARMLESS_TYPES = ("numpy.dtype",)


def read_model(path: Path, allow_pickle: bool) -> Any:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UserError(f"cannot read the model {path}: there is no such file")
    try:
        with path.open("rb") as file:
            if is_saved_booster(file.read(100)):
                return read_booster(path.read_bytes())
        if suffix not in (".onnx", ".skops") and not allow_pickle:
            raise UserError(
                "it is not .onnx, .skops or from XGBoost's or LightGBM's save_model, so it is "
                "taken for a pickle, which can run any code; if you trust it, add --allow-pickle"
            )
        if suffix == ".onnx":
            return _read_onnx(path)
        return _read_skops(path, allow_pickle) if suffix == ".skops" else _unpickle(path, suffix)
    except Exception as error:  # a pickle can raise anything
        reason = str(error).partition("\nStack trace")[0]
        raise UserError(f"cannot read the model {path}: {reason}") from error


def _read_onnx(path: Path) -> onnx.ModelProto:
    """torch puts the weights of m.onnx in m.onnx.data. No other file may end up in the model."""
    model = onnx.load_from_string(path.read_bytes())
    for tensor in model.graph.initializer:
        places = {entry.value for entry in tensor.external_data if entry.key == "location"}
        if places == {f"{path.name}.data"}:
            load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return model


def _read_skops(path: Path, trust_all: bool) -> Any:
    import skops.io

    unlisted = skops.io.get_untrusted_types(file=path)
    if not trust_all and (doubtful := sorted(set(unlisted) - set(_HARMLESS_TYPES))):
        raise UserError(
            f"skops cannot vouch for {', '.join(doubtful)}; if you trust it, add --allow-pickle"
        )
    return skops.io.load(path, trusted=unlisted)


def _unpickle(path: Path, suffix: str) -> Any:
    if suffix not in (".pt", ".pth", ".pt2"):
        import joblib

        return joblib.load(path)
    import torch

    if suffix == ".pt2":  # torch.export's archives may hold pickles too
        return torch.export.load(path).module()
    return torch.load(path, map_location="cpu", weights_only=False)
