"""Keep text from being run as a formula when a CSV file is opened."""

import re

# A spreadsheet runs a cell that starts so, unless it is a number, a bare sign or a grade like ++.
_FORMULA = re.compile(r"(?![+-]+$|[+-]\d+(?:\.\d+)?$)(?:\s*[=+\-@]|[\t\r])")


def as_text_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text
