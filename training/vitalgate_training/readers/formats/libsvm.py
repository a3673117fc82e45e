"""LIBSVM's sparse rows."""

import io
import re
from typing import Any

import pyarrow as pa

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.table import Table, check_size, numbered, strings, table_of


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
    cells = [labels, *map(pa.array, matrix.T.toarray()[first:])]
    return table_of(source, names, cells, place=lambda at: f"line {lines[at][0]}", sparse=True)
