"""What each address answers, once the server has admitted the request."""

from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import msgspec

from vitalgate_edge.alarm_list import Acknowledgement, AlarmList
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.dashboards import board, metrics, wearer
from vitalgate_edge.dashboards.snapshots import Snapshot
from vitalgate_edge.errors import UserError
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.history.reviews import Asked

T = TypeVar("T")
Response = tuple[HTTPStatus, str, bytes]

_TEXT = "text/plain; charset=utf-8"
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}
_ASSETS = {
    f"/{file.name}".removesuffix("index.html"): (_TYPES[suffix], file.read_bytes())
    for folder in (files(__package__) / "page", files(__package__) / "page" / "uplot")
    for file in folder.iterdir()
    if (suffix := PurePath(file.name).suffix) in _TYPES
}


class Site(NamedTuple):
    """All that the server's threads may see."""

    snapshot: Snapshot
    history: Recorder | None
    alarms: AlarmList

    def need_history(self) -> Recorder:
        if self.history is None:
            raise UserError("this gateway keeps no history: add [history] to its config")
        return self.history


def get(site: Site, path: str, query: str) -> Response:
    snapshot, now, history = site.snapshot, read_clocks(), site.need_history

    def asked(kind: type[T]) -> T:
        return msgspec.convert(dict(parse_qsl(query)), kind, strict=False)

    if path in _ASSETS:
        return HTTPStatus.OK, *_ASSETS[path]
    if path == "/healthz":
        trouble = snapshot.trouble(now)
        return plain(HTTPStatus(503 if trouble else 200), trouble or "ok")
    if path == "/metrics":
        return HTTPStatus.OK, f"{_TEXT}; version=0.0.4", metrics.metrics_text(snapshot, now)
    views: dict[str, Callable[[], Any]] = {
        "/board.json": lambda: board.board(
            snapshot, site.history, site.alarms, now, asked(board.BoardQuery)
        ),
        "/present.json": lambda: wearer.present(
            snapshot, history(), now, asked(wearer.WearerQuery)
        ),
        "/stay.json": lambda: wearer.stay(history(), asked(wearer.WearerQuery)),
        "/report.json": lambda: wearer.summary(history(), asked(wearer.ReportQuery)),
        "/signal.json": lambda: wearer.signal(history(), now, asked(wearer.SpanQuery)),
        "/explanation.json": lambda: wearer.explanation(history(), asked(wearer.EpisodeQuery)),
    }
    if path not in views:
        return plain(HTTPStatus.NOT_FOUND, "there is no such page")
    return _as_json(views[path])


def post(site: Site, path: str, body: bytes) -> Response:
    if path != "/reviews":
        return plain(HTTPStatus.NOT_FOUND, "only /reviews can be written to")
    return _as_json(lambda: _review(site, body))


def _review(site: Site, body: bytes) -> None:
    asked = msgspec.json.decode(body, type=list[Acknowledgement | Asked])
    if labels := [one for one in asked if not isinstance(one, Acknowledgement)]:
        site.need_history().review(labels)
    site.alarms.acknowledge(one for one in asked if isinstance(one, Acknowledgement))


def plain(status: HTTPStatus, text: str) -> Response:
    return status, _TEXT, f"{text}\n".encode()


def _as_json(view: Callable[[], Any]) -> Response:
    try:
        return HTTPStatus.OK, "application/json", msgspec.json.encode(view())
    except (UserError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        return plain(HTTPStatus.BAD_REQUEST, str(error))
    except OSError as error:
        return plain(HTTPStatus.SERVICE_UNAVAILABLE, str(error) or "the history is too busy")
