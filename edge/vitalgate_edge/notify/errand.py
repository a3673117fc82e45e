"""Each notice is sent by a process of its own.

So a service that hangs costs the daemon nothing, and neither do Apprise's memory and its log, which
quotes the secrets in URLs.
"""

import subprocess
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import msgspec
from msgspec import Struct

if TYPE_CHECKING:  # the config would bring onnxruntime into that process
    from vitalgate_edge.config.addons import NotifyConfig

TIMEOUT_S = 30


class Text(Struct):
    title: str
    body: str
    priority: str = "low"


class Errand(Struct):
    url: str | None
    url_file: str | None
    allow_plaintext: bool
    text: Text | None
    """Without one, the URL is only checked."""

    @classmethod
    def to(cls, table: "NotifyConfig", text: Text | None) -> Self:
        url_file = str(table.url_file) if table.url_file else None
        return cls(table.url, url_file, table.allow_plaintext, text)


class Courier:
    """It starts on its errand at once, and gives up by itself after `TIMEOUT_S`."""

    def __init__(self, errand: Errand) -> None:
        # In a session of its own, a Ctrl-C does not cut a notice short.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "vitalgate_edge.notify"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert self._process.stdin
        with suppress(BrokenPipeError), self._process.stdin as pipe:
            pipe.write(msgspec.json.encode(errand))

    def is_back(self, wait_s: float = 0) -> bool:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(wait_s)
        return self._process.returncode is not None

    def failure(self) -> str | None:
        """Wait for the outcome. The cause of a failure holds no part of the URL."""
        assert self._process.stdout
        with self._process.stdout as pipe:
            cause = pipe.read().decode(errors="replace").strip()
        if status := self._process.wait():
            return cause or f"its process ended with status {status}"
        return None
