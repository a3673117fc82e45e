"""What XGBoost and LightGBM share: splits on sets of categories, as splits on further columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vitalgate_export.converters.categories import as_numbers
from vitalgate_export.graph import Tensor, concat


class Columns:
    """The columns that the trees read: the model's own, then one of 0 or 1 for each set.

    `categories` has, by column, the values that the codes stand for; any other holds its codes.
    """

    def __init__(self, width: int, categories: dict[int, list[Any]]) -> None:
        self.zero_is_missing = np.zeros(width, bool)
        self._values = {column: as_numbers(values) for column, values in categories.items()}
        self._sets: dict[tuple[int, frozenset[int]], int] = {}

    def membership(self, column: int, codes: Iterable[int]) -> int:
        """The number of the column that says whether `column` has one of these codes."""
        place = self._sets.setdefault((int(column), frozenset(codes)), len(self._sets))
        return len(self.zero_is_missing) + place

    def of(self, x: Tensor) -> Tensor:
        own = x = x.cast(np.float64)
        if self.zero_is_missing.any():
            marks = np.where(self.zero_is_missing, 0, np.nan)
            own = x.like(np.nan).where(x.op("Equal", marks, dtype=bool), x)
        if not self._sets:
            return own
        pairs = sorted({(column, code) for column, codes in self._sets for code in codes})
        wanted = [self._values[i][code] if i in self._values else code for i, code in pairs]
        matches = x.take([i for i, _ in pairs]).op("Equal", wanted, dtype=bool)
        members = [[i == j and code in codes for j, codes in self._sets] for i, code in pairs]
        gaps = x.take([i for i, _ in self._sets]) * 0  # a missing category stays missing
        return concat([own, (matches.cast(np.float32) @ members).cast(np.float64) + gaps])
