"""The HTTP server. Its threads see only the newest snapshot, never the daemon."""

import io
import logging
import socket
import socketserver
import sys
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qsl

from vitalgate_edge.clock import read_clocks
from vitalgate_edge.dashboards import views
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.dashboards.snapshots import Snapshot

log = logging.getLogger("vitalgate")

MAX_CONNECTIONS = 32
MAX_REQUEST_BYTES = 32 * 1024
_TEXT = "text/plain; charset=utf-8"
_ASSETS = {
    path: (content_type, (files(__package__) / "page" / name).read_bytes())
    for path, name, content_type in [
        ("/", "index.html", "text/html; charset=utf-8"),
        ("/page.css", "page.css", "text/css; charset=utf-8"),
        ("/page.js", "page.js", "text/javascript; charset=utf-8"),
        ("/icon.svg", "icon.svg", "image/svg+xml"),
    ]
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, host: str, port: int, access: Access, snapshot: Snapshot) -> None:
        self.access, self.snapshot = access, snapshot
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._connections: list[socket.socket] = []
        super().__init__((host, port), _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        """At the limit the oldest connection gives way, so idle ones lock nobody out."""
        connection, address = super().get_request()
        if tls := self.access.tls:
            connection = tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        self._connections = [*(c for c in self._connections if c.fileno() >= 0), connection]
        if len(self._connections) > MAX_CONNECTIONS:
            with suppress(OSError):
                # Not a TLS socket's own method, after which its thread would write in the clear.
                socket.socket.shutdown(self._connections.pop(0), socket.SHUT_RDWR)
        return connection, address

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that went away is no news, and our own error's text may quote data."""
        if not isinstance(error := sys.exception(), OSError):
            log.error("the live page failed on a request (%s)", type(error).__name__)


class _LimitedReader(io.BufferedReader):
    """The standard library would take six megabytes of headers from each client."""

    bytes_left = MAX_REQUEST_BYTES

    def readline(self, size: int | None = -1, /) -> bytes:
        line = super().readline(self.bytes_left)
        self.bytes_left -= len(line)
        return line


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10
    rbufsize = 0

    def setup(self) -> None:
        super().setup()
        assert isinstance(self.rfile, io.RawIOBase)
        self.rfile = self._reader = _LimitedReader(self.rfile)

    def do_GET(self) -> None:
        status, content_type, body = self._answer()
        self.send_response(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="vitalgate", charset="UTF-8"')
        headers = _HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def _answer(self) -> tuple[HTTPStatus, str, bytes]:
        access, snapshot, now = self.server.access, self.server.snapshot, read_clocks()
        path, _, query = self.path.partition("?")
        if not self._reader.bytes_left:
            return _plain(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "the request is too large")
        if not access.admits_host(self.headers.get("Host", "")):
            return _plain(HTTPStatus.FORBIDDEN, "use localhost, or set a token in [web]")
        if path == "/healthz":
            trouble = views.trouble(snapshot, now)
            return _plain(HTTPStatus(503 if trouble else 200), trouble or "ok")
        if not access.admits_login(self.headers.get("Authorization", "")):
            return _plain(HTTPStatus.UNAUTHORIZED, "give the token as the password, with any name")
        if path in _ASSETS:
            return HTTPStatus.OK, *_ASSETS[path]
        if path == "/metrics":
            return HTTPStatus.OK, f"{_TEXT}; version=0.0.4", views.metrics_text(snapshot, now)
        if path != "/board.json":
            return _plain(HTTPStatus.NOT_FOUND, "there is no such page")
        asked = {"search": "", "only": "", "limit": "48"} | dict(parse_qsl(query))
        try:
            limit = min(int(asked["limit"]), views.MAX_WEARERS_SHOWN)
        except ValueError:
            return _plain(HTTPStatus.BAD_REQUEST, "`limit` must be a whole number")
        board = views.board_json(snapshot, now, asked["search"], asked["only"], limit)
        return HTTPStatus.OK, "application/json", board

    def version_string(self) -> str:
        return "vitalgate"

    def log_message(self, *_: Any) -> None:
        """A request may hold a patient's id."""


def _plain(status: HTTPStatus, text: str) -> tuple[HTTPStatus, str, bytes]:
    return status, _TEXT, f"{text}\n".encode()
