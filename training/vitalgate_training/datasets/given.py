"""Data as a caller in Python gives it: paths, a frame or a `Dataset`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card
from vitalgate_training.datasets import records
from vitalgate_training.datasets.classes import Numbers, quantity_named
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.datasets.loading import (
    DataOptions,
    Paths,
    as_paths,
    load_for_model,
    load_for_training,
    options_for,
)

if TYPE_CHECKING:
    import pandas as pd

Data: TypeAlias = "Paths | Dataset | pd.DataFrame"


def load(data: Data, options: DataOptions, card: Card | None = None) -> Dataset:
    """For training, or as the model with this card takes it."""
    options = options_for(card, options) if card else options
    if isinstance(data, Dataset):
        if options.regress and data.labels is not None and not data.quantity:
            labels = np.array([*map(Numbers().of, data.labels.astype(str).tolist())])
            return replace(data, labels=labels, quantity=quantity_named(options.target or "label"))
        return data
    if isinstance(data, str | os.PathLike | list | tuple):
        return load_for_model(data, card, options) if card else load_for_training(data, options)
    from vitalgate_training.readers.frames import as_table

    if not hasattr(data, "columns") or options.window or (card and card.window):
        raise UserError(
            "data is a path or a list of them, a Dataset, or for a table a pandas frame"
        )
    table = as_table(data, options)
    return records.for_model(table, card, options) if card else records.for_training(table, options)


def paths_of(data: Data) -> list[Path]:
    return as_paths(data) if isinstance(data, str | os.PathLike | list | tuple) else []
