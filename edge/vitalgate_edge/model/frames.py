"""Take a model's inputs from a data frame by name. The edge imports no library of frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card, Input
from vitalgate_edge.model.categories import Categories, fold_text

# How Python, numpy and pandas print a cell that has no value.
_NO_VALUE = ("None", "nan", "<NA>")


def as_input(x: Any, card: Card) -> Array:
    """float32 in the card's order. Anything but a frame is taken to be in that order already."""
    if not hasattr(x, "columns"):
        return np.asarray(x, np.float32)
    if card.window:
        raise UserError("this model takes an array of [windows, channels, samples], not a frame")
    labels = _labels(list(x.columns), card.inputs)
    columns = [_numbers(x[label], each) for label, each in zip(labels, card.inputs, strict=True)]
    return np.column_stack(columns)


def _key(label: object) -> str:
    return fold_text(str(label).replace("_", " "))


def _labels(labels: list[Any], inputs: Sequence[Input]) -> list[Any]:
    """The frame's label for each input. Case and spacing count only to settle a tie."""
    by_key: dict[str, list[Any]] = {}
    for label in labels:
        by_key.setdefault(_key(label), []).append(label)
    chosen = []
    for each in inputs:
        alike = by_key.get(_key(each.name), [])
        found = [label for label in alike if str(label) == each.name] or alike
        if len(found) != 1:
            raise UserError(
                f"the frame has {len(found) or 'no'} columns called {each.name!r}, and the model "
                "needs one; to go by position, pass an array"
            )
        chosen += found
    return chosen


def _numbers(column: Any, wanted: Input) -> Array:
    if wanted.categories:
        code = Categories(wanted.categories).code
        cells = (None if str(v) in _NO_VALUE and not isinstance(v, str) else v for v in column)
        return np.fromiter(map(code, cells), np.float32)
    try:
        return np.asarray(column, np.float32)
    except (TypeError, ValueError):
        raise UserError(f"the frame's column {wanted.name!r} must hold only numbers") from None
