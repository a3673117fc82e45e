"""Settle how a text's cells are separated, and rewrite the lines of loggers as plain rows."""

import re
from collections import Counter
from itertools import islice, takewhile

from vitalgate_training.console import tally
from vitalgate_training.readers.layout import SAMPLE_ROWS, lines_of
from vitalgate_training.readers.numbers import is_number
from vitalgate_training.readers.preamble import stated_unit

# Commas come last, since they are also found inside the numbers of the others.
_SEPARATORS = "\t;|,"
# What Arduino's serial monitor puts before each line.
_MONITOR_STAMP = re.compile(r"^(\d\d?:\d\d:\d\d\.\d+) -> ?", re.MULTILINE)
# A value as its serial plotter takes it: `x:0.12`.
_PLOTTER_NAME = re.compile(r"\b([^\W\d]\w*+) ?[:=] ?(?=-?\d|nan)")
# BioSPPy says that a comment holds the names. NumPy's `savetxt` only puts a `#` before them.
NAMES_MARK = re.compile(r"^# *(?:labels|columns|names) *[:=]+ *", re.IGNORECASE)
_NAMES_COMMENT = re.compile(rf"({NAMES_MARK.pattern})|# +(?!of )", re.IGNORECASE)
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_NUMBER = re.compile(r"[+-]?\d+(?:,\d+)?")
# A whole number is never written in this form.
_ONLY_AS_FRACTION = re.compile(r"^(?:-0,\d|-?\d+,0\d)", re.MULTILINE)


def plain_rows(text: str, source: str, decimal: str | None) -> tuple[str, str]:
    """The text with nothing but one separator between its cells, and that separator."""
    lines = list(islice(filter(str.strip, lines_of(text)), SAMPLE_ROWS))
    lower = [line.strip() for line in lines[len(lines) // 2 :]]
    if _most(lower, r"[^;,\t]*+[,\t][^;,\t]*+[,\t][^;]*+;[;,]*+"):
        # A semicolon ends each record, and at times two records share a line.
        return plain_rows(re.sub(r",?;[;, \t]*\n?", "\n", text), source, decimal)
    if lines and (stated := re.fullmatch(r'"?sep=(.)"?\n', lines[0])):  # Excel's own hint
        return text, stated[1]
    if _most(lower, rf"{_MONITOR_STAMP.pattern}.*"):
        separator = _find_separator([_MONITOR_STAMP.sub("", line) for line in lines])
        remark = rf"(?m){_MONITOR_STAMP.pattern}(?!nan)[^\W\d][^\d\n,;\t]*$"
        text, remarks = re.subn(remark, "", text)
        if remarks:
            tally(source, "left out {count} lines of text", remarks)
        text = _MONITOR_STAMP.sub(rf"\1{separator}", text)
    elif _is_one_column(text, lower, source, decimal):
        separator = ";"
    else:
        separator = _find_separator(lines)
    if _most(lower, rf"(?:{_MONITOR_STAMP.pattern})?(?>{_PLOTTER_NAME.pattern}[-.\dna]++[,\s]*)++"):
        text = _with_header(text, lower[-1], separator)
    text = _uncommented(text, lines, separator)
    if separator == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    return text, separator


def _uncommented(text: str, lines: list[str], separator: str) -> str:
    """With a header in place of the last comment, if that names each column of the row below."""
    comments = list(takewhile(lambda line: line.startswith("#"), lines[:-1]))
    if not comments or not (mark := _NAMES_COMMENT.match(comment := comments[-1])):
        return text
    rows = comment[mark.end() :], lines[len(comments)]
    names, cells = (row.split(separator.strip(" ") or None) for row in rows)
    # Between blanks, and above a lone column, any remark could pass for names.
    is_clear = (
        mark[1]
        or (separator != " " and len(cells) > 1)
        or re.fullmatch(r"[a-z_][a-z\d_\s]*", rows[0])
    )
    if is_clear and len(names) == len(cells) and any(map(is_number, cells)):
        return text.replace(comment, rows[0], 1)
    return text


def _most(lines: list[str], pattern: str) -> bool:
    return 2 * sum(map(bool, map(re.compile(pattern).fullmatch, lines))) > len(lines)


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts most lines into equally many cells; a space stands for any blanks."""
    unquoted = [_QUOTED.sub("q", line) if '"' in line else line for line in lines]

    def agreement(separator: str) -> int:
        counts = Counter([line.count(separator) for line in unquoted if separator in line])
        return max(counts.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    if 2 * sum(best in line for line in unquoted) > len(lines):
        return best
    words = _PLOTTER_NAME.sub("", lines[-1]).split() if lines else []
    return " " if len(words) > 1 and any(map(is_number, words)) else ","


def _is_one_column(text: str, lower: list[str], source: str, decimal: str | None) -> bool:
    """Whether lines such as `-1,02` hold one number each, and not two."""
    if decimal == "." or not _most(lower, _COMMA_NUMBER.pattern) or "," not in "".join(lower):
        return False
    above = ""
    for line in lines_of(text):
        if _COMMA_NUMBER.fullmatch(line.strip()):
            break
        above = line.strip() or above
    if above:
        # A header has as many cells as its table.
        return "," not in _QUOTED.sub("", above) or stated_unit(above) is not None
    if decimal == "," or _ONLY_AS_FRACTION.search(text):
        return True
    if len({len(line.partition(",")[2]) for line in lower}) == 1:
        tally(source, "read as two columns; if the comma is a decimal mark, give --decimal ,")
    return False


def _with_header(text: str, line: str, separator: str) -> str:
    """Move the plotter's names from every line to the top of the first that has them all."""
    names = _PLOTTER_NAME.findall(line)
    header = ["time", *names] if _MONITOR_STAMP.match(line) else names
    start = 0
    for row in lines_of(text):
        if _PLOTTER_NAME.findall(row) == names:
            break
        start += len(row)
    return f"{separator.join(header)}\n{_PLOTTER_NAME.sub('', text[start:])}"
