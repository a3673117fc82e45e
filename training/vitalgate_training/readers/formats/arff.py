"""Weka's ARFF."""

import re
from dataclasses import replace

from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.preamble import Preamble, order_in_format
from vitalgate_training.readers.table import Table, strings, table_of

_ARFF_TYPE = re.compile(
    r"""@attribute\s+('[^']*'|"[^"]*"|\S+)\s+(numeric|real|integer|date)\b(.*)""", re.IGNORECASE
)


def parse_arff(text: str, source: str) -> Table:
    """The label is the last attribute unless one is called `label` or `class`."""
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
    with reading(source, "ARFF"):
        try:
            content = arff.load(iter(lines))
        except arff.ArffException as error:  # whose own `str` fails if the line has a % in it
            raise ValueError(error.message.replace("%d", str(error.line), 1)) from None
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
