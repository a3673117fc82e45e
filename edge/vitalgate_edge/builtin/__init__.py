"""The ready-made models, which go by `builtin:NAME` wherever a model's path goes."""

from pathlib import Path

from vitalgate_edge.errors import UserError

PREFIX = "builtin:"
FOLDER = Path(__file__).parent


def builtin_names() -> list[str]:
    return sorted(PREFIX + path.stem for path in FOLDER.glob("*.onnx"))


def model_path(given: str | Path) -> Path:
    """The file of a ready-made model. Any other path stays as it is."""
    if not (name := str(given)).startswith(PREFIX):
        return Path(given)
    if name not in (names := builtin_names()):
        raise UserError(f"there is no ready-made model {name}; there are {', '.join(names)}")
    return FOLDER / f"{name.removeprefix(PREFIX)}.onnx"
