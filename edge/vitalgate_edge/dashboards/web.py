"""The live page, `/metrics` and `/healthz`, as a part of the daemon."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import cast

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.core.events import Event
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.dashboards.server import Server, why_unusable
from vitalgate_edge.dashboards.site import Site
from vitalgate_edge.dashboards.snapshots import Snapshots
from vitalgate_edge.errors import UserError
from vitalgate_edge.history.recorder import Recorder
from vitalgate_edge.messages import Rejected

log = logging.getLogger("vitalgate")

# How long the server may take to notice that it should stop.
_POLL_S = 0.2


class LivePage(Addon):
    def __init__(self, host: Host, settings: WebConfig) -> None:
        self._host, self._settings = host, settings
        self._snapshots = Snapshots()
        self._serve(settings, Access(settings))

    def reconfigure(self, settings: WebConfig) -> bool:
        """The old page goes only once the new one is certain."""
        access, old, before = Access(settings), self._server, self._settings
        if (settings.host, settings.port) == (before.host, before.port):
            old.access, self._settings = access, settings
            self._log_address()
        elif settings.port == before.port and not why_unusable(settings.host, 0):
            _stop(old)  # its address may overlap the new one, as 0.0.0.0 does any
            try:
                self._serve(settings, access)
            except UserError:
                self._serve(before, old.access)
                raise
        else:
            self._serve(settings, access)
            _stop(old)
        return True

    def on_connect(self) -> None:
        self.on_tick()

    def on_events(self, events: Sequence[Event]) -> None:
        self._snapshots.note(events, self._host.streams, time.monotonic())

    def on_rejected(self, rejected: Rejected) -> None:
        self._snapshots.rejections.appendleft(rejected)

    def on_models(self) -> None:
        """A reload takes up a new token or certificate, though the table itself is the same."""
        try:
            if self._host.config.web == self._settings:
                self._server.access = Access(self._settings)
            self._host.problems.resolve("web")
        except UserError as error:
            text = f"the live page keeps its old token and certificate: {error}"
            self._host.problems.report("web", text)

    def on_tick(self) -> None:
        self._server.site = self._site()

    def close(self) -> None:
        _stop(self._server)

    def _serve(self, settings: WebConfig, access: Access) -> None:
        try:
            self._server = Server(settings.host, settings.port, access, self._site())
        except (OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
            raise UserError(
                f"cannot serve the live page on {settings.host} port {settings.port}: {error}; "
                "free the port, or set another host or port in [web]"
            ) from None
        self._settings = settings
        threading.Thread(target=self._server.serve_forever, args=[_POLL_S], daemon=True).start()
        self._log_address()

    def _log_address(self) -> None:
        scheme, host = "https" if self._server.access.tls else "http", self._settings.host
        name = f"[{host}]" if ":" in host else host
        log.info("live page at %s://%s:%d/", scheme, name, self._server.server_address[1])

    def _site(self) -> Site:
        host = self._host
        snapshot = self._snapshots.take(
            host.streams, host.people, host.health(), host.broker_quiet_s, read_clocks()
        )
        has_token = bool(self._settings.token_file or self._settings.token_env)
        history = cast(Recorder | None, host.addon("history"))
        return Site(snapshot, history, host.alarms, host.config.gateway.state_dir, has_token)


def _stop(server: Server) -> None:
    server.shutdown()
    server.server_close()
