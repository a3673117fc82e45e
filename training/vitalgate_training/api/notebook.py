"""The functions that a notebook calls. They take arrays and frames, as well as files.

Each imports its own libraries, so that `predict` does not wait for those of training.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.model import Model
from vitalgate_training.api.arrays import is_paths, readable
from vitalgate_training.api.predicting import predictions
from vitalgate_training.datasets.given import load
from vitalgate_training.datasets.loading import DataOptions, stream_for_model

File = str | os.PathLike[str]


class TrainedModel(Model):
    """A model that is in no file yet."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._content = content

    def save(self, path: File) -> None:
        write_atomically(Path(path), self._content)


def train(
    data: Any, y: Any = None, output: File | None = None, *, groups: Any = None, **options: Any
) -> Any:
    """Fit a model. With an `output`, write it there and return its card; else return the model.

    `data` is a path, a frame, or an array: [rows, columns], or [windows, channels, samples] with
    `rate`. `y` and `groups` give each row's label and subject, unless `data` holds those; `output`
    may then come second. `options` are those of `vitalgate train`.
    """
    from vitalgate_training.api import training

    if isinstance(y, str | os.PathLike):
        if output is not None:
            raise UserError("`y` holds a label for each row; name a column with `target`")
        y, output = None, y
    with readable(data, y, groups, options) as (rows, options), TemporaryDirectory() as folder:
        card = training.train(rows, path := output or Path(folder, "model.onnx"), **options)
        return card if output else TrainedModel.load(Path(path))


def evaluate(
    data: Any,
    y: Any = None,
    *,
    groups: Any = None,
    model: File | Model | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """The scores of each method or of a `model`, as `vitalgate evaluate --json` prints them.

    The arguments are as for `train`, and `options` are those of `vitalgate evaluate`.
    """
    from vitalgate_training.api import evaluating

    card = None if model is None or is_paths(data) else _loaded(model).card
    with readable(data, y, groups, options, card) as (rows, options):
        return evaluating.evaluate(rows, model=model, **options)


def predict(model: File | Model, data: Any, **options: Any) -> pd.DataFrame:
    """The columns of `vitalgate predict`, with a row for each record or window.

    `data` is as for `train`. For a model of windows, [samples, channels] is one recording. The
    answers to a frame of records keep its index.
    """
    loaded = _loaded(model)
    with readable(data, None, None, options, card := loaded.card) as (rows, options):
        reading = DataOptions(**options)
        is_file = isinstance(rows, str | os.PathLike)
        parts = stream_for_model(rows, card, reading) if is_file else [load(rows, reading, card)]
        frame = pd.concat(map(pd.DataFrame, predictions(loaded, parts)), ignore_index=True)
    if "truth" in frame:
        frame["truth"] = frame["truth"].mask(frame["truth"] == "")
        frame = frame.astype({"truth": float}) if card.quantity else frame
    if isinstance(data, pd.DataFrame) and not card.window and len(frame) == len(data):
        frame.index = data.index
    return frame


def _loaded(model: File | Model) -> Model:
    return model if isinstance(model, Model) else Model.load(os.fspath(model))
