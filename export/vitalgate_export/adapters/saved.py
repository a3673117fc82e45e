"""Read a user's saved model. Unpickling runs whatever code the file holds, so it is opt-in."""

from pathlib import Path
from typing import Any

import onnx

from vitalgate_edge.audit import audit
from vitalgate_edge.errors import UserError

# Plain data that skops does not list as safe, though ordinary pipelines hold it.
_HARMLESS_TYPES = ("numpy.dtype",)


def read_model(path: Path, allow_pickle: bool) -> Any:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UserError(f"cannot read the model {path}: there is no such file")
    if suffix not in (".onnx", ".skops") and not allow_pickle:
        raise UserError(
            f"{path} is not an .onnx or .skops file, so it is taken for a pickle, which can run "
            "any code when it is read; if you trust it, add --allow-pickle"
        )
    try:
        if suffix == ".onnx":
            audit(content := path.read_bytes())
            return onnx.load_from_string(content)
        return _read_skops(path, allow_pickle) if suffix == ".skops" else _unpickle(path, suffix)
    except Exception as error:  # a pickle can raise anything
        raise UserError(f"cannot read the model {path}: {error}") from error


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
