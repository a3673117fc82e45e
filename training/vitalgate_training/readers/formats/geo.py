"""The series matrices of the Gene Expression Omnibus."""

import re

import numpy as np
import pyarrow as pa

from vitalgate_edge.errors import UserError
from vitalgate_training.readers import layout
from vitalgate_training.readers.delimited import parse_delimited
from vitalgate_training.readers.table import Table, check_width, strings, table_of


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
    return table_of(source, names, cells, "sample", notes=frozenset(range(len(notes))))
