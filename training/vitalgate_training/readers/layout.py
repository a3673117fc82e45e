"""Find the table in a text file from its first lines: the separator, the header and the units."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.numbers import is_number, is_word
from vitalgate_training.readers.table import check_width

# Commas come last, since they are also found inside the numbers of the others.
_SEPARATORS = "\t;|,"
_SAMPLE_ROWS = 60
_SAMPLE_CELLS = 100_000
_COLUMNS_JUDGED = 30
_BRACKETED = re.compile(r"[(\[].*[)\]]")

Row = list[str]


@dataclass(frozen=True)
class Layout:
    width: int
    header: Row | None
    units: dict[int, str]
    lines_above: int
    """How many lines come before the first row of data."""


def lines_of(text: str) -> Iterator[str]:
    """One by one, so that a look at the top of a large file does not copy it."""
    start = 0
    while end := text.find("\n", start) + 1:
        yield text[start:end]
        start = end


def rows_of(text: str, separator: str, source: str, skip: int = 0) -> Iterator[tuple[int, Row]]:
    """Each row that is not an empty line, with the number of the line where it ends."""
    lines = islice(lines_of(text), skip, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        yield from ((skip + reader.line_num, row) for row in reader if row)
    except csv.Error as error:
        line = skip + reader.line_num
        raise UserError(f"{source}, line {line}: {error}; is a quote left open?") from None


def extent(row: Row) -> int:
    """The length of a row without its empty end."""
    return next((len(row) - i for i, cell in enumerate(reversed(row)) if cell.strip()), 0)


def find_separator(text: str) -> str:
    """The separator that cuts most lines into equally many cells; a space stands for any blanks."""
    lines = list(islice(filter(str.strip, lines_of(text)), _SAMPLE_ROWS))
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):  # Excel's own hint
        return stated[1]
    unquoted = [re.sub(r'"[^"]*"', "q", line) for line in lines]

    def agreement(separator: str) -> int:
        counts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(counts.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    if 2 * sum(best in line for line in unquoted) > len(lines):
        return best
    words = lines[-1].split() if lines else []
    return " " if len(words) > 1 and any(map(is_number, words)) else ","


def to_csv(rows: Iterator[Row], separator: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def find_layout(text: str, separator: str, source: str, known_names: Collection[str]) -> Layout:
    """`known_names` are keys of names that only a header would hold."""
    sample: list[tuple[int, int, Row]] = []
    above = cells = 0
    for line, row in rows_of(text, separator, source):
        check_width(len(row), source)
        if extent(row) and not row[0].startswith("sep="):
            sample.append((above, line, [cell.strip() for cell in row]))
            cells += len(row)
        above = line
        if len(sample) >= _SAMPLE_ROWS or (cells > _SAMPLE_CELLS and len(sample) > 3):
            break
    if not sample:
        raise UserError(f"{source} is empty")
    start = _first_of_table([row for *_, row in sample], known_names)
    (above, line, first), *rest = sample[start:]
    below = [row for *_, row in rest]
    if not _is_header(first, below, known_names):
        return Layout(len(first), None, {}, above)
    if len(below) > 1 and (units := _units(below[0], below[1:])) is not None:
        return Layout(len(first), first, units, rest[0][1])
    return Layout(len(first), first, {}, line)


def _first_of_table(rows: list[Row], known_names: Collection[str]) -> int:
    """Pass over a title and notes, which fill little of the table's width."""
    usual = sorted(map(extent, rows))[len(rows) // 2]
    margin = min(next(i for i, cell in enumerate(row) if cell) for row in rows[len(rows) // 2 :])
    for index, row in enumerate(rows):
        filled = sum(map(bool, row))
        is_data = 2 * sum(map(is_number, row[:_COLUMNS_JUDGED])) > min(filled, _COLUMNS_JUDGED)
        # R leaves the column of row names out of the header; that is reported, not passed over.
        is_full = 2 * filled > usual - margin and extent(row) >= usual - (usual > 3)
        is_comment = row[0].startswith("# ") and extent(row) != usual
        if (is_full or is_data) and not is_comment:
            following = rows[index + 1 : index + 2]
            # A row of group titles may stand above the names.
            if following and knows(following[0], known_names) and not knows(row, known_names):
                return index + 1
            return index
    return 0


def knows(row: Row, known_names: Collection[str]) -> bool:
    ends = row[:_COLUMNS_JUDGED] + row[-_COLUMNS_JUDGED:]
    return any(name_key(cell) in known_names and is_word(cell) for cell in ends)


def _columns(rows: list[Row], width: int) -> list[Row]:
    return [[row[i] for row in rows if i < len(row)] for i in range(min(width, _COLUMNS_JUDGED))]


def _is_numeric(column: Row) -> bool:
    return sum(map(is_number, column)) > sum(map(is_word, column))


def _is_header(first: Row, below: list[Row], known_names: Collection[str]) -> bool:
    if knows(first, known_names):
        return True
    columns = list(zip(first, _columns(below, len(first)), strict=False))
    if tops := [top for top, column in columns if _is_numeric(column)]:
        return sum(map(is_word, tops)) > sum(map(is_number, tops))
    repeats = sum(top in column for top, column in columns if top)
    return not any(map(is_number, first)) and 2 * repeats < len(columns)


def _units(row: Row, below: list[Row]) -> dict[int, str] | None:
    """The units, if the row under the header holds those: words in brackets, or above numbers."""
    columns = _columns(below, len(row))
    words = [i for i, cell in enumerate(row[: len(columns)]) if is_word(cell)]
    marked = all(_BRACKETED.fullmatch(cell) or cell in ("", "-") for cell in row)
    # A single bare word is more likely a slip in the first row of data.
    bare = len(words) > 1 and all(_is_numeric(columns[i]) for i in words)
    if any(map(is_number, row)) or not (marked or bare):
        return None
    return {i: cell.strip("()[]") for i, cell in enumerate(row) if is_word(cell)}
