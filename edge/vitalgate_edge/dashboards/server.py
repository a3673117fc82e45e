"""The HTTP server. Its threads see only the newest snapshot and the history, never the daemon."""

import io
import logging
import re
import socket
import socketserver
import sys
import time
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

import msgspec

from vitalgate_edge.dashboards import routes
from vitalgate_edge.dashboards.access import SESSION_S, Access, is_from_our_page
from vitalgate_edge.dashboards.routes import Response, plain
from vitalgate_edge.dashboards.site import Site

log = logging.getLogger("vitalgate")

MAX_CONNECTIONS = 32
MAX_REQUEST_BYTES = 32 * 1024
MAX_BODY_BYTES = 256 * 1024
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


def why_unusable(host: str, port: int) -> str | None:
    """Why nothing could listen at this address now."""
    try:
        socket.create_server((host, port), family=_family(host)).close()
    except (OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
        return str(error)
    return None


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, host: str, port: int, access: Access, site: Site) -> None:
        self.access, self.site = access, site
        self.address_family = _family(host)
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
        self._cookie: str | None = None
        status, content_type, body = self._answer()
        self.send_response(status)
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Bearer realm="vitalgate"')
        if self._cookie is not None:
            lasts_s, secure = (
                SESSION_S * bool(self._cookie),
                "; Secure" * bool(self.server.access.tls),
            )
            rules = f"Max-Age={lasts_s}; HttpOnly; SameSite=Lax{secure}"
            self.send_header("Set-Cookie", f"{self._cookie_name}={self._cookie}; {rules}")
        headers = _HEADERS | {"Content-Type": content_type, "Content-Length": str(len(body))}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def _answer(self) -> Response:
        access, site = self.server.access, self.server.site
        path, _, query = self.path.partition("?")
        if not self._reader.bytes_left:
            return plain(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "the request is too large")
        length = self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_BODY_BYTES):
            return plain(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the request is too large")
        body = self._reader.read(int(length))  # left unread, it could cost the client our answer
        if not access.admits_host(self.headers.get("Host", "")):
            return plain(HTTPStatus.FORBIDDEN, "use localhost, or set a token in [web]")
        is_post = self.command == "POST"
        if is_post and not is_from_our_page(self.headers):
            return plain(HTTPStatus.FORBIDDEN, "send application/json, and not from another site")
        if is_post and path == "/session":
            return self._sign_in(body)
        if not (routes.is_public(path) or self._is_admitted()):
            return routes.sign_in_page(path)
        return routes.post(site, path, body) if is_post else routes.get(site, path, query)

    @property
    def _cookie_name(self) -> str:
        """Gateways on one host share their cookies."""
        return f"vitalgate-{self.server.server_address[1]}"

    def _is_admitted(self) -> bool:
        access, now_s = self.server.access, time.time()
        if not access.has_token or access.admits_bearer(self.headers.get("Authorization", "")):
            return True
        cookie = re.search(rf"\b{self._cookie_name}=([\w.]+)", self.headers.get("Cookie", ""))
        if not (cookie and access.admits_session(cookie[1], now_s)):
            return False
        if cookie[1] != (renewed := access.session(now_s)):
            self._cookie = renewed
        return True

    def _sign_in(self, body: bytes) -> Response:
        """The body is the token as a JSON string, or null to sign out."""
        try:
            token = msgspec.json.decode(body, type=str | None)
        except ValueError:
            return plain(HTTPStatus.BAD_REQUEST, "send the token as a JSON string")
        if token is not None and not self.server.access.is_token(token.encode()):
            return plain(HTTPStatus.FORBIDDEN, "that is not this gateway's token")
        self._cookie = "" if token is None else self.server.access.session(time.time())
        return HTTPStatus.OK, "application/json", b"null"

    def version_string(self) -> str:
        return "vitalgate"

    def log_message(self, *_: Any) -> None:
        """A request may hold a patient's id."""
