"""A table from any format: cells as the file had them, read as numbers or text on demand."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key, tidy_text
from vitalgate_training.readers import numbers
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import DataOptions, pairs

MAX_COLUMNS = 100_000
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# A column with more different measurements than this is no list of categories.
_FEW_NUMBERS = 10
_DRESSED_NUMBER = re.compile(r"[<>=≤≥~$€£( ]*[+-]?\d[\d.,]*(?: ?[^\d-][^\d]{0,11})?")


class Texts(NamedTuple):
    """A column of labels, ids or categories."""

    names: tuple[str, ...]
    """The different ones, sorted, each in its most common spelling."""
    codes: Array
    """Each row's index into `names`; -1 where it is missing."""

    def spelled(self) -> Array:
        """Each row's text, with "" where it is missing."""
        spelled: Array = np.array([*self.names, ""])[self.codes]
        return spelled

    def as_numbers(self) -> Array:
        return np.where(self.codes < 0, np.nan, self.codes)

    def mapped(self, change: Callable[[str], str]) -> "Texts":
        return merge_spellings([*map(change, self.names), ""], self.codes % (len(self.names) + 1))


def merge_spellings(cells: Sequence[str], codes: Array) -> Texts:
    """Make one of the cells that differ only in case or spacing; an empty one is missing."""
    counts = np.bincount(codes, minlength=len(cells)).tolist()
    keys = [text_key(cell) for cell in cells]
    spellings: dict[str, str] = {}
    for index in sorted(range(len(cells)), key=lambda index: (-counts[index], cells[index])):
        if keys[index] and counts[index]:
            spellings.setdefault(keys[index], tidy_text(cells[index]))
    place = {key: index for index, key in enumerate(sorted(spellings))}
    merged = np.array([place.get(key, -1) for key in keys], np.int32)[codes]
    return Texts(tuple(spellings[key] for key in place), merged)


@dataclass(frozen=True)
class Table:
    source: str
    """The file, for messages."""
    names: Names
    cells: Sequence[pa.Array]
    """A column each, of strings or numbers, with no nulls."""
    rows: Array
    """The positions in `cells` that are in use."""
    place: Callable[[int], str]
    """Where a position in `cells` is in the file, such as "line 12"."""
    decimal: str | None = "."
    missing: Sequence[str] = ()
    units: dict[int, str] = field(default_factory=dict)
    default_target: int | None = None
    """The label's column, in a format that has a custom."""
    notes: frozenset[int] = frozenset()
    """Columns that describe the rows, and are features only if the user picks them."""
    sparse: bool = False
    """The format leaves zeros out, so a column may be absent altogether."""

    def __post_init__(self) -> None:
        check_width(len(self.cells), self.source)
        if not len(self.rows) or not self.cells:
            raise UserError(f"{self.source} has no rows of data")

    def __len__(self) -> int:
        return len(self.rows)

    def with_options(self, options: DataOptions) -> Self:
        """With the user's names for columns and for missing values."""
        names = self.names
        if options.names:
            given = [name.strip() for part in options.names for name in part.split(",")]
            if len(given) != len(names):
                raise UserError(
                    f"--names gives {len(given)} names, and {self.source} has {len(names)} columns"
                )
            names = Names(given, self.source)
        return replace(self, names=names.renamed(options.rename), missing=options.missing)

    def where(self, conditions: Sequence[str]) -> Self:
        """The rows that meet every `COLUMN=VALUE`."""
        table = self
        for name, wanted in pairs(conditions, "--where"):
            texts = table.texts(table.names.one(name, "--where"))
            patterns = [text_key(pattern) for pattern in (wanted, *wanted.split(","))]
            fits = [any(fnmatchcase(text_key(t), p) for p in patterns) for t in texts.names]
            if not any(fits):
                raise UserError(
                    f"{self.source}: no row has {wanted!r} in {name!r}, which holds "
                    f"{listed(texts.names)}; check --where"
                )
            table = table.taking(np.array([*fits, False])[texts.codes])
        return table

    def taking(self, rows: Array) -> Self:
        return replace(self, rows=self.rows[rows])

    def fault(self, row: int, column: int, problem: str) -> UserError:
        """An error that says where a cell is and what it holds."""
        position = int(self.rows[row])
        cell = str(self.cells[column][position].as_py())
        return UserError(
            f"{self.source}, {self.place(position)}, column {self.names[column]!r}: "
            f"{cell[:60]!r} {problem}"
        )

    def texts(self, column: int) -> Texts:
        cells, codes = numbers.distinct(self.cells[column])
        missing = numbers.MISSING | {text_key(marker) for marker in self.missing}
        cells = ["" if text_key(cell) in missing else cell for cell in cells]
        return merge_spellings(cells, codes[self.rows])

    def numbers(self, column: int) -> Array:
        """float64, with NaN for missing. A word is an error."""
        return self._checked(column, *self.parse(column))

    def matrix(self, columns: Sequence[int]) -> Array:
        """float32 [rows, columns] of numbers."""
        matrix = np.empty((len(self), len(columns)), np.float32)
        for place, column in enumerate(columns):
            matrix[:, place] = self.numbers(column)
        return matrix

    def values(self, column: int) -> Array | Texts:
        """Numbers or categories, whichever the column holds."""
        values, words = self.parse(column)
        if words is None:
            return self._checked(column, values, words)
        texts = self.texts(column)
        found = values[~np.isnan(values)]
        dressed = sum(_DRESSED_NUMBER.fullmatch(name) is not None for name in texts.names)
        if len(found) >= words.sum() or dressed > max(_FEW_NUMBERS, 0.8 * len(texts.names)):
            return self._checked(column, values, words, ", or give --categorical for this column")
        return texts

    def parse(self, column: int) -> tuple[Array, Array | None]:
        """The column's numbers, and a mask of the rows that hold a word instead, if any do."""
        values, words = numbers.parse_column(self.cells[column], self.decimal)
        if len(self.rows) < len(values):
            values, words = values[self.rows], None if words is None else words[self.rows]
        if self.missing:
            markers = [numbers.parse_number(marker, ".") for marker in self.missing]
            values = np.where(np.isin(values, np.array(markers, float)), np.nan, values)
            if words is not None:
                words = words & (self.texts(column).codes >= 0)
        return values, words if words is not None and words.any() else None

    def _checked(self, column: int, values: Array, words: Array | None, fix: str = "") -> Array:
        if words is not None:
            row = int(words.argmax())
            if numbers.reads_either_way(self.cells[column][int(self.rows[row])].as_py()):
                problem = "has either a decimal mark or a thousands mark; give --decimal . or ,"
            else:
                problem = f"is not a number; correct it, or name it with --missing{fix}"
            raise self.fault(row, column, problem)
        if (huge := np.abs(values) > _LARGEST_FLOAT32).any():
            raise self.fault(int(huge.argmax()), column, "is too large; correct or empty it")
        return values


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def numbered(count: int, stem: str = "column") -> list[str]:
    """Names for columns that have none."""
    return [f"{stem}_{position}" for position in range(1, count + 1)]
