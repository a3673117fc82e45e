"""The live page, `/metrics` and `/healthz`, as a part of the daemon."""

import logging
import threading
from collections.abc import Sequence

from vitalgate_edge.addon import Addon, Host
from vitalgate_edge.clock import read_clocks
from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.core.events import Event
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.dashboards.server import Server
from vitalgate_edge.dashboards.snapshots import Snapshot, Snapshots
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import EpisodeEvent, Rejected
from vitalgate_edge.mqtt.session import is_loopback

log = logging.getLogger("vitalgate")

# How long the server may take to notice that it should stop.
_POLL_S = 0.2


class LivePage(Addon):
    def __init__(self, host: Host, settings: WebConfig) -> None:
        self._host, self._settings = host, settings
        self._snapshots = Snapshots()
        access, address = Access(settings), settings.host
        try:
            self._server = Server(address, settings.port, access, self._snapshot())
        except (OSError, TypeError) as error:  # TypeError: a host that cannot be encoded
            raise UserError(
                f"cannot serve the live page on {address} port {settings.port}: {error}; "
                "set another host or port in [web]"
            ) from None
        threading.Thread(target=self._server.serve_forever, args=[_POLL_S], daemon=True).start()
        scheme, name = (
            "https" if access.tls else "http",
            f"[{address}]" if ":" in address else address,
        )
        log.info("live page at %s://%s:%d/", scheme, name, self._server.server_address[1])
        if not (access.tls or is_loopback(address)):
            log.warning("the live page is not encrypted: set cert_file and key_file in [web]")

    def on_connect(self) -> None:
        self.on_tick()

    def on_events(self, events: Sequence[Event]) -> None:
        self._snapshots.episodes.extendleft([e for e in events if type(e) is EpisodeEvent])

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
        self._server.snapshot = self._snapshot()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _snapshot(self) -> Snapshot:
        return self._snapshots.take(self._host.streams, self._host.health(), read_clocks())
