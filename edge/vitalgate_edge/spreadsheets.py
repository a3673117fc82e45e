"""CSV for spreadsheets, in which no text may run as a formula."""

import io
import re
import sys
from typing import TextIO

# A spreadsheet runs a cell that starts so, unless it is a number, a bare sign or a grade like ++.
_FORMULA = re.compile(r"(?![+-]+$|[+-]\d+(?:\.\d+)?$)(?:\s*[=+\-@]|[\t\r])")


def as_text_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def csv_output() -> TextIO:
    """Standard output in UTF-8, whatever the locale."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    return sys.stdout
