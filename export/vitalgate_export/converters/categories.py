"""Encoders of categories. A graph has no text, so each text stands as a number of its own."""

import hashlib
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_export.converters.registry import converts
from vitalgate_export.graph import Tensor

_UNSEEN_NUMBER = -1.2345678e30


def as_numbers(values: Iterable[Any]) -> Array:
    """float64: a number as it is, a text as a 48-bit hash, and any mark of no value as NaN."""
    return np.array([_as_number(value) for value in values], float)


def _as_number(value: Any) -> float:
    if isinstance(value, str):
        return int.from_bytes(hashlib.sha256(value.encode()).digest()[:6])
    try:
        return float(value)
    except TypeError:  # None, or pandas's NA
        return np.nan


@converts("OneHotEncoder", "OrdinalEncoder", "TargetEncoder")
def _encoder(encoder: Any, x: Tensor) -> Tensor:
    """Ask the encoder for its answer to each category, and look the answers up.

    So dropped, infrequent, missing and unknown categories all come out as the encoder has them.
    """
    known = [as_numbers(categories) for categories in encoder.categories_]
    owner = np.repeat(np.arange(len(known)), [len(values) for values in known])
    # Compared in float32, in which a category such as 0.1 arrives.
    wanted = np.concatenate(known).astype(np.float32)
    values = x.cast(np.float32).fill_nan(np.inf).take(owner)
    matches = values.op("Equal", np.where(np.isnan(wanted), np.inf, wanted), dtype=bool)
    # A column's position is its category's, counted from 1, and 0 for an unknown one.
    positions = np.zeros((len(owner), len(known)))
    positions[np.arange(len(owner)), owner] = np.concatenate([1 + np.arange(len(v)) for v in known])

    n_outputs = len(encoder.get_feature_names_out())
    widths = getattr(encoder, "_n_features_outs", [n_outputs // len(known)] * len(known))
    source = np.repeat(np.arange(len(known)), widths)
    tables = [_answers(encoder, column)[:, source == column].T for column in range(len(known))]
    lengths = np.array([len(known[column]) + 1 for column in source])
    entries = matches.linear(positions[:, source], np.cumsum(lengths) - lengths)
    flat = entries.like(np.concatenate([table.ravel() for table in tables]))
    return flat.op("Gather", entries.cast(np.int64), axis=0)


def _answers(encoder: Any, column: int) -> Array:
    """The encoder's outputs for an unknown category in `column`, then for each known one."""
    categories = encoder.categories_[column]
    unknown = "\0" if any(isinstance(value, str) for value in categories) else _UNSEEN_NUMBER
    probe = np.array(
        [[values[0] for values in encoder.categories_]] * (len(categories) + 1), object
    )
    probe[1:, column] = categories
    refuses = getattr(encoder, "handle_unknown", None) == "error"
    if not refuses:
        probe[0, column] = unknown
    with warnings.catch_warnings(action="ignore"):  # about column names, and the unknown category
        answers = encoder.transform(probe)
    table = np.array(answers.toarray() if hasattr(answers, "toarray") else answers, float)
    if refuses:
        table[0] = np.nan
    return table
