"""Open a table of any format."""

from collections.abc import Collection, Sequence
from pathlib import Path

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.archives import unpacked
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.formats import arff, arrays, arrow, excel, geo, libsvm, polar
from vitalgate_training.readers.names import name_key
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.table import Table
from vitalgate_training.readers.text import format_of, read_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
ARRAYS = (".mat", ".npy", ".npz")
JSON = (".json", ".jsonl", ".ndjson")


def read_table(path: Path, options: DataOptions, expected: Sequence[str] = ()) -> Table:
    """`expected` are names that the caller will look for, which help to find the header."""
    given = (options.target, options.subject, options.clock)
    known = {name_key(str(name)) for name in ("label", "subject", *given, *expected) if name}
    return _read_format(unpacked(path), options, known).with_options(options)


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
