"""Tables in formats other than CSV. Each imports its library only when it is called."""

import io
import re
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_edge.errors import UserError
from vitalgate_training.readers import layout
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.names import Names, listed
from vitalgate_training.readers.options import SECONDS_IN, DataOptions
from vitalgate_training.readers.preamble import Preamble, order_in_format
from vitalgate_training.readers.table import Table, check_width, numbered, strings, table_of
from vitalgate_training.readers.text import MAX_TEXT_BYTES

MAX_CELLS = 250_000_000
_ARFF_TYPE = re.compile(
    r"""@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(numeric|real|integer|date)\b(.*)""", re.IGNORECASE
)


def read_excel(path: Path, options: DataOptions, known_names: Collection[str]) -> Table:
    """A sheet, laid out as a CSV file may be. Of several, the only one with a known column."""
    import python_calamine

    try:
        if zipfile.is_zipfile(path) and _unpacked_bytes(path) > MAX_TEXT_BYTES:
            raise UserError(f"{path} unpacks to more than {MAX_TEXT_BYTES >> 20} MB; split it")
        with python_calamine.CalamineWorkbook.from_path(path) as book:
            names = book.sheet_names
            if options.sheet is not None:
                names = [names[Names(names, str(path), "sheet").one(options.sheet, "--sheet")]]
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    except (python_calamine.CalamineError, zipfile.BadZipFile, NotImplementedError) as error:
        raise UserError(f"cannot read {path} as a workbook: {error}") from None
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


def _unpacked_bytes(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        return sum(part.file_size for part in archive.infolist())


def read_parquet(path: Path) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            check_size(file.metadata.num_rows, file.metadata.num_columns, str(path))
            return _from_arrow(file.read(use_threads=False), str(path))
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"cannot read {path} as a flat Parquet table: {error}") from None


def read_json(text: str, source: str) -> Table:
    """A list of objects, or an object on each line. `{"a": {"b": 1}}` has the column `a.b`."""
    try:
        if text.lstrip().startswith("["):
            records = msgspec.json.decode(text, type=list[dict[str, Any]])
        else:
            records = msgspec.json.Decoder(dict[str, Any]).decode_lines(text)
        content = pa.Table.from_struct_array(pa.array(records))
        while any(map(pa.types.is_struct, content.schema.types)):
            content = content.flatten()
        return _from_arrow(content, source)
    except (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException) as error:
        raise UserError(f"cannot read {source} as JSON with an object a row: {error}") from None


def _from_arrow(content: pa.Table, source: str) -> Table:
    # Parquet keeps categories of numbers only in pandas's notes.
    described = (content.schema.pandas_metadata or {}).get("columns", [])
    categorical = {c.get("field_name") for c in described if c.get("pandas_type") == "categorical"}
    names: list[str] = []
    columns, units, declared = [], {}, set()
    for name, column in zip(content.column_names, content.columns, strict=True):
        cells = column.combine_chunks()
        # pandas stores an unnamed index so: row numbers, or a clock.
        if name.startswith("__index_"):
            if not pa.types.is_temporal(cells.type):
                continue
            name = "time"
        if pa.types.is_duration(cells.type):
            ticks = cells.cast(pa.int64()).cast(pa.float64(), safe=False)
            cells, units[len(names)] = pc.divide(ticks, round(1 / SECONDS_IN[cells.type.unit])), "s"
        if name in categorical or pa.types.is_dictionary(cells.type):
            declared.add(len(names))
        if cells.null_count or not (cells.type == pa.float64() or pa.types.is_integer(cells.type)):
            cells = cells.cast(pa.string())
        names.append(name)
        columns.append(cells.fill_null("") if cells.null_count else cells)
    return replace(table_of(source, names, columns), units=units, declared=frozenset(declared))


def parse_arff(text: str, source: str) -> Table:
    """Weka's format. The label is the last attribute unless one is called `label` or `class`."""
    import arff

    date_formats: dict[str, str] = {}

    def as_weka_reads(line: str) -> str:
        # The library knows neither dates nor a range after a type, and would round an `integer`.
        if typed := _ARFF_TYPE.fullmatch(line.strip()):
            if is_date := typed[2].lower() == "date":
                date_formats[typed[1].strip("'\"")] = typed[3]
            return f"@attribute {typed[1]} {'string' if is_date else 'numeric'}"
        # Weka takes any run of commas and blanks as one separator, and published files rely on it.
        is_bare_data = not re.match(r"\s*[@%{]", line) and not re.search("['\"]", line)
        return ",".join(re.findall(r"[^,\s]+", line)) if is_bare_data else line.strip()

    lines = [as_weka_reads(line) for line in text.split("\n")]
    try:
        content = arff.load(iter(lines))
    except arff.ArffException as error:
        raise UserError(f"{source}, line {error.line}: {error}") from None
    except (ValueError, IndexError, OverflowError) as error:
        raise UserError(f"cannot read {source} as ARFF: {error}") from None
    names = [name for name, _ in content["attributes"]]
    table = table_of(source, names, list(map(strings, zip(*content["data"], strict=True))))
    data_lines = [n for n, line in enumerate(lines, 1) if line and line[0] not in "@%"]
    kinds = enumerate(kind for _, kind in content["attributes"])
    named = table.names.find("class")
    return replace(
        table,
        place=lambda position: f"line {data_lines[position]}",
        default_target=len(names) - 1 if named is None else named,
        declared=frozenset(at for at, kind in kinds if _lists_categories(kind)),
        notes=frozenset(at for at, name in enumerate(names) if name in date_formats),
        preamble=Preamble(date_order=order_in_format(" ".join(date_formats.values()))),
    )


def _lists_categories(kind: object) -> bool:
    """A list such as {1.005, 1.010} is the scale of a measurement."""
    return isinstance(kind, list) and not all(re.fullmatch(r"-?\d*\.\d+", str(v)) for v in kind)


def is_libsvm(text: str) -> bool:
    return re.match(r"(?:\s*#.*\n)*\s*[+-]?[\d.]+(?:[ \t]+\d+:[-+.\deE]+)+\s", text) is not None


def parse_libsvm(text: str, source: str) -> Table:
    """`label`, then `feature_1` and so on. A value that is left out is zero."""
    from sklearn.datasets import load_svmlight_file

    def load(lines: str) -> Any:
        # Reading from zero keeps the numbers as written, whichever features this file mentions.
        return load_svmlight_file(io.BytesIO(lines.encode()), zero_based=True)[0]

    lines = [(n, line.partition("#")[0]) for n, line in enumerate(text.split("\n"), 1)]
    lines = [(n, line) for n, line in lines if line.strip()]
    try:
        matrix = load(text)
    except (ValueError, OverflowError):
        for number, line in lines:
            try:
                load(line)
            except (ValueError, OverflowError) as error:
                raise UserError(f"{source}, line {number}: not valid LIBSVM: {error}") from None
        raise
    check_size(matrix.shape[0], matrix.shape[1], source)
    first = min(1, matrix.indices.min(initial=1))
    names = ["label", *["feature_0", *numbered(matrix.shape[1] - 1, "feature")][first:]]
    labels = strings(line.split(None, 1)[0] for _, line in lines)
    table = table_of(source, names, [labels, *map(pa.array, matrix.T.toarray()[first:])])
    return replace(table, place=lambda position: f"line {lines[position][0]}", sparse=True)


def is_geo(text: str) -> bool:
    return text.lstrip('"\n ').startswith(("!Series_", "!Sample_"))


def parse_geo(text: str, source: str) -> Table:
    """A GEO series matrix, turned so that samples are rows, with their characteristics beside."""
    matrix = re.search(r"(?ms)^!series_matrix_table_begin.*?\n(.*)^!series_matrix_table_end", text)
    if matrix is None:
        raise UserError(f"{source} has no complete series matrix table; is the file cut short?")
    head = text[: matrix.start(1)]
    # The empty lines keep the line numbers of errors true.
    probes = parse_delimited("\n" * head.count("\n") + matrix[1], source, {"id ref"}, ".", "\t")
    samples = probes.names.all[1:]
    notes: dict[str, list[str]] = {}
    for line, (key, *cells) in layout.rows_of(head, "\t", source):
        if re.match("!Sample_(title|geo_accession|source_name|characteristics)", key):
            if len(cells) < len(samples):
                raise UserError(f"{source}, line {line}: fewer cells than there are samples")
            for sample, cell in enumerate(cells[: len(samples)]):
                # Samples need not list their characteristics in the same order.
                name, colon, value = cell.partition(":")
                if "characteristics" not in key or not colon:
                    name, value = key.removeprefix("!Sample_"), cell
                if cell:
                    notes.setdefault(name.strip(), [""] * len(samples))[sample] = value.strip()
    check_width(len(probes), source)
    values = np.stack([probes.numbers(column) for column in range(1, len(probes.names))], 1)
    names = [*notes, *probes.cells[0].take(probes.rows).to_pylist()]
    cells = [*map(strings, notes.values()), *map(pa.array, values)]
    return replace(table_of(source, names, cells, "sample"), notes=frozenset(range(len(notes))))


def check_size(rows: int, columns: int, source: str) -> None:
    check_width(columns, source)
    if rows * columns > MAX_CELLS:
        raise UserError(f"{source} has {rows * columns:,} cells, and the limit is {MAX_CELLS:,}")
