"""CSV, TSV and header-less UCI files, through Arrow's reader."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vitalgate_edge.arrays import Array
from vitalgate_edge.errors import UserError
from vitalgate_training.console import tally, tell
from vitalgate_training.readers import layout
from vitalgate_training.readers.dialects import NAMES_MARK, plain_rows
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.numbers import as_numpy, decimal_mark
from vitalgate_training.readers.preamble import read_preamble
from vitalgate_training.readers.table import BadCell, NotInBlocks, Table, numbered

# A block must hold a whole line.
_BLOCK_BYTES = 2**24
_TOTAL = re.compile(r"(?:(?:grand )?totals?|sum):?", re.IGNORECASE)


def parse_delimited(
    text: str,
    source: str,
    known_names: Collection[str] = (),
    decimal: str | None = None,
    separator: str | None = None,
    line_word: str = "line",
    headed: bool = True,
) -> Table:
    """`known_names` are keys of names that mark a header. The rest is found if not given.

    Without `headed`, the first row is data, whatever it looks like.
    """
    if separator is None:
        text, separator = plain_rows(text, source, decimal)
    found = layout.find_layout(text, separator, source, known_names, headed)
    above = list(islice(layout.lines_of(text), found.lines_above))
    text = text[sum(map(len, above)) :]
    cells, place = _body(text, separator, found, found.lines_above, source, line_word)
    if cells is None:
        raise UserError(f"{source} has no rows of data")
    names = _column_names(found, cells)
    if found.header and (absent := found.header[found.least_cells : layout.extent(found.header)]):
        tally(source, f"most rows end before {listed(absent)}, which is taken as empty there")
    return Table(
        source,
        Names(list(names.values()), source),
        [cells[i] for i in names],
        _without_total(_rows_with_data(cells), cells[min(names, default=0)], source),
        place,
        decimal or decimal_mark(text, separator),
        units={new: found.units[old] for new, old in enumerate(names) if old in found.units},
        preamble=read_preamble("".join(above[: found.preamble_lines])),
    )


def parse_blocks(
    first: str, later: Iterator[str], source: str, known_names: Collection[str], decimal: str | None
) -> Iterator[Table]:
    """A table for each block of a long text. The first shows the layout of all."""
    text, separator = plain_rows(first, source, decimal)
    if not text.endswith(first[len(first) // 2 :]) or first.count('"') % 2:
        raise NotInBlocks("its lines need mending")
    found = layout.find_layout(text, separator, source, known_names, True)
    yield (table := parse_delimited(text, source, known_names, decimal, separator))
    lines_above = first.count("\n")
    for block in later:
        has_same_mark = decimal or decimal_mark(block, separator) == table.decimal
        if not has_same_mark or block.count('"') % 2 or len(table.cells) < found.width:
            raise NotInBlocks("a block is unlike the first")
        cells, place = _body(block, separator, found, lines_above, source, "line")
        if cells is not None and len(rows := _rows_with_data(cells)):
            rows = _without_total(rows, cells[0], source)
            yield replace(table, cells=cells, rows=rows, place=place)
        lines_above += block.count("\n")


def _body(
    text: str, separator: str, found: layout.TextLayout, above: int, source: str, line_word: str
) -> tuple[list[pa.Array] | None, Callable[[int], str]]:
    """The cells of the rows of data, which follow `above` lines, and what tells a row's place."""

    def data_rows() -> Iterator[tuple[int, layout.Row]]:
        return layout.rows_of(text, separator, source, above)

    # Arrow is strict: rows that end in extra separators, and quotes after a space, need mending.
    cells = None if f'{separator} "' in text else _read(text, separator, found.width)
    squared = (_squared(row, found, f"{source}, {line_word} {line}") for line, row in data_rows())
    cells = cells or _read(layout.to_csv(squared, separator), separator, found.width)
    if cells and text.count('"') % 2:
        _check_quotes(data_rows(), source)
    return cells, lambda position: f"{line_word} {next(islice(data_rows(), position, None))[0]}"


def _read(text: str, separator: str, width: int) -> list[pa.Array] | None:
    """Columns of strings, or None unless every row has `width` cells."""
    names = numbered(width)
    try:
        # `open_csv` is quicker on a small file, but its thread can abort the process at exit.
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_BLOCK_BYTES, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in text),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    return [column.chunk(0) for column in table.combine_chunks().columns] if len(table) else None


def _squared(row: layout.Row, found: layout.TextLayout, place: str) -> layout.Row:
    """The row at the table's width, if only empty cells need be added or taken away."""
    filled, width = layout.extent(row), found.width
    if filled > width:
        fix = "a separator inside a value needs quotes"
    elif filled and len(row) < found.least_cells:
        fix = "is the row cut short?"
    else:
        return (row + [""] * width)[:width]
    raise BadCell(f"{place}: {width} cells are expected, not {len(row)}; {fix}")


def _column_names(found: layout.TextLayout, cells: list[pa.Array]) -> dict[int, str]:
    """An unnamed empty column is a margin; without a header, only one at the end can be told so."""
    written = found.header or [""] * found.width
    header = [NAMES_MARK.sub("", " ".join(name.split())) for name in written]
    used = [
        i
        for i, name in enumerate(header)
        if name or (not found.header and i < found.width - 1) or _filled(cells[i]).any()
    ]
    return {i: header[i] or name for i, name in zip(used, numbered(len(used)), strict=True)}


def _check_quotes(rows: Iterator[tuple[int, layout.Row]], source: str) -> None:
    """A quote that never closes would swallow every row after it."""
    *_, (line, row) = rows
    if row[-1].endswith("\n"):
        opened = line - row[-1].count("\n") + 1
        raise UserError(f"{source}, line {opened}: a quote opens and never closes")


def _without_total(rows: Array, first_column: pa.Array, source: str) -> Array:
    """A word that other rows have too is a category, as in a total knee replacement."""
    if len(rows) <= 2:
        return rows
    last = first_column[int(rows[-1])]
    if _TOTAL.fullmatch(last.as_py().strip()) and pc.sum(pc.equal(first_column, last)).as_py() == 1:
        tell(f"left out the last row of {source}, which sums up the others")
        return rows[:-1]
    return rows


def _filled(cells: pa.Array) -> Array:
    return as_numpy(pc.binary_length(pc.ascii_trim_whitespace(cells))) > 0


def _rows_with_data(cells: list[pa.Array]) -> Array:
    filled = np.zeros(len(cells[0]), bool)
    for column in cells:
        filled |= _filled(column)
        if filled.all():
            break
    return np.flatnonzero(filled)
