"""A report as one HTML file, which holds its data and the wearer's page's own scripts."""

import re
import sqlite3
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime, tzinfo
from importlib.resources import files
from typing import Any

import msgspec

from vitalgate_edge.dashboards import holter
from vitalgate_edge.dashboards.streams import StreamFacts
from vitalgate_edge.model import Model

MOST_DAYS = 32
_DAY_S = 86_400
_PAGE = files(__package__) / "page"
_IMPORT = re.compile(r'from "\./([\w.-]+)"')


def report_file(
    db: sqlite3.Connection,
    stay: dict[str, Any],
    stream: StreamFacts | None,
    model: Model | None,
    span_s: tuple[float, float],
    zone: tzinfo,
    start_s: float | None = None,
) -> bytes:
    """Its times are at the one offset that `zone` has at its start, or count from `start_s`."""
    (from_s, to_s), began = span_s, datetime.fromtimestamp(span_s[0], zone)
    offset_s = offset.total_seconds() if (offset := began.utcoffset()) else 0
    name = f"at UTC{began.isoformat()[-6:]}"
    if start_s is not None:
        offset_s, name = -start_s % _DAY_S, "counted from the recording's start"
    first_s = int((from_s + offset_s) // _DAY_S * _DAY_S - offset_s)
    found = holter.summary(db, stay["id"], *span_s, range(first_s, int(to_s) + 1, _DAY_S))
    data = {
        "stay": stay,
        "stream": stream,
        "limits": model.card.about.limits if model and model.card.about else (),
        "zone": {"name": name, "offset_s": offset_s, "start_s": start_s},
        "report": found,
        "strips": list(holter.worst_strips(db, stay["id"], stream, model, found)),
    }
    parts = {
        "styles": "\n".join(map(_text, ("uplot/uPlot.min.css", "page.css", "wearer.css"))),
        "uplot": _text("uplot/uPlot.iife.min.js"),
        "modules": _json({"imports": dict(_modules("report.js"))}),
        "data": _json(data),
    }
    return re.sub(r"\$(\w+)", lambda slot: parts[slot[1]], _text("report.template")).encode()


def _modules(name: str) -> Iterator[tuple[str, str]]:
    """The name and `data:` address of a script, and of each that it needs."""
    source = _text(name)
    encoded = b64encode(_IMPORT.sub(r'from "\1"', source).encode()).decode()
    yield name, f"data:text/javascript;base64,{encoded}"
    for needed in _IMPORT.findall(source):
        yield from _modules(needed)


def _text(name: str) -> str:
    return _PAGE.joinpath(name).read_text("utf-8")


def _json(value: object) -> str:
    """Names and notes come from others, and must not end their element."""
    return msgspec.json.encode(value).decode().replace("<", r"\u003c")
