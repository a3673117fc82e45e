"""Keep the broker's retained `state` of each wearer true, and that of nobody else."""

import math
import time
from urllib.parse import unquote

from vitalgate_edge.core.events import Admitted, Forgotten, WearerEvent
from vitalgate_edge.daemon.addons import Addons
from vitalgate_edge.daemon.engine import Engine
from vitalgate_edge.messages import Incoming, Notice, encode_state
from vitalgate_edge.problems import Problems
from vitalgate_edge.topics import output_topic

# In a backlog a state changes thousands of times a second, and only the newest matters.
_EVERY_S = 0.1
# A state that no gateway renews leaves the broker by itself, even where we cannot see it.
EXPIRY_S, _RENEW_EVERY_S = 86_400, 3600
# This many results in a tick may overflow a slow subscriber's queue, and a state with them.
_BURST = 100
_AGAIN_AFTER_S = (2.0, 10.0, 60.0)

_Key = tuple[str, str]
"""A stream and a wearer."""


class States:
    def __init__(self, engine: Engine, problems: Problems, addons: Addons) -> None:
        self._engine, self._problems, self._addons = engine, problems, addons
        self._publisher, self._name = engine.publisher, engine.gateway.config.gateway.name
        self.filter = f"{output_topic(self._name, 'state')}/+/+"
        self.unsent: dict[_Key, None] = {}
        self.found_stale = False
        self._stateless: set[_Key] = set()
        """Wearers for whom the broker holds no state, so that none needs clearing."""
        self._send_at_s, self._renew_at_s = 0.0, math.inf
        self._doubtful: dict[_Key, None] = {}
        """States sent in this tick, or since a burst began."""
        self._again_at_s: list[float] = []
        self._results = (self._publisher.outbox.newest, 0)

    def note(self, event: WearerEvent) -> None:
        if type(event) is Admitted:
            if event not in self.unsent:
                self._stateless.add(event)
        elif type(event) is Forgotten and event in self._stateless:
            self._stateless.remove(event)
            self.unsent.pop(event, None)
        elif type(event) is Forgotten:
            self.unsent[event] = None

    def hear(self, message: Incoming) -> None:
        """A retained state of ours. One of a wearer whom we do not know is cleared."""
        *_, stream, name = map(unquote, message.topic.decode(errors="replace").split("/"))
        streams = self._engine.gateway.streams
        is_known = stream in streams and name in streams[stream].wearers
        if not (is_known or (stream, name) in self.unsent) and message.topic == (
            self._topic(stream, name).encode()
        ):
            self.unsent[stream, name], self.found_stale = None, True
            text = "cleared the broker's state of wearers whom this gateway no longer knows"
            if b'"alarm":1' in message.payload:
                self._problems.mention("stale alarms", f"{text}, some with an open episode")

    def send_all(self) -> None:
        self._renew()
        self.flush()

    def send_due(self, steady_s: float) -> None:
        """While the link is busy states wait here, where a flood of ids cannot pile them up."""
        if self.unsent and steady_s >= self._send_at_s and not self._publisher.unsent_notices:
            self.flush()

    def flush(self) -> None:
        self._send_at_s = time.monotonic() + _EVERY_S
        keys, self.unsent = self.unsent, {}
        self._doubtful |= keys
        for stream, name in keys:
            self._send(stream, name)

    def tick(self, steady_s: float) -> None:
        publisher, before = self._publisher, self._results
        self._results = publisher.outbox.newest, publisher.delivered
        if max(now - then for now, then in zip(self._results, before, strict=True)) >= _BURST:
            # A burst that never ends must not put it off for ever.
            last_s = self._again_at_s[-1] if self._again_at_s else math.inf
            self._again_at_s = [min(last_s, steady_s + wait_s) for wait_s in _AGAIN_AFTER_S]
        if self._again_at_s and steady_s >= self._again_at_s[0]:
            self.unsent |= self._doubtful
            self._again_at_s = [at_s for at_s in self._again_at_s if at_s > steady_s]
        if not self._again_at_s:
            self._doubtful = {}
        if steady_s >= self._renew_at_s:
            self._renew()

    def _renew(self) -> None:
        self._renew_at_s = time.monotonic() + _RENEW_EVERY_S
        self.unsent |= {(s.name, w.name): None for s, w in self._engine.gateway.wearers()}

    def _send(self, stream: str, name: str) -> None:
        streams, body = self._engine.gateway.streams, b""
        wearer = streams[stream].wearers.get(name) if stream in streams else None
        if wearer and wearer.latest:
            body = encode_state(wearer.latest, wearer.episode_since_s)
        elif wearer and (stream, name) in self._stateless:
            return
        # A wearer who has no answer yet may have a predecessor's state to clear.
        if body or not wearer:
            self._stateless.discard((stream, name))
            self._addons.tell(lambda addon: addon.on_state(stream, name))
        self._publisher.notify(Notice(self._topic(stream, name), body, True, expiry_s=EXPIRY_S))

    def _topic(self, stream: str, name: str) -> str:
        return output_topic(self._name, "state", stream, name)
