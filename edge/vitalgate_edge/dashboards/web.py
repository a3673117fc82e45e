"""The live page, `/metrics` and `/healthz`, as a part of the daemon."""

import logging
import threading
from typing import TYPE_CHECKING

from vitalgate_edge.daemon.addons import Addon
from vitalgate_edge.daemon.engine import read_clocks
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.dashboards.server import Server
from vitalgate_edge.dashboards.settings import WebConfig
from vitalgate_edge.dashboards.snapshots import Board, Snapshot
from vitalgate_edge.errors import UserError
from vitalgate_edge.mqtt.session import is_loopback

if TYPE_CHECKING:
    from vitalgate_edge.daemon.service import Daemon

log = logging.getLogger("vitalgate")

# How long the server may take to notice that it should stop.
_POLL_S = 0.2


def start(daemon: "Daemon") -> Addon:
    assert daemon.config.web
    return LivePage(daemon, daemon.config.web)


class LivePage(Addon):
    def __init__(self, daemon: "Daemon", settings: WebConfig) -> None:
        self._daemon, self._settings = daemon, settings
        self._board = Board(daemon.config.gateway.name)
        access, host = Access(settings), settings.host
        try:
            self._server = Server(host, settings.port, access, self._snapshot())
        except (OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
            raise UserError(
                f"cannot serve the live page on {host} port {settings.port}: {error}; "
                "set another host or port in [web]"
            ) from None
        threading.Thread(target=self._server.serve_forever, args=[_POLL_S], daemon=True).start()
        scheme, name = "https" if access.tls else "http", f"[{host}]" if ":" in host else host
        log.info("live page at %s://%s:%d/", scheme, name, self._server.server_address[1])
        if not (access.tls or is_loopback(host)):
            log.warning("the live page is not encrypted: set cert_file and key_file in [web]")

    def on_connect(self) -> None:
        self.on_tick()

    def on_letters(self, letters: list[tuple[bytes, bytes]]) -> None:
        self._board.note_letters(letters)

    def on_rejected(self, body: bytes) -> None:
        self._board.note_rejected(body)

    def on_models(self) -> None:
        """A reload takes up a new token or certificate, though the table itself is the same."""
        try:
            if self._daemon.config.web == self._settings:
                self._server.access = Access(self._settings)
            self._daemon.problems.resolve("web")
        except UserError as error:
            text = f"the live page keeps its old token and certificate: {error}"
            self._daemon.problems.report("web", text)

    def on_tick(self) -> bool:
        self._server.snapshot = self._snapshot()
        return True

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _snapshot(self) -> Snapshot:
        daemon = self._daemon
        return self._board.snapshot(daemon.ledger.gateway, daemon.reporter.health(), read_clocks())
