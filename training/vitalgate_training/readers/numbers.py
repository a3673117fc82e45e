"""Numbers as people write them: decimal commas, grouped thousands, and words for "missing"."""

import math
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vitalgate_edge.arrays import Array

MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
# These can be a category, as in "+" or "-", but never a number.
_MISSING_NUMBER = MISSING | {"-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "none", "missing"}
_ROWS_TRIED = 1000

_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_GROUPED = {mark: rf"[1-9]\d{{0,2}}(?:[{by} ']\d{{3}})+" for mark, by in (".,", ",.")}
_NUMBER = {
    mark: re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[+-]?\d+)?", re.A)
    for mark, grouped in _GROUPED.items()
}


def is_number(cell: str) -> bool:
    number = parse_number(cell, ".")
    return number is not None and not math.isnan(number)


def is_word(cell: str) -> bool:
    return parse_number(cell, ".") is None


def parse_number(cell: str, decimal: str | None) -> float | None:
    """A cell's number, NaN if it is missing, or None for a word.

    `decimal` settles only a cell such as 1,234, which could be read either way.
    """
    cell = unicodedata.normalize("NFKC", cell).strip().casefold().replace("\N{MINUS SIGN}", "-")
    if cell in _MISSING_NUMBER:
        return math.nan
    for mark in (decimal or "") if reads_either_way(cell) else ".,":
        if _NUMBER[mark].fullmatch(cell):
            return float(re.sub(rf"[^\de+\-{mark}]", "", cell).replace(",", "."))
    return None


def reads_either_way(cell: str) -> bool:
    return re.fullmatch(_EITHER_WAY, cell.strip()) is not None


def decimal_mark(text: str, separator: str) -> str | None:
    """The mark that a file's own numbers show it to use, or None where they leave that open."""
    quoted = separator == ","
    # Semicolons come from the countries that write 1.234 for a thousand and more.
    if separator != ";" and ("," not in text or (quoted and '"' not in text)):
        return "."

    def shows(mark: str) -> bool:
        border = '"' if quoted and mark == "," else rf'\s"{re.escape(separator)}'
        number = rf"[+-]?(?:{_GROUPED[mark]}|\d+)[{mark}]\d+"
        cell = rf"(?<![^{border}])(?!{_EITHER_WAY}(?![^{border}])){number}(?![^{border}])"
        return re.search(cell, text[:1_000_000]) is not None

    comma, point = shows(","), shows(".")
    if comma != point:
        return "," if comma else "."
    doubtful = {",": r'"[+-]?\d+,\d{3}"', ";": r"\d[.,]\d"}.get(separator, r"\d,\d")
    return None if comma or re.search(doubtful, text) else "."


def as_numpy(cells: pa.Array) -> Array:
    """A view of an Arrow array. Its own `to_numpy` imports pandas, which takes half a second."""
    if pa.types.is_boolean(cells.type):
        return np.from_dlpack(cells.cast(pa.uint8())).view(bool)
    return np.from_dlpack(cells)


def distinct(cells: pa.Array) -> tuple[list[str], Array]:
    """The different cells of a column, and each row's index into them."""
    encoded = cells.cast(pa.string()).dictionary_encode()
    return encoded.dictionary.to_pylist(), as_numpy(encoded.indices)


def parse_column(cells: pa.Array, decimal: str | None) -> tuple[Array, Array | None]:
    """float64 values, and a mask of the cells that hold a word (None if there is none)."""
    if decimal == "." or not pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            if len(cells) > _ROWS_TRIED:  # a cast goes on past a word, and is slow at each
                cells[:_ROWS_TRIED].cast(pa.float64(), safe=False)
            return as_numpy(cells.cast(pa.float64(), safe=False)), None
    # Arrow takes the plain numbers; only the different odd cells, which are few, go through Python.
    fraction = rf"([{decimal}]\d+)?" if decimal else ""
    plain = pc.match_substring_regex(cells, rf"^ *-?\d+{fraction}([eE][+-]?\d+)? *$")
    numbers = pc.replace_substring(pc.ascii_trim_whitespace(cells.filter(plain)), ",", ".")
    is_plain = as_numpy(plain)
    values, words = np.empty(len(cells)), np.zeros(len(cells), bool)
    values[is_plain] = as_numpy(numbers.cast(pa.float64()))
    odd, codes = distinct(cells.filter(pc.invert(plain)))
    parsed = [parse_number(cell, decimal) for cell in odd]
    values[~is_plain] = np.array(parsed, float)[codes]
    words[~is_plain] = np.array([number is None for number in parsed], bool)[codes]
    return values, words if words.any() else None
