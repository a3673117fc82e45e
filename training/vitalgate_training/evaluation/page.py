"""A report's frame and its parts, for the screen and for paper. No script, nothing to fetch."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from html import escape, unescape
from importlib import resources
from urllib.parse import quote

from vitalgate_training.evaluation.tables import Marked, Table

# In letters: what fits across A4, the gap between columns, and where names and words wrap.
_PAGE_WIDTH, _GAP, _NAME_WIDTH, _WORD_WIDTH = 135, 3, 12, 32
# The width of a letter in small and in bold type.
_SMALL, _BOLD = 0.8, 1.25
_LONGEST_FILE_NAME = 80


def page(
    title: str,
    facts: Mapping[str, str],
    sections: Iterable[str],
    terms: Mapping[str, str],
    verdict: str,
    cautions: Iterable[str],
) -> str:
    """Only `sections` are already HTML."""
    style = resources.files(__package__).joinpath("report.css").read_text()
    warned = "".join(f'<p class="warning" role="alert">{escape(each)}</p>' for each in cautions)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>Evaluation of {escape(title)}</title><style>{style}</style></head><body>"
        f'<h1>Evaluation of {escape(title)}</h1><p class="verdict">{escape(verdict)}</p>'
        f"{warned}{_definitions(facts)}<main>{_saved_apart(''.join(sections))}"
        f"{section('Terms', '', _definitions(terms))}</main>"
        "</body></html>\n"
    )


def _saved_apart(html: str) -> str:
    """Number the charts that would be saved under one name."""
    seen: Counter[str] = Counter()

    def numbered(link: re.Match[str]) -> str:
        seen[link[0]] += 1
        return link[0] if seen[link[0]] == 1 else f"{link[0]}.{seen[link[0]]}"

    return re.sub(r'<a download="[^".]*', numbered, html)


def section(heading: str, note: str, body: str) -> str:
    """Empty without a body."""
    note = note and f"<p>{escape(note)}</p>"
    return body and f"<section><header><h2>{escape(heading)}</h2>{note}</header>{body}</section>"


def _definitions(meanings: Mapping[str, str]) -> str:
    pairs = (f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in meanings.items())
    return f"<dl>{''.join(pairs)}</dl>" if meanings else ""


def panels(parts: Iterable[str]) -> str:
    """Side by side, as far as there is room."""
    joined = "".join(f"<div>{part}</div>" for part in parts if part)
    return joined and f'<div class="panels">{joined}</div>'


def figure(svg: str, name: str) -> str:
    return f"<figure>{svg}{saving(svg, name)}</figure>"


def saving(svg: str, name: str) -> str:
    """A link that holds the whole chart."""
    file_name = re.sub(r"[^\w+-]+", "-", name).lower()[:_LONGEST_FILE_NAME]
    address = "data:image/svg+xml;charset=utf-8," + quote(svg, safe="/=,:")
    return f'<a download="{file_name}.svg" href="{address}">Save as SVG</a>'


def text_table(rows: Table) -> str:
    """With each interval in smaller type, and marked cells in bold."""

    def cell(text: str) -> str:
        html = re.sub(r"(?<=\d) (\([-+\d].*)", r" <small>\1</small>", escape(text))
        return f"<strong>{html}</strong>" if isinstance(text, Marked) else html

    return table(rows[:1] + [[name, *map(cell, cells)] for name, *cells in rows[1:]])


def table(rows: Table, kind: str = "") -> str:
    """The header and the rows' names are text; the other cells are already HTML.

    One that is too wide for paper scrolls on a screen, and prints in parts.
    """
    if not rows:
        return ""
    rows = [list(map(_name, rows[0])), *([_name(name), *cells] for name, *cells in rows[1:])]
    parts = list(_parts(rows, stacked=False))
    if len(parts) > 1:
        kind, parts = f"{kind} stacked", list(_parts(rows, stacked=True))
    if len(parts) == 1:
        return f'<div class="table">{_table(rows, kind)}</div>'
    on_paper = "".join(_table(part, kind) for part in parts)
    return (
        f'<div class="table screen">{_table(rows, kind)}</div><div class="paper">{on_paper}</div>'
    )


def _name(text: str) -> str:
    """It wraps between words, and not at a hyphen. Only a word too long for a column is cut."""
    words = escape(re.sub(rf"\S{{{_WORD_WIDTH}}}(?=\S)", "\\g<0>\0", text))
    return re.sub(r"[^\s\0]+-[^\s\0]+", r"<span>\g<0></span>", words).replace("\0", "<wbr>")


def _parts(rows: Table, stacked: bool) -> Iterator[Table]:
    """As few runs of columns as fit the page, each with the names of the rows."""

    def letters(cell: str) -> float:
        large, small = (unescape(re.sub("<.*?>", "", p)) for p in cell.partition("<small>")[::2])
        if not stacked:
            return len(large) + _SMALL * len(small)
        word = min(max(map(len, large.split()), default=0), _WORD_WIDTH)
        return max(word, min(len(large), _NAME_WIDTH), _SMALL * len(small))

    widths = [
        max([_BOLD * letters(heading), *map(letters, cells)]) + _GAP
        for heading, *cells in zip(*rows, strict=True)
    ]
    first = 1
    for stop in range(2, len(widths) + 1):
        if stop == len(widths) or widths[0] + sum(widths[first : stop + 1]) > _PAGE_WIDTH:
            yield [[row[0], *row[first:stop]] for row in rows]
            first = stop


def _table(rows: Table, kind: str) -> str:
    head = "".join(f'<th scope="col">{cell}</th>' for cell in rows[0])
    body = "".join(
        f'<tr><th scope="row">{name}</th>{"".join(f"<td>{cell}</td>" for cell in cells)}</tr>'
        for name, *cells in rows[1:]
    )
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'
