"""Excel and OpenDocument workbooks."""

from collections.abc import Collection
from pathlib import Path

from vitalgate_edge.errors import UserError
from vitalgate_training.readers import layout
from vitalgate_training.readers.archives import unpacked_bytes
from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.text import MAX_TEXT_BYTES


def read_excel(path: Path, options: DataOptions, known_names: Collection[str]) -> Table:
    """A sheet, laid out as a CSV file may be. Of several, the only one with a known column."""
    import python_calamine

    with reading(path, "a workbook"):
        if unpacked_bytes(path) > MAX_TEXT_BYTES:
            raise UserError(f"{path} unpacks to more than {MAX_TEXT_BYTES >> 20} MB; split it")
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if options.sheet is not None:
                names = [names[Names(names, str(path), "sheet").one(options.sheet, "--sheet")]]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    rows = {
        name: [list(map(str, row)) for row in sheet.to_python(skip_empty_area=False)]
        for name, sheet in sheets.items()
        if sheet.height
    }
    known = [name for name in rows if any(layout.knows(r, known_names) for r in rows[name][:20])]
    if len(candidates := known or list(rows)) != 1:
        problem = f"has the sheets {listed(candidates)}; choose one with --sheet"
        raise UserError(f"{path} {problem if candidates else 'is empty'}")
    text = layout.to_csv(iter(rows[candidates[0]]), "\t")
    source = f"{path}, sheet {candidates[0]!r}"
    return parse_delimited(text, source, known_names, options.decimal, "\t", "row")
