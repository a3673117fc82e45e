"""What each address answers, once the server has admitted the request."""

from collections.abc import Callable
from http import HTTPStatus
from importlib.resources import files
from pathlib import PurePath
from typing import Any, TypeVar
from urllib.parse import parse_qsl

import msgspec

from vitalgate_edge.alarm_list import Acknowledgement
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.dashboards import admitting, board, metrics, wearer
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.errors import UserError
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


def is_public(path: str) -> bool:
    """Scripts and styles say nothing of anyone, and the sign-in page needs them."""
    return path == "/healthz" or (path in _ASSETS and not _is_page(path))


def sign_in_page(path: str) -> Response:
    """It takes the place of the page that was asked for, which a reload then shows."""
    if _is_page(path):
        return HTTPStatus.UNAUTHORIZED, *_ASSETS["/sign-in.html"]
    return plain(HTTPStatus.UNAUTHORIZED, "sign in, or send the token as a bearer's")


def get(site: Site, path: str, query: str) -> Response:
    snapshot, now, history = site.snapshot, read_clocks(), site.need_history

    def asked(kind: type[T]) -> T:
        return msgspec.convert(dict(parse_qsl(query)), kind, strict=False)

    if path in _ASSETS:
        return HTTPStatus.OK, *_ASSETS[path]
    if path == "/healthz":
        trouble = snapshot.trouble(now)
        return plain(HTTPStatus(503 if trouble else 200), trouble or "ok")
    if path == "/report.html":
        return _answered(lambda: wearer.report_page(site, asked(wearer.FileQuery)), _TYPES[".html"])
    if path == "/metrics":
        return HTTPStatus.OK, f"{_TEXT}; version=0.0.4", metrics.metrics_text(snapshot, now)
    views: dict[str, Callable[[], Any]] = {
        "/board.json": lambda: board.board(site, now, asked(board.BoardQuery)),
        "/gateway.json": lambda: board.operators_view(site, now),
        "/devices.json": lambda: board.free_devices(snapshot),
        "/past.json": lambda: wearer.past_stays(history(), asked(wearer.PastQuery)),
        "/present.json": lambda: wearer.present(site, now, asked(wearer.WearerQuery)),
        "/stay.json": lambda: wearer.stay(history(), asked(wearer.WearerQuery)),
        "/report.json": lambda: wearer.summary(history(), asked(wearer.ReportQuery)),
        "/signal.json": lambda: wearer.signal(history(), now, asked(wearer.SpanQuery)),
        "/explanation.json": lambda: wearer.explanation(history(), asked(wearer.EpisodeQuery)),
    }
    if path not in views:
        return plain(HTTPStatus.NOT_FOUND, "there is no such page")
    return _as_json(views[path])


def post(site: Site, path: str, body: bytes) -> Response:
    if path == "/reviews":
        return _as_json(
            lambda: site.review(msgspec.json.decode(body, type=list[Acknowledgement | Asked]))
        )
    if path == "/people":
        return _as_json(
            lambda: admitting.change(site, msgspec.json.decode(body, type=admitting.Change))
        )
    return plain(HTTPStatus.NOT_FOUND, "only /reviews and /people can be written to")


def _is_page(path: str) -> bool:
    return path == "/" or path.endswith(".html")


def plain(status: HTTPStatus, text: str) -> Response:
    return status, _TEXT, f"{text}\n".encode()


def _as_json(view: Callable[[], Any]) -> Response:
    return _answered(lambda: msgspec.json.encode(view()), "application/json")


def _answered(make: Callable[[], bytes], content_type: str) -> Response:
    try:
        return HTTPStatus.OK, content_type, make()
    except (UserError, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        return plain(HTTPStatus.BAD_REQUEST, str(error))
    except OSError as error:
        return plain(HTTPStatus.SERVICE_UNAVAILABLE, str(error) or "the history is too busy")
