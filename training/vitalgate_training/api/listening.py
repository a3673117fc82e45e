"""What gateways publish, as an iterator."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.messages import Incoming
from vitalgate_edge.mqtt.client import ACK_TIMEOUT_S, Client
from vitalgate_edge.topics import as_level, output_topic

_KINDS = ("diagnosis", "episode", "state")
# Nothing is sent while the caller is busy, and a notebook may rest for long between cells.
_KEEPALIVE_S = 3600


def live(
    broker: str = "mqtt://localhost",
    *,
    kind: str = "diagnosis",
    gateway: str | None = None,
    stream: str | None = None,
    device: str | None = None,
    seconds: float = math.inf,
    **connection: Any,
) -> Iterator[dict[str, Any]]:
    """Each message of a `kind` that is published from now on, as a dict, for `seconds`.

    `gateway`, `stream` and `device` narrow it. `connection` takes the keys of `[broker]`.
    """
    if kind not in _KINDS:
        raise UserError(f"`kind` is one of {', '.join(_KINDS)}, not {kind!r}")
    levels = ("+" if name is None else as_level(name) for name in (stream, device))
    topic = "/".join([output_topic(as_level(gateway) if gateway else "+", kind), *levels])
    files = {key: Path(path) for key, path in connection.items() if key.endswith("_file") and path}
    settings: dict[str, Any] = {"keepalive_s": _KEEPALIVE_S} | connection | files
    heard: deque[Incoming] = deque()
    client = Client(BrokerConfig(url=broker, **settings), heard.append, reconnects=True)
    client.subscribe([topic])
    deadline_s = time.monotonic() + ACK_TIMEOUT_S
    while topic not in client.link.subscribed and time.monotonic() < deadline_s:
        client.listen()
    if refusal := client.link.subscribed.get(topic, "no answer"):
        client.close()
        raise UserError(f"{client.url} refused our subscription to {topic}: {refusal}")
    return _messages(client, heard, time.monotonic() + seconds)


def _messages(client: Client, heard: deque[Incoming], until_s: float) -> Iterator[dict[str, Any]]:
    with closing(client):
        while heard or time.monotonic() < until_s:
            if not heard:
                client.listen()
            elif message := _decoded(heard.popleft().payload):
                yield message


def _decoded(payload: bytes) -> dict[str, Any]:
    """Empty for a message that clears a topic, or that is not ours."""
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(payload, type=dict[str, Any])
    return {}
