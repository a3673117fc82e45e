"""What the live page shows. The daemon's thread makes snapshots; the server only reads them."""

from collections import deque
from typing import Any

import msgspec
from msgspec import Struct

from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.core.stream import Stream
from vitalgate_edge.core.wearer import Device
from vitalgate_edge.dashboards.freshness import shelf_life_s
from vitalgate_edge.messages import Health
from vitalgate_edge.model.decision import Status
from vitalgate_edge.signal.clocks import Now
from vitalgate_edge.topics import output_topic

TRACE_POINTS = 120
EVENTS_KEPT = 50
# A point of a trace is a byte: a percentage or `_NO_ANSWER`, plus `_IN_EPISODE`.
_NO_ANSWER, _IN_EPISODE = 127, 128


class Wearer(Struct, frozen=True, gc=False):
    stream: str
    device: str
    status: Status
    label: str
    probability: float | None
    time_s: float
    heard_s: float
    episode_since_s: float | None
    trace: bytes
    diagnosis: bytes
    """The message that this was made from."""


class StreamFacts(Struct, frozen=True):
    classes: tuple[str, ...]
    alarm_classes: tuple[str, ...]
    shelf_life_s: float


class Snapshot(Struct, frozen=True):
    """Nothing in it is changed once it is made."""

    taken_s: float
    health: Health
    streams: dict[str, StreamFacts]
    wearers: tuple[Wearer, ...]
    episodes: tuple[bytes, ...]
    rejections: tuple[bytes, ...]


class Board:
    """Looks at each device once a tick, so its cost does not grow with the rate of messages."""

    def __init__(self, gateway_name: str) -> None:
        self._episode_topics = f"{output_topic(gateway_name, 'episode')}/".encode()
        self._episodes: deque[bytes] = deque(maxlen=EVENTS_KEPT)
        self._rejections: deque[bytes] = deque(maxlen=EVENTS_KEPT)
        self._streams: dict[str, StreamFacts] = {}
        self._wearers: dict[Device, Wearer] = {}

    def note_letters(self, letters: list[tuple[bytes, bytes]]) -> None:
        prefix = self._episode_topics
        self._episodes.extendleft([body for topic, body in letters if topic.startswith(prefix)])

    def note_rejected(self, body: bytes) -> None:
        self._rejections.appendleft(body)

    def snapshot(self, gateway: Gateway, health: Health, now: Now) -> Snapshot:
        streams, wearers = {}, {}
        for name, stream in gateway.streams.items():
            classes = stream.model.card.classes, stream.answerer.alarm_classes
            streams[name] = StreamFacts(*classes, shelf_life_s(stream))
            # A trace of other classes would mean something else.
            known = self._wearers if streams[name] == self._streams.get(name) else {}
            for device in stream.devices.values():
                wearer = known.get(device)
                if wearer and wearer.diagnosis is device.latest:
                    wearers[device] = wearer
                elif device.latest:
                    wearers[device] = _wearer(stream, device, wearer.trace if wearer else b"")
        self._streams, self._wearers = streams, wearers
        events = tuple(self._episodes), tuple(self._rejections)
        return Snapshot(now.steady_s, health, streams, tuple(wearers.values()), *events)


def _wearer(stream: Stream, device: Device, trace: bytes) -> Wearer:
    latest: dict[str, Any] = msgspec.json.decode(device.latest)
    # After a change of model, the newest diagnosis may still be of the old classes.
    shares = [latest.get(f"p_{name}") for name in stream.answerer.alarm_classes]
    shares = shares or [latest["probability"]]
    point = _NO_ANSWER if None in shares else round(100 * min(1, max(0, sum(filter(None, shares)))))
    return Wearer(
        stream.name,
        device.name,
        Status(latest["status"]),
        latest["label"],
        latest["probability"],
        latest["time"],
        max(device.heard_s),
        device.episode.since_s,
        trace[1 - TRACE_POINTS :] + bytes([point + _IN_EPISODE * latest["alarm"]]),
        device.latest,
    )
