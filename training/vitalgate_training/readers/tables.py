"""Open a table of any format."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from vitalgate_edge.errors import UserError
from vitalgate_training.console import tallying
from vitalgate_training.readers.archives import unpacked
from vitalgate_training.readers.delimited import parse_blocks, parse_delimited
from vitalgate_training.readers.formats import arff, arrays, arrow, excel, geo, libsvm, polar
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import NotInBlocks, Table
from vitalgate_training.readers.text import format_of, read_blocks, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
ARRAYS = (".mat", ".npy", ".npz")
JSON = (".json", ".jsonl", ".ndjson")
_IN_BLOCKS = (".csv", ".tsv", ".txt")
_OTHER_TEXTS = (polar.is_recorder, polar.is_hrm, geo.is_geo, libsvm.is_libsvm)
# Whole, a text takes about seven times its size.
LONG_BYTES = 2**23


def read_table(path: Path, options: DataOptions, expected: Sequence[str] = ()) -> Table:
    """`expected` are names that the caller will look for, which help to find the header."""
    return _read_format(unpacked(path), options, _known(options, expected)).with_options(options)


def read_in_blocks(path: Path, options: DataOptions, expected: Sequence[str]) -> Iterator[Table]:
    """The same rows, a few at a time. It raises `NotInBlocks`, unless this is a long, plain CSV."""
    path = unpacked(path)
    if format_of(path) not in _IN_BLOCKS or not path.is_file() or path.stat().st_size < LONG_BYTES:
        raise NotInBlocks("it is short, or no CSV")
    blocks = read_blocks(path, options.encoding)
    first = next(blocks, "")
    if options.where or any(is_other(first) for is_other in _OTHER_TEXTS):
        raise NotInBlocks("it is no CSV, or a block may have none of the rows that are wanted")
    for table in parse_blocks(first, blocks, str(path), _known(options, expected), options.decimal):
        yield table.with_options(options)


def first_block(path: Path, options: DataOptions, expected: Sequence[str]) -> Table | None:
    """Of a long, plain CSV: enough to tell whether it is a recording."""
    start = None
    with tallying() as notices:
        with suppress(UserError):
            start = next(read_in_blocks(path, options, expected))
        notices.clear()
    return start


def _known(options: DataOptions, expected: Sequence[str]) -> set[str]:
    given = (options.target, options.subject, options.clock)
    return {name_key(str(name)) for name in ("label", "subject", *given, *expected) if name}


def _read_format(path: Path, options: DataOptions, known_names: Collection[str]) -> Table:
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    if (extension := format_of(path)) in WORKBOOKS:
        return excel.read_excel(path, options, known_names)
    if extension in PARQUET:
        return arrow.read_parquet(path)
    if extension in ARRAYS:
        return arrays.read_arrays(path, options, known_names)
    text = read_text(path, options.encoding)
    if polar.is_recorder(text):
        return polar.parse_recorder(text, str(path))
    if polar.is_hrm(text):
        return polar.parse_hrm(text, str(path))
    if extension in JSON:
        return arrow.read_json(text, str(path))
    if extension == ".arff":
        return arff.parse_arff(text, str(path))
    if geo.is_geo(text):
        return geo.parse_geo(text, str(path))
    if extension in (".libsvm", ".svm", ".svmlight") or libsvm.is_libsvm(text):
        return libsvm.parse_libsvm(text, str(path))
    return parse_delimited(text, str(path), known_names, options.decimal)
