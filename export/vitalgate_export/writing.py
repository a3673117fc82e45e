"""Prove a graph against the model it came from, give it its card, and write the file."""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.model.audit import audit
from vitalgate_edge.model.card import METADATA_KEY, Card
from vitalgate_edge.model.drift import make_profile
from vitalgate_edge.model.memory import Recall
from vitalgate_edge.model.runtime import Model, open_session, tolerance
from vitalgate_export.vectors import make_test_vectors

_LIBRARIES = ("vitalgate", "numpy", "onnx", "onnxruntime", "scikit-learn", "torch")
# Novelty is only ever compared with 1.
_NOVELTY_TOLERANCE = 1e-2


def check_writable(path: Path, sources: Iterable[object]) -> None:
    """Fail now, rather than after the work that the file was to hold, and spare what it reads."""
    for source in sources:
        if isinstance(source, str | os.PathLike) and Path(source).resolve() == path.resolve():
            raise UserError(f"cannot write {path}: it is also read; name another file")
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write {path}: it is a folder or a device; name a file")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def write_model(
    path: Path,
    graph: onnx.ModelProto,
    card: Card,
    x: Array,
    probabilities: Array,
    novelty: Array,
    recall: Recall | None = None,
    revise: Callable[[Card, Array], Card] | None = None,
    people: int | None = None,
) -> Card:
    """Write the file only if, on the real rows `x`, it gives these answers of the fitted model.

    `revise` may correct the card, given the file's own answers to those rows. If they are the
    training rows, `people` says of how many, and the card gets their profile.
    """
    graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value = probabilities.shape[1]
    session = _open(graph)

    def run(rows: Array) -> Array:
        try:
            return np.asarray(session.run([card.output], {"x": rows})[0])
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise UserError(
                f"nothing was written: the graph must take any number of rows, and fails: {error}"
            ) from error

    card = msgspec.structs.replace(
        card,
        profile=make_profile(card, x, probabilities, people) if people else card.profile,
        versions=_versions(),
        test_vectors=make_test_vectors(run, x, card.inputs, card.quantity or None),
    )
    model = Model(content := _with_card(graph, card))
    found, found_novelty = model.run(x, recall)
    _compare(found, probabilities, *tolerance(card))
    assert found_novelty is not None
    if not np.allclose(found_novelty, novelty, _NOVELTY_TOLERANCE, _NOVELTY_TOLERANCE, True):
        raise UserError("nothing was written: the file's novelty differs from the fitted model's")
    if revise and (revised := revise(card, found)) is not card:
        model = Model(content := _with_card(graph, revised))
    write_atomically(path, content)
    return model.card


def _with_card(graph: onnx.ModelProto, card: Card) -> bytes:
    onnx.helper.set_model_props(graph, {METADATA_KEY: msgspec.json.encode(card).decode()})
    return bytes(graph.SerializeToString(deterministic=True))


def _open(graph: onnx.ModelProto) -> Any:
    content = graph.SerializeToString()
    audit(content)
    try:
        onnx.checker.check_model(content, full_check=True)
        return open_session(content)
    except Exception as error:  # onnx's and onnxruntime's errors share no narrower base
        raise UserError(f"nothing was written: the graph does not load: {error}") from error


def _compare(found: Array, expected: Array, what: str, allowed: float) -> None:
    if found.shape != expected.shape:
        raise UserError(
            f"nothing was written: the file's answers have the shape {found.shape}, "
            f"and the fitted model's {expected.shape}"
        )
    errors = np.nan_to_num(np.abs(found - expected), nan=np.inf).max(1)
    if n_wrong := np.count_nonzero(errors > allowed):
        raise UserError(
            f"nothing was written: on {n_wrong:,} of {len(errors):,} rows the file differs from "
            f"the fitted model, by up to {errors.max():.2g} in {what} ({allowed:g} is allowed)"
        )


def _versions() -> dict[str, str]:
    versions = {}
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
