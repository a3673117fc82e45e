"""What each column of a table is for, and its labels and subjects as the options have them."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_edge.model.categories import text_key
from vitalgate_training.readers.categories import Texts
from vitalgate_training.readers.numbers import parse_number
from vitalgate_training.readers.options import DataOptions, pairs
from vitalgate_training.readers.table import ParsedColumn, Table

_SPAN = re.compile(r"(-?\d+(?:\.\d+)?)?\.\.(-?\d+(?:\.\d+)?)?")


@dataclass(frozen=True)
class Roles:
    """The columns of a table that are not features, and how to read them."""

    table: Table
    options: DataOptions
    optional: bool = False
    """A column that an option names may be in the folder's index instead, or in its files."""

    @property
    def target(self) -> int | None:
        column = self._column(self.options.target, "label", "--target")
        return self.table.default_target if column is None else column

    @property
    def subject(self) -> int | None:
        return self._column(self.options.subject, "subject", "--subject")

    def labels(self) -> Texts | None:
        if self.target is None:
            return None
        return read_targets(self.table, self.target, self.options)

    @cached_property
    def subjects(self) -> Texts | None:
        if self.subject is None:
            return None
        subjects, pattern = _filled_down(self.table, self.subject), self.options.subject_pattern
        if not pattern:
            return subjects
        return subjects.mapped(lambda cell: person_in(cell, pattern, self.table.source))

    def traits(self, optional: bool = False) -> Array | None:
        """[rows, columns]: the columns of `--by` as text. An `optional` one may be elsewhere."""
        names, columns = self.table.names, []
        for name in self.options.by:
            if optional and (name.isdecimal() or names.find(name) is None):
                columns.append(np.full(len(self.table), ""))
                continue
            values, words = self.table.parse(column := names.one(name, "--by"))
            is_text = words is not None
            texts = self.table.categories(column) if is_text else _number_texts(values)
            columns.append(texts.spelled())
        return np.column_stack(columns) if columns else None

    def others(self, *also_not: int | None) -> list[int]:
        """Every column that could be a feature or a channel."""
        reserved = {self.target, self.subject, self.table.names.find("split"), *also_not}
        return [column for column in range(len(self.table.names)) if column not in reserved]

    def features(self) -> list[int]:
        """The columns that the options leave as features."""
        names, allowed = self.table.names, self.others()
        left = set(allowed) - set(names.select(self.options.ignore, "--ignore"))
        picked = names.select(self.options.columns, "--columns")
        columns = picked or [column for column in allowed if column not in self.table.notes]
        return [column for column in columns if column in left]

    def feature(self, column: int, keep_case: bool = False) -> ParsedColumn:
        """With `keep_case`, it is left to a fitted model which spellings are one category."""
        return self.table.feature(column, column in self._categorical, keep_case)

    @cached_property
    def _categorical(self) -> set[int]:
        return set(self.table.names.select(self.options.categorical, "--categorical"))

    def _column(self, given: str | None, default: str, option: str) -> int | None:
        if given is None or given == default or (self.optional and not str(given).isdecimal()):
            return self.table.names.find(given or default)
        return self.table.names.one(given, option)


def _filled_down(table: Table, column: int) -> Texts:
    """An id that stands only on a person's first row, as in merged cells, holds for the rest."""
    texts = table.texts(column)
    if (texts.codes >= 0).all():
        return texts
    every_row = np.arange(len(table.cells[column]))
    written = np.flatnonzero((whole := replace(table, rows=every_row).texts(column)).codes >= 0)
    is_once_each = 0 < len(written) == len(whole.names)
    if not is_once_each or np.median(np.diff(written, append=len(every_row))) == 1:
        return texts
    above = np.maximum.accumulate(np.where(whole.codes >= 0, every_row, 0))
    return replace(table, rows=above[table.rows]).texts(column)


def person_in(cell: str, pattern: str, source: str) -> str:
    """Apply `--subject-pattern`."""
    try:
        match = re.search(pattern, cell)
    except re.error as error:
        raise UserError(f"--subject-pattern is not a regular expression: {error}") from None
    if match is None:
        raise UserError(f"{source}: --subject-pattern finds nothing in {cell!r}")
    return match[match.lastindex or 0]


def read_targets(table: Table, column: int, options: DataOptions) -> Texts:
    """Numbers come out as Python writes them, whatever the file's decimal mark."""
    if not options.regress or options.relabel:
        return relabel(table.categories(column), options)
    try:
        return _number_texts(table.numbers(column))
    except UserError as error:
        raise UserError(f"--regress needs a number for a label: {error}") from None


def _number_texts(numbers: Array) -> Texts:
    values, codes = np.unique(numbers, return_inverse=True)
    known = values[~np.isnan(values)]  # NaN sorts last
    return Texts(tuple(map(number_text, known.tolist())), np.where(codes < len(known), codes, -1))


def number_text(value: float) -> str:
    return f"{value:.12g}"


def relabel(labels: Texts, options: DataOptions) -> Texts:
    """Apply `--relabel`. A class that is renamed to nothing leaves its rows without a label."""
    exact = {
        old.strip(): new
        for olds, new in pairs(options.relabel, "--relabel")
        for old in (olds, *olds.split(","))
    }
    if not exact:
        return labels
    by_key, alike = {text_key(old): new for old, new in exact.items()}, labels.alike()
    spans = [(span, new) for old, new in exact.items() if (span := _SPAN.fullmatch(old))]

    def renamed(name: str) -> str:
        if name in exact or name in alike:
            return exact.get(name, name)
        if text_key(name) in by_key or (number := parse_number(name, ".")) is None:
            return by_key.get(text_key(name), name)
        within = (
            new for s, new in spans if float(s[1] or "-inf") <= number <= float(s[2] or "inf")
        )
        return next(within, name)

    return labels.mapped(renamed)
