"""A table from any format: cells as the file had them, read as numbers or text on demand."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key
from vitalgate_training.console import tally
from vitalgate_training.readers import numbers
from vitalgate_training.readers.categories import Texts, are_codes, merge_spellings
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import DataOptions, pairs
from vitalgate_training.readers.preamble import Preamble
from vitalgate_training.readers.units import split_name

MAX_COLUMNS, MAX_CELLS = 100_000, 250_000_000
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# A column with more different measurements than this is no list of categories.
_FEW_NUMBERS = 10
_NEARLY_A_NUMBER = re.compile(r"[<>=≤≥~$€£( ]*[+-]?\d[\d.,]*(?: ?[^\d-][^\d]{0,11})?")


class BadCell(UserError):
    """A cell that cannot be read, or without a `column`, a row."""

    column: int | None = None


class NotInBlocks(UserError):
    """A long file can only be understood as a whole."""


class ParsedColumn(NamedTuple):
    numbers: Array
    """float64, with NaN for missing. A category is its index."""
    categories: tuple[str, ...] | None

    @classmethod
    def of(cls, texts: Texts) -> Self:
        return cls(np.where(texts.codes < 0, np.nan, texts.codes), texts.names)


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
    declared: frozenset[int] = frozenset()
    """Columns that the format declares to be categories."""
    preamble: Preamble = field(default_factory=Preamble)

    def __post_init__(self) -> None:
        check_width(len(self.cells), self.source)
        if not len(self.rows) or not self.cells:
            raise UserError(f"{self.source} has no rows of data")

    def __len__(self) -> int:
        return len(self.rows)

    def with_options(self, options: DataOptions) -> Self:
        """With the user's names for columns and for missing values, and the rows that they want."""
        names = self.names
        if options.names:
            given = [name.strip() for part in options.names for name in part.split(",")]
            if len(given) != len(names):
                raise UserError(
                    f"--names gives {len(given)} names, and {self.source} has {len(names)} columns"
                )
            names = Names(given, self.source)
        named = enumerate(split_name(name)[1] for name in names.all)
        units = {column: unit for column, unit in named if unit} | self.units
        table = replace(self, names=names.renamed(options.rename), missing=options.missing)
        return replace(table, units=units).where(options.where)

    def where(self, conditions: Sequence[str]) -> Self:
        """The rows that meet every `COLUMN=VALUE`."""
        table = self
        for name, wanted in pairs(conditions, "--where"):
            texts = table.categories(table.names.one(name, "--where"))
            patterns = [text_key(pattern) for pattern in (wanted, *wanted.split(","))]
            fits = [any(fnmatchcase(text_key(t), p) for p in patterns) for t in texts.names]
            if set(wanted.split(",")) <= set(texts.alike()):
                fits = [text in wanted.split(",") for text in texts.names]
            if not any(fits):
                raise UserError(
                    f"{self.source}: no row has {wanted!r} in {name!r}, which holds "
                    f"{listed(texts.names)}; check --where"
                )
            table = table.taking(np.array([*fits, False])[texts.codes])
        return table

    def taking(self, rows: Array) -> Self:
        return replace(self, rows=self.rows[rows])

    def cell(self, row: int, column: int) -> str:
        return str(self.cells[column][int(self.rows[row])].as_py()).strip()

    def column(self, column: int) -> list[str]:
        return [self.cell(row, column) for row in range(len(self))]

    def fault(self, row: int, column: int, problem: str) -> BadCell:
        """An error that says where a cell is and what it holds."""
        error = BadCell(
            f"{self.source}, {self.place(int(self.rows[row]))}, column {self.names[column]!r}: "
            f"{self.cell(row, column)[:60]!r} {problem}"
        )
        error.column = column
        return error

    def texts(self, column: int, keep_case: bool = False) -> Texts:
        cells, codes = numbers.distinct(self.cells[column])
        missing = {text_key(marker) for marker in self.missing}
        # A format that declares its categories has a mark of its own for a missing value.
        missing |= set() if column in self.declared else numbers.MISSING
        return merge_spellings(cells, codes[self.rows], keep_case, missing)

    def categories(self, column: int, keep_case: bool = False) -> Texts:
        """Case counts where the format says so, or among common codes such as `AA` and `Aa`."""
        texts = self.texts(column, keep_case=True)
        if keep_case or column in self.declared or not texts.alike():
            return texts
        if are_codes(alike := texts.commonly_alike()):
            return texts
        if alike:
            name = self.names[column]
            tally(self.source, f"joined what differs only by case in {name!r}: {listed(alike)}")
        return self.texts(column)

    def numbers(self, column: int) -> Array:
        """float64, with NaN for missing. A word is an error."""
        return self.checked(column, *self.parse(column))

    def matrix(self, columns: Sequence[int]) -> Array:
        """float32 [rows, columns] of numbers."""
        matrix = np.empty((len(self), len(columns)), np.float32)
        for place, column in enumerate(columns):
            matrix[:, place] = self.numbers(column)
        return matrix

    def feature(self, column: int, is_text: bool = False, keep_case: bool = False) -> ParsedColumn:
        """Numbers or categories, whichever the column holds, unless it `is_text`."""
        if is_text or column in self.declared:
            return ParsedColumn.of(self.categories(column, keep_case))
        values, words = self.parse(column)
        if words is None:
            return ParsedColumn(self.checked(column, values, words), None)
        texts = self.categories(column, keep_case)
        if _are_faulty_numbers(values, words, texts.names):
            raise self._no_number(column, words, ", or give --categorical for this column")
        return ParsedColumn.of(texts)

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

    def checked(self, column: int, values: Array, words: Array | None) -> Array:
        """The result of `parse`, if it is all numbers."""
        if words is not None:
            raise self._no_number(column, words)
        if (huge := np.abs(values) > _LARGEST_FLOAT32).any():
            raise self.fault(int(huge.argmax()), column, "is too large; correct or empty it")
        return values

    def _no_number(self, column: int, words: Array, other_fix: str = "") -> UserError:
        problem = f"is not a number; correct it, or name it with --missing{other_fix}"
        if numbers.reads_either_way(self.cell(row := int(words.argmax()), column)):
            problem = "has either a decimal mark or a thousands mark; give --decimal . or ,"
        return self.fault(row, column, problem)


def _are_faulty_numbers(values: Array, words: Array, texts: Sequence[str]) -> bool:
    """Whether a column with words is of numbers: most cells are, or many are such as `<5 mg`."""
    nearly = sum(_NEARLY_A_NUMBER.fullmatch(text) is not None for text in texts)
    are_most = np.count_nonzero(~np.isnan(values)) >= np.count_nonzero(words)
    return bool(are_most or nearly > max(_FEW_NUMBERS, 0.8 * len(texts)))


def check_size(rows: int, columns: int, source: str) -> None:
    check_width(columns, source)
    if rows * columns > MAX_CELLS:
        raise UserError(f"{source} has {rows * columns:,} cells, and the limit is {MAX_CELLS:,}")


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise UserError(f"{source} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}")


def numbered(count: int, stem: str = "column") -> list[str]:
    """Names for columns that have none."""
    return [f"{stem}_{position}" for position in range(1, count + 1)]


def strings(values: Iterable[object]) -> pa.Array:
    return pa.array(["" if value is None else str(value) for value in values], pa.string())


def table_of(
    source: str, names: Sequence[str], cells: Sequence[pa.Array], row_word: str = "row", **more: Any
) -> Table:
    """`more` are the table's other fields."""
    more.setdefault("place", lambda at: f"{row_word} {at + 1}")
    rows = np.arange(len(cells[0]) if cells else 0)
    return Table(source, Names(names, source), cells, rows, **more)
