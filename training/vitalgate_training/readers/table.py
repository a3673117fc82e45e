"""A table from any format: cells as the file had them, read as numbers or text on demand."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key, tidy_text
from vitalgate_training.readers import numbers
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import DataOptions, pairs
from vitalgate_training.readers.preamble import Preamble
from vitalgate_training.readers.units import split_name

MAX_COLUMNS = 100_000
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)
# A column with more different measurements than this is no list of categories.
_FEW_NUMBERS = 10
_DRESSED_NUMBER = re.compile(r"[<>=≤≥~$€£( ]*[+-]?\d[\d.,]*(?: ?[^\d-][^\d]{0,11})?")
# A spelling with fewer rows than this, or a smaller share of its kind, is a slip of the hand.
_COMMON_ROWS, _COMMON_SHARE = 5, 0.1

# In a word of more letters than this, case is a matter of style; `Aa` and `aa` are codes.
CODE_LETTERS = 2

Case = Literal["joined", "common", "codes", "apart"]
"""Which texts that differ only by case stay apart: none, the common ones, short ones, or all."""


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

    def alike(self) -> list[str]:
        return differing_by_case(self.names)

    def mapped(self, change: Callable[[str], str]) -> "Texts":
        cells, codes = [*map(change, self.names), ""], self.codes % (len(self.names) + 1)
        return merge_spellings(cells, codes, "apart" if self.alike() else "joined")


def differing_by_case(names: Sequence[str]) -> list[str]:
    """The names that differ from another only so."""
    keys = list(map(text_key, names))
    counts = Counter(keys)
    return [name for name, key in zip(names, keys, strict=True) if counts[key] > 1]


def merge_spellings(cells: Sequence[str], codes: Array, case: Case = "joined") -> Texts:
    """Make one of the cells that differ only in spacing, or in case; an empty one is missing."""
    counts = np.bincount(codes, minlength=len(cells)).tolist()
    keys = [text_key(cell) for cell in cells]
    if case != "joined" and len(set(keys)) < len(keys):
        keys = _cased_keys(keys, cells, counts, case)
    spellings: dict[str, str] = {}
    for index in sorted(range(len(cells)), key=lambda index: (-counts[index], cells[index])):
        if keys[index] and counts[index]:
            spellings.setdefault(keys[index], tidy_text(cells[index]))
    place = {key: index for index, key in enumerate(sorted(spellings))}
    merged = np.array([place.get(key, -1) for key in keys], np.int32)[codes]
    return Texts(tuple(spellings[key] for key in place), merged)


def _cased_keys(keys: list[str], cells: Sequence[str], counts: list[int], case: Case) -> list[str]:
    letters = ["".join(filter(str.isalpha, tidy_text(cell))) for cell in cells]
    uses: dict[str, Counter[str]] = defaultdict(Counter)
    for key, spelling, count in zip(keys, letters, counts, strict=True):
        uses[key][spelling] += count

    def case_counts(spellings: Counter[str]) -> bool:
        if case == "codes":
            return all(len(spelling) <= CODE_LETTERS for spelling in spellings)
        least = max(_COMMON_ROWS, _COMMON_SHARE * spellings.total())
        return case == "apart" or sum(count >= least for count in spellings.values()) > 1

    return [
        f"{key}\0{spelling}" if key and case_counts(uses[key]) else key
        for key, spelling in zip(keys, letters, strict=True)
    ]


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
        """With the user's names for columns and for missing values."""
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
        names = names.renamed(options.rename)
        return replace(self, names=names, units=units, missing=options.missing)

    def where(self, conditions: Sequence[str]) -> Self:
        """The rows that meet every `COLUMN=VALUE`."""
        table = self
        for name, wanted in pairs(conditions, "--where"):
            texts = table.texts(table.names.one(name, "--where"), "common")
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

    def fault(self, row: int, column: int, problem: str) -> UserError:
        """An error that says where a cell is and what it holds."""
        return UserError(
            f"{self.source}, {self.place(int(self.rows[row]))}, column {self.names[column]!r}: "
            f"{self.cell(row, column)[:60]!r} {problem}"
        )

    def texts(self, column: int, case: Case = "joined") -> Texts:
        cells, codes = numbers.distinct(self.cells[column])
        missing = {text_key(marker) for marker in self.missing}
        # A format that declares its categories has a mark of its own for a missing value.
        missing |= set() if column in self.declared else numbers.MISSING
        cells = ["" if text_key(cell) in missing else cell for cell in cells]
        return merge_spellings(cells, codes[self.rows], case)

    def categories(self, column: int) -> Texts:
        """The genotypes `AA` and `Aa` are two, and a stray `Male` among `male` is not."""
        return self.texts(column, "apart" if column in self.declared else "common")

    def numbers(self, column: int) -> Array:
        """float64, with NaN for missing. A word is an error."""
        return self.checked(column, *self.parse(column))

    def matrix(self, columns: Sequence[int]) -> Array:
        """float32 [rows, columns] of numbers."""
        matrix = np.empty((len(self), len(columns)), np.float32)
        for place, column in enumerate(columns):
            matrix[:, place] = self.numbers(column)
        return matrix

    def values(self, column: int) -> Array | Texts:
        """Numbers or categories, whichever the column holds."""
        if column in self.declared:
            return self.categories(column)
        values, words = self.parse(column)
        if words is None:
            return self.checked(column, values, words)
        texts = self.categories(column)
        found = values[~np.isnan(values)]
        dressed = sum(_DRESSED_NUMBER.fullmatch(name) is not None for name in texts.names)
        if len(found) >= words.sum() or dressed > max(_FEW_NUMBERS, 0.8 * len(texts.names)):
            return self.checked(column, values, words, ", or give --categorical for this column")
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

    def checked(self, column: int, values: Array, words: Array | None, fix: str = "") -> Array:
        """The result of `parse`, if it is all numbers."""
        if words is not None:
            row = int(words.argmax())
            if numbers.reads_either_way(self.cell(row, column)):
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


def strings(values: Iterable[object]) -> pa.Array:
    return pa.array(["" if value is None else str(value) for value in values], pa.string())


def table_of(
    source: str, names: Sequence[str], cells: Sequence[pa.Array], row_word: str = "row"
) -> Table:
    rows = np.arange(len(cells[0]) if cells else 0)
    return Table(source, Names(names, source), cells, rows, lambda at: f"{row_word} {at + 1}")
