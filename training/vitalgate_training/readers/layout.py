"""Find the table in a text file from its first lines: its header, its units and its width."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from vitalgate_edge.errors import UserError
from vitalgate_training.readers import numbers
from vitalgate_training.readers.dates import looks_like_time
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.preamble import stated_unit
from vitalgate_training.readers.table import check_width
from vitalgate_training.readers.units import is_unit, unbracketed

SAMPLE_ROWS = 60
_SAMPLE_CELLS = 100_000
_COLUMNS_JUDGED = 30
_BRACKETED = re.compile(r"[(\[].*[)\]]")

Row = list[str]


@dataclass(frozen=True)
class TextLayout:
    width: int
    header: Row | None
    units: dict[int, str]
    lines_above: int
    """How many lines come before the first row of data."""
    preamble_lines: int
    """How many of those come before the header."""
    least_cells: int
    """A shorter row is cut short. Some devices leave out a row's empty end."""


def lines_of(text: str) -> Iterator[str]:
    """One by one, so that a look at the top of a large file does not copy it."""
    start = 0
    while end := text.find("\n", start) + 1:
        yield text[start:end]
        start = end


def rows_of(text: str, separator: str, source: str, above: int = 0) -> Iterator[tuple[int, Row]]:
    """Each row that is not an empty line, with the number of the line where it ends.

    The file has `above` lines before this text.
    """
    reader = csv.reader(lines_of(text), delimiter=separator, skipinitialspace=True)
    try:
        for row in filter(None, reader):
            yield above + reader.line_num, row
    except csv.Error as error:
        line = above + reader.line_num
        raise UserError(f"{source}, line {line}: {error}; is a quote left open?") from None


def extent(row: Row) -> int:
    """The length of a row without its empty end."""
    length = len(row)
    while length and not row[length - 1].strip():
        length -= 1
    return length


def to_csv(rows: Iterator[Row], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def find_layout(
    text: str, separator: str, source: str, known_names: Collection[str], headed: bool
) -> TextLayout:
    """`known_names` are keys of names that only a header would hold."""
    sample: list[tuple[int, int, Row]] = []
    above = cells = 0
    for line, row in rows_of(text, separator, source):
        check_width(len(row), source)
        if extent(row) and not row[0].startswith("sep="):
            sample.append((above, line, list(map(str.strip, row))))
            cells += len(row)
        above = line
        if len(sample) >= SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(sample) > 3):
            break
    if not sample:
        raise UserError(f"{source} is empty")
    start = _first_of_table([row for *_, row in sample], known_names)
    (above, line, first), *rest = sample[start:]
    below = [row for *_, row in rest]
    if not (headed and _is_header(first, below, known_names)):
        return TextLayout(len(first), None, {}, above, above, len(first))
    usual = sorted(map(len, below))[len(below) // 2] if len(below) > 2 else len(first)
    least = min(extent(first), usual)
    if len(below) > 1 and (units := _units(below[0], below[1:])) is not None:
        return TextLayout(len(first), first, units, rest[0][1], above, least)
    return TextLayout(len(first), first, {}, line, above, least)


@lru_cache(4096)
def _kind(cell: str) -> str:
    """Dates and times count as numbers here: they are data, and no names."""
    if numbers.is_number(cell) or looks_like_time(cell):
        return "number"
    return "word" if numbers.is_word(cell) else "missing"


def _is_number(cell: str) -> bool:
    return _kind(cell) == "number"


def _is_word(cell: str) -> bool:
    return _kind(cell) == "word"


def _first_of_table(rows: list[Row], known_names: Collection[str]) -> int:
    """Pass over a title and notes."""
    usual = sorted(map(extent, rows))[len(rows) // 2]
    lower = rows[len(rows) // 2 :]
    margin = next(i for i in count() if any(row[i] for row in lower if i < len(row)))

    def is_full(row: Row) -> bool:
        # R leaves the column of row names out of the header; that is reported, not passed over.
        wide = 2 * sum(map(bool, row)) > usual - margin and extent(row) >= usual - (usual > 3)
        return wide and not (f"{row[0]} ".startswith("# ") and extent(row) != usual)

    if all(map(_is_numeric, lower[-10:])):
        data = next(i for i, row in enumerate(rows) if _is_numeric(row))
        full = [i for i in range(data) if is_full(rows[i])]
        return _header_above(rows[:data], full, usual - margin, known_names)
    first = next((i for i, row in enumerate(rows) if is_full(row) or _is_numeric(row)), 0)
    # A row of group titles may stand above the names.
    titled = any(knows(row, known_names) for row in rows[first + 1 : first + 2])
    return first + (titled and not knows(rows[first], known_names))


def _header_above(
    rows: list[Row], full: list[int], width: int, known_names: Collection[str]
) -> int:
    """Of the rows above a table of numbers: the last that is all names, and no row of units."""
    if width == 1:
        # Facts such as `Lead,Lead I` are wider than a lone column's name.
        facts = [i for i, row in enumerate(rows) if extent(row) > 1 or stated_unit(row[0])]
        full = [i for i in full if i > max(facts, default=-1)]
    judged = min(width, _COLUMNS_JUDGED)
    named = [i for i in full if 2 * sum(map(_is_word, rows[i][:_COLUMNS_JUDGED])) > judged]
    if not named:
        return next(iter(full), len(rows))
    *others, last = named
    if others[-1:] == [last - 1]:
        under_names = len(others) == 1 and knows(rows[last - 1], known_names)
        if not knows(rows[last], known_names) and (under_names or _has_units(rows[last])):
            return last - 1
    return last


def _has_units(row: Row) -> bool:
    cells = [cell for cell in row[:_COLUMNS_JUDGED] if cell]
    # Single letters are as likely to be names.
    units = [c for c in cells if _BRACKETED.fullmatch(c) or (is_unit(c) and len(c) > 1)]
    return bool(units) and 2 * (len(units) + cells.count("s") + cells.count("g")) >= len(cells)


def knows(row: Row, known_names: Collection[str]) -> bool:
    ends = row[:_COLUMNS_JUDGED] + row[-_COLUMNS_JUDGED:]
    return any(name_key(cell) in known_names and _is_word(cell) for cell in ends)


def _columns(rows: list[Row], width: int) -> list[Row]:
    return [[row[i] for row in rows if i < len(row)] for i in range(min(width, _COLUMNS_JUDGED))]


def _is_numeric(cells: Row) -> bool:
    kinds = list(map(_kind, cells[:SAMPLE_ROWS]))
    return kinds.count("number") > kinds.count("word")


def _is_header(first: Row, below: list[Row], known_names: Collection[str]) -> bool:
    if knows(first, known_names):
        return True
    columns = list(zip(first, _columns(below, len(first)), strict=False))
    if tops := [top for top, column in columns if _is_numeric(column)]:
        return sum(map(_is_word, tops)) > sum(map(_is_number, tops))
    repeats = sum(top in column for top, column in columns if top)
    return not any(map(_is_number, first)) and 2 * repeats < len(columns)


def _units(row: Row, below: list[Row]) -> dict[int, str] | None:
    """The units, if the row under the header holds those: words in brackets, or above numbers."""
    if any(map(_is_number, row)):
        return None
    columns = _columns(below, len(row))
    words = [i for i, cell in enumerate(row[: len(columns)]) if _is_word(cell)]
    marked = all(_BRACKETED.fullmatch(cell) or cell in ("", "-") for cell in row)
    # A single bare word that is no unit is more likely a slip in the first row of data.
    bare = (len(words) > 1 or any(is_unit(row[i]) for i in words)) and all(
        _is_numeric(columns[i]) for i in words
    )
    if not (marked or bare):
        return None
    return {i: unbracketed(cell) for i, cell in enumerate(row) if _is_word(cell)}
