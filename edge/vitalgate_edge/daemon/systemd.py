"""Tell systemd that we are ready and making progress (see sd_notify(3))."""

import os
import socket
from contextlib import suppress


def notify(news: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.setblocking(False)
            link.sendto(news.encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_period_s() -> float:
    """How often to report progress: well within the limit, if systemd has set one."""
    return int(os.environ.get("WATCHDOG_USEC", 30_000_000)) / 1e6 / 4
